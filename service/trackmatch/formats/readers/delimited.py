"""CSV with any usual delimiter, and with anything above the header."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

import polars as pl

from trackmatch.formats.common import files
from trackmatch.formats.common.model import FLAW, PLACE, Table
from trackmatch.formats.common.options import FormatError, Reading

_DELIMITERS = ",;\t| "
_MAX_TITLE_LINES = 100
_MAX_COLUMNS = 10_000
_STRAY_QUOTE = "\uffff"  # a noncharacter, which stands in for a quote that is part of a cell's text


class _Header(NamedTuple):
    line: int  # 0 if there is none
    delimiter: str
    cells: list[str]


def read_delimited(file: IO[bytes], reading: Reading, is_header: Callable[[list[str]], bool]) -> Table:
    csv.field_size_limit(files.MAX_LINE)
    header = _find_header(files.opening(file, reading), reading, is_header)
    if len(header.cells) > _MAX_COLUMNS:
        raise FormatError(f"it has over {_MAX_COLUMNS:,} columns; put one position in each row")
    names = _distinct(header.cells)

    def chunks(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        # One cell past the header shows rows whose cells have shifted.
        cells = {name: names.index(name) for name in wanted} | {FLAW: len(names)}
        for line, block in files.blocks(file, reading, quote='"'):
            if line <= header.line:
                line, block = header.line + 1, "".join(block.split("\n", header.line)[header.line :])
            if block:
                rows = _parse(block, header.delimiter, cells)
                overflows = pl.col(FLAW).str.strip_chars().fill_null("") != ""
                yield rows.with_columns(pl.col(PLACE) + line, overflows)

    return Table(names, chunks, flaw="it has more cells than the header")


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _find_header(opening: str, reading: Reading, is_header: Callable[[list[str]], bool]) -> _Header:
    lines = enumerate(opening.split("\n")[:_MAX_TITLE_LINES], 1)
    options = [_Header(number, mark, _split(line, mark)) for number, line in lines for mark in _DELIMITERS]
    # A title may hold the words "lat lon", so spaces are the last resort.
    for option in sorted(options, key=lambda option: option.delimiter == " "):
        if is_header(option.cells):
            return option
    widest = max(
        options, key=lambda option: len(option.cells) if option.delimiter != " " else min(len(option.cells), 1.5)
    )
    if any(name.isdecimal() for name in reading.columns.values()):
        return _Header(0, widest.delimiter, [""] * len(widest.cells))
    return next(
        option
        for option in options
        if option.delimiter == widest.delimiter and len(option.cells) > len(widest.cells) / 2
    )


def _distinct(cells: list[str]) -> list[str]:
    """A column without a name goes by its number, and a repeated name gets its number too."""
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = cell or str(number)
        names[f"{name} ({number})" if name in names else name] = None
    return list(names)


def _standard(block: str, delimiter: str) -> str:
    """The block as Polars wants it: without padding around quoted cells, and without quotes that enclose no cell."""
    ends = re.escape(delimiter) + "\n"
    if delimiter == " ":
        block = re.sub(r"(?m)^ +| (?= |$)", "", block)
    elif '"' in block and any(padded in block for padded in (f'{delimiter} "', f"{delimiter}  ", '" ', '\n "')):
        block = re.sub(rf'(?<![^{ends}]) *+("(?:[^"]++|"")*+") *+(?![^{ends}])', r"\1", block)
    if '"' not in block:
        return block
    sound_or_stray = rf'(?:[^"]++|(?<![^{ends}])"(?:[^"]++|"")*+"(?![^{ends}])){{1,1000}}+|(")'
    return re.sub(sound_or_stray, lambda found: _STRAY_QUOTE if found[1] else found[0], block)


def _parse(block: str, delimiter: str, cells: dict[str, int]) -> pl.DataFrame:
    """The wanted cells of each row, by their numbers, and the row's line within the block."""
    block = _standard(block, delimiter)
    scan = pl.scan_csv(
        block.encode(),
        has_header=False,
        separator=delimiter,
        schema={str(number): pl.String for number in range(cells[FLAW] + 1)},
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
    )
    rows = scan.select(pl.nth(number).alias(name) for name, number in cells.items()).collect()
    if _STRAY_QUOTE in block:
        rows = rows.with_columns(pl.all().str.replace_all(_STRAY_QUOTE, '"'))
    rows = rows.with_row_index(PLACE)
    if len(rows) < block.count("\n") + (not block.endswith("\n")):  # some cells span lines
        breaks = scan.select(pl.sum_horizontal(pl.all().str.count_matches("\n"))).collect().to_series()
        rows = rows.with_columns(rows[PLACE] + breaks.cum_sum() - breaks)
    return rows
