"""What GPS devices record: FIT activities and NMEA logs."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby
from typing import IO, Any

import polars as pl
lazy import fitdecode
lazy import pynmea2

from trackmatch.formats.common import files
from trackmatch.formats.common.model import Table, frame_table
from trackmatch.formats.common.options import FormatError, Note, Reading, quoted
from trackmatch.formats.common.projection import DEGREES

_DEGREES_IN_A_SEMICIRCLE = 180 / 2**31
_HALF_A_DAY = timedelta(hours=12)


def _track(fixes: list[tuple[Any, ...]], missing: str) -> Table:
    if not fixes:
        raise FormatError(missing)
    frame = pl.DataFrame(fixes, dict.fromkeys(("time", "lat", "lon", "alt"), pl.Float64), orient="row")
    return frame_table(frame if frame["time"].count() else frame.drop("time"), "fix", DEGREES)


def read_fit(file: IO[bytes], note: Note) -> Table:
    fixes: list[tuple[Any, ...]] = []
    try:
        for frame in fitdecode.FitReader(
            file, check_crc=fitdecode.CrcCheck.RAISE, error_handling=fitdecode.ErrorHandling.IGNORE
        ):
            if frame.frame_type == fitdecode.FIT_FRAME_DATA and frame.name == "record":
                values = {field.name: field.value for field in frame.fields if field.value is not None}
                if "position_lat" in values and "position_long" in values:
                    moment, height = values.get("timestamp"), values.get("enhanced_altitude", values.get("altitude"))
                    position = (values[name] * _DEGREES_IN_A_SEMICIRCLE for name in ("position_lat", "position_long"))
                    fixes.append((moment.timestamp() if isinstance(moment, datetime) else moment, *position, height))
    except fitdecode.FitEOFError:  # as when the battery ran out
        note("it is cut short, so only its start is read")
    except Exception as error:  # on damaged data, fitdecode raises errors of many kinds
        raise FormatError(f"this FIT file is damaged ({quoted(error)}): export it again") from None
    return _track(fixes, "this FIT file holds no positions")


def is_nmea(opening: str) -> bool:
    """A sentence's type follows a talker of two letters, such as GP or GN. A log may put its own text first."""
    starts = (line.partition("$")[2][2:6] for line in opening.split("\n", 200)[:200])
    return any(start in ("RMC,", "GGA,", "GLL,") for start in starts)


def read_nmea(file: IO[bytes], reading: Reading, note: Note) -> Table:
    """The sentences of one instant make a fix: RMC or ZDA gives its date, and GGA its altitude."""
    instants = []
    for clock, sentences in groupby(_sentences(file, reading, note), lambda sentence: sentence.pop("clock")):
        instants.append((clock, {name: value for sentence in sentences for name, value in sentence.items()}))
    dated = next((number for number, (_, fields) in enumerate(instants) if "day" in fields), None)
    if dated is None and instants:
        note("it has no RMC or ZDA sentence to give the date, so its times count from 1 January 1970")
    # An instant without a date is on the day that brings it nearest to the instant before it, or to the first dated.
    known = instants[dated or 0] if instants else (time(), {})
    latest, fixes = datetime.combine(known[1].get("day", date(1970, 1, 1)), known[0], UTC), []
    for clock, fields in instants:
        moment = datetime.combine(fields.get("day", latest.date()), clock, UTC)
        latest = (
            moment if "day" in fields else latest + (moment - latest + _HALF_A_DAY) % (2 * _HALF_A_DAY) - _HALF_A_DAY
        )
        if "lat" in fields:
            fixes.append((latest.timestamp(), fields["lat"], fields["lon"], fields.get("alt")))
    return _track(fixes, "this NMEA log holds no valid position")


def _sentences(file: IO[bytes], reading: Reading, note: Note) -> Iterator[dict[str, Any]]:
    damaged = 0
    for line in files.open_text(file, reading, errors="replace"):  # a serial line adds stray bytes
        if (text := line.rpartition("$")[2])[2:6] not in ("RMC,", "GGA,", "GLL,", "ZDA,"):
            continue
        try:
            sentence, fields = pynmea2.parse("$" + text[:200].strip(), check=False), dict[str, Any]()
            if getattr(sentence, "is_valid", False) and sentence.lat and sentence.lon:
                if sentence.lat_dir not in ("N", "S") or sentence.lon_dir not in ("E", "W"):
                    raise ValueError
                fields |= {"lat": sentence.latitude, "lon": sentence.longitude}
                if isinstance(height := getattr(sentence, "altitude", None), float):
                    fields["alt"] = height
            # A receiver without a fix may not know the date yet.
            if (fields or text[2:5] == "ZDA") and isinstance(day := getattr(sentence, "datestamp", None), date):
                fields["day"] = day
            if fields and not isinstance(sentence.timestamp, time):
                raise ValueError
        except ValueError, TypeError, AttributeError:
            damaged += 1
        else:
            if fields:
                yield fields | {"clock": sentence.timestamp}
    if damaged:
        note(f"skipped {damaged:,} damaged sentences")
