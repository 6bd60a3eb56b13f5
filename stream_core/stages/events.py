"""What the stages have to say, as rows that compiled code can write."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Record, copied, raw, record, reserve
from stream_core.compiled.jit import inline
from stream_core.compiled.vectors import as_point, assign
from stream_core.search.live.ranking import RANKED


class Kind(IntEnum):
    LIVE = 0
    VERDICT = 1
    COMPLETED = 2
    TRIP = 3


class Leaving(IntEnum):
    """Why a verdict no longer lists any query that it listed before."""

    NOT = 0
    DETOUR = 1
    FINISHED = 2
    REMOVED = 3


class Standing(IntEnum):
    """What a query is to the object that is placed on it."""

    FOLLOWED = 0
    CANDIDATE = 1  # not listed in the verdict
    LEFT_ON_DETOUR = 2
    OWN_PLAN = 3  # and not followed


EVENT = record(
    kind="i1",
    reason="i1",  # a Leaving or an Ending
    slot="i4",
    time="f8",
    batch_row="i8",
    order="i8",  # of the move that caused it
    coordinates=("f8", 3),
    accuracy="f4",
    window="i4",  # samples
    following=("i4", 2),  # a range of `numbers`
    previous=("i4", 2),
    progress=("i4", 2),  # a range of `progress`
    query="i4",  # that was completed, or that a detour has come back to; -1 for a verdict that ends no detour
    started="f8",
    extent="f8",  # a completion's seconds, or a detour's length
    distance="f8",  # a completion's, or a detour's greatest
    left_at="f8",  # metres along the query that a detour begins on
)
PLACEMENT = record(query="i4", standing="i4", batch_row="i8", progress="f8", remaining="f8", offset="f8", previous="f8")
SIZES = record(events="i8", rankings="i8", numbers="i8", progress="i8", placements="i8")


class EventBuffer(NamedTuple):
    events: Array
    rankings: Array  # one for each live event
    numbers: Array  # of queries
    progress: Array  # for live events
    placements: Array  # for every fix, if they are wanted
    sizes: Array
    spare: int  # the most that one move can add to any of these


def new_event_buffer(k: int, candidates: int) -> EventBuffer:
    events, rankings, numbers = np.zeros(0, EVENT), np.zeros((0, k), RANKED), np.zeros(0, np.int32)
    progress, placements = np.zeros(0, PLACEMENT), np.zeros(0, PLACEMENT)
    return EventBuffer(events, rankings, numbers, progress, placements, np.zeros(1, SIZES), 3 * candidates + 4)


@inline
def has_room(buffer: EventBuffer) -> bool:
    sizes = buffer.sizes[0]
    return bool(
        sizes.events + buffer.spare <= len(buffer.events)
        and sizes.numbers + buffer.spare <= len(buffer.numbers)
        and sizes.progress + buffer.spare <= len(buffer.progress)
        and sizes.placements + buffer.spare <= len(buffer.placements)
        and sizes.rankings < len(buffer.rankings)
    )


def make_room(buffer: EventBuffer) -> None:
    for table, size in zip(buffer[:5], buffer.sizes[0].item(), strict=True):
        reserve(table, 2 * size + (1 if table is buffer.rankings else buffer.spare))


class Events(NamedTuple):
    """The first five tables of a buffer, taken out of it."""

    events: Array
    rankings: Array
    numbers: Array
    progress: Array
    placements: Array


def take_events(buffers: list[EventBuffer]) -> Events:
    """Empty the buffers, and return their events in the order of the moves that caused them."""
    parts, numbers, progress = [], 0, 0
    for buffer in buffers:
        sizes, buffer.sizes[0] = buffer.sizes[0].item(), 0
        parts.append(part := Events(*(table[:size] for table, size in zip(buffer[:5], sizes, strict=True))))
        if numbers or progress:
            part.events["following"] += numbers
            part.events["previous"] += numbers
            part.events["progress"] += progress
        numbers, progress = numbers + len(part.numbers), progress + len(part.progress)
    whole = Events(*map(_joined, zip(*parts, strict=True))) if len(parts) > 1 else parts[0]
    orders = whole.events["order"]
    return Events(
        events=_sorted_by(whole.events, orders),
        rankings=_sorted_by(whole.rankings, orders[whole.events["kind"] == Kind.LIVE.value]),
        numbers=whole.numbers.copy(),
        progress=copied(whole.progress),
        placements=_sorted_by(whole.placements, whole.placements["batch_row"]),
    )


def _joined(tables: tuple[Array, ...]) -> Array:
    return np.concatenate(list(map(raw, tables))).view(tables[0].dtype)


def _sorted_by(table: Array, keys: Array) -> Array:
    """A sorted copy. Each key is packed with its row, so that a plain sort keeps equal keys in order."""
    packed = (keys - keys.min(initial=2**62)) << 32 | np.arange(len(keys))
    packed.sort()
    return np.asarray(raw(table).take(packed & 0xFFFFFFFF, axis=0).view(table.dtype))


@inline
def post(buffer: EventBuffer, kind: int, move: Record) -> Record:
    """Add an event caused by a move, for the caller to fill in."""
    event = buffer.events[buffer.sizes[0].events]
    buffer.sizes[0].events += 1
    event.kind, event.slot, event.time, event.batch_row = kind, move.slot, move.time, move.batch_row
    event.accuracy, event.order = move.accuracy, move.order
    assign(event.coordinates, as_point(move.coordinates))
    return event
