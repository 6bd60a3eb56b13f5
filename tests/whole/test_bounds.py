from itertools import product

import numpy as np
import pytest

from stream_core import OnlineRotationBound, dtw_distance, lb_keogh, lb_rotation
from tests.whole import naive

VARIANTS = list(product(["opening_window", "douglas_peucker"], ["end_points", "least_squares"]))


@pytest.mark.parametrize("seed", range(12))
def test_bounds_equal_the_papers_definitions(seed):
    rng = np.random.default_rng(seed)
    length, band, tolerance = rng.choice([3, 33, 128]), int(rng.choice([0, 2, 13, 40])), rng.uniform(0.05, 2)
    query, candidate = naive.wander(rng, length), naive.wander(rng, length)
    unrotated = naive.lower_bound(query, candidate, band, [0, length], lambda _: 0)
    assert lb_keogh(query, candidate, band) == pytest.approx(unrotated)
    for segmenter, fit in VARIANTS:
        cuts = getattr(naive, segmenter)(query, tolerance)
        bound = lb_rotation(query, candidate, band, segmenter=segmenter, fit=fit, tolerance=tolerance)
        assert bound == pytest.approx(naive.lower_bound(query, candidate, band, cuts, getattr(naive, fit)))


@pytest.mark.parametrize("offset", [0, 6.4e6])
def test_no_bound_exceeds_dtw_even_by_rounding(offset):
    rng = np.random.default_rng(0)
    for _ in range(150):
        length, band, dimensions = rng.choice([1, 2, 15, 50]), rng.choice([0, 1, 5, 60]), rng.choice([2, 3])
        query, other = (naive.awkward(rng, length, dimensions) + offset for _ in range(2))
        candidate, tolerance = [query, query + 1e-3, other][rng.integers(3)], rng.choice([None, 0, 1, np.inf])
        bounds = [lb_rotation(query, candidate, band, segmenter=s, fit=f, tolerance=tolerance) for s, f in VARIANTS]
        assert max(lb_keogh(query, candidate, band), *bounds) <= dtw_distance(query, candidate, band)


@pytest.mark.parametrize("seed", range(30))
def test_the_online_bound_rises_to_the_offline_one(seed):
    rng = np.random.default_rng(seed)
    length, band, dimensions = rng.choice([1, 2, 40, 128]), rng.choice([0, 3, 13]), rng.choice([2, 3])
    query, candidate = (naive.awkward(rng, length, dimensions) for _ in range(2))
    online = OnlineRotationBound(candidate, band, tolerance=0.4)
    bounds = [online.push(point) for point in query]
    assert bounds == sorted(bounds)
    assert bounds[-1] == lb_rotation(query, candidate, band, tolerance=0.4)


def test_the_online_bound_grows_before_the_end():
    query = naive.wander(np.random.default_rng(0), 128)
    online = OnlineRotationBound(query + 500, band=13, tolerance=0.2)
    bounds = [online.push(point) for point in query]
    assert bounds[96] > bounds[-1] / 2


def test_a_refused_point_leaves_the_online_bound_as_it_was():
    online = OnlineRotationBound([[3, 4]], band=0, tolerance=1)
    for bad, message in [((np.nan, 0), "NaN"), ((0, 0, 0), "2 coordinates")]:
        with pytest.raises(ValueError, match=message):
            online.push(bad)
    assert online.push((0, 0)) == pytest.approx(5)
    with pytest.raises(ValueError, match="already has"):
        online.push((0, 0))


@pytest.mark.parametrize("option", [{"segmenter": "x"}, {"fit": "x"}, {"tolerance": -1}, {"tolerance": np.nan}])
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        lb_rotation([[0, 0]], [[0, 0]], 0, **option)
