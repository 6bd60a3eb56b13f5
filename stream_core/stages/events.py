"""What the tracker has to say, as rows that compiled code can write."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Record, record, reserve
from stream_core.compiled.jit import inline
from stream_core.search.live.ranking import RANKED
from stream_core.state.trips import TRIP, Trips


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


class EventBuffer(NamedTuple):
    events: Array
    rankings: Array  # one for each live event
    numbers: Array  # of queries
    ended: Array  # the state of each trip event's trip
    outlines: Array
    sizes: Array
    spare: int  # the most events or numbers that one step can add


def new_event_buffer(k: int, trips: Trips) -> EventBuffer:
    spare = 2 * trips.hypotheses.shape[1] + trips.passes.shape[1] + 4
    rankings, outlines = np.zeros((0, k), RANKED), np.zeros_like(trips.outline[:0])
    return EventBuffer(
        np.zeros(0, EVENT), rankings, np.zeros(0, np.int32), np.zeros(0, TRIP), outlines, np.zeros(1, SIZES), spare
    )


@inline
def has_room(buffer: EventBuffer) -> bool:
    sizes = buffer.sizes[0]
    return bool(
        sizes.events + buffer.spare <= len(buffer.events)
        and sizes.numbers + buffer.spare <= len(buffer.numbers)
        and sizes.rankings < len(buffer.rankings)
        and sizes.ended < len(buffer.ended)
    )


def make_room(buffer: EventBuffer) -> None:
    events, rankings, numbers, ended = buffer.sizes[0].item()
    reserve(buffer.events, 2 * events + buffer.spare)
    reserve(buffer.rankings, 2 * rankings + 1)
    reserve(buffer.numbers, 2 * numbers + buffer.spare)
    reserve(buffer.ended, 2 * ended + 1)
    reserve(buffer.outlines, len(buffer.ended))


def clear_ended(buffer: EventBuffer) -> None:
    """Outlines are large, so the room that a wave of endings took is given back."""
    buffer.sizes["ended"] = 0
    if len(buffer.ended) > _OUTLINES_KEPT:
        for table in (buffer.ended, buffer.outlines):
            table.resize((_OUTLINES_KEPT, *table.shape[1:]), refcheck=False)


@inline
def post(buffer: EventBuffer, kind: Kind, move: Record) -> Record:
    """Add an event caused by a move, for the caller to fill in."""
    event = buffer.events[buffer.sizes[0].events]
    buffer.sizes[0].events += 1
    event.kind, event.object, event.time = kind.value, move.object, move.time
    return event
