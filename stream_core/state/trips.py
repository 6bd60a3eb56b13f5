"""The tables that hold the trips under way. A trip's size is fixed, however long it is."""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, record
from stream_core.compiled.jit import inline, kernel
from stream_core.search.live.window import MEMORY
from stream_core.settings import MatchSettings
from stream_core.state.records import CLEANING, FIX, MOST_SUSPECTS, TRIP, WAYPOINT_FIELDS, WAYPOINTS

NO_TRIP = -1


class Trips(NamedTuple):
    """Arrays with a row for each trip."""

    cleaning: Array
    suspects: Array
    state: Array
    vertices: Array  # the latest of the track's line: [number % size, x, y, z or metres along]
    outline: Array  # the samples before those, in buckets
    waypoints: Array  # [field, number]; stages/waypoints.py names the fields
    # The rest is not stored. The ring is made from the vertices, and the last three only speed up the next search.
    places: Array  # of the candidates, in their pool
    ring: Array  # the window's samples
    memory: Array
    cuts: Array
    winners: Array


STORED = Trips._fields[:6]


class Rows(NamedTuple):
    """Which row of `Trips` each object's trip has."""

    of_object: Array
    vacant: Array  # a stack
    tally: Array


def new_rows() -> Rows:
    tally = np.zeros(1, record(vacant="i8", live="i8"))
    return Rows(np.zeros(0, np.int32), np.zeros(0, np.int32), tally)


def new_trips(settings: MatchSettings) -> Trips:
    window, verdicts = settings.window_samples, settings.verdicts
    return Trips(
        cleaning=np.zeros(0, CLEANING),
        suspects=np.zeros((0, MOST_SUSPECTS), FIX),
        state=np.zeros(0, TRIP),
        # Every leg is at least a step long, so this many vertices always span the window.
        vertices=np.zeros((0, window + 2, 4)),
        outline=np.zeros((0, 2 * settings.trip_points, 3), np.float32),
        waypoints=np.zeros((0, WAYPOINT_FIELDS, WAYPOINTS * verdicts), np.float32),
        places=np.zeros(0, record(first="i8", room="i8")),
        ring=np.zeros((0, 3, window)),
        memory=np.zeros(0, MEMORY),
        cuts=np.zeros((0, window + 1), np.int16),
        winners=np.zeros((0, settings.k, 2), np.int32),
    )


@inline
def take_row(rows: Rows, slot: int) -> int:
    """Give an object a vacant row. Vacant rows hold only zeros."""
    tally = rows.tally[0]
    tally.vacant, tally.live = tally.vacant - 1, tally.live + 1
    row = rows.of_object[slot] = rows.vacant[tally.vacant]
    return int(row)


@inline
def detach_row(rows: Rows, slot: int) -> None:
    """The object's trip is over. Its row is not vacant until `ObjectTable.free_rows` has wiped it."""
    rows.of_object[slot] = NO_TRIP
    rows.tally[0].live -= 1


@kernel
def take_rows(rows: Rows, slots: Array) -> None:
    for slot in slots:
        take_row(rows, slot)
