"""From a table's cells to typed columns, with the reason why each unusable row is so."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce

import polars as pl

from stream_core.settings import MAX_ID_LENGTH
from trackmatch.formats.common.cells import booleans, id_text, refuse_rounded, single_values, trimmed_if_text
from trackmatch.formats.common.columns import Roles, metres_per_unit
from trackmatch.formats.common.geometry import point_coordinates
from trackmatch.formats.common.model import FLAW, PLACE, Table
from trackmatch.formats.common.numbers import Numbers
from trackmatch.formats.common.options import FormatError, Note, Reading, quoted
from trackmatch.formats.common.projection import is_degrees, to_degrees
from trackmatch.formats.common.time_column import TimeColumn

PROBLEM = "\0problem"
_OUT_OF_RANGE = "its position is out of range for degrees"
_MONTH_FIRST = "\0month first"
_SHOWN = 5


def read_rows(
    table: Table,
    roles: Roles,
    reading: Reading,
    curved: bool,
    keep: Sequence[str] = (),
    on_chunk: Callable[[], object] = lambda: None,
) -> pl.DataFrame:
    """A column for each role, PLACE, and PROBLEM, which is null in a good row. Columns in `keep` get a "+" in front."""
    crs = (reading.crs or table.crs) if curved else None
    numbers = Numbers(reading, degrees=curved and is_degrees(crs))
    times, parts = TimeColumn(reading, numbers), []
    for chunk in table.chunks(list(dict.fromkeys([*roles.values(), *keep]))):
        cells = {role: single_values(chunk[name]) for role, name in roles.items() if role != "trip"}
        typed = _typed(cells, numbers, times, crs) | {f"+{name}": trimmed_if_text(chunk[name]) for name in keep}
        if "trip" in roles:
            typed["trip"] = _trips(chunk[roles["trip"]], is_named="trip" in reading.columns)
        part = pl.DataFrame(typed).with_columns(chunk[PLACE], chunk[FLAW])
        if typed["east"].has_nulls():  # blank rows are dropped without being counted
            part = part.filter(
                reduce(operator.or_, (trimmed_if_text(cell).is_not_null() for cell in cells.values()), chunk[FLAW])
            )
        parts.append(part)
        on_chunk()
    if not sum(map(len, parts)):
        raise FormatError("it has no rows of data")
    rows = pl.concat(parts, how="diagonal", rechunk=False)
    if "time" in roles:
        rows = rows.with_columns(times.settle(rows["time"], rows[_MONTH_FIRST]).alias("time")).drop(_MONTH_FIRST)
    problems = _problems(table, roles, reading, curved, times.unread)
    problem = pl.coalesce(pl.when(test).then(pl.lit(text, pl.Enum(list(problems)))) for text, test in problems.items())
    rows = rows.with_columns(problem.alias(PROBLEM)).drop(FLAW)
    if curved and 2 * (rows[PROBLEM] == _OUT_OF_RANGE).sum() > len(rows):
        raise not_degrees(reading)
    return rows


def _typed(cells: dict[str, pl.Series], numbers: Numbers, times: TimeColumn, crs: str | None) -> dict[str, pl.Series]:
    if "geometry" in cells:
        typed = point_coordinates(cells["geometry"])
    else:
        typed = dict(zip(("east", "north"), numbers.coordinates(cells["east"], cells["north"]), strict=True))
    if not is_degrees(crs):
        east, north = to_degrees(typed["east"].to_numpy(), typed["north"].to_numpy(), crs)
        typed |= {"east": pl.Series(east, nan_to_null=True), "north": pl.Series(north, nan_to_null=True)}
    for role in cells.keys() & {"up", "accuracy", "sequence"}:
        typed[role] = numbers.read(cells[role]) * metres_per_unit(cells[role].name)
    if "accuracy" in typed:  # devices say "unknown" with 0 or -1
        typed["accuracy"] = typed["accuracy"].set((typed["accuracy"] <= 0).fill_null(False), None)
    for role in cells.keys() & {"id", "time"}:
        refuse_rounded(cells[role])
    if "id" in cells:
        typed["id"] = id_text(cells["id"]).cast(pl.Categorical)
    if "time" in cells:
        typed["time"], typed[_MONTH_FIRST] = times.read(cells["time"], cells.get("date"))
    if "end" in cells:
        typed["end"] = booleans(cells["end"])
    return typed


def _trips(column: pl.Series, is_named: bool) -> pl.Series:
    """A column of another type than text is ignored, unless the user has named it."""
    if not is_named and column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return pl.repeat(None, len(column), dtype=pl.Categorical, eager=True)
    text = id_text(single_values(column))
    return text.set((text.str.len_chars() > MAX_ID_LENGTH).fill_null(False), None).cast(pl.Categorical)


def _problems(
    table: Table, roles: Roles, reading: Reading, curved: bool, unread_time: str | None
) -> dict[str, pl.Expr]:
    east, north = pl.col("east"), pl.col("north")
    problems = {table.flaw: pl.col(FLAW), "its position is missing or not a number": east.is_null() | north.is_null()}
    if curved:
        problems[_OUT_OF_RANGE] = (east.abs() > 180) | (north.abs() > 90)
    if "id" in roles:
        problems["it has no id"] = pl.col("id").is_null()
        problems[f"its id is over {MAX_ID_LENGTH} characters"] = pl.col("id").cat.len_chars() > MAX_ID_LENGTH
    if "sequence" in roles:
        problems["its sequence number is missing"] = pl.col("sequence").is_null()
    if "time" in roles:
        hint = f" (for times like {quoted(unread_time)}, use {reading.flag('time-format')})" if unread_time else ""
        problems[f"its time is missing or unclear{hint}"] = pl.col("time").is_null()
    return problems


def not_degrees(reading: Reading) -> FormatError:
    return FormatError(
        "its coordinates are out of range for latitude and longitude: if they are projected, name the system with "
        f"{reading.flag('crs')} EPSG:CODE or use --space planar; if they are swapped, swap them back"
    )


def without_problems(rows: pl.DataFrame, table: Table, note: Note) -> pl.DataFrame:
    """The good rows. The others are counted, and the first few are shown."""
    bad = rows.select(PLACE, PROBLEM).drop_nulls()
    if bad.is_empty():
        return rows.drop(PROBLEM)
    shown = [f"{table.unit} {place}: {problem}" for place, problem in bad.head(_SHOWN).iter_rows()]
    if len(bad) == len(rows):
        raise FormatError(f"none of its rows can be used; {shown[0]}")
    note(f"skipped {len(bad):,} of {len(rows):,} rows")
    for line in shown:
        note(line)
    return rows.filter(pl.col(PROBLEM).is_null()).drop(PROBLEM)
