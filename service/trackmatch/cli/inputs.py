"""The flags that say how to read a file of routes or points, and the reading itself, for every command."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trackmatch.cli.console import console, progress
from trackmatch.cli.options import Command
from trackmatch.formats.common.options import PLAN_ROLES, ROLES, Reading, known_encoding, known_zone
from trackmatch.settings import Settings
lazy from trackmatch.formats.points.read import FixTable, read_fixes
lazy from trackmatch.formats.routes.read import read_routes
lazy from trackmatch.past_trips import cleaned
lazy from trackmatch.queries import Query

FILE = click.Path(path_type=Path, allow_dash=True)


def _columns(_context: click.Context, flag: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    parts = [pair.partition("=") for pair in pairs]
    roles = ROLES + PLAN_ROLES if str(flag.name).startswith("route") else ROLES
    if not all(role in roles and sign for role, sign, _ in parts):
        raise click.BadParameter(f"give ROLE=NAME, where ROLE is one of {', '.join(roles)}")
    return {role: name for role, _, name in parts}


def _time_format(_context: click.Context, _flag: click.Parameter, text: str | None) -> str | None:
    if text not in (None, "excel", "seconds") and "%" not in str(text):
        raise click.BadParameter("give excel, seconds or a pattern such as '%d/%m/%Y %H:%M:%S'")
    return text


_Flags = dict[str, tuple[str, dict[str, Any]]]  # by field of Reading: the flag and click's arguments


def _file_flags(prefix: str, noun: str) -> _Flags:
    columns = f"Which column of the {noun} has a role, such as lat=Breite or id=3. May be repeated."
    encoding, crs = f"The text encoding of the {noun}.", f"The coordinate system of projected {noun}."
    mark = f"The decimal mark of the {noun}, if it is unclear."
    return {
        "columns": (
            f"{prefix}column",
            {"multiple": True, "metavar": "ROLE=NAME", "callback": _columns, "help": columns},
        ),
        "encoding": (
            f"{prefix}encoding",
            {"default": "utf-8", "metavar": "NAME", "type": known_encoding, "help": encoding},
        ),
        "decimal_mark": (f"{prefix}decimal-mark", {"type": click.Choice(".,"), "help": mark}),
        "crs": (f"{prefix}crs", {"metavar": "EPSG:CODE", "help": crs}),
        "layer": (f"{prefix}layer", {"metavar": "NAME", "help": f"The layer of a GIS file that holds the {noun}."}),
    }


def _time_flags(prefix: str, noun: str) -> _Flags:
    order = f"Whether dates in the {noun} have the day or the month first."
    spelling = f"A strftime pattern for times in the {noun}, or excel, or seconds."
    zone = f"The zone of times in the {noun} that state none.  [default: UTC]"
    return {
        "date_order": (f"{prefix}date-order", {"type": click.Choice(["dmy", "mdy"]), "help": order}),
        "time_format": (f"{prefix}time-format", {"metavar": "PATTERN", "callback": _time_format, "help": spelling}),
        "timezone": (f"{prefix}timezone", {"default": "UTC", "metavar": "ZONE", "type": known_zone, "help": zone}),
    }


_ROUTE_FLAGS: _Flags = {
    "id": ("--route-id", {"metavar": "NAME", "help": "The property or column that holds each route's id."}),
    "number_clashes": ("--number-clashes", {"is_flag": True, "help": "Add #1, #2 and so on to route ids that clash."}),
    "both_directions": ("--both-directions", {"is_flag": True, "help": "Add each route's reverse, as ID:reverse."}),
    "polyline_precision": (
        "--polyline-precision",
        {
            "type": click.IntRange(1, 9),
            "default": 5,
            "metavar": "N",
            "help": "Decimals in encoded polylines.  [default: 5]",
        },
    ),
    **_file_flags("--route-", "routes"),
    **_time_flags("--route-", "routes"),
}
_POINT_FLAGS = _file_flags("--", "points") | _time_flags("--", "points")


def _with_flags(argument: str, prefix: str, flags: _Flags) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> Any:
            fields = {field: given.pop(f"{argument}_{field}") for field in flags}
            if (name := fields.pop("id", None)) is not None:
                fields["columns"] |= {"id": name}
            return command(**given, **{argument: Reading(**fields, flag_prefix=prefix)})

        decorated: Command = run
        for field, (flag, details) in reversed(flags.items()):
            decorated = click.option(flag, f"{argument}_{field}", **details)(decorated)
        return decorated

    return decorate


with_route_flags = _with_flags("route_reading", "--route-", _ROUTE_FLAGS)
with_point_flags = _with_flags("point_reading", "--", _POINT_FLAGS)


def load_routes(path: Path, reading: Reading, settings: Settings, *, clean: bool = True) -> list[Query]:
    """The routes of a file, or the tracks of a file of points. The matcher has yet to check their lengths.

    With `clean`, routes that are past trips lose the fixes that the matcher would drop from a track.
    """
    with progress() as bars:
        bars.add_task("Reading routes", total=None)
        routes = read_routes(path, reading, settings.curved, console.print)
        return cleaned(routes, settings.matching) if clean else routes


def load_points(path: Path, reading: Reading, settings: Settings) -> FixTable:
    with progress() as bars:
        task = bars.add_task("Reading points", total=1)
        return read_fixes(path, reading, settings.curved, console.print, lambda done: bars.update(task, completed=done))
