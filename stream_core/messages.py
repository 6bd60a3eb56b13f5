"""What the matcher says about an object. Encoded as JSON, these are the messages of the matches topic."""

from typing import Literal

from msgspec import Struct

Change = Literal["joined", "left", "switched", "refined"]
LeavingReason = Literal["detour", "finished", "removed"]
TripEnd = Literal["end", "gap", "jump", "silence"]


class _Message(Struct, tag_field="type", gc=False):
    id: str
    time: float


class Match(Struct, gc=False):
    """A query's best stretch against the window. `progress_m` is how far along the query that stretch ends."""

    query: str
    distance_m: float
    similarity: float
    progress_m: float


class Progress(Struct, gc=False):
    """Where the fix lies along a query, and how far beside it. On a detour, `progress_m` is where the object left."""

    query: str
    progress_m: float
    remaining_m: float
    offset_m: float


class Detour(Struct, gc=False):
    """A detour that has come back to its query. `length_m` is the way that the object took in between."""

    query: str
    started: float
    length_m: float
    max_offset_m: float


class Live(_Message, tag="live", kw_only=True, omit_defaults=True):
    """The nearest queries to an object's latest window. The position is the fix's, in the matcher's space."""

    lat: float | None = None
    lon: float | None = None
    alt: float | None = None
    x: float | None = None
    y: float | None = None
    z: float | None = None
    window_m: float
    matches: list[Match]
    following: list[str]
    progress: list[Progress] = []


class Verdict(_Message, tag="verdict", omit_defaults=True):
    """The queries that best explain the trip have changed. The position is that of the fix which showed it.

    `reason` comes with the changes `left` and `switched`, and `progress_m` says where a detour began.
    """

    following: list[str]
    previous: list[str]
    change: Change
    lat: float | None = None
    lon: float | None = None
    x: float | None = None
    y: float | None = None
    reason: LeavingReason | None = None
    progress_m: float | None = None
    detour: Detour | None = None


class Completed(_Message, tag="completed"):
    """The object has run a query from its start to its end, which it reached at `started + elapsed_s`."""

    query: str
    started: float
    elapsed_s: float
    distance_m: float


class TripMatch(Struct, gc=False):
    """A whole query against a whole trip."""

    query: str
    distance_m: float
    similarity: float


class Trip(_Message, tag="trip"):
    """A trip has ended, with its last fix at `time`."""

    started: float
    length_m: float
    reason: TripEnd
    matches: list[TripMatch]


Message = Live | Verdict | Completed | Trip
