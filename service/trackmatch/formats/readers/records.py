"""JSON records, one to a line, as a table. Nested fields are named like `position.lat`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import msgspec
import polars as pl

from trackmatch.formats.common.model import FLAW, PLACE, Table

Path = tuple[str, ...]

# A point's optional fields, which may first appear on the last line.
_OPTIONAL = ("accuracy", "alt", "z", "end", "trip")
_SAMPLE, _MAX_DEPTH = 2000, 4


def json_object(line: str) -> dict[str, Any] | None:
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(line, type=dict[str, Any])
    return None


def split_lines(text: str) -> pl.Series:
    """Without what may come before a record: a separator, or a log's own fields."""
    lines = pl.Series([text]).str.split("\n").explode().str.strip_chars(" \t\x1e")
    return lines.str.replace(r"^[^{]*\t\{", "{") if "\t{" in text else lines


def _flattened(record: dict[str, Any], parent: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and len(parent) < _MAX_DEPTH:
            yield from _flattened(value, (*parent, key))
        elif value is not None:
            yield (*parent, key), value


def read_records(blocks: Callable[[], Iterable[tuple[int, str]]], unit: str, crs: str | None = None) -> Table:
    """`blocks` gives whole lines, with the number of the first."""
    lines = split_lines(next(iter(blocks()), (1, ""))[1])
    sample = filter(None, map(json_object, [*lines.head(_SAMPLE), *lines.gather_every(len(lines) // _SAMPLE + 1)]))
    paths = {".".join(path): path for record in sample for path, _ in _flattened(record)}
    parents = {path[:depth] for path in paths.values() for depth in range(1, len(path))}
    paths = {name: path for name, path in paths.items() if path not in parents}
    hidden = [name for name in _OPTIONAL if name not in paths and (name,) not in parents]

    def chunks(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        chosen = {name: paths.get(name, (name,)) for name in wanted}
        for first, block in blocks():
            yield _parse(block, first, chosen)

    return Table(list(paths), chunks, unit, "it is not a JSON object", crs, unseen=hidden)


def _schema(paths: Iterable[Path]) -> dict[str, Any]:
    children: dict[str, list[Path]] = {}
    for key, *rest in paths:
        children.setdefault(key, []).append(tuple(rest))
    return {key: pl.Struct(_schema(rest)) if all(rest) else pl.String for key, rest in children.items()}


def _parse(block: str, first: int, paths: dict[str, Path]) -> pl.DataFrame:
    lines = split_lines(block).to_frame("line").with_row_index(PLACE, first).filter(pl.col("line") != "")
    schema, flaws = _schema(paths.values()), ~lines["line"].str.starts_with("{")
    try:
        records = _decode(lines["line"], flaws, schema)
    except pl.exceptions.ComputeError:
        flaws = pl.Series([json_object(line) is None for line in lines["line"]])
        records = _decode(lines["line"], flaws, schema)
    fields = {
        name: reduce(lambda column, key: column.struct.field(key), rest, records[key])
        for name, (key, *rest) in paths.items()
    }
    return pl.DataFrame(fields | {PLACE: lines[PLACE], FLAW: flaws})


def _decode(lines: pl.Series, flaws: pl.Series, schema: dict[str, Any]) -> pl.DataFrame:
    if lines.is_empty():
        return pl.DataFrame(schema=schema)
    return pl.read_ndjson(lines.set(flaws, "{}").str.join("\n").cast(pl.Binary)[0], schema=schema, ignore_errors=True)
