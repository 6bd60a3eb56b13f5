"""The state of each trip under way. Its size is fixed, however long the trip is."""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, record
from stream_core.compiled.jit import inline, kernel
from stream_core.search.live.window import MEMORY
from stream_core.settings import MatchSettings

TRIP = record(
    vertex=("f8", 3),
    along="f8",  # metres to that vertex
    samples="i8",
    reported="i8",  # samples at the last report
    started="f8",
    origin=("f8", 3),  # the first sample
    bucket_sum=("f8", 3),  # of the outline's unfinished bucket
    bucket_shift="i4",  # a bucket is 2 ** this many samples
    has_matched="?",  # at the last report
    outsider_doubt="u1",  # of every query that is not among the hypotheses
    hypotheses="i4",
    passes="i4",
    judged_at=("f8", 3),  # the fix of the last report
    judged_time="f8",
)

HYPOTHESIS = record(query="i4", cursor="i4", doubt="u1", misses="u1", is_listed="?")

PASS = record(
    query="i4",
    checksum="u4",
    started="f8",
    entered="f4",  # the offset along the query at that time, in steps; infinite until the pass has begun
    cursor="f4",
    target="f4",  # where the present leg's fix lies on the query; NaN between legs
    squares="f4",  # sum of squared distances to the query
    count="f4",
    to_end="f4",  # squared, at the nearest approach to the query's end; infinite until the pass has come near
    elapsed="f4",  # at that approach
    misses="u1",
    is_followed="?",
)


class Trips(NamedTuple):
    """Arrays with a row for each trip."""

    state: Array
    ring: Array  # the window's samples
    outline: Array
    hypotheses: Array
    passes: Array
    memory: Array  # this and the two below only speed the next search up
    cuts: Array
    winners: Array


STORED = Trips._fields[:5]
NO_TRIP = -1


class Rows(NamedTuple):
    """Which row of `Trips` each object's trip has."""

    of_object: Array
    vacant: Array  # a stack
    tally: Array


def new_rows() -> Rows:
    return Rows(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(1, record(vacant="i8", ever_taken="i8")))


@inline
def take_row(trips: Trips, rows: Rows, number: int) -> int:
    """Give an object a vacant row, with no memory of a search."""
    tally = rows.tally[0]
    tally.vacant, tally.ever_taken = tally.vacant - 1, tally.ever_taken + 1
    row = rows.of_object[number] = rows.vacant[tally.vacant]
    memory = trips.memory[row]
    memory.serial, memory.count, memory.segments, memory.winners = tally.ever_taken, 0, 0, 0
    return int(row)


@inline
def free_row(trips: Trips, rows: Rows, number: int) -> None:
    row, tally = rows.of_object[number], rows.tally[0]
    # The row's next trip is another object's, and is saved with all that the row holds.
    trips.ring[row] = trips.outline[row] = 0
    rows.of_object[number], rows.vacant[tally.vacant] = NO_TRIP, row
    tally.vacant += 1


@kernel
def take_rows(trips: Trips, rows: Rows, numbers: Array) -> None:
    for number in numbers:
        take_row(trips, rows, number)


@kernel
def free_rows(trips: Trips, rows: Rows, numbers: Array) -> None:
    for number in numbers:
        if rows.of_object[number] != NO_TRIP:
            free_row(trips, rows, number)


def new_trips(settings: MatchSettings) -> Trips:
    window = settings.window_samples
    return Trips(
        state=np.zeros(0, TRIP),
        ring=np.zeros((0, 3, window)),
        outline=np.zeros((0, 2 * settings.trip_points, 3), np.float32),
        hypotheses=np.zeros((0, settings.max_following * settings.verdicts), HYPOTHESIS),
        passes=np.zeros((0, settings.max_passes * settings.verdicts), PASS),
        memory=np.zeros(0, MEMORY),
        cuts=np.zeros((0, window + 1), np.int16),
        winners=np.zeros((0, settings.k, 2), np.int32),
    )


def in_use(table: Array, counts: Array) -> Array:
    """Which elements of some rows of `hypotheses` or `passes` are taken, given how many each row has."""
    return np.asarray(np.arange(table.shape[1]) < counts[:, None])
