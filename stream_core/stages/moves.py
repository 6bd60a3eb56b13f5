"""What cleaning takes in and gives out: fixes as columns in; moves, and the fixes that it dropped, out."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Floats, Record, record
from stream_core.compiled.jit import inline
from stream_core.state.records import FIX, MOST_SUSPECTS


class Drop(IntEnum):
    """Why a fix added nothing to its track."""

    INVALID = 0  # no time, or no position in range
    INACCURATE = 1
    DUPLICATE = 2
    LATE = 3
    WILD = 4  # too far in space or time, and not confirmed
    PARKED = 5  # too near the end of the track to lengthen it; it still keeps the trip alive and gives times
    TRACK_LIMIT = 6


class Symptom(IntEnum):
    """What seems to be wrong with an object many of whose fixes are dropped."""

    TOO_FAST = 0
    TOO_SPARSE = 1
    CLOCK_STEPS_BACK = 2
    TWO_DEVICES = 3


class Move(IntEnum):
    START = 0
    FIX = 1
    END = 2


class Ending(IntEnum):
    END = 0
    GAP = 1
    JUMP = 2
    SILENCE = 3


MOVE = record(
    kind="i1",
    ending="i1",
    is_vertex="?",  # the fix lengthens the track's line
    is_waypoint="?",  # it is far enough from the last waypoint to be placed on the queries
    is_halt="?",  # the object has now stood for a while
    is_delayed="?",  # the fix was a suspect, and `batch_row` is that of the fix which confirmed it
    has_whole_minutes="?",
    slot="i4",
    row="i4",  # of the trip
    accuracy="f4",
    batch_row="i8",
    order="i8",  # among all the moves ever made
    time="f8",
    departed="f8",  # when the object left the last waypoint
    unseen_s="f8",  # the longest that it can have been moving since the fix before
    position=("f8", 3),
    coordinates=("f8", 3),
)
DROPPED = record(reason="i1", slot="i4", tag="i8", time="f8")
DIAGNOSIS = record(symptom="i1", slot="i4")
_MOST_PER_FIX = 2 * MOST_SUSPECTS + 6


class Fixes(NamedTuple):
    """A batch, as columns. Height, accuracy and the time of receipt are NaN where they are not known."""

    slot: Array
    time: Floats
    first: Floats
    second: Floats
    height: Floats
    accuracy: Floats
    received: Floats
    end: Array
    tag: Array


class Cleaned(NamedTuple):
    moves: Array
    drops: Array
    diagnoses: Array
    sizes: Array  # of those three, and then how many moves there have ever been
    fix: Array  # one element: the fix in hand


def new_cleaned(fixes: int) -> Cleaned:
    tables = (np.zeros(fixes + _MOST_PER_FIX, kind) for kind in (MOVE, DROPPED, DIAGNOSIS))
    return Cleaned(*tables, np.zeros(4, np.int64), np.zeros(1, FIX))  # type: ignore[call-arg]


@inline
def is_full(out: Cleaned) -> bool:
    return bool(max(out.sizes[0], out.sizes[1], out.sizes[2]) + _MOST_PER_FIX > len(out.moves))


@inline
def drop(out: Cleaned, slot: int, reason: int, tag: int, time: float) -> None:
    dropped = out.drops[out.sizes[1]]
    dropped.reason, dropped.slot, dropped.tag, dropped.time = reason, slot, tag, time
    out.sizes[1] += 1


@inline
def add_move(out: Cleaned, kind: int, slot: int, row: int, time: float) -> Record:
    move = out.moves[out.sizes[0]]
    move.kind, move.slot, move.row, move.time = kind, slot, row, time
    move.is_vertex = move.is_waypoint = move.is_halt = move.is_delayed = False
    move.order, out.sizes[0], out.sizes[3] = out.sizes[3], out.sizes[0] + 1, out.sizes[3] + 1
    return move
