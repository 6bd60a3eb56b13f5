"""The lengths and times that learning works with. All the lengths follow from the profile."""

from typing import NamedTuple

from stream_core import MatchSettings

# Longer than a bus waits for its timetable or a ferry calls on its way, whatever the profile.
_STAY_S = 480.0
# Ships and aircraft spread across a lane, here by this many times the corridor of a live match.
_WITHOUT_STREETS = {"sea": 1.25, "air": 2.5}


class Scales(NamedTuple):
    step: float  # the finest detail of a line
    corridor: float  # a fix within this distance of a line is on it
    least_scatter: float  # of fixes across a route, whatever a few trips suggest
    shortest: float  # the least extent of a trip, and the least stretch that makes two routes differ
    turn_round: float  # an object that retraces this much of its trip has begun another
    max_speed: float
    trip_gap_s: float
    stay_s: float


def scales_of(settings: MatchSettings) -> Scales:
    corridor = float(settings.corridor) * _WITHOUT_STREETS.get(settings.profile, 1)
    return Scales(
        step=float(settings.step),
        corridor=corridor,
        least_scatter=corridor / 3 if settings.profile in _WITHOUT_STREETS else 0.0,
        shortest=settings.window / 2,
        turn_round=settings.window * 1.5,
        max_speed=float(settings.max_speed),
        trip_gap_s=float(settings.trip_gap),
        stay_s=_STAY_S,
    )
