"""Many searches at once: batches, pairs, the matrix and threads. And trajectories that are spaced by distance."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from shapely import LineString, MultiLineString

from stream_core import PRESORTS, Collection, to_space
from stream_core.search.whole import collection as collection_module
from stream_core.search.whole.pairs import fill_matrix, later_within
from stream_core.search.whole.search import best_bound_first, scan, search_each
from tests.whole import naive


def filled(count, points=32, band=3, dimensions=2):
    """A collection with twins and reused slots, and its trajectories in the order of its names."""
    rng, collection, given = np.random.default_rng(count), Collection(points, band), {}
    for number in rng.integers(2 * count + 1, size=2 * count):
        shape = naive.awkward(np.random.default_rng(number // 3), points, dimensions)
        given[str(number)] = shape
        collection.add(str(number), shape)
    for name in collection.names[count:][::2]:
        collection.remove(name)
    return collection, [given[name] for name in collection.names]


@pytest.mark.parametrize(("count", "points", "band"), [(0, 8, 1), (1, 8, 1), (17, 2, 0), (40, 128, 13), (150, 17, 99)])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_matrix_equals_dtaidistance_and_the_pairs_are_its_small_entries(count, points, band, dimensions):
    collection, given = filled(count, points, band, dimensions)
    matrix = collection.distance_matrix(threads=3)
    expected = np.reshape([naive.dtw(a, b, band) for a in given for b in given], matrix.shape)
    np.testing.assert_allclose(matrix, expected, rtol=1e-12)
    for distance in (0, *np.sort(matrix, axis=None)[matrix.size // 10 :][:1], np.inf):
        first, second = np.nonzero(np.triu(matrix <= distance, 1))
        pairs = collection.pairs_within(distance, threads=3)
        assert [column.tolist() for column in pairs] == [
            first.tolist(),
            second.tolist(),
            matrix[first, second].tolist(),
        ]


@pytest.mark.parametrize("count", [0, 1, 150])
@pytest.mark.parametrize("k", [1, 4, 500])
def test_many_searches_give_what_single_ones_do_even_among_ties(count, k):
    collection, given = filled(count)
    queries = [*given[:70], [[0, 0], [9, 9]]]
    assert collection.nearest_many(iter(queries), k, threads=3) == [collection.nearest(query, k) for query in queries]
    own = [collection.nearest(query, k, exclude=name) for name, query in zip(collection.names, given, strict=True)]
    assert collection.nearest_many(k=k) == own


def test_threads_search_one_collection_while_another_changes_it():
    collection, given = filled(150)
    expected = [collection.nearest(query, 3)[:2] for query in given]

    def change():
        for number in range(1500):  # enough to move every table in memory
            collection.add(f"far{number}", given[number % 50] + 1e6)

    with ThreadPoolExecutor(6) as pool:
        changing = pool.submit(change)
        searches = pool.map(lambda by: [collection.nearest(query, 3, presort=by)[:2] for query in given], PRESORTS)
        assert list(searches) == [expected] * len(PRESORTS)
        changing.result()


def test_the_search_kernels_let_other_threads_run():
    assert all(k.targetoptions["nogil"] for k in (best_bound_first, scan, search_each, fill_matrix, later_within))


def test_a_pickled_collection_can_be_searched():
    collection, given = filled(40)
    expected = collection.nearest(given[0], 3)
    copy = pickle.loads(pickle.dumps(collection))
    assert copy.nearest(given[0], 3) == expected


def test_a_shapely_line_is_compared_by_its_course_and_not_its_vertices():
    collection = Collection(16, 0)
    collection.add("same", LineString([(0, 0), (1, 0), (2, 0), (3, 0), (900, 0)]))
    collection.add("beside", LineString([(0, 5), (900, 5)]))
    found = collection.nearest(LineString([(0, 0), (900, 0)]), 2)
    assert (found.names, found.distances) == (["same", "beside"], pytest.approx([0, 20]))


def test_a_curved_shapely_line_is_longitude_and_latitude_and_stays_on_the_surface():
    collection = Collection(curved=True)
    collection.add("equator", to_space(np.zeros(500), np.linspace(10, 20, 500)))
    assert collection.nearest(LineString([(10, 0), (20, 0)])).distances[0] / 128**0.5 < 500
    with pytest.raises(ValueError, match="EPSG:4326"):
        collection.add("projected", LineString([(500_000, 0), (600_000, 0)]))


def test_on_the_earth_a_stop_does_not_count_unless_asked_for():
    steady, stopping = to_space([48, 48.1], [11, 11]), to_space([48] * 200 + [48.1], [11] * 201)
    by_default, by_count = Collection(curved=True), Collection(curved=True, by_distance=False)
    for collection in (by_default, by_count):
        collection.add("steady", steady)
        collection.add("nearby", to_space([48, 48.01], [11, 11]))
    assert by_default.nearest(stopping)[:2] == (["steady"], [pytest.approx(0, abs=1e-6)])
    assert by_count.nearest(stopping).names == ["nearby"]


def test_what_cannot_be_done_is_refused(monkeypatch):
    collection, _ = filled(17)
    monkeypatch.setattr(collection_module, "MAX_MATRIX_ROWS", 3)
    for refusal, call in {
        "pairs_within": collection.distance_matrix,
        "distance must": lambda: collection.pairs_within(np.nan),
        "k must": lambda: collection.nearest_many(k=0),
        "threads must": lambda: collection.nearest_many(threads=0),
        "merge its parts": lambda: collection.add("two", MultiLineString([[(0, 0), (1, 1)], [(2, 2), (3, 3)]])),
    }.items():
        with pytest.raises(ValueError, match=refusal):
            call()
