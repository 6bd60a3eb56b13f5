"""Objects as self-contained records, so that another matcher can carry on exactly where this one stopped."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, copied, raw
from stream_core.geometry.space import MAX_PLANAR
from stream_core.index.queries import QueryStore
from stream_core.settings import MatchSettings
from stream_core.state.layout import copy_by_name
from stream_core.state.objects import ObjectTable
from stream_core.state.records import MOST_SUSPECTS, OBJECT, PAUSED_WAYPOINTS
from stream_core.state.trips import NO_TRIP, STORED

# Fields are matched by name, so adding or removing one needs no new version. Raise this, and add a step to
# migrations.py, when a field changes its meaning.
RECORD_VERSION = 2
RECORD_FIELDS = "object", *STORED, "candidates"
_SHAPING = ("space", "use_altitude", "step", "window_samples", "trip_points", "verdicts")
_FURTHEST = 4 * MAX_PLANAR


class SavedTracks(NamedTuple):
    """The records are structured arrays, whose dtypes say what they hold."""

    ids: Sequence[str]
    has_trip: Array  # for each id
    trips: Array  # a record for each id that has a trip under way, in order
    ended: Array  # a much smaller one for each of the others
    queries: Mapping[int, str]  # the names of the query numbers in the records
    version: int = RECORD_VERSION


def shaping_settings(settings: MatchSettings) -> dict[str, Any]:
    """The settings that saved records depend on. A matcher can load records only if its own are equal."""
    return {name: getattr(settings, name) for name in _SHAPING}


def record_tables(objects: ObjectTable) -> dict[str, Array]:
    """The fields of a trip's record, and the table that holds each."""
    tables = {"object": objects.records, "candidates": objects.pool.candidates} | objects.trips._asdict()
    return {name: tables[name] for name in RECORD_FIELDS}


def trip_record_type(objects: ObjectTable) -> np.dtype[np.void]:
    tables = record_tables(objects)
    shapes = {name: table.shape[1:] for name, table in tables.items()} | {"candidates": (objects.pool.most,)}
    return np.dtype([(name, table.dtype, shapes[name]) for name, table in tables.items()], align=True)


def _in_use(trips: Array) -> Array:
    """Which of the records' candidates are taken."""
    return np.asarray(np.arange(trips["candidates"].shape[1]) < trips["state"]["candidates"][:, None])


def queries_of(objects: ObjectTable, store: QueryStore, rows: Array) -> dict[int, str]:
    """The queries that these trips are being followed along, by number."""
    numbers = np.unique(objects.pool.candidates["query"][objects.pool.indexes(rows)])
    return {number: store.names[number] for number in numbers.tolist()}


def save(objects: ObjectTable, store: QueryStore, ids: Sequence[str], slots: Array) -> SavedTracks:
    """A negative slot stands for an unknown object, whose record is zeros."""
    is_known = slots >= 0
    rows = np.full(len(slots), NO_TRIP)
    rows[is_known] = objects.rows.of_object[slots[is_known]]
    has_trip = rows != NO_TRIP
    trips, ended = np.zeros(has_trip.sum(), trip_record_type(objects)), np.zeros((~has_trip).sum(), OBJECT)
    raw(ended)[is_known[~has_trip]] = raw(objects.records)[slots[is_known & ~has_trip]]
    raw(trips["object"])[:] = raw(objects.records)[slots[has_trip]]
    for name in STORED:
        raw(trips[name])[:] = raw(getattr(objects.trips, name))[rows[has_trip]]
    raw(trips["candidates"])[_in_use(trips)] = raw(objects.pool.candidates)[objects.pool.indexes(rows[has_trip])]
    return SavedTracks(ids, has_trip, trips, ended, queries_of(objects, store, rows[has_trip]))


