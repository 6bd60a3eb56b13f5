"""Checking what a mapping's expressions gave, and making a fix of it."""

import math
from contextlib import suppress
from typing import Any

from stream_core.settings import MAX_ID_LENGTH, axis_names
from trackmatch.feeds.payloads import MalformedError
from trackmatch.kafka.point_schema import usable_trip
from trackmatch.times import NOT_A_TIME, parse_time

Fix = dict[str, Any]
"""A message of the points topic."""


class NoPositionError(Exception):
    """A record is valid, but holds no position. The text says why."""


def _number(given: Any, name: str) -> float | None:
    if given is None or given == "":
        return None
    if not isinstance(given, bool):
        with suppress(TypeError, ValueError, OverflowError):
            return float(given) if math.isfinite(float(given)) else None
    raise MalformedError(f"{name} is not a number")


def _id(given: Any) -> str:
    if given is None or given is False or given == "":
        raise MalformedError("no id: say where it is with --field id=EXPRESSION")
    if isinstance(given, float) and given.is_integer():
        given = int(given)
    if type(given) not in (str, int) or len(str(given)) > MAX_ID_LENGTH:
        raise MalformedError(f"id is not a whole number or text of up to {MAX_ID_LENGTH} characters")
    return str(given)


def _time(given: Any) -> float:
    if given is None or given == "":
        raise MalformedError("no time: say where it is with --field time=EXPRESSION")
    if type(given) in (str, int, float):
        with suppress(ValueError, OverflowError):
            return float(parse_time(given))
    raise MalformedError(NOT_A_TIME)


def make_fix(values: dict[str, Any], curved: bool) -> Fix:
    """Raises NoPositionError or MalformedError."""
    axes = axis_names(curved)
    first, second, height, accuracy = (_number(values.get(name), name) for name in (*axes, "accuracy"))
    if first is None or second is None:
        raise NoPositionError(f"no {axes[0] if first is None else axes[1]}")
    if curved and (first == 91 or second == 181 or first == second == 0):
        raise NoPositionError("a placeholder for no position")
    if curved and (abs(first) > 90 or abs(second) > 180):
        raise MalformedError("lat is not within 90 degrees or lon not within 180: are they swapped?")
    fix = {"id": _id(values["id"]), "time": _time(values["time"]), axes[0]: first, axes[1]: second}
    if height is not None:
        fix[axes[2]] = height
    if accuracy is not None and accuracy > 0:  # devices say "unknown" with 0 or -1
        fix["accuracy"] = accuracy
    if trip := usable_trip(values.get("trip")):
        fix["trip"] = trip
    if (end := values.get("end")) not in (None, True, False):
        raise MalformedError("end is not true or false")
    return fix | {"end": True} if end else fix
