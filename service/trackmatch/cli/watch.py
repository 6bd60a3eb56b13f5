"""`trackmatch watch`: the matches topic as a live table, or as JSON lines."""

import sys
from collections.abc import Iterable, Iterator

import click
lazy import msgspec

from trackmatch.cli.console import console
from trackmatch.cli.options import with_settings
from trackmatch.cli.stopping import until_stopped
from trackmatch.settings import Settings
from trackmatch.wording import counted
lazy from stream_core.messages import Message
lazy from trackmatch.cli.board import StatusTable
lazy from trackmatch.kafka.cluster import Cluster
lazy from trackmatch.kafka.matches import MatchReader
lazy from trackmatch.view.fleet import FleetView


@click.command()
@click.option("--from-start", is_flag=True, help="Begin with all that the topic still holds, not with the present.")
@click.option("--no-follow", is_flag=True, help="Show what the topic holds now, and stop.")
@click.option("--id", "ids", multiple=True, metavar="ID", help="Only this object. May be repeated.")
@click.option("--json", "as_json", is_flag=True, help="JSON lines even on a terminal.")
@with_settings("bootstrap", "kafka", "matches_topic", "schema_registry", "schema_registry_config")
def command(settings: Settings, from_start: bool, no_follow: bool, ids: tuple[str, ...], as_json: bool) -> None:
    """Show matches as they arrive: a live table on a terminal, and JSON lines when piped."""
    wanted = frozenset(ids)
    with MatchReader(Cluster(settings), from_start=from_start or no_follow) as reader:

        def batches() -> Iterator[list[Message]]:
            while not (no_follow and reader.caught_up):
                yield [message for message in reader.messages(0.2) if not wanted or message.id in wanted]
                if no_follow and reader.registry_error:
                    raise reader.registry_error

        with until_stopped():
            if sys.stdout.isatty() and not as_json:
                _show_table(batches(), settings)
            else:
                _print_lines(batches())
        if reader.unreadable:
            why = (
                "that could not be read without --schema-registry" if reader.lacks_registry else "that no worker wrote"
            )
            console.print(f"Skipped {counted(reader.unreadable, 'record')} {why}.")


def _show_table(batches: Iterable[list[Message]], settings: Settings) -> None:
    view = FleetView(settings, live=True)
    with StatusTable(view).showing() as table:
        for messages in batches:
            view.apply(messages)
            table.count(messages)


def _print_lines(batches: Iterable[list[Message]]) -> None:
    encoder = msgspec.json.Encoder()
    for messages in batches:
        sys.stdout.buffer.write(encoder.encode_lines(messages))
        sys.stdout.buffer.flush()
