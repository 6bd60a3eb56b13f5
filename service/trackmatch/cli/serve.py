"""`trackmatch serve`: the HTTP API, the GTFS-realtime feeds and the map."""

import logging
import os
from pathlib import Path

import click

from trackmatch.cli.console import start_logging
from trackmatch.cli.options import KAFKA, Command, Finite, with_settings
from trackmatch.cli.stopping import until_stopped
from trackmatch.settings import Settings
lazy from trackmatch.map.page import Tiles
lazy from trackmatch.server.access import Access, listen
lazy from trackmatch.server.running import serve_topics

# The settings that must be the workers', so that their topics are read as they read them.
_AS_THE_WORKERS = (
    "profile",
    "space",
    "step",
    "max_distance",
    "trip_gap",
    "use_altitude",
    "verdicts",
    "point_fields",
    "arrivals_topic",
    "schema_registry",
    "schema_registry_config",
)
_BROKER_PATIENCE_S = 60


def with_server_flags(command: Command) -> Command:
    """The flags that `serve` and `map` share."""
    flags = [
        click.option(
            "--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 picks a free one."
        ),
        click.option(
            "--history",
            type=Finite(min=0),
            default=4 * 3600,
            metavar="SECONDS",
            help="How far back to read the matches at start, for detours and events.  [default: 14400]",
        ),
        click.option(
            "--tiles",
            metavar="URL",
            help="Raster tiles to draw beneath the map, with {z}, {x} and {y}. Their server learns where you look.",
        ),
        click.option("--tiles-credit", metavar="TEXT", default="", help="The credit that their provider asks for."),
        with_settings(*dict.fromkeys(KAFKA + _AS_THE_WORKERS)),
    ]
    for flag in reversed(flags):
        command = flag(command)
    return command


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any that other machines can reach needs a token.")
@click.option(
    "--token-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file with the token that clients must send. Without it, TRACKMATCH_TOKEN is used if it is set.",
)
@click.option("--public-feeds", is_flag=True, help="Give the two GTFS-realtime feeds to anyone, without the token.")
@with_server_flags
def command(
    settings: Settings,
    host: str,
    token_file: Path | None,
    public_feeds: bool,
    port: int,
    history: float,
    tiles: str | None,
    tiles_credit: str,
) -> None:
    """Answer questions about objects, routes and stops over HTTP, and serve the map and the GTFS-realtime feeds.

    The API is described at /openapi.json.
    """
    from_environment = os.environ.get("TRACKMATCH_TOKEN", "").strip() or None
    access = Access(token_file.read_text("utf-8", "replace").strip() if token_file else from_environment, public_feeds)
    listener = listen(host, port, access)
    start_logging()
    logging.info("Reading the topics at %s.", settings.bootstrap)
    with until_stopped():
        serve_topics(
            settings,
            listener,
            access,
            Tiles(tiles, tiles_credit) if tiles else None,
            history_s=history,
            patience_s=_BROKER_PATIENCE_S,
            announce=lambda address: logging.info("Serving at %s", address),
        )
