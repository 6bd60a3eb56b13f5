"""Which column plays which role."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import polars as pl

from trackmatch.formats.common.cells import id_text, single_values
from trackmatch.formats.common.model import Table
from trackmatch.formats.common.numbers import Numbers
from trackmatch.formats.common.options import FormatError, Note, Reading, listed, quoted
from trackmatch.formats.common.time_column import TimeColumn

Roles = dict[str, str]

# Groups of names for each role, best first. Two columns from one group are ambiguous.
_NAMES = {
    "id": (
        "id",
        "vehicleid vehicle vehid vehicleref vehicleno vehiclenumber mmsi icao24 icao deviceid device objectid"
        " unitid assetid busid taxiid truckid vesselid shipid trackerid imei individuallocalidentifier"
        " carid cabid bus busno busnumber vessel fleetnumber",
        "trackid track trajectoryid trajid trajectory tripid trip flightid shapeid",
        "userid user driverid tid callsign plate licenseplate registration vin",
        "routeid route lineid line",
        "name trackname vehiclename vesselname devicename routename",
    ),
    "time": (
        "time timestamp datetime basedatetime fixtime gpstime positiontime eventtime recordedat recordedattime"
        " locationtimestamp vehicletimestamp timeposition unixtime unixtimestamp epoch epochtime timestampms timems",
        "ts tst t dt utc when devicetime datetimestamp isotime",
        "createdat reportedat receivedat lastupdate",
    ),
    "date": ("date gpsdate day",),
    "lat": ("lat latitude latitud", "shapeptlat locationlat gpslat gpslatitude positionlat decimallatitude vehiclelat"),
    "lon": (
        "lon lng long longitude longitud",
        "shapeptlon locationlong locationlon locationlng gpslon gpslng gpslongitude positionlon positionlong"
        " decimallongitude vehiclelon",
    ),
    "alt": ("alt altitude", "ele elevation geoaltitude", "baroaltitude"),
    "x": ("x", "easting east xcoord pointx posx utmx"),
    "y": ("y", "northing north ycoord pointy posy utmy"),
    "z": ("z",),
    "accuracy": ("accuracy horizontalaccuracy", "hacc"),
    "end": ("end",),
    "trip": ("trip", "tripid"),
    "sequence": ("shapeptsequence sequence seq", "pointorder vertexindex vertex order ptsequence pointsequence"),
    "geometry": ("geometry geom wkt thegeom wkbgeometry", "polyline encodedpolyline", "shape"),
}
_RANKS = {
    role: {name: rank for rank, group in enumerate(groups) for name in group.split()} for role, groups in _NAMES.items()
}
_LONGEST_NAME = 100
_UNIT = re.compile(r"[(\[].*[)\]]$|[\s_-](utc|gmt|deg|degrees|dd|wgs84|m|ft|feet|s|ms|us|ns|sec|millis|iso)$")
_FEET = re.compile(r"[\W_](ft|feet)\W*$", re.IGNORECASE)
_ID_ENDING = re.compile(r"(id|ids|no|nr|number|ref)$")
_ABOUT_A_FIX = re.compile(r"(provider|source|activity|status|mode|fix|fixtype|profilename|annotation|charging)$")
_TIME_WORD = re.compile("time|stamp|date|utc|epoch", re.IGNORECASE)
_YEAR_1990 = 631_152_000
_METRES_IN_A_FOOT = 0.3048


@lru_cache(4096)
def _plain(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:_LONGEST_NAME]).casefold()
    return re.sub(r"[\W_]", "", _UNIT.sub("", words))


def _rank(role: str, name: str) -> int | None:
    """How well a name fits a role; 0 is best. A nested field, `a.b`, fits as `ab`, or less well as `b`."""
    ranks, last = _RANKS[role], _plain(name.rpartition(".")[2])
    return ranks.get(_plain(name), ranks[last] + len(_NAMES[role]) if last in ranks else None)


def _candidates(role: str, names: Iterable[str]) -> list[str]:
    """The names that fit the role best."""
    ranked = {name: rank for name in names if (rank := _rank(role, name)) is not None}
    best = min(ranked.values(), default=None)
    return [name for name, rank in ranked.items() if rank == best]


def find_name(wanted: str, names: Sequence[str]) -> str | None:
    """The one of `names` that the user means, in whatever case."""
    return wanted if wanted in names else next((name for name in names if name.casefold() == wanted.casefold()), None)


def has_position(names: list[str], reading: Reading) -> bool:
    def has(role: str) -> bool:
        given = reading.columns.get(role)
        return bool(_candidates(role, names) if given is None else find_name(given, names))

    return (has("lat") and has("lon")) or (has("x") and has("y")) or has("geometry")


def metres_per_unit(name: str) -> float:
    return _METRES_IN_A_FOOT if _FEET.search(name) else 1.0


def with_joined_id(table: Table, reading: Reading) -> Table:
    """The table with a column such as `route+direction`, if the user names that as the id."""
    joined = reading.columns.get("id", "")
    parts = [name for part in joined.split("+") if (name := find_name(part, table.names))]
    if joined in table.names or not 1 < len(parts) == joined.count("+") + 1:
        return table

    def chunks(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        for chunk in table.chunks([name for name in dict.fromkeys([*wanted, *parts]) if name != joined]):
            pieces = [id_text(chunk[part]) for part in parts]
            yield chunk.with_columns(pl.concat_str(pieces, separator=":").alias(joined))

    return replace(table, names=[*table.names, joined], chunks=chunks)


class Columns:
    """Collects the column of each role in `roles`. The position's are `east`, `north` and `up`, or `geometry`."""

    def __init__(self, table: Table, reading: Reading, curved: bool) -> None:
        self._table, self._reading, self._flag = table, reading, reading.flag("column")
        given = {**table.roles, **reading.columns}
        if reading.columns.keys() & {"lat", "x"} and "geometry" not in reading.columns:
            given.pop("geometry", None)
        self._given = {role: self._find(name) if name else None for role, name in given.items() if role in _NAMES}
        self._free = [name for name in table.names if name not in self._given.values()]
        self.roles: Roles = {role: name for role, name in self._position(curved).items() if name}

    def add(self, *roles: str) -> None:
        """Find these roles by their usual names. A date that has no time beside it is the time."""
        self.roles |= {role: name for role in roles if (name := self._choose(role, self._unused()))}
        if "date" in self.roles and "time" not in self.roles:
            self.roles["time"] = self.roles.pop("date")

    def add_unusual_time(self) -> None:
        """Where no column has a usual name for it, the time is one that has a word for time and holds dates."""
        time = self.roles.get("time")
        if "time" in self._reading.columns or (time and not _candidates("date", [time])):
            return
        names = [name for name in self._free if _TIME_WORD.search(name)]
        dated = [name for name, times in self._times(names).items() if (times > _YEAR_1990).any()]
        if dated and time not in dated:
            self.roles |= {"time": self._one_time(dated)} | ({"date": time} if time else {})

    def add_id(self, of_routes: bool = False) -> None:
        if name := self._id(of_routes):
            self.roles["id"] = name

    def describe(self, note: Note) -> None:
        """Say which column was taken for what, unless the user or the column's own name has said so."""
        plane = _candidates("x", [self.roles.get("east", "")])
        axes = dict(zip(("east", "north", "up"), "xyz" if plane else ("lon", "lat", "alt"), strict=True))
        taken = {axes.get(role, role): name for role, name in self.roles.items() if name in self._table.names}
        settled = {*self._reading.columns, *(self._table.roles.keys() & {*axes.values(), "geometry"})}
        if unsaid := [(role, name) for role, name in taken.items() if role not in settled and name.lower() != role]:
            note("took " + ", ".join(f"{quoted(name)} as {role}" for role, name in unsaid))

    def _unused(self) -> list[str]:
        return [name for name in self._free if name not in self.roles.values()]

    def _choose(self, role: str, among: Sequence[str]) -> str | None:
        if role in self._given:
            return self._given[role]
        found = _candidates(role, among)
        if len(found) > 1 and role == "time":
            return self._one_time(found)
        if len(found) > 1 and role != "trip":  # which is only a hint, and not worth refusing a file for
            raise self._ambiguous(role, found)
        return found[0] if found else role if role in self._table.unseen else None

    def _times(self, names: list[str]) -> dict[str, pl.Series]:
        """The first rows of these columns as epoch seconds. Those of a type that cannot be a time are left out."""
        dates = _candidates("date", self._table.names)[:1]
        chunk = next(self._table.chunks(list(dict.fromkeys(names + dates))), None) if names else None
        if chunk is None:
            return {}
        columns = {column.name: single_values(column.head(1000)) for column in chunk if not _is_never_a_time(column)}
        reader = TimeColumn(self._reading, Numbers(self._reading, degrees=False))
        date = columns.get(dates[0]) if dates else None
        return {
            name: pl.select(pl.coalesce(reader.read(columns[name], date))).to_series()
            for name in names
            if name in columns
        }

    def _one_time(self, names: list[str]) -> str:
        """The fullest and finest of several columns, if they agree to the second."""
        times = self._times(names)
        best = max(times, key=lambda name: (times[name].count(), times[name].n_unique()), default=names[0])
        if not all(column.count() and ((column - times[best]).abs() < 1).all() for column in times.values()):
            raise self._ambiguous("time", names)
        return best

    def _position(self, curved: bool) -> dict[str, str | None]:
        degrees, plane = ("lon", "lat"), ("x", "y")
        projected = not curved or "x" in self._given or (self._reading.crs and "lat" not in self._given)
        for pair in (plane, degrees) if projected else (degrees, plane):
            if self._given.get("geometry") or not all(found := [self._choose(role, self._free) for role in pair]):
                continue
            if pair == degrees and not curved:
                raise FormatError(f"it has degrees, not x and y: drop --space planar, or use {self._flag} x=NAME")
            if pair == plane and curved and not (self._reading.crs or self._table.crs):
                crs = self._reading.flag("crs")
                raise FormatError(
                    f"{quoted(found[0])} and {quoted(found[1])} may not be degrees: say what they are with {crs} "
                    f"EPSG:CODE ({crs} EPSG:4326 for longitude and latitude), or use --space planar"
                )
            has_z = "z" in self._given or _candidates("z", self._free)
            up = self._choose("z" if not curved or (has_z and pair == plane) else "alt", self._free)
            return {"east": found[0], "north": found[1], "up": up}
        if geometry := self._choose("geometry", self._free):
            return {"geometry": geometry}
        first, second = ("lat", "lon") if curved else plane
        raise FormatError(
            f"found no {first} and {second} among the columns {listed(self._table.names)}: "
            f"name or number them with {self._flag} {first}=NAME {self._flag} {second}=NAME"
        )

    def _id(self, of_routes: bool) -> str | None:
        free = self._unused()
        # Many objects share a route, so a column of route names is never taken for the objects' ids.
        eligible = free if of_routes else [name for name in free if not _plain(name).startswith(("route", "line"))]
        best = self._choose("id", eligible)
        if "id" in self._given:
            return best
        if best is None:
            if suspects := [column.name for column in self._sample(free) if _looks_like_ids(column)]:
                raise FormatError(
                    f"found no id column, though {listed(suspects)} may hold ids: name it with {self._flag} id=NAME, "
                    f"or use {self._flag} id= if the file is a single track"
                )
            return None
        # Database exports number their rows in a column called id.
        others = _candidates("id", (name for name in eligible if name != best))
        if others and _plain(best) in ("id", "objectid"):
            sample = self._sample([best, *others])
            if sample and not _repeats(sample[0]) and any(map(_repeats, sample[1:])):
                return self._choose("id", others)
        return best

    def _ambiguous(self, role: str, names: list[str]) -> FormatError:
        return FormatError(f"{listed(names)} could each be the {role}: choose with {self._flag} {role}=NAME")

    def _find(self, wanted: str) -> str:
        names = self._table.names
        if found := find_name(wanted, names):
            return found
        if wanted.isdecimal() and 0 < int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise FormatError(f"it has no column {quoted(wanted)}: give {self._flag} one of {listed(names)}")

    def _sample(self, names: list[str]) -> list[pl.Series]:
        chunk = next(self._table.chunks(names), None) if names else None
        return [] if chunk is None else [chunk[name].drop_nulls() for name in names]


def _is_never_a_time(column: pl.Series) -> bool:
    return column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary, pl.Object)


def _repeats(column: pl.Series) -> bool:
    return 0 < column.n_unique() <= 0.75 * len(column)


def _looks_like_ids(column: pl.Series) -> bool:
    if column.dtype.is_nested() or _ABOUT_A_FIX.search(_plain(column.name)):
        return False
    if column.n_unique() < 2 or not _repeats(column):
        return False
    is_text = column.dtype == pl.String and column.str.contains(r"^[\s\d.,+-]*$").not_().mean() > 0.5  # type: ignore[operator]
    return bool(is_text or _ID_ENDING.search(_plain(column.name)))
