import numpy as np
import pytest

from stream_core import dtw_distance, warping_path
from tests.whole import naive


@pytest.mark.parametrize("band", [0, 1, 4, 13, 1000])
@pytest.mark.parametrize("length", [1, 2, 16, 17, 128])
def test_distance_equals_dtaidistance_and_the_path_has_that_cost(length, band):
    rng = np.random.default_rng([length, band])
    for dimensions in (2, 3) * 3:
        a, b = (naive.awkward(rng, length, dimensions) for _ in range(2))
        distance, path = dtw_distance(a, b, band), warping_path(a, b, band)
        assert distance == pytest.approx(naive.dtw(a, b, band), rel=1e-12)
        assert path[[0, -1]].tolist() == [[0, 0], [length - 1, length - 1]]
        assert set(map(tuple, np.diff(path, axis=0).tolist())) <= {(0, 1), (1, 0), (1, 1)}
        assert np.abs(path[:, 0] - path[:, 1]).max() <= band
        assert np.linalg.norm(a[path[:, 0]] - b[path[:, 1]]) == pytest.approx(distance, rel=1e-12)


def test_what_cannot_be_warped_is_refused():
    with pytest.raises(ValueError, match="of 2 and of 3 coordinates"):
        dtw_distance(np.zeros((3, 2)), np.zeros((3, 3)), 1)
    with pytest.raises(ValueError, match="band must be 0 or more"):
        dtw_distance(np.zeros((3, 2)), np.zeros((3, 2)), -1)
    with pytest.raises(ValueError, match="narrower band"):
        warping_path(np.zeros(12_000), np.zeros(12_000))


@pytest.mark.parametrize("band", [None, 0, 3])
@pytest.mark.parametrize("lengths", [(1, 9), (9, 1), (20, 31), (31, 20), (25, 25)])
@pytest.mark.parametrize("point", [(), (1,), (2,), (5,)])
def test_series_of_any_lengths_and_dimensions_equal_dtaidistance(point, lengths, band):
    rng = np.random.default_rng(lengths)
    a, b = (rng.normal(size=(length, *point)).cumsum(axis=0) for length in lengths)
    expected = naive.dtw(a.reshape(len(a), -1), b.reshape(len(b), -1), 100 if band is None else band)
    path = warping_path(a, b, band)
    assert dtw_distance(a, b, band) == pytest.approx(expected, rel=1e-12)
    assert path[[0, -1]].tolist() == [[0, 0], [len(a) - 1, len(b) - 1]]
    assert np.linalg.norm(a[path[:, 0]] - b[path[:, 1]]) == pytest.approx(expected, rel=1e-12)
