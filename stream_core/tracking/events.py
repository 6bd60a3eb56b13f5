"""What the tracker has to say, as rows that compiled code can write."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_core.arrays import Array, Record, record, reserve
from stream_core.jit import inline
from stream_core.search.ranking import RANKED
from stream_core.tracking.trips import TRIP, Trips


class Kind(IntEnum):
    LIVE = 0
    VERDICT = 1
    COMPLETED = 2
    TRIP = 3


EVENT = record(
    kind="i1",
    ending="i1",
    object="i4",
    time="f8",
    row="i8",  # of the fix in its batch
    window="i4",  # samples
    query="i4",
    following=("i4", 2),  # a range of `numbers`
    previous=("i4", 2),
    started="f8",
    elapsed="f8",
    distance="f8",
)
SIZES = record(events="i8", rankings="i8", numbers="i8", ended="i8")
_OUTLINES_KEPT = 64


class Outbox(NamedTuple):
    events: Array
    rankings: Array  # one for each live event
    numbers: Array  # of queries
    ended: Array  # the state of each trip event's trip
    outlines: Array
    sizes: Array
    spare: int  # the most events or numbers that one step can add


def new_outbox(k: int, trips: Trips) -> Outbox:
    spare = 2 * trips.hypotheses.shape[1] + trips.passes.shape[1] + 4
    rankings, outlines = np.zeros((0, k), RANKED), np.zeros_like(trips.outline[:0])
    return Outbox(
        np.zeros(0, EVENT), rankings, np.zeros(0, np.int32), np.zeros(0, TRIP), outlines, np.zeros(1, SIZES), spare
    )


@inline
def has_room(outbox: Outbox) -> bool:
    sizes = outbox.sizes[0]
    return bool(
        sizes.events + outbox.spare <= len(outbox.events)
        and sizes.numbers + outbox.spare <= len(outbox.numbers)
        and sizes.rankings < len(outbox.rankings)
        and sizes.ended < len(outbox.ended)
    )


def make_room(outbox: Outbox) -> None:
    events, rankings, numbers, ended = outbox.sizes[0].item()
    reserve(outbox.events, 2 * events + outbox.spare)
    reserve(outbox.rankings, 2 * rankings + 1)
    reserve(outbox.numbers, 2 * numbers + outbox.spare)
    reserve(outbox.ended, 2 * ended + 1)
    reserve(outbox.outlines, len(outbox.ended))


def clear_ended(outbox: Outbox) -> None:
    """Outlines are large, so the room that a wave of endings took is given back."""
    outbox.sizes["ended"] = 0
    if len(outbox.ended) > _OUTLINES_KEPT:
        for table in (outbox.ended, outbox.outlines):
            table.resize((_OUTLINES_KEPT, *table.shape[1:]), refcheck=False)


@inline
def post(outbox: Outbox, kind: Kind, move: Record) -> Record:
    """Add an event caused by a move, for the caller to fill in."""
    event = outbox.events[outbox.sizes[0].events]
    outbox.sizes[0].events += 1
    event.kind, event.object, event.time = kind.value, move.object, move.time
    return event
