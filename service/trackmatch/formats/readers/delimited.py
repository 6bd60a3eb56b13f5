"""CSV with any usual delimiter, and with anything above the header. Polars parses the header and the rows alike."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, product
from typing import IO, Any, NamedTuple

import polars as pl

from trackmatch.formats.common import files
from trackmatch.formats.common.model import FLAW, PLACE, Table
from trackmatch.formats.common.options import FormatError, Reading

_MAX_TITLE_LINES = 100
_MAX_COLUMNS = 10_000
_STRAY_QUOTE = "\uffff"  # a noncharacter, which stands in for a quote that is part of a cell's text


class _Header(NamedTuple):
    line: int  # 0 if there is none
    delimiter: str
    cells: list[str]


def read_delimited(file: IO[bytes], reading: Reading, is_header: Callable[[list[str]], bool]) -> Table:
    header = _find_header(files.opening(file, reading), reading, is_header)
    if len(header.cells) > _MAX_COLUMNS:
        raise FormatError(f"it has over {_MAX_COLUMNS:,} columns; put one position in each row")
    names = _distinct(header.cells)
    schema = dict.fromkeys([*names, FLAW], pl.String)  # one cell past the header shows rows whose cells have shifted

    def chunks(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        for line, block in files.blocks(file, reading, quote='"'):
            if line <= header.line:
                line, block = header.line + 1, "".join(block.split("\n", header.line)[header.line :])
            if not block:
                continue
            scan = _scan(block, header.delimiter, schema=schema, missing_columns="insert", extra_columns="ignore")
            rows = scan.select(pl.nth([*map(names.index, wanted), len(names)])).collect().with_row_index(PLACE, line)
            if '"' in block and len(rows) < block.count("\n") + (not block.endswith("\n")):  # some cells span lines
                breaks = scan.select(pl.sum_horizontal(pl.all().str.count_matches("\n"))).collect().to_series()
                rows = rows.with_columns(rows[PLACE] + breaks.cum_sum() - breaks)
            yield rows.with_columns(pl.col(FLAW).str.strip_chars().fill_null("") != "")

    return Table(names, chunks, flaw="it has more cells than the header")


def _scan(text: str, delimiter: str, **options: Any) -> pl.LazyFrame:
    """Polars takes only RFC 4180, so padding around quoted cells is dropped, and quotes within cells are hidden."""
    ends, padding = delimiter + "\n", "" if delimiter == " " else " *+"
    if delimiter == " ":
        text = re.sub(r"(?m)^ +| (?= |$)", "", text)
    cell = f'(?:"(?:[^"]|"")*"|[^"{ends}]*)'
    if '"' in text and not pl.Series([text]).str.contains(f"^(?:{cell}[{ends}])*{cell}$").item():
        quoted_cell = f'(?<![^{ends}]){padding}("(?:[^"]++|"")*+"){padding}(?![^{ends}])'
        text = re.sub(f'{quoted_cell}|"', lambda found: found[1] or _STRAY_QUOTE, text)
    scan = pl.scan_csv(text.encode(), has_header=False, separator=delimiter, truncate_ragged_lines=True, **options)
    return scan.select(pl.all().str.replace_all(_STRAY_QUOTE, '"')) if _STRAY_QUOTE in text else scan


def _find_header(opening: str, reading: Reading, is_header: Callable[[list[str]], bool]) -> _Header:
    lines = list(enumerate(opening.split("\n")[:_MAX_TITLE_LINES], 1))

    def splits(marks: str) -> Iterator[_Header]:
        for (number, line), mark in product(lines, marks):
            if line.strip() and (mark in line or mark == ","):
                start = mark.join(line.split(mark)[: _MAX_COLUMNS + 1])
                cells = _scan(start, mark, infer_schema=False).collect().row(0)
                yield _Header(number, mark, [(cell or "").strip() for cell in cells])

    tried = []
    for option in chain(splits(",;\t|"), splits(" ")):  # a title may hold the words "lat lon", so spaces come last
        if is_header(option.cells):
            return option
        tried.append(option)
    if not tried:
        raise FormatError(f"it has no header in its first {_MAX_TITLE_LINES} lines")
    widest = max(tried, key=_width)
    if any(name.isdecimal() for name in reading.columns.values()):
        return _Header(0, widest.delimiter, [""] * len(widest.cells))
    return next(one for one in tried if one.delimiter == widest.delimiter and 2 * len(one.cells) > len(widest.cells))


def _width(option: _Header) -> float:
    """Words between spaces, and the pieces of a quoted cell that was cut off, count as little more than one cell."""
    is_doubtful = option.delimiter == " " or any(cell.startswith('"') for cell in option.cells)
    return min(len(option.cells), 1.5) if is_doubtful else len(option.cells)


def _distinct(cells: list[str]) -> list[str]:
    """A column without a name goes by its number, and a repeated name gets its number too."""
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = cell or str(number)
        names[f"{name} ({number})" if name in names else name] = None
    return list(names)
