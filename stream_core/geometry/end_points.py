"""A lower bound on DTW from the first and last pairs of points alone: LB_Kim, made stronger by even spacing."""

from typing import NamedTuple

from stream_core.compiled.jit import inline
from stream_core.compiled.lanes import Lanes, greater_cost, maximum, minimum

# Bounds are lowered by this factor, so that float32 rounding never lifts one above the cost.
SAFETY = 1 - 1e-4


class Spacing(NamedTuple):
    closing: float  # the most that one move of a path can bring a pair of points closer
    third: float  # 1 / (3 * closing)
    end_moves: float  # how many moves are counted from each end, so that none is counted twice
    start_moves: float
    weight: float  # of a pair in the mean


@inline
def spacing_of(length: int, closing: float) -> Spacing:
    return Spacing(closing, 1 / (3 * closing), float(length - length // 2), float(length // 2), SAFETY / length)


@inline
def _cost_from(gap: Lanes, moves: float, spacing: Spacing) -> Lanes:
    """A path that starts with a pair `gap` apart has a pair (gap - m * closing) apart or more, for each m < moves.

    The trapezoid rule gives a closed form that is no more than the sum of their squares.
    """
    closed = minimum(gap, moves * spacing.closing)
    rest = gap - closed
    integral = (gap * (gap + rest) + rest * rest) * spacing.third
    return maximum(closed * (integral + (gap + rest) * 0.5), gap * gap)


@inline
def mean_cost_bound(end_gap: Lanes, start_gap: Lanes, spacing: Spacing) -> Lanes:
    """At most the mean cost of any path whose last and first pairs are at least these distances apart."""
    end = _cost_from(greater_cost(end_gap, 0.0), spacing.end_moves, spacing)
    return (end + _cost_from(greater_cost(start_gap, 0.0), spacing.start_moves, spacing)) * spacing.weight
