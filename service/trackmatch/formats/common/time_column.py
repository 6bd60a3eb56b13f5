"""A column of times. Each spelling in `trackmatch.times` is learnt from one value, then read in bulk by Polars."""

import re
from contextlib import suppress

import numpy as np
import polars as pl

from stream_core.compiled.arrays import Floats
from trackmatch import times
from trackmatch.formats.common.cells import trimmed
from trackmatch.formats.common.numbers import Numbers
from trackmatch.formats.common.options import FormatError, Reading, quoted

_CLOCK = r"^\d\d?:\d\d"
_RARE_ISO = r"^\d{4}-?(W\d\d-?\d|\d\d-?\d\d)[T ]\d\d"  # such as a week date, or an hour without minutes
_MAX_SPELLINGS = 32
EXCEL_EPOCH_DAYS, _DAY = 25569, 86400
# By the end of a column's name, as in time_ms, timeMillis or "Time (ms)".
_PER_SECOND = {"ms|msec|millis|milliseconds": 1e3, "us|usec|micros|microseconds": 1e6, "ns|nanos|nanoseconds": 1e9}


def _units_per_second(name: str) -> float | None:
    stated = (size for unit, size in _PER_SECOND.items() if re.search(rf"(?i)([\W_]|time|stamp)({unit})\W*$", name))
    return next(stated, None)


