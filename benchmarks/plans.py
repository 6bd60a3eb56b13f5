"""A fleet in which each van has a plan of its own, some replaced every second, against one that shares routes."""

import time

import numpy as np

from benchmarks.laps import show
from benchmarks.workloads import Workload, along
from stream_core import Matcher

_VANS, _REPLACED_A_SECOND = 50_000, 100
_FIX_EVERY_S, _SECONDS, _SPEED = 10, 200, 10.0
_PLAN_M = 4000.0


def _plans(workload: Workload) -> np.ndarray:
    """[van, vertex, latitude or longitude]: a part of some route for each van, with a vertex at each fix."""
    random, metres = np.random.default_rng(0), np.arange(0, _PLAN_M, _SPEED * _FIX_EVERY_S)
    lines = [(line, scale) for line in workload.routes.values() if (scale := along(line))[-1] > _PLAN_M]
    plans = np.empty((_VANS, len(metres), 2))
    for plan in plans:
        line, scale = lines[random.integers(len(lines))]
        start = random.uniform(0, scale[-1] - _PLAN_M)
        plan[:] = np.column_stack([np.interp(start + metres, scale, axis) for axis in line.T])
    return plans


def _assign(matcher: Matcher, plans: np.ndarray, vans: range) -> None:
    for van in vans:
        matcher.register(f"plan {van}", lat=plans[van, :, 0], lon=plans[van, :, 1], objects=[f"van {van}"])


def _drive(matcher: Matcher, plans: np.ndarray, replaced: int) -> float:
    """Microseconds of CPU for each fix, with the replacing of plans."""
    fixes = plans + np.random.default_rng(1).normal(0, 5e-5, plans.shape)
    ids, began = [f"van {van}" for van in range(_VANS)], time.process_time()
    for second in range(_SECONDS):
        number, turn = divmod(second, _FIX_EVERY_S)
        lat, lon = fixes[turn::_FIX_EVERY_S, number].T
        matcher.push(ids[turn::_FIX_EVERY_S], np.full(len(lat), float(second)), lat=lat, lon=lon)
        plans[second * replaced : (second + 1) * replaced, -1] += 1e-4
        _assign(matcher, plans, range(second * replaced, (second + 1) * replaced))
    return (time.process_time() - began) / (_VANS * _SECONDS / _FIX_EVERY_S) * 1e6


def against_routes(workload: Workload) -> None:
    plans, matcher = _plans(workload), Matcher()
    shared_us = _drive(workload.matcher(), plans, replaced=0)
    _assign(matcher, plans, range(_VANS))
    own_us = _drive(matcher, plans, _REPLACED_A_SECOND)
    header = f"{len(workload.routes)} shared routes", f"a plan each, {_REPLACED_A_SECOND} replaced a second", "ratio"
    show(f"Microseconds a fix, for {_VANS:,} vans", header, [[shared_us, own_us, own_us / shared_us]])
