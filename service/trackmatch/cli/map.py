"""`trackmatch map`: the server of `trackmatch serve`, for this machine only."""

import click

from trackmatch.cli.console import console
from trackmatch.cli.serve import with_server_flags
from trackmatch.cli.stopping import until_stopped
from trackmatch.settings import Settings
lazy from trackmatch.map.page import Tiles
lazy from trackmatch.server.access import LOCAL_ADDRESS, Access, listen
lazy from trackmatch.server.running import serve_topics


@click.command()
@with_server_flags
def command(settings: Settings, port: int, history: float, tiles: str | None, tiles_credit: str) -> None:
    """Serve a live map of routes and objects, to this machine only."""
    with until_stopped():
        serve_topics(
            settings,
            listen(LOCAL_ADDRESS, port, Access()),
            Access(),
            Tiles(tiles, tiles_credit) if tiles else None,
            history_s=history,
            patience_s=0,
            announce=lambda address: console.print(f"The map is at {address} (Ctrl-C stops it)"),
        )