class TimeColumn:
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
        per_second = _units_per_second(time.name)
        if date is not None:
            clock = trimmed(time)
            time = (trimmed(date) + " " + clock).zip_with(clock.str.contains(_CLOCK).fill_null(False), clock)
        if "%" in (pattern := self._reading.time_format or ""):
            day_first = month_first = self._parse(trimmed(time), pattern, zoned=False)
        elif time.dtype.is_numeric() or _mostly_numbers(time := trimmed(time)):
            day_first = month_first = self._from_numbers(self._numbers.read(time), per_second)
            if day_first.null_count() > time.null_count():
                day_first, month_first = self._from_text(trimmed(time), day_first)
        else:
            day_first, month_first = self._from_text(time, pl.Series(dtype=pl.Float64).extend_constant(None, len(time)))
            if day_first.null_count() > time.null_count():
                numeric = self._from_numbers(self._numbers.read(time), per_second)
                day_first, month_first = day_first.fill_null(numeric), month_first.fill_null(numeric)
        if self.unread is None and day_first.null_count() > time.null_count():
            self.unread = str(time.filter(day_first.is_null()).drop_nulls()[0])
        return day_first, month_first

    def settle(self, day_first: pl.Series, month_first: pl.Series) -> pl.Series:
        """Of the two readings of a whole file, the one in which more dates exist. Raises if that does not decide."""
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

    def _from_numbers(self, numbers: pl.Series, per_second: float | None) -> pl.Series:
        self._numeric, values = not per_second, numbers.to_numpy()
        if self._reading.time_format == "excel":
            milliseconds = ((numbers - EXCEL_EPOCH_DAYS) * _DAY * 1000).round().cast(pl.Int64, strict=False)
            return self._seconds(milliseconds.cast(pl.Datetime("ms")), zoned=False)
        if self._reading.time_format == "seconds":
            return numbers
        if (compact := numbers.is_between(*times.DATE_DIGITS).fill_null(False)).any():
            digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
            dates = self._parse(digits, times.DATE_DIGITS_PATTERN, zoned=False)
            return dates.zip_with(compact, self._from_numbers(numbers.set(compact, None), per_second))
        seconds = times.epoch_seconds(values)
        if per_second:  # the name decides for numbers whose size does not, such as the time since a logger started
            seconds = np.where(seconds == values, values / per_second, seconds)
        return pl.Series(seconds, nan_to_null=True)

    def _from_text(self, text: pl.Series, known: pl.Series) -> tuple[pl.Series, pl.Series]:
        day_first = month_first = known
        if text.head(100).str.contains(r":\d\d,\d|\u202f|\u00a0").any():
            text = text.str.replace(r"(:\d\d),(\d)", "$1.$2").str.replace_all(r"\s", " ")
        left, tried = text.filter(known.is_null()).drop_nulls(), set[tuple[str, bool]]()
        while len(tried) < _MAX_SPELLINGS and (example := _next_spelling(left, tried)):
            tried.add(spelling := times.strftime_pattern(example))
            pattern, zoned = spelling
            if self._reading.date_order or "{0}" not in pattern:
                first = second = self._parse(text, times.in_order(pattern, self._reading.date_order or "dmy"), zoned)
            else:
                first = self._parse(text, times.in_order(pattern, "dmy"), zoned)
                second = self._parse(text, times.in_order(pattern, "mdy"), zoned)
                self._doubtful = self._doubtful or example
            day_first = day_first.fill_null(first)
            month_first = month_first.fill_null(second) if self._doubtful else day_first
            left = text.filter(day_first.is_null() & month_first.is_null()).drop_nulls()
        if len(rare := left.filter(left.str.contains(_RARE_ISO) & ~left.str.contains(times.SPELLING)).unique()):
            singly = text.replace_strict(rare, list(map(self._parse_one, rare)), default=None, return_dtype=pl.Float64)
            return day_first.fill_null(singly), month_first.fill_null(singly)
        return day_first, month_first

    def _parse_one(self, text: str) -> float | None:
        with suppress(ValueError):
            return times.parse_time(text, self._reading.zone)
        return None

    def _parse(self, text: pl.Series, pattern: str, zoned: bool) -> pl.Series:
        try:
            moments = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
        except pl.exceptions.PolarsError:
            raise FormatError(f"{quoted(pattern)} is no pattern for a date and time, such as %Y-%m-%d %H:%M") from None
        if "%Y" in pattern:  # Polars would read a two-digit year such as 24 as the year 24 AD
            moments = moments.set((moments.dt.year() < 1000).fill_null(False), None)
        return self._seconds(moments, zoned)

    def _seconds(self, moments: pl.Series, zoned: bool) -> pl.Series:
        if not zoned and self._reading.timezone != "UTC" and not moments.dtype.time_zone:  # type: ignore[attr-defined]
            moments = moments.dt.replace_time_zone(self._reading.timezone, ambiguous="null", non_existent="null")
        # NumPy divides exactly, where Polars would multiply by the reciprocal.
        return pl.Series(moments.dt.epoch("us").to_numpy() / 1e6, nan_to_null=True)

    def _refuse_days(self, seconds: Floats) -> None:
        """Spreadsheets count days since 1900. Read as seconds, such times would put all fixes within moments."""
        gaps, flag = np.diff(np.unique(seconds)), self._reading.flag("time-format")
        if (
            len(gaps)
            and np.all((seconds > EXCEL_EPOCH_DAYS) & (seconds < 3 * EXCEL_EPOCH_DAYS))
            and np.median(gaps) < 0.5
        ):
            raise FormatError(
                f"times such as {seconds[0]:g} may be a spreadsheet's days: use {flag} excel or {flag} seconds"
            )


def _mostly_numbers(text: pl.Series) -> bool:
    sample = text.head(100).drop_nulls()
    return 2 * sample.str.contains(":").sum() < len(sample)


def _next_spelling(left: pl.Series, tried: set[tuple[str, bool]]) -> str | None:
    """A value of a spelling that has not been tried."""
    if len(left) and _is_new(left[0], tried):
        return str(left[0])
    dates = left.filter(left.str.contains(times.SPELLING))
    shapes = dates.filter(dates.str.replace_all(r"\d", "0").is_first_distinct())
    return next((text for text in shapes if _is_new(text, tried)), None)


def _is_new(text: str, tried: set[tuple[str, bool]]) -> bool:
    with suppress(ValueError):
        return times.strftime_pattern(text) not in tried
    return False
