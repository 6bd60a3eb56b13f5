"""The messages of the arrivals topic. `time` is always that of the fix which caused the message."""

from msgspec import Struct
from msgspec.structs import replace


class Arrived(Struct, tag_field="type", tag="arrived", omit_defaults=True, gc=False):
    """The object reached a stop at the time `arrived`. The fields from `trip` on are absent while they are not known.

    `headway_s` is the time since the previous vehicle of the same route and direction reached the stop.
    """

    id: str
    time: float
    query: str
    stop: str
    arrived: float
    trip: str | None = None
    delay_s: float | None = None
    headway_s: float | None = None
    sequence: int | None = None  # GTFS stop_sequence
    route: str | None = None  # GTFS route_id
    start_date: str | None = None  # the trip's service day, as YYYYMMDD
    start_time: str | None = None  # its first departure, as HH:MM:SS, which may be past 24:00:00


class StopEta(Struct, omit_defaults=True, gc=False):
    """When the object should reach a stop. `departure` is given where the timetable has it wait there."""

    stop: str
    time: float
    sequence: int | None = None
    departure: float | None = None
    waiting: bool = False  # the object is there now, so `time` is when it should leave


class SkippedStop(Struct, omit_defaults=True, gc=False):
    """A stop that the object went round on a detour."""

    stop: str
    sequence: int | None = None


class Eta(Struct, tag_field="type", tag="eta", omit_defaults=True, kw_only=True, gc=False):
    """The stops ahead of the object, in order. It replaces the object's previous `eta`; with no stops, it withdraws it.

    A trip that runs by headway and not by the clock (GTFS exact_times=0) has `by_headway` and no `delay_s`.
    """

    id: str
    time: float
    query: str
    trip: str | None = None
    delay_s: float | None = None
    route: str | None = None
    direction: int | None = None  # GTFS direction_id
    start_date: str | None = None
    start_time: str | None = None
    by_headway: bool = False
    stops: list[StopEta]
    skipped: list[SkippedStop] = []


ArrivalMessage = Arrived | Eta


def eta_after(eta: Eta | None, message: ArrivalMessage) -> Eta | None:
    """The ETAs of an object that hold after its next message, given those that held before.

    They end when they are withdrawn, or when the object reaches the last of their stops.
    """
    if isinstance(message, Eta):
        return message if message.stops else None
    if eta is None:
        return None
    names = [ahead.stop for ahead in eta.stops]
    if message.stop not in names:
        return eta
    remaining = eta.stops[names.index(message.stop) + 1 :]
    return replace(eta, stops=remaining) if remaining else None
