"""Lines from a table: one from each row that holds a whole geometry, or one from all the rows of an id."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import polars as pl

from trackmatch.formats.common.cells import trimmed_if_text
from trackmatch.formats.common.columns import Columns, Roles, find_name
from trackmatch.formats.common.geometry import cell_parts, holds_points
from trackmatch.formats.common.model import FLAW, PLACE, Line, Lines, Table
from trackmatch.formats.common.options import PLAN_ROLES, FormatError, Note, Reading, quoted
from trackmatch.formats.common.rows import PROBLEM, read_rows, without_problems
from trackmatch.formats.routes.properties import plan_role

_BARE_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}|None")  # a date without a time, or no value, cannot order rows


def table_lines(
    table: Table, reading: Reading, curved: bool, stem: str, note: Note, with_properties: bool = True
) -> Lines:
    columns = Columns(table, reading, curved)
    roles = columns.roles
    if "geometry" in roles and not holds_points(_first_cell(table, roles["geometry"])):
        columns.describe(note)
        found = list(_whole_lines(table, roles["geometry"], reading))
        if skipped := found.count(None):
            note(f"skipped {skipped:,} of {len(found):,} {table.unit}s, which hold no line")
        return Lines([line for line in found if line], table.crs)
    columns.add("sequence")
    if "sequence" not in roles:
        columns.add("time", "date")
        if "time" in roles and _BARE_DATE.fullmatch(str(_first_cell(table, roles["time"])).strip()):
            del roles["time"]
            roles.pop("date", None)
    columns.add_id(of_routes=True)
    columns.describe(note)
    named = {find_name(reading.columns.get(role, ""), table.names) for role in PLAN_ROLES}
    keep = [name for name in table.names if with_properties and (name in named or name not in roles.values())]
    rows = read_rows(table, roles, reading, curved, keep)
    if "id" not in roles:
        rows = rows.with_columns(id=pl.lit(stem, pl.Categorical))
    _refuse_holes(rows, table)
    rows = _in_order(without_problems(rows, table, note), table, roles, reading)
    axes = ["east", "north", *(["up"] if "up" in rows and rows["up"].count() else [])]
    starts = np.flatnonzero(rows["id"].is_first_distinct().to_numpy())
    parts = np.split(rows.select(axes).to_numpy(order="c"), starts[1:])
    times = np.split(rows["time"].to_numpy(), starts[1:]) if "time" in roles else [None] * len(parts)
    lines = [
        Line([part], properties, id=name, seconds=seconds)
        for part, seconds, (name, properties) in zip(parts, times, _constants(rows, keep), strict=True)
    ]
    roles_in_use = [role for role in ("objects", "valid_from", "valid_until") if role not in reading.columns]
    _refuse_varying(rows, [name for name in keep if name in named or plan_role(name) in roles_in_use], reading)
    return Lines(lines, grouped=True)


def _first_cell(table: Table, name: str) -> object:
    return next((cell for chunk in table.chunks([name]) for cell in chunk[name].drop_nulls().head(1)), None)


def _json(value: Any) -> Any:
    return msgspec.to_builtins(value, str_keys=True, enc_hook=str)


def _whole_lines(table: Table, geometry: str, reading: Reading) -> Iterator[Line | None]:
    """None for a row of a GIS table that has no geometry or one of another kind. In text, that is a mistake."""
    for chunk in table.chunks(table.names):
        for row in pl.DataFrame([trimmed_if_text(column) for column in chunk]).iter_rows(named=True):
            place, flawed, cell = row.pop(PLACE), row.pop(FLAW), row.pop(geometry)
            properties = {name: _json(value) for name, value in row.items() if value is not None}
            try:
                if flawed:
                    raise FormatError(table.flaw)
                is_text = chunk[geometry].dtype == pl.String
                parts = cell_parts(cell, reading) if cell or (is_text and properties) else []
                if is_text and cell and not parts:
                    raise FormatError("its geometry is not a line")
            except FormatError as error:
                raise FormatError(f"{table.unit} {place}: {error}; mend or remove it") from None
            if cell or properties:
                yield Line(parts, properties) if parts else None


def _refuse_holes(rows: pl.DataFrame, table: Table) -> None:
    """Skipping a bad vertex would change a route's shape. Only rows of no route, such as a footer, may be skipped."""
    bad, good = rows.filter(pl.col(PROBLEM).is_not_null()), rows.filter(pl.col(PROBLEM).is_null())
    has_number = pl.col("east").is_not_null() | pl.col("north").is_not_null()
    holes = bad.filter(has_number | pl.col("id").is_in(good["id"].unique().implode()) | (pl.col(PROBLEM) == table.flaw))
    if len(holes):
        raise FormatError(f"{table.unit} {holes[PLACE][0]}: {holes[PROBLEM][0]}; mend or remove it")


def _in_order(rows: pl.DataFrame, table: Table, roles: Roles, reading: Reading) -> pl.DataFrame:
    """Each id's rows together and in sequence. Raises if an id seems to be used for two lines."""
    order = next((role for role in ("sequence", "time") if role in roles), None)
    if order:
        rows = rows.sort(pl.col(PLACE).min().over("id"), order, maintain_order=True)
    same = {name: pl.col(name) == pl.col(name).shift() for name in ("id", "sequence", "east", "north")}
    if order == "sequence":
        in_a_row = pl.col(PLACE) == pl.col(PLACE).shift() + 1  # adjacent rows with one number keep the file's order
        clashes = rows.filter(same["id"] & same["sequence"] & ~in_a_row & ~(same["east"] & same["north"]))
    else:
        clashes = rows.filter(~same["id"] & ~pl.col("id").is_first_distinct())
    if len(clashes):
        flag = reading.flag("column")
        how = "repeats a sequence number" if order else "comes back after other ids"
        raise FormatError(
            f"{table.unit} {clashes[PLACE][0]}: id {quoted(clashes['id'][0])} {how}, so it may be two routes: "
            f"tell them apart with {flag} id=NAME+NAME, or order the rows with {flag} sequence=NAME"
        )
    return rows


def _refuse_varying(rows: pl.DataFrame, names: list[str], reading: Reading) -> None:
    """A plan that lost its objects or its period would count for every object at all times."""
    for name in names:
        if len(varying := rows.filter(pl.col(f"+{name}").drop_nulls().n_unique().over("id") > 1)):
            raise FormatError(
                f"route {quoted(varying['id'][0])} has several values in column {quoted(name)}: give each route one, "
                f"or tell the routes apart with {reading.flag('column')} id=NAME+NAME"
            )


def _constants(rows: pl.DataFrame, names: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each id, with the other columns that have one value in all its rows."""
    columns = {str(number): pl.col(f"+{name}").drop_nulls() for number, name in enumerate(names)}
    values = (pl.when(column.n_unique() == 1).then(column.first()).alias(key) for key, column in columns.items())
    for name, *constants in rows.group_by("id", maintain_order=True).agg(values).iter_rows():
        yield name, {key: _json(value) for key, value in zip(names, constants, strict=True) if value is not None}
