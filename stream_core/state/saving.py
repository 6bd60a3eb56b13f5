"""Objects as self-contained records, so that another matcher can carry on exactly where this one stopped."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, copied, raw
from stream_core.geometry.space import MAX_PLANAR
from stream_core.index.queries import QueryStore
from stream_core.settings import MatchSettings
from stream_core.state.objects import NO_ROOM, ObjectTable
from stream_core.state.trips import NO_TRIP, STORED, in_use

# Raise this, and migrate the records, whenever their layout or meaning changes.
RECORD_VERSION = 1
_SHAPING = ("space", "use_altitude", "step", "window_samples", "trip_points", "verdicts", "max_following", "max_passes")
_FURTHEST = 4 * MAX_PLANAR


class SavedTracks(NamedTuple):
    """`records` has one fixed-size element for each id, and `queries` names the query numbers in them."""

    ids: Sequence[str]
    records: Array
    queries: Mapping[int, str]


def shaping_settings(settings: MatchSettings) -> dict[str, Any]:
    """The settings that saved records depend on. A matcher can load records only if its own are equal."""
    return {name: getattr(settings, name) for name in _SHAPING}


def record_type(objects: ObjectTable) -> np.dtype[np.void]:
    tables = {"object": objects.records} | {name: getattr(objects.trips, name) for name in STORED}
    return np.dtype([(name, table.dtype, table.shape[1:]) for name, table in tables.items()], align=True)


def _in_use(records: Array, name: str) -> Array:
    return in_use(records[name], records["state"][name])


def save(objects: ObjectTable, store: QueryStore, ids: Sequence[str]) -> SavedTracks:
    records = np.zeros(len(ids), record_type(objects))
    numbers = np.array([objects.get(name, NO_ROOM) for name in ids], np.int64)
    known = np.flatnonzero(numbers != NO_ROOM)
    raw(records["object"])[known] = raw(objects.records)[numbers[known]]
    rows = objects.rows.of_object[numbers[known]]
    travelling, rows = known[rows != NO_TRIP], rows[rows != NO_TRIP]
    for name in STORED:
        raw(records[name])[travelling] = raw(getattr(objects.trips, name))[rows]
    used = np.concatenate([records[name]["query"][_in_use(records, name)] for name in ("hypotheses", "passes")])
    return SavedTracks(ids, records, {number: store.names[number] for number in np.unique(used).tolist()})


def load(objects: ObjectTable, store: QueryStore, saved: SavedTracks, step: float) -> None:
    if saved.records.dtype != record_type(objects) or not len(saved.records) == len(saved.ids) == len(set(saved.ids)):
        raise ValueError("the saved tracks do not fit this matcher's settings, or do not have one record for each id")
    if len(objects) + sum(name not in objects for name in saved.ids) > objects.limit:
        raise ValueError(f"the saved tracks would exceed max_tracks ({objects.limit:,})")
    records = copied(saved.records)
    _check(records, step)
    for name in ("hypotheses", "passes"):
        queries, taken = records[name]["query"], _in_use(records, name)
        old, places = np.unique(queries[taken], return_inverse=True)
        if not set(old.tolist()) <= set(saved.queries):
            raise ValueError("the saved tracks refer to a query that they do not name")
        queries[taken] = np.array([store.number(saved.queries[number]) for number in old.tolist()], np.int32)[places]
    objects.forget(saved.ids)
    numbers, travelling = objects.numbers(saved.ids), records["object"]["fixes"] > 0
    raw(objects.records)[numbers] = raw(records["object"])
    rows = objects.occupy(numbers[travelling])
    for name in STORED:
        raw(getattr(objects.trips, name))[rows] = raw(records[name])[travelling]


def _check(records: Array, step: float) -> None:
    """Compiled code trusts these fields as indexes and loop counts, so damage to them must stop here."""
    objects, trips, passes = records["object"], records["state"], records["passes"]
    shift, samples = trips["bucket_shift"], trips["samples"]
    with np.errstate(all="ignore"):
        is_sound = (
            (trips["hypotheses"].astype(np.uint32) <= records["hypotheses"].shape[1])
            & (trips["passes"].astype(np.uint32) <= passes.shape[1])
            & (shift.astype(np.uint32) < 40)
            & (samples >= trips["reported"])
            & (trips["reported"] > 0)
            & (np.abs(trips["along"] / step - samples) < 2)
            & (samples <= np.int64(records["outline"].shape[1]) << shift)
            & (trips["vertex"] == objects["vertex"]).all(axis=1)
            & ((passes["cursor"] >= 0) & (passes["cursor"] < 2**25) | ~_in_use(records, "passes")).all(axis=1)
        )
        positions = [objects["last"]["position"], objects["suspect"]["position"], objects["smooth"], records["ring"]]
        positions += [records["outline"], *(trips[name] for name in ("vertex", "judged_at", "origin"))]
        positions.append(trips["bucket_sum"] / 2.0 ** shift[:, None])
        for position in positions:
            is_sound &= (np.abs(position) <= _FURTHEST).all(axis=tuple(range(1, position.ndim)))
    if not (is_sound | (objects["fixes"] == 0)).all():
        raise ValueError("the saved tracks are damaged")
