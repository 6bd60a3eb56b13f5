"""Times as people write them. Each spelling is learnt from one value and then read for a whole column at once."""

import re

import numpy as np
import polars as pl

from stream_core.compiled.arrays import Floats
from trackmatch.formats.common.cells import trimmed
from trackmatch.formats.common.numbers import Numbers
from trackmatch.formats.common.options import FormatError, Reading, quoted
from trackmatch.points import epoch_seconds

_MONTH = r"(?i:(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_WEEKDAY = r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)"
# Day and month, in whichever order, are {0} and {1}.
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
_SPELLING = (
    rf"^(?P<weekday>{_WEEKDAY},? )?(?P<date>{'|'.join(_DATES)})(?P<gap>[T_:-]|,? +| at | - )"
    r"(?:(?P<compact>\d{6})|\d\d?(?P<colon>[:.])\d\d(?P<seconds>[:.]\d\d)?)(?P<fraction>\.\d+)?"
    r"(?P<half> ?(?i:[ap]m))?(?P<utc> ?(?:Z|z|UTC|GMT))?(?P<offset> ?[+-]\d\d(?::?\d\d)?)?$"
)
_CLOCK = r"^\d\d?:\d\d"
_COMPACT = (19700101000000, 21000101000000)  # as milliseconds, these would be in the 27th century
_MAX_SPELLINGS = 32
_EXCEL_EPOCH_DAYS, _DAY = 25569, 86400


def _pattern(text: str) -> tuple[str, bool]:
    """The strftime pattern of a value that fits _SPELLING, and whether it states its zone."""
    parts = re.match(_SPELLING, text).groupdict("")  # type: ignore[union-attr]
    date = next(match.expand(new) for old, new in _DATES.items() if (match := re.fullmatch(old, parts["date"])))
    fields = ["%I" if parts["half"] else "%H", "%M", *(["%S%.f"] if parts["seconds"] or parts["compact"] else [])]
    pieces = (
        re.sub("[A-Za-z]+", "%A", parts["weekday"]),
        date,
        parts["gap"],
        parts["colon"].join(fields),
        re.sub(r"\S+", "%p", parts["half"]),
        parts["utc"],
        re.sub(r"\S+", "%#z", parts["offset"]),
    )
    return "".join(pieces), bool(parts["utc"] or parts["offset"])


