"""The `trackmatch` command. Each subcommand's module loads only when it is called, so that --help is instant."""

from importlib import import_module
from typing import Any

import click

from trackmatch.errors import UserError

# The module of the same name holds each one, as `command`.
_COMMANDS = {
    "demo": "Watch a simulated town being matched; needs no broker.",
    "run": "Run a worker: points in, matches out.",
    "queries": "Add, list, remove or sync the registered routes.",
    "publish": "Publish a file of points.",
    "watch": "Show matches as they arrive.",
    "match": "Match a file of points against a file of routes; needs no broker.",
    "evaluate": "Measure the bounds and presorts on your own trajectories.",
    "ingest": "Turn another feed into keyed points.",
    "map": "Serve a live map of routes and objects.",
    "arrivals": "Work out when each vehicle reached its stops, and when it will reach the next.",
    "learn": "Find the routes that objects repeat in a file of points.",
    "serve": "Serve an HTTP API, the map and GTFS-realtime feeds.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from None
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise click.ClickException(f"cannot open {error.filename}: {error.strerror}; check the path") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="trackmatch")
def main() -> None:
    """Exact nearest routes for streams of GPS points."""
