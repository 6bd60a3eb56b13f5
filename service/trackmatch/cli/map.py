"""`trackmatch map`: a live page of the routes and the objects on them."""

import time

import click

from trackmatch.cli.console import console
from trackmatch.cli.options import KAFKA, with_settings
from trackmatch.cli.stopping import until_stopped
from trackmatch.settings import Settings

# What the map must share with the workers to read their topics as they do.
_AS_THE_WORKERS = ("profile", "space", "step", "use_altitude", "verdicts", "point_fields")


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 picks a free one.")
@click.option(
    "--tiles",
    metavar="URL",
    help="Raster tiles to draw beneath, with {z}, {x} and {y}. Their server learns where you look.",
)
@click.option("--tiles-credit", metavar="TEXT", default="", help="The credit that the tiles' provider asks for.")
@with_settings(*KAFKA, *_AS_THE_WORKERS)
def command(settings: Settings, port: int, tiles: str | None, tiles_credit: str) -> None:
    """Serve a live map of routes and objects, to this machine only."""
    from trackmatch.map.live import live_map
    from trackmatch.map.page import Tiles

    with until_stopped(), live_map(settings, port, Tiles(tiles, tiles_credit) if tiles else None) as url:
        console.print(f"The map is at {url} (Ctrl-C stops it)")
        while True:
            time.sleep(3600)
