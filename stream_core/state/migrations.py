"""Bringing tracks that an earlier release saved to today's version. The layouts here are frozen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_core.compiled.arrays import Array, record
from stream_core.state.layout import copy_by_name
from stream_core.state.records import CANDIDATE, CLEANING, FIX, OBJECT, TRIP, WAYPOINT_FIELDS, WAYPOINTS, RunState
from stream_core.state.saving import SavedTracks

_POINT = "f8", 3
_FIX_1 = record(time="f8", position=_POINT, tag="i8")
# fmt: off
_OBJECT_1 = record(
    last=_FIX_1, suspect=_FIX_1, smooth=_POINT, smooth_at_vertex=_POINT, vertex=_POINT, vertex_time="f8", started="f8",
    settled="f8", height="f8", fixes="i1", has_suspect="?", has_settled="?", is_halted="?",
)
_TRIP_1 = record(
    vertex=_POINT, along="f8", samples="i8", reported="i8", started="f8", origin=_POINT, bucket_sum=_POINT,
    bucket_shift="i4", has_matched="?", outsider_doubt="u1", hypotheses="i4", passes="i4", judged_at=_POINT,
    judged_time="f8",
)
_HYPOTHESIS_1 = record(query="i4", cursor="i4", doubt="u1", misses="u1", is_listed="?")
_PASS_1 = record(
    query="i4", checksum="u4", started="f8", entered="f4", cursor="f4", target="f4", squares="f4", count="f4",
    to_end="f4", elapsed="f4", misses="u1", is_followed="?",
)
# fmt: on
_DAY_S = 86_400.0


def version_1_layout(shape: Mapping[str, Any]) -> np.dtype[Any]:
    """The records of release 0.1.0, which stored the settings that size them but not their fields."""
    return record(
        object=_OBJECT_1,
        state=_TRIP_1,
        ring=("f8", (3, shape["window_samples"])),
        outline=("f4", (2 * shape["trip_points"], 3)),
        hypotheses=(_HYPOTHESIS_1, (shape["max_following"] * shape["verdicts"],)),
        passes=(_PASS_1, (shape["max_passes"] * shape["verdicts"],)),
    )


def from_version_1(ids: Sequence[str], records: Array, queries: Mapping[int, str], step: float) -> SavedTracks:
    """`records` has one element of `version_1_layout` for each id. Raises ValueError if they are damaged."""
    has_trip = records["object"]["fixes"] > 0
    old, room = records[has_trip], records["hypotheses"].shape[1] + records["passes"].shape[1]
    layout = record(
        object=OBJECT,
        cleaning=CLEANING,
        suspects=(FIX, (1,)),
        state=TRIP,
        vertices=("f8", (old["ring"].shape[2] + 2, 4)),
        outline=("f4", old["outline"].shape[1:]),
        waypoints=("f4", (WAYPOINT_FIELDS, WAYPOINTS if room else 0)),
        candidates=(CANDIDATE, (room,)),
    )
    trips, ended = np.zeros(len(old), layout), np.zeros(len(records) - len(old), OBJECT)
    with np.errstate(all="ignore"):
        copy_by_name(old, trips)
        _move_object(records["object"][~has_trip], ended)
        _move_object(old["object"], trips["object"])
        _move_cleaning(old["object"], trips)
        _ring_to_vertices(old, trips, step)
        if room:
            _start_waypoints(trips)
            for one, trip in zip(old, trips, strict=True):
                _merge_candidates(one, trip)
    return SavedTracks(ids, has_trip, trips, ended, queries, version=2)


def _move_object(old: Array, new: Array) -> None:
    copy_by_name(old, new)
    # This frees an object that false dates had muted.
    new["unused_from"], new["unused_until"] = -np.inf, old["settled"] - _DAY_S


def _move_cleaning(old: Array, trips: Array) -> None:
    cleaning = trips["cleaning"]
    copy_by_name(old, cleaning)
    copy_by_name(old["suspect"], trips["suspects"][:, 0])
    cleaning["suspects"], cleaning["leap_from"] = old["has_suspect"], old["last"]["time"]
    cleaning["waypoint"], cleaning["waypoint_time"] = old["vertex"], old["vertex_time"]


def _ring_to_vertices(old: Array, trips: Array, step: float) -> None:
    """Each sample of the window becomes a vertex, so sampling the vertices gives the same window again."""
    window, samples = old["ring"].shape[2], old["state"]["samples"]
    numbers = samples[:, None] + np.arange(-window - 1, 0)
    in_ring = np.maximum(numbers, np.maximum(samples - window, 0)[:, None]) % window
    trips["vertices"][:, :-1, :3] = np.take_along_axis(old["ring"], in_ring[:, None], axis=2).transpose(0, 2, 1)
    trips["vertices"][:, :-1, 3] = numbers.clip(0) * step
    trips["vertices"][:, -1, :3] = old["state"]["vertex"]
    trips["vertices"][:, -1, 3] = np.maximum(old["state"]["along"], trips["vertices"][:, -2, 3])
    trips["state"]["vertices"], trips["state"]["outlined"] = window + 2, samples


def _start_waypoints(trips: Array) -> None:
    cleaning, state = trips["cleaning"], trips["state"]
    trips["waypoints"][:, :3, 0] = cleaning["vertex"] - state["origin"]
    trips["waypoints"][:, 3:5, 0] = (cleaning["vertex_time"] - state["started"])[:, None]
    state["waypoints"] = 1


def _merge_candidates(old: Any, trip: Any) -> None:
    """The verdict's hypotheses and the completion's passes each had a position. A candidate has one for both."""
    candidates, rows = trip["candidates"], dict[int, int]()
    # These have no checksum, so the trip is placed on their queries afresh, as it is on a query that has been replaced.
    for held in old["hypotheses"][: old["state"]["hypotheses"]]:
        new = candidates[rows.setdefault(held["query"], len(rows))]
        new["query"], new["position"], new["is_weighed"] = held["query"], held["cursor"], True
        new["doubt"], new["is_listed"], new["missed_reports"] = held["doubt"], held["is_listed"], held["misses"]
    # Of two passes along one query, the one that is further on is taken last, and so stays.
    for run in np.sort(old["passes"][: old["state"]["passes"]], order="cursor"):
        new = candidates[rows.setdefault(run["query"], len(rows))]
        for name in ("query", "checksum", "started", "squares", "is_followed", "misses", "entered"):
            new[name] = run[name]
        new["position"], new["weight"] = run["cursor"], run["count"]
        new["elapsed_s"], new["to_end_m"] = run["elapsed"], np.sqrt(run["to_end"])
        under_way = RunState.RUNNING if run["to_end"] == np.inf else RunState.ARRIVING
        new["run"] = under_way if run["count"] else RunState.WAITING
    trip["state"]["candidates"] = len(rows)
