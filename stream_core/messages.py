"""What the matcher says about an object. Encoded as JSON, these are the messages of the matches topic."""

from typing import Literal, TypeAlias

from msgspec import Struct

Change: TypeAlias = Literal["joined", "left", "switched", "refined"]
TripEnd: TypeAlias = Literal["end", "gap", "jump", "silence"]


class _Message(Struct, tag_field="type", gc=False):
    id: str
    time: float


class Match(Struct, gc=False):
    """A query's best stretch against the window. `progress_m` is how far along the query that stretch ends."""

    query: str
    distance_m: float
    similarity: float
    progress_m: float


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


class Verdict(_Message, tag="verdict"):
    """The queries that best explain the trip have changed."""

    following: list[str]
    previous: list[str]
    change: Change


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


Message: TypeAlias = Live | Verdict | Completed | Trip
