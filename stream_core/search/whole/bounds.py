"""Lower bounds on `dtw_distance`: LB_Keogh, and LB_Rotation in its offline and online forms."""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from stream_core.compiled.arrays import Floats
from stream_core.compiled.jit import kernel
from stream_core.compiled.vectors import as_point
from stream_core.search.whole.band_envelope import (
    UNROTATED,
    ZERO,
    QueryEnvelope,
    as_axes,
    enclose,
    lower_terms,
    new_query_envelope,
    sum_terms,
    usual_tolerance,
)
from stream_core.search.whole.preparation import checked
from stream_core.search.whole.segments import FITS, SEGMENTERS, Fit, Segmenter, end_points, window_end
from stream_core.search.whole.warping import checked_band


@kernel
def _take_segment(
    envelope: QueryEnvelope, query: Floats, start: int, end: int, direction: Floats, candidate: Floats
) -> float:
    """Add the next segment, and return the sum of the terms that no later one can lower."""
    lower_terms(envelope, enclose(envelope, ZERO, query, start, end, as_point(direction)), candidate)
    return sum_terms(envelope, end if end == envelope.length else end - envelope.band)


class _RunningSum:
    """A bound against one candidate, which takes in the query's segments in order."""

    def __init__(self, candidate: Floats, band: int) -> None:
        self._candidate = as_axes(candidate)
        self._envelope = new_query_envelope(len(candidate), checked_band(band, len(candidate)), segments=1)
        self._envelope.terms[:] = np.inf
        self.bound = 0.0

    def take(self, query: Floats, start: int, end: int, direction: Floats) -> None:
        self.bound = math.sqrt(_take_segment(self._envelope, query, start, end, direction, self._candidate))


def _checked_pair(a: ArrayLike, b: ArrayLike) -> tuple[Floats, Floats]:
    one, other = checked(a), checked(b)
    if one.shape != other.shape:
        raise ValueError(f"trajectories of shapes {one.shape} and {other.shape} cannot be compared: equalise them")
    return one, other


def _checked_tolerance(tolerance: float) -> float:
    if not tolerance >= 0:
        raise ValueError(f"tolerance must be a distance of 0 or more, not {tolerance}")
    return float(tolerance)


def lb_keogh(query: ArrayLike, candidate: ArrayLike, band: int) -> float:
    """The multivariate LB_Keogh: each point of the candidate against the box around the query's points in its band.

    >>> diagonal, beside = [[0, 0], [2, 2], [4, 4]], [[1, 0], [3, 1], [4, 3]]
    >>> lb_keogh(diagonal, beside, band=1)
    0.0
    """
    own, other = _checked_pair(query, candidate)
    total = _RunningSum(other, band)
    total.take(as_axes(own), 0, len(own), np.array(UNROTATED))
    return total.bound


def lb_rotation(
    query: ArrayLike,
    candidate: ArrayLike,
    band: int,
    *,
    segmenter: Segmenter = "opening_window",
    fit: Fit = "end_points",
    tolerance: float | None = None,
) -> float:
    """LB_Rotation: like LB_Keogh, but with boxes that are turned to lie along each near-straight segment of the query.

    A segment may bend by `tolerance`, which by default is in proportion to the distance between the query's points.

    >>> diagonal, beside = [[0, 0], [2, 2], [4, 4]], [[1, 0], [3, 1], [4, 3]]
    >>> round(lb_rotation(diagonal, beside, band=1), 3)
    1.732
    """
    if segmenter not in SEGMENTERS or fit not in FITS:
        raise ValueError(f"segmenter must be {' or '.join(SEGMENTERS)}, and fit must be {' or '.join(FITS)}")
    own, other = _checked_pair(query, candidate)
    axes, total = as_axes(own), _RunningSum(other, band)
    tolerance = usual_tolerance(axes, len(own)) if tolerance is None else _checked_tolerance(tolerance)
    for start, end in pairwise(SEGMENTERS[segmenter](axes, len(own), tolerance)):
        total.take(axes, start, end, FITS[fit](axes[:, start:end]))
    return total.bound


class OnlineRotationBound:
    """LB_Rotation against a known candidate, for a query of the same length whose points arrive one at a time.

    A term counts once the segments in its band have closed. So the bound never falls, holds however the query goes on,
    and ends at the value of `lb_rotation` with this `tolerance`.

    >>> online = OnlineRotationBound([[0, 1], [1, 1], [2, 1], [3, 1]], band=1, tolerance=0.1)
    >>> [round(online.push(point), 3) for point in [(0, 0), (1, 0), (1, -5), (1, -6)]]
    [0.0, 0.0, 1.0, 6.633]
    """

    def __init__(self, candidate: ArrayLike, band: int, tolerance: float) -> None:
        other = checked(candidate)
        self._length, self._dimensions = other.shape
        self._total, self._tolerance = _RunningSum(other, band), _checked_tolerance(tolerance)
        self._query = as_axes(np.zeros_like(other))
        self._anchor = self._count = 0

    def push(self, point: ArrayLike) -> float:
        """Take in the query's next point, and return the bound so far."""
        if self._count == self._length:
            raise ValueError(f"the query already has the candidate's {self._length} points")
        if np.shape(point) != (self._dimensions,):
            raise ValueError(f"a point must have {self._dimensions} coordinates, as the candidate's do")
        self._query[: self._dimensions, self._count] = checked(np.asarray(point)[None])[0]
        self._count += 1
        end = window_end(self._query, self._anchor, self._count - 1, self._count, self._tolerance)
        if end < self._count:
            self._close(end)
        if self._count == self._length:
            self._close(self._length)
        return self._total.bound

    def _close(self, end: int) -> None:
        self._total.take(self._query, self._anchor, end, end_points(self._query[:, self._anchor : end]))
        self._anchor = end
