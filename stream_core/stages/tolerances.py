"""The distances, speeds and times by which progress, verdicts and completions are judged, and a leg of a track."""

from typing import NamedTuple

from stream_core.compiled.jit import inline
from stream_core.compiled.scalars import float64
from stream_core.compiled.vectors import Point
from stream_core.settings import MatchSettings

_NOISE_SIGMAS = 1.6
# A route may wind between two fixes: for some times their distance, or for as long as there was time to travel.
WINDING, _LEAST_SPAN_STEPS = 3.0, 8.0
_CRUISE_SHARE, _LONGEST_CRUISE_STEPS = 0.7, 400.0
_STOPS_PER_GAP = 60.0
_CREEP_SHARE = 1 / 40  # of max_speed
_DETOUR_WINDOWS, _RESUME_WINDOWS = 10.0, 4.0


class Tolerances(NamedTuple):
    step: float
    corridor: float  # a fix further than this from a query misses it
    noise: float  # a fix nearer than this is as good as on it
    end_zone: float  # the corridor, in steps: how far along a query still counts as its start or its end
    max_speed: float
    trip_gap: float
    stop_s: float  # standing for this long is a stop
    fastest_creep: float  # the most that `creep_speed` gives
    leave_m: float  # missing a query for this far is leaving it
    short_query_steps: float  # a query no longer than this can be run before the verdict notices it
    longest_detour_m: float
    resume_m: float  # a run goes on after a silence only if the object is within this of where it was
    max_following: int
    is_placing: bool  # every fix is to be placed, so a query that merely shares the way is worth knowing of


class Leg(NamedTuple):
    """From one waypoint to the next."""

    start: Point
    end: Point
    length: float
    departed: float
    arrived: float
    stood_s: float  # at the start
    unseen_s: float  # the longest that it can have taken
    travelled: float  # over the legs that this one stands for, once waypoints have been left out
    longest_unseen_s: float  # of those legs
    slack: float  # metres by which the end may be off, beyond the usual noise
    top_speed: float  # of the trip, of late
    trip_started: float


def tolerances_of(settings: MatchSettings, is_placing: bool) -> Tolerances:
    return Tolerances(
        step=settings.step,
        corridor=settings.corridor,
        noise=min(_NOISE_SIGMAS * settings.sigma, settings.corridor / 2),
        end_zone=settings.corridor / settings.step,
        max_speed=settings.max_speed,
        trip_gap=settings.trip_gap,
        stop_s=settings.trip_gap / _STOPS_PER_GAP,
        fastest_creep=_CREEP_SHARE * settings.max_speed,
        leave_m=settings.corridor,
        resume_m=_RESUME_WINDOWS * settings.window,
        short_query_steps=settings.window / settings.step,
        longest_detour_m=_DETOUR_WINDOWS * settings.window,
        max_following=settings.max_following,
        is_placing=is_placing,
    )


@inline
def creep_speed(top_speed: float, tolerances: Tolerances) -> float:
    """Near a terminus, anything slower than this counts as waiting there. It is less for an object that is slow."""
    return float64(min(max(top_speed / 2, tolerances.fastest_creep / 4), tolerances.fastest_creep))


@inline
def most_steps(metres: float, seconds: float, tolerances: Tolerances) -> float:
    """How far along a query an object may have gone between two fixes that are this far apart."""
    cruise = min(seconds * _CRUISE_SHARE * tolerances.max_speed / tolerances.step, _LONGEST_CRUISE_STEPS)
    return float64(max(WINDING * metres / tolerances.step + _LEAST_SPAN_STEPS, cruise))
