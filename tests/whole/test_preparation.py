import numpy as np
import pytest

from stream_core import Collection, centre, dtw_distance, equalise, lb_keogh, lb_rotation, normalise, to_space
from tests.whole import naive


@pytest.mark.parametrize("length", [2, 7, 128])
@pytest.mark.parametrize("count", [1, 2, 7, 8, 127, 128, 129, 256, 1000])
def test_equalise_interpolates_or_aggregates(count, length):
    points = naive.wander(np.random.default_rng(count), count, 2 + count % 2)
    assert equalise(points, length) == pytest.approx(naive.equalise(points, length), abs=1e-10)


def test_equalise_keeps_a_trajectory_of_the_right_length():
    points = naive.wander(np.random.default_rng(0), 128) + 6e6
    assert np.array_equal(equalise(points), points)


@pytest.mark.parametrize("count", [1, 50, 1000])
def test_a_constant_trajectory_normalises_to_zeros(count):
    parked = to_space([30.2672] * count, [-97.7431] * count)
    assert not normalise(equalise(parked), curved=True).any()


def test_normalise_removes_place_and_size_but_not_proportions():
    points = naive.wander(np.random.default_rng(1), 40)
    shape = normalise(points)
    assert shape.mean(axis=0) == pytest.approx([0, 0])
    assert np.square(shape).sum(axis=1).mean() == pytest.approx(1)
    assert normalise(7 * points + [1e4, -3]) == pytest.approx(shape)
    assert normalise(points * [1, 3]) != pytest.approx(shape, abs=0.05)


@pytest.mark.parametrize(("lat", "lon"), [(0, 0), (60, 10), (-45, -120), (10, 179.999)])
def test_on_the_sphere_offsets_are_east_north_and_up(lat, lon):
    offsets = np.array([[-300, -100, 0], [600, -100, 0], [-300, 200, 0]])
    east, north = offsets[:, :2].T / 111_195
    points = to_space(lat + north, (lon + east / np.cos(np.radians(lat)) + 180) % 360 - 180)
    assert centre(points, curved=True) == pytest.approx(offsets, abs=0.1)


@pytest.mark.parametrize(
    "use",
    [
        equalise,
        normalise,
        lambda bad: lb_keogh(bad, bad, 1),
        lambda bad: lb_rotation(bad, bad, 1),
        lambda bad: Collection().add("a", bad),
        lambda bad: Collection().nearest(bad),
    ],
)
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([], "at least one point"),
        (np.zeros((0, 2)), "at least one point"),
        ([1, 2, 3], "2 or 3 coordinates"),
        (np.zeros((2, 9)), "2 or 3 coordinates"),
        ([[0, 0], [np.nan, 1]], "row 1 .* NaN"),
        ([[0, 0], [1, 1], [None, 1]], "row 2 .* NaN"),
        ([[np.inf, 0]], "row 0 .* beyond"),
    ],
)
def test_a_bad_trajectory_gets_a_clear_error(use, bad, message):
    with pytest.raises(ValueError, match=message):
        use(bad)


@pytest.mark.parametrize(
    ("bad", "message"),
    [([], "at least one point"), (np.zeros((2, 2, 2)), "a row of numbers"), ([0, np.nan], "row 1 .* NaN")],
)
def test_a_bad_series_gets_a_clear_error(bad, message):
    with pytest.raises(ValueError, match=message):
        dtw_distance(bad, bad)
