"""What a time means, on the points topic, in a feed, in a file and in a query's properties.

A file's column is read in bulk by `formats.common.time_column`, with the spellings and units that are defined here.
"""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Literal

lazy import numpy as np

lazy from stream_core.compiled.arrays import Floats

DateOrder = Literal["dmy", "mdy"]

NOT_A_TIME = "time is not an epoch number, ISO 8601 or another spelling that can be read in only one way"

# From each size on, an epoch number has so many units in a second. Each size is the year 5138 in the unit before it,
# and 1973 in its own: milliseconds, microseconds and nanoseconds.
_UNITS = ((1e11, 1e3), (1e14, 1e6), (1e17, 1e9))
# The digits of a date and time, as in 20240314150405. As milliseconds, these would be in the 27th century.
DATE_DIGITS, DATE_DIGITS_PATTERN = (19700101000000, 21000101000000), "%Y%m%d%H%M%S"

_MONTH = r"(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_WEEKDAY = r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)"
# Each way to write a date, with its strftime pattern. Where day and month may be in either order, they are {0} and {1}.
_DATES = {
    r"\d{4}([-/.:])\d\d?[-/.:]\d\d?": r"%Y\1%m\1%d",
    r"\d\d?\.( ?)\d\d?\. ?\d{4}": r"%d.\1%m.\1%Y",
    r"\d\d?\.\d\d?\.\d\d": "%d.%m.%y",
    r"\d\d?([-/])\d\d?[-/]\d{4}": r"{0}\1{1}\1%Y",
    r"\d\d?([-/])\d\d?[-/]\d\d": r"{0}\1{1}\1%y",
    rf"\d\d?(\.? |[-/]|){_MONTH}(,? |[-/]|)\d{{4}}": r"%d\1%B\2%Y",
    rf"\d\d?([-/ ]){_MONTH}[-/ ]\d\d": r"%d\1%B\1%y",
    rf"{_MONTH}(\.?) \d\d?(,?) \d{{4}}": r"%B\1 %d\2 %Y",
    r"\d{4}([-/ ])" + _MONTH + r"[-/ ]\d\d?": r"%Y\1%B\1%d",
    r"\d{8}": "%Y%m%d",
}
DATE = "|".join(_DATES)
SPELLING = (
    rf"^(?P<weekday>{_WEEKDAY},? )?(?P<date>{DATE})(?P<gap>[T_:-]|,? +| at | - )"
    r"(?P<clock>(?P<compact>\d{6})|\d\d?(?P<colon>[:.])\d\d(?P<seconds>[:.]\d\d)?)(?P<fraction>\.\d+)?"
    r"(?P<half> ?(?i:[ap]m))?(?P<utc> ?(?:Z|z|UTC|GMT))?"
    r"(?:(?P<offset> ?[+-]\d\d(?::?\d\d)?)(?P<zone_name> [A-Za-z0-9+-]+)?)?$"  # Go writes +0100 CET
)
_LONGEST_SPELLING = 100


def epoch_seconds(numbers: Floats) -> Floats:
    """Epoch times in seconds, from any mix of units. It is `parse_time` for a whole array of numbers."""
    sizes, seconds = np.abs(numbers), numbers
    for least, per_second in _UNITS:
        if not (large := sizes >= least).any():
            break
        seconds = np.where(large, numbers / per_second, seconds)
    if seconds is not numbers and (sizes >= DATE_DIGITS[0]).any():
        dates = np.flatnonzero((numbers >= DATE_DIGITS[0]) & (numbers <= DATE_DIGITS[1]))
        seconds[dates] = [parse_time(number) for number in numbers[dates].tolist()]
    return seconds


def parse_time(given: str | float, zone: tzinfo = UTC, order: DateOrder | None = None) -> float:
    """A time as epoch seconds. `zone` is that of a time that states none. Raises ValueError.

    A date such as 14/03/2024 needs `order` even when its day is over 12, or a feed would work on some days only.
    """
    if not isinstance(given, str):
        return _from_number(given, zone)
    if given[4:5] != "-" and ":" not in given:
        try:
            return _from_number(float(given), zone)
        except ValueError:
            pass
    try:
        moment = datetime.fromisoformat(given)
    except ValueError:
        moment = _from_spelling(given, order)
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


def strftime_pattern(text: str) -> tuple[str, bool]:
    """The pattern, in Polars' dialect, of a value that fits SPELLING, and whether the value states its zone."""
    parts = _parts(text)
    fields = ["%I" if parts["half"] else "%H", "%M", *(["%S%.f"] if parts["seconds"] or parts["compact"] else [])]
    pieces = (
        re.sub("[A-Za-z]+", "%A", parts["weekday"]),
        _date_pattern(parts["date"]),
        parts["gap"],
        parts["colon"].join(fields),
        re.sub(r"\S+", "%p", parts["half"]),
        parts["utc"],
        re.sub(r"\S+", "%#z", parts["offset"]),
        parts["zone_name"],
    )
    return "".join(pieces), bool(parts["utc"] or parts["offset"])


def in_order(pattern: str, order: DateOrder) -> str:
    """A pattern with the day and the month put in."""
    return pattern.format("%d", "%m") if order == "dmy" else pattern.format("%m", "%d")


def _from_number(number: float, zone: tzinfo) -> float:
    if (size := abs(number)) < _UNITS[0][0]:
        return number
    if DATE_DIGITS[0] <= number <= DATE_DIGITS[1]:
        with suppress(ValueError):
            return datetime.strptime(str(int(number)), DATE_DIGITS_PATTERN).replace(tzinfo=zone).timestamp()
    for least, per_second in reversed(_UNITS):
        if least <= size < math.inf:
            return number / per_second
    raise ValueError(NOT_A_TIME)


def _parts(text: str) -> dict[str, str]:
    if len(text) > _LONGEST_SPELLING or not (found := re.match(SPELLING, text)):
        raise ValueError(NOT_A_TIME)
    return found.groupdict("")


def _date_pattern(date: str) -> str:
    return next(match.expand(new) for old, new in _DATES.items() if (match := re.fullmatch(old, date)))


def _from_spelling(text: str, order: DateOrder | None) -> datetime:
    parts = _parts(re.sub(r"\s", " ", re.sub(r"(:\d\d),(\d)", r"\1.\2", text.strip())))
    pattern, half = _date_pattern(parts["date"]), parts["half"].strip()
    if "{0}" in pattern and not order:
        raise ValueError(NOT_A_TIME)
    date = re.sub(_MONTH, lambda month: month[0][:3], parts["date"])
    clock = parts["compact"] or "".join(field.zfill(2) for field in re.split("[:.]", parts["clock"])).ljust(6, "0")
    offset = parts["offset"].strip().replace(":", "").ljust(5, "0") if parts["offset"] else parts["utc"] and "Z"
    pattern = in_order(pattern, order or "dmy").replace("%B", "%b") + (" %I%M%S%p" if half else " %H%M%S")
    moment = datetime.strptime(f"{date} {clock}{half}{offset}", pattern + ("%z" if offset else ""))
    if parts["fraction"] and not (parts["seconds"] or parts["compact"]):
        raise ValueError(NOT_A_TIME)
    try:
        return moment + timedelta(seconds=float(parts["fraction"][:7] or 0))
    except OverflowError:
        raise ValueError(NOT_A_TIME) from None