class Times:
    """Reads the times of one file as epoch seconds, chunk by chunk.

    Whether 01/02 is in January may show only in a later chunk, so each is read both ways until `settle`.
    """

    def __init__(self, reading: Reading, numbers: Numbers) -> None:
        self._reading, self._numbers = reading, numbers
        self._doubtful: str | None = None
        self._numeric = False
        self.unread: str | None = None  # the first value that was no time

    def read(self, time: pl.Series, date: pl.Series | None = None) -> tuple[pl.Series, pl.Series]:
        """With the day first and with the month first. Null where there is no time."""
        if isinstance(time.dtype, pl.Datetime):
            return (seconds := self._seconds(time, zoned=False)), seconds
        if date is not None:
            clock = trimmed(time)
            time = (trimmed(date) + " " + clock).zip_with(clock.str.contains(_CLOCK).fill_null(False), clock)
        if "%" in (pattern := self._reading.time_format or ""):
            day_first = month_first = self._parse(trimmed(time), pattern, zoned=False)
        elif time.dtype.is_numeric() or _mostly_numbers(time := trimmed(time)):
            day_first = month_first = self._from_numbers(self._numbers.read(time))
            if day_first.null_count() > time.null_count():
                day_first, month_first = self._from_text(trimmed(time), day_first)
        else:
            day_first, month_first = self._from_text(time, pl.Series(dtype=pl.Float64).extend_constant(None, len(time)))
            if day_first.null_count() > time.null_count():
                numeric = self._from_numbers(self._numbers.read(time))
                day_first, month_first = day_first.fill_null(numeric), month_first.fill_null(numeric)
        if self.unread is None and day_first.null_count() > time.null_count():
            self.unread = str(time.filter(day_first.is_null()).drop_nulls()[0])
        return day_first, month_first

    def settle(self, day_first: pl.Series, month_first: pl.Series) -> pl.Series:
        """The right one of a whole file's two readings."""
        if self._numeric and not self._reading.time_format:
            self._refuse_days(day_first.head(10_000).drop_nulls().to_numpy())
        if self._doubtful is None or day_first.equals(month_first):
            return day_first
        needs_day_first = (day_first.is_not_null() & month_first.is_null()).any()
        if needs_day_first == (month_first.is_not_null() & day_first.is_null()).any():
            raise FormatError(
                f"dates such as {quoted(self._doubtful)} may have the day or the month first: "
                f"say which with {self._reading.flag('date-order')} dmy or mdy"
            )
        return day_first if needs_day_first else month_first

    def _from_numbers(self, numbers: pl.Series) -> pl.Series:
        self._numeric, values = True, numbers.to_numpy()
        if self._reading.time_format == "excel":
            milliseconds = ((numbers - _EXCEL_EPOCH_DAYS) * _DAY * 1000).round().cast(pl.Int64, strict=False)
            return self._seconds(milliseconds.cast(pl.Datetime("ms")), zoned=False)
        if self._reading.time_format == "seconds":
            return numbers
        if (compact := numbers.is_between(*_COMPACT).fill_null(False)).any():
            dates = self._parse(numbers.cast(pl.Int64, strict=False).cast(pl.String), "%Y%m%d%H%M%S", zoned=False)
            return dates.zip_with(compact, self._from_numbers(numbers.set(compact, None)))
        # Each pass takes off a factor of 1000 where there is one: nanoseconds, microseconds, milliseconds.
        while (np.abs(values) >= 1e14).any():
            values = np.where(np.abs(values) >= 1e14, values / 1000, values)
        return pl.Series(epoch_seconds(values), nan_to_null=True)

    def _from_text(self, text: pl.Series, known: pl.Series) -> tuple[pl.Series, pl.Series]:
        day_first = month_first = known
        if text.head(100).str.contains(r":\d\d,\d|\u202f|\u00a0").any():
            text = text.str.replace(r"(:\d\d),(\d)", "$1.$2").str.replace_all(r"\s", " ")
        left, tried = text.filter(known.is_null()).drop_nulls(), set[tuple[str, bool]]()
        while len(tried) < _MAX_SPELLINGS and (example := _next_spelling(left, tried)):
            tried.add(spelling := _pattern(example))
            pattern, zoned = spelling
            orders = {"dmy": pattern.format("%d", "%m"), "mdy": pattern.format("%m", "%d")}
            if self._reading.date_order or "{0}" not in pattern:
                first = second = self._parse(text, orders[self._reading.date_order or "dmy"], zoned)
            else:
                first, second = (self._parse(text, order, zoned) for order in orders.values())
                self._doubtful = self._doubtful or example
            day_first = day_first.fill_null(first)
            month_first = month_first.fill_null(second) if self._doubtful else day_first
            left = text.filter(day_first.is_null() & month_first.is_null()).drop_nulls()
        return day_first, month_first

    def _parse(self, text: pl.Series, pattern: str, zoned: bool) -> pl.Series:
        try:
            moments = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        except pl.exceptions.PolarsError:
            raise FormatError(f"{quoted(pattern)} is no pattern for a date and time, such as %Y-%m-%d %H:%M") from None
        if "%Y" in pattern:  # which would take 24 for the year 24
            moments = moments.set((moments.dt.year() < 1000).fill_null(False), None)
        return self._seconds(moments, zoned)

    def _seconds(self, moments: pl.Series, zoned: bool) -> pl.Series:
        if not zoned and self._reading.timezone != "UTC" and not moments.dtype.time_zone:  # type: ignore[attr-defined]
            moments = moments.dt.replace_time_zone(self._reading.timezone, ambiguous="null", non_existent="null")
        # NumPy divides exactly, where Polars would multiply by the reciprocal.
        return pl.Series(moments.dt.epoch("us").to_numpy() / 1e6, nan_to_null=True)

    def _refuse_days(self, times: Floats) -> None:
        """A spreadsheet's count of days would pass for seconds, with the fixes all but simultaneous."""
        gaps, flag = np.diff(np.unique(times)), self._reading.flag("time-format")
        if (
            len(gaps)
            and np.all((times > _EXCEL_EPOCH_DAYS) & (times < 3 * _EXCEL_EPOCH_DAYS))
            and np.median(gaps) < 0.5
        ):
            raise FormatError(
                f"times such as {times[0]:g} may be a spreadsheet's days: use {flag} excel or {flag} seconds"
            )


def _mostly_numbers(text: pl.Series) -> bool:
    sample = text.head(100).drop_nulls()
    return 2 * sample.str.contains(":").sum() < len(sample)


def _next_spelling(left: pl.Series, tried: set[tuple[str, bool]]) -> str | None:
    """A value of a spelling that has not been tried."""
    if len(left) and re.match(_SPELLING, left[0]) and _pattern(left[0]) not in tried:
        return str(left[0])
    dates = left.filter(left.str.contains(_SPELLING))
    shapes = dates.filter(dates.str.replace_all(r"\d", "0").is_first_distinct())
    return next((text for text in shapes if re.match(_SPELLING, text) and _pattern(text) not in tried), None)
