"""The segmenter, the envelopes, the end-point bound and DTW, each on its own."""

import numpy as np
import pytest
from dtaidistance import dtw_ndim

from stream_core import MatchSettings, resample
from stream_core.compiled.jit import kernel
from stream_core.compiled.lanes import as_half, as_lanes, lane, store
from stream_core.compiled.vectors import load_points
from stream_core.geometry.dtw import banded_dtw, new_dtw_memory
from stream_core.geometry.end_points import mean_cost_bound, spacing_of
from stream_core.geometry.envelope import ENVELOPE, envelope_gap, fit_envelope
from stream_core.geometry.segmenter import segment_end
from tests.core import naive
from tests.core.scenes import wander

PLANAR = MatchSettings(space="planar")


@kernel
def lane_costs(warp, length, band, budget, costs):
    store(costs, 0, banded_dtw(warp, 0, length, band, as_half(budget, np.float64)))
    return costs


@kernel
def gaps_to_segment(envelope, segment, count, points, gaps):
    fit_envelope(envelope[0], segment, 0, count, (0.0, 0.0, 1.0), 1e-3)
    store(gaps, 0, envelope_gap(envelope[0], load_points(points, 0), False))
    return gaps


@kernel
def end_point_bound(end, start, length, closing):
    return lane(mean_cost_bound(as_lanes(end, np.float32), as_lanes(start, np.float32), spacing_of(length, closing)), 0)


@kernel
def first_segment(points, count, tolerance):
    return segment_end(points, 0, 0, count, tolerance)


def axes(points):
    padded = np.zeros((3, len(points) + 32), np.float32)
    padded[:, : len(points)] = points.T
    return padded


@pytest.mark.parametrize(("length", "band"), [(2, 0), (2, 1), (9, 4), (10, 4), (41, 4), (41, 0), (40, 13), (17, 16)])
def test_dtw_agrees_with_dtaidistance_and_abandons_only_past_its_budget(length, band):
    rng = np.random.default_rng([length, band])
    a, b, warp = (
        rng.normal(size=(length, 3)),
        rng.normal(size=(length + 7, 3)),
        new_dtw_memory(length, band, np.float64),
    )
    warp.a[:, :length], warp.b[:, band : band + len(b)] = a.T, b.T
    expected = [dtw_ndim.distance(a, b[first : first + length], window=band + 1) ** 2 for first in range(8)]
    assert naive.stretch_costs(a, b, band) == pytest.approx(expected)
    assert lane_costs(warp, length, band, min(expected) * 1.000001, np.empty(8)) == pytest.approx(expected)
    assert np.isinf(lane_costs(warp, length, band, 1e-9, np.empty(8))).all()


def test_no_envelope_is_further_than_its_nearest_point():
    rng = np.random.default_rng(0)
    standing, upright = np.ones((5, 3)), np.arange(5.0)[:, None] * (0, 0, 25)
    there_and_back = np.array([(0, 0, 0), (25, 0, 0), (50, 0, 0), (25, 0, 0), (0, 0, 0)], float)
    for segment in [standing, upright, there_and_back, *(wander(rng, n % 16, 20, 25, 0.3) for n in range(300))]:
        points = segment[rng.integers(len(segment), size=16)] + rng.normal(0, rng.choice([1, 100]), (16, 3))
        gaps = gaps_to_segment(np.zeros(1, ENVELOPE), axes(segment), len(segment), axes(points), np.empty(16))
        assert (gaps <= ((points[:, None] - segment) ** 2).sum(axis=2).min(axis=1) * (1 + 1e-5)).all()


@pytest.mark.parametrize("degrees", [0, 37, 90, 135, 180, 270])
def test_the_envelope_of_a_straight_segment_is_tight_in_any_direction(degrees):
    direction = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), 0])
    segment, points = 25.0 * np.arange(10)[:, None] * direction, np.random.default_rng(0).normal(0, 80, (16, 3))
    gaps = gaps_to_segment(np.zeros(1, ENVELOPE), axes(segment), 10, axes(points), np.empty(16))
    assert gaps == pytest.approx(((points[:, None] - segment) ** 2).sum(axis=2).min(axis=1), rel=1e-3)


def test_the_end_point_bound_never_exceeds_dtw():
    rng = np.random.default_rng(1)
    for _ in range(300):
        length, apart = rng.integers(2, 42), rng.choice([0, 100, 1000, 1e5])
        a, b = (naive.resample(wander(rng, 3, 400, 2000), PLANAR)[0][:length] for _ in range(2))
        b = b + rng.normal(0, apart, 3)
        bound = end_point_bound(np.linalg.norm(a[-1] - b[-1]), np.linalg.norm(a[0] - b[0]), length, 50.0)
        assert bound <= naive.stretch_costs(a, b, rng.integers(length))[0] / length


def test_a_segment_stays_open_on_a_straight_and_closes_after_a_corner():
    corner = naive.resample(np.array([(0, 0, 0), (1000, 0, 0), (1000, 500, 0)], float), PLANAR)[0]
    assert first_segment(axes(corner), 30, 2.0) == 30
    assert first_segment(axes(corner), len(corner), 2.0) == 41
    assert first_segment(axes(corner), len(corner), 60.0) == 43


def test_turning_back_closes_a_segment_although_the_points_are_in_line():
    there_and_back = naive.resample(np.array([(0, 0, 0), (100, 0, 0), (0, 0, 0)], float), PLANAR)[0]
    assert first_segment(axes(there_and_back), 9, 2.0) == 5


def test_resampling_keeps_a_sample_that_falls_on_the_last_vertex():
    vertices = np.array([(0, 0, 0), (0.1, 0, 0), (0.1, 0, 0), (0.3, 0, 0)])
    assert resample(vertices, 0.1, curved=False)[:, 0] == pytest.approx([0, 0.1, 0.2, 0.3])
