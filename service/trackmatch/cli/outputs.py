"""Where a command writes its messages, and in which format."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
from rich.console import Console
lazy from xopen import xopen

from trackmatch.cli.console import console
from trackmatch.errors import UserError
from trackmatch.settings import Settings
from trackmatch.wording import counted
lazy from stream_core import Completed, Message, Trip, Verdict
lazy from stream_core.messages import Live
lazy from trackmatch.cli.board import describe
lazy from trackmatch.formats.output.json import GeoJson, JsonLines, MessageWriter
lazy from trackmatch.formats.output.table import MessageTable
lazy from trackmatch.formats.output.tabular import Csv, Parquet
lazy from trackmatch.formats.points.read import FixTable
lazy from trackmatch.queries import Query

FORMATS = ("jsonl", "csv", "geojson", "parquet")
_OTHER_FORMATS = ("xlsx", "tsv", "gpx", "kml", "kmz", "zip", "html")
_COMPRESSIONS = ("gz", "bz2", "xz", "zst")
NEW_FILE = click.Path(path_type=Path, dir_okay=False, writable=True)
_EVENTS_SHOWN = 40


def check_paths(inputs: list[Path], outputs: list[Path]) -> None:
    named = [path for path in inputs if str(path) != "-"]
    if len(inputs) - len(named) > 1:
        raise UserError("only one of the inputs can be standard input: give the other as a file")
    for number, path in enumerate(outputs):
        if not path.is_char_device() and any(path.resolve() == other.resolve() for other in named + outputs[:number]):
            raise UserError(f"{path} would be overwritten while it is in use: choose another name for the output")
        if not path.parent.is_dir():
            raise UserError(f"cannot write {path}: create its folder first")


def form_of(output: Path | None) -> str | None:
    endings = [ending[1:].lower() for ending in output.suffixes] if output else []
    form = next((ending for ending in reversed(endings) if ending not in _COMPRESSIONS), None)
    if form in _OTHER_FORMATS:
        raise UserError(
            f"cannot write .{form}: end the output's name in .jsonl, .csv, .geojson or .parquet, or use --map"
        )
    return form if form in FORMATS else None


class _TerminalSummary:
    """For a person at a terminal: the first events in words, printed once the progress bar has gone."""

    def __init__(self) -> None:
        self._events: list[Verdict | Completed | Trip] = []
        self._count = 0

    def write(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self._count += 1
            if len(self._events) < _EVENTS_SHOWN and not isinstance(message, Live):
                self._events.append(message)

    def finish(self) -> None:
        Console(soft_wrap=True).print(*map(describe, self._events), sep="\n")
        console.print(
            f"Shown: {len(self._events):,} of {counted(self._count, 'message')}. For all, use --output or a pipe."
        )


@contextmanager
def open_output(
    path: Path | None,
    form: str | None,
    types: Any,
    *,
    curved: bool = True,
    routes: Sequence[Query] = (),
    texts: Iterable[str] | None = None,
) -> Iterator[MessageWriter]:
    """A writer of messages of `types`, a msgspec Struct or a union of them, to a file or to standard output.

    In CSV and Parquet, each row gets the properties of its query among `routes`. For `texts`, see `Csv`.
    """
    try:
        with ExitStack() as stack:
            file = stack.enter_context(xopen(path, "wb", threads=0)) if path else sys.stdout.buffer
            writer: MessageWriter
            if form == "csv":
                writer = Csv(file, MessageTable(types, curved), routes, texts)
            elif form == "parquet":
                if file.isatty():
                    raise UserError("Parquet cannot be shown in a terminal: give --output")
                writer = Parquet(
                    file, MessageTable(types, curved), routes, Path(stack.enter_context(TemporaryDirectory()))
                )
            else:
                writer = GeoJson(file) if form == "geojson" else JsonLines(file)
            yield writer
            writer.finish()
            file.flush()
    except BrokenPipeError:
        raise  # click ends quietly, as is usual after `| head`
    except OSError as error:
        raise UserError(f"cannot write {path or 'the output'}: {error.strerror}; write it elsewhere") from None


@contextmanager
def open_writer(
    path: Path | None, form: str | None, routes: list[Query], fixes: FixTable, settings: Settings
) -> Iterator[MessageWriter]:
    """The writer for `match`. Unless a file or a format is named, a terminal gets words."""
    if path is None and form is None and sys.stdout.isatty():
        yield (summary := _TerminalSummary())
        summary.finish()
    else:
        with open_output(path, form, Message, curved=settings.curved, routes=routes, texts=fixes.ids) as writer:
            yield writer