def checked(saved: SavedTracks, objects: ObjectTable, store: QueryStore, step: float) -> SavedTracks:
    """A copy with this matcher's fields and query numbers. Raises ValueError if the tracks cannot be used."""
    counts = len(saved.ids), len(saved.has_trip), len(saved.trips) + len(saved.ended)
    if len(set(counts)) > 1 or saved.has_trip.sum() != len(saved.trips):
        raise ValueError("the saved tracks do not have one record for each id")
    trips, ended = _converted(saved.trips, trip_record_type(objects)), _converted(saved.ended, OBJECT)
    for name, axis in ("vertices", 1), ("outline", 1), ("waypoints", 2):
        if name in (saved.trips.dtype.names or ()) and saved.trips[name].shape[axis:][:1] != (trips[name].shape[axis],):
            raise ValueError("the saved tracks do not fit this matcher's settings")
    had, room = saved.trips["candidates"].shape[-1], trips["candidates"].shape[1]
    if room < trips["state"]["candidates"].max(initial=0) <= had:
        raise ValueError("the saved tracks follow more queries than max_following and max_passes now allow")
    if not (_are_sound(trips, step).all() and _objects_are_sound(ended).all()):
        raise ValueError("the saved tracks are damaged")
    queries, taken = trips["candidates"]["query"], _in_use(trips)
    old, places = np.unique(queries[taken], return_inverse=True)
    if not set(old.tolist()) <= set(saved.queries):
        raise ValueError("the saved tracks refer to a query that they do not name")
    queries[taken] = np.array([store.number(saved.queries[number]) for number in old.tolist()], np.int32)[places]
    return saved._replace(trips=trips, ended=ended)


def install(saved: SavedTracks, objects: ObjectTable, slots: Array) -> Array:
    """Put `checked` tracks in these slots, in place of what they held. Return the rows of their trips."""
    objects.clear_slots(slots)
    raw(objects.records)[slots[~saved.has_trip]] = raw(saved.ended)
    raw(objects.records)[slots[saved.has_trip]] = raw(saved.trips["object"])
    rows = objects.occupy(slots[saved.has_trip])
    objects.pool.add(rows, saved.trips["state"]["candidates"], raw(saved.trips["candidates"])[_in_use(saved.trips)])
    for name in STORED:
        raw(getattr(objects.trips, name))[rows] = raw(saved.trips[name])
    return rows


def _converted(records: Array, dtype: np.dtype[Any]) -> Array:
    if records.dtype == dtype:
        return copied(records).view(dtype)
    converted = np.zeros(len(records), dtype)
    with np.errstate(all="ignore"):
        copy_by_name(records, converted)
    return converted


def _within(values: Array, low: float, high: float | Array) -> Array:
    return np.asarray(((values >= low) & (values <= high)).all(axis=tuple(range(1, values.ndim))))


def _objects_are_sound(records: Array) -> Array:
    return _within(records["paused_count"], 0, PAUSED_WAYPOINTS) & _within(records["paused"], -_FURTHEST, _FURTHEST)


def _are_sound(trips: Array, step: float) -> Array:
    """Compiled code trusts these fields as indexes and loop counts, so damage to them must stop here."""
    cleaning, state, candidates, vertices = (trips[name] for name in ("cleaning", "state", "candidates", "vertices"))
    size, numbers = vertices.shape[1], state["vertices"][:, None] - 1 - np.arange(vertices.shape[1])
    newest_first = np.take_along_axis(vertices, (numbers.clip(0) % size)[..., None], axis=1)
    along = newest_first[..., 3]
    with np.errstate(all="ignore"):
        is_sound = (
            _objects_are_sound(trips["object"])
            & _within(cleaning["fixes"], 1, 2)
            & _within(cleaning["suspects"], 0, MOST_SUSPECTS)
            & _within(state["candidates"], 0, candidates.shape[1])
            & _within(state["waypoints"], min(trips["waypoints"].shape[2], 1), trips["waypoints"].shape[2])
            & _within(state["bucket_shift"], 0, 40)
            & _within(state["vertices"], 1, 2**60)
            & _within(state["reported"], 1, state["samples"])
            & _within(state["outlined"], np.maximum(along[:, -1] / step - 2, 1), state["samples"])
            & (state["outlined"] <= np.int64(trips["outline"].shape[1]) << state["bucket_shift"])
            & (np.abs(along[:, 0] / step - state["samples"]) < 2)
            & _within(-np.diff(along, axis=1) / step, 0, 2**25)
            & (newest_first[:, 0, :3] == cleaning["vertex"]).all(axis=1)
            & _within(candidates["position"], 0, 2**25)
            & _within(candidates["floor"], 0, 2**25)
            & _within(candidates["entered"], 0, np.inf)
        )
        positions = [cleaning["last"]["position"], trips["suspects"]["position"], vertices[..., :3], trips["outline"]]
        positions += [cleaning["smooth"], cleaning["waypoint"], state["judged_at"], state["origin"], trips["waypoints"]]
        for position in (*positions, state["bucket_sum"] / 2.0 ** state["bucket_shift"][:, None]):
            is_sound &= _within(position, -_FURTHEST, _FURTHEST)
    return np.asarray(is_sound)
