"""Keeping each vehicle's passages up to date with where the matcher placed its fixes."""

import math
from typing import NamedTuple

from stream_core import Standing
from stream_core.settings import MatchSettings
from trackmatch.arrivals.network import Network, PlacedQuery
from trackmatch.arrivals.state import Passage, Vehicle

_TRACE_POINTS, _TRACE_SPACING_S = 5, 20.0
_MOST_UNPLACED = 2
_GONE_BACK_STEPS = 12
_DEPARTED_STEPS, _LAYOVER_STEPS = 28, 44  # layovers are often a few streets past the first stop
_PACE_MEMORY_STEPS = 200
_LONGEST_PAUSE_S = 120.0  # standing for longer says nothing about the pace


class PlacedFix(NamedTuple):
    """One row of the matcher's placements."""

    query: str
    progress_m: float
    offset_m: float
    state: int
    previous_m: float


class LastLeg(NamedTuple):
    """From a vehicle's previous fix to its latest. `started` is NaN if that is the first of its trip."""

    started: float
    distance_m: float


def is_halted(vehicle: Vehicle) -> bool:
    """Whether it has stood for longer than traffic or an ordinary stop would explain."""
    return vehicle.standing_s > _LONGEST_PAUSE_S


class PassageUpdater:
    def __init__(self, settings: MatchSettings, network: Network) -> None:
        self._network, self._step, self._corridor = network, settings.step, settings.corridor
        self._brisk_speed = settings.max_speed / 3

    def update(self, vehicle: Vehicle, placements: list[PlacedFix], leg: LastLeg) -> dict[str, Passage]:
        """Return the passages that begin again here. They replace the old ones once those have had their last stops."""
        passages, restarted = vehicle.passages, {}
        for known in passages.values():
            known.unplaced += 1
        for placed in placements:
            if placed.state == Standing.OWN_PLAN or placed.query not in self._network.queries:
                continue
            query, passage = self._network.placed(placed.query), passages.get(placed.query)
            is_off = placed.state == Standing.LEFT_ON_DETOUR or placed.offset_m > self._corridor
            if is_off:
                if passage:
                    passage.is_off, passage.is_followed, passage.unplaced = True, placed.state != Standing.CANDIDATE, 0
                    passage.had_detour |= placed.state == Standing.LEFT_ON_DETOUR
                    passage.off_m = placed.offset_m if math.isfinite(placed.offset_m) else self._corridor
            elif not passage:
                passages[placed.query] = self._begin(vehicle, placed, query, leg)
            elif passage.checksum != query.checksum:
                passage.unplaced = 0
                restarted[placed.query] = self._begin(vehicle, placed, query, leg)
            elif placed.progress_m < passage.progress_m - min(_GONE_BACK_STEPS * self._step, query.length_m / 2):
                restarted[placed.query] = self._begin_again(vehicle, passage, placed, query, leg)
            else:
                self._extend(vehicle, passage, placed, query, leg)
        for name in [name for name, passage in passages.items() if passage.unplaced]:
            passages[name].is_off, passages[name].is_followed = True, False
            if passages[name].unplaced > _MOST_UNPLACED or name not in self._network.queries:
                del passages[name]
        return restarted

    def _begin(self, vehicle: Vehicle, placed: PlacedFix, query: PlacedQuery, leg: LastLeg) -> Passage:
        has_leg = placed.previous_m < placed.progress_m and not math.isnan(leg.started)
        first = (leg.started, placed.previous_m) if has_leg else (vehicle.time, placed.progress_m)
        passage = Passage(
            [first],
            query.checksum,
            first[1],
            saw_join=vehicle.travelled_m > _DEPARTED_STEPS * self._step + leg.distance_m,
        )
        self._extend(vehicle, passage, placed, query, leg)
        return passage

    def _begin_again(
        self, vehicle: Vehicle, old: Passage, placed: PlacedFix, query: PlacedQuery, leg: LastLeg
    ) -> Passage:
        has_lapped = query.is_loop and old.progress_m - placed.progress_m > query.length_m / 2 and not old.is_off
        if has_lapped:
            placed = placed._replace(previous_m=old.progress_m - query.length_m)
            old.trace.append((vehicle.time, query.length_m + placed.progress_m))
        old.unplaced = 0
        return self._begin(vehicle, placed, query, leg)

    def _extend(self, vehicle: Vehicle, passage: Passage, placed: PlacedFix, query: PlacedQuery, leg: LastLeg) -> None:
        trace, time = passage.trace, vehicle.time
        seconds, gained_m = time - trace[-1][0], max(placed.progress_m - trace[-1][1], 0.0)
        is_shortcut = gained_m > max(1.5 * leg.distance_m + 8 * self._step, self._brisk_speed * seconds)
        if is_shortcut and query.is_loop and gained_m > query.length_m - _GONE_BACK_STEPS * self._step:
            gained_m, is_shortcut = 0.0, False  # it only went back across the point where the loop closes
        progress_m = trace[-1][1] + gained_m
        passage.had_detour &= passage.is_off
        if passage.is_off or is_shortcut:
            trace.clear()  # it did not pass the stops in between
        elif seconds > 0:
            kept = math.exp(-gained_m / (_PACE_MEMORY_STEPS * self._step))
            passage.timed_m = passage.timed_m * kept + gained_m
            passage.timed_s = passage.timed_s * kept + (0.0 if is_halted(vehicle) or not passage.timed_m else seconds)
            if len(trace) > 2 and trace[-2][0] - trace[-3][0] < _TRACE_SPACING_S:
                del trace[-2]
        if not trace or seconds > 0:
            trace.append((time, progress_m))
            del trace[:-_TRACE_POINTS]
        passage.is_off, passage.is_followed, passage.unplaced = False, placed.state == Standing.FOLLOWED, 0
        steps_gone = (progress_m - query.patterns[0].stops_m[0]) / self._step
        if is_halted(vehicle) and steps_gone < _LAYOVER_STEPS:
            passage.departure = None
        elif not passage.departure and steps_gone > _DEPARTED_STEPS:
            passage.departure = time, progress_m
