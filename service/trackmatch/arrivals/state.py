"""All that the predictor remembers. These types are stored in Kafka: add fields only at the end, with defaults."""

import math

from msgspec import Struct

from trackmatch.arrivals.network import RunKey


class Passage(Struct, array_like=True, gc=False):
    """A vehicle's way along one query, since it was first placed on it or began a new lap."""

    trace: list[tuple[float, float]]  # the last few times, each with the furthest progress so far
    checksum: int  # of the query's line, on which those metres were measured
    start_m: float
    saw_join: bool  # whether the vehicle was seen elsewhere just before
    departure: tuple[float, float] | None = None  # a time and progress soon after the start, to compare with timetables
    is_followed: bool = False  # whether the verdict lists the query
    is_off: bool = False  # whether the latest fix is off the query
    unplaced: int = 0  # fixes in a row that the matcher did not place on it
    resume_m: float = 0.0  # it counts again once the vehicle is this far along
    timed_s: float = 0.0  # with `timed_m`, the vehicle's own recent pace
    timed_m: float = 0.0
    off_m: float = 0.0  # how far the vehicle is from the query, while it is off it
    had_detour: bool = False  # from the verdict of a detour up to and including the first fix back on the query

    @property
    def progress_m(self) -> float:
        return self.trace[-1][1]

    def time_at(self, metres: float) -> float | None:
        """When the vehicle reached this far, if that is within the trace."""
        earlier_time, earlier_m = self.trace[0]
        for time, progress_m in self.trace:
            if earlier_m < metres <= progress_m:
                return earlier_time + (time - earlier_time) * (metres - earlier_m) / (progress_m - earlier_m)
            earlier_time, earlier_m = time, progress_m
        return None


class StopJourney(Struct, array_like=True, gc=False):
    """The stop pattern that a vehicle's messages are about, and how much of it has been dealt with."""

    query: str
    pattern: int
    reached_m: float = 0.0
    next_stop: int = 0
    link_entered: float | None = None  # when it set off for the next stop, if that was seen
    next_bound: int = 0  # of the pattern's street pieces
    piece_entered: float | None = None
    is_waiting: bool = False  # at the first stop of its run, and not yet placed on the run's line
    skipped: list[int] = []  # the stops that it went round on detours


class Vehicle(Struct, array_like=True, gc=False):
    id: str
    time: float  # of the latest fix
    position: tuple[float, float, float]
    standing_at: tuple[float, float, float]  # it has been near this place since `standing_since`
    standing_since: float
    travelled_m: float = 0.0  # since it was last silent for a trip gap
    passages: dict[str, Passage] = {}
    journey: StopJourney | None = None
    run: RunKey | None = None
    finished_run: RunKey | None = None
    told_trip: str | None = None
    last_stop: str | None = None
    last_arrived: float = -math.inf
    assigned_at: float = -math.inf  # when its trip was last weighed
    estimated_at: float = -math.inf  # when its ETAs were last worked out
    eta_query: str | None = None  # the query of its ETAs, while any hold
    eta_last_stop: str | None = None

    @property
    def standing_s(self) -> float:
        return self.time - self.standing_since


class MeanTravelTime(Struct, array_like=True, gc=False):
    """A weighted mean of the seconds for each metre on a piece of street or between two stops."""

    seconds_per_m: float
    weight: float
    time: float  # of the latest vehicle


class ChangeTrackingDict[Key, Value](dict[Key, Value]):
    """`changed` has the keys that were put or removed since its owner last cleared it."""

    def __init__(self) -> None:
        self.changed: set[Key] = set()

    def put(self, key: Key, value: Value) -> None:
        self[key] = value
        self.changed.add(key)

    def remove(self, key: Key) -> None:
        del self[key]
        self.changed.add(key)
