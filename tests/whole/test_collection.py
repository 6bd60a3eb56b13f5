import numpy as np
import pytest

from stream_core import PRESORTS, Collection, equalise, normalise, to_space
from tests.whole import naive


def assert_exact(found, expected):
    assert found.names == [name for _, name in expected]
    assert found.distances == pytest.approx([distance for distance, _ in expected], rel=1e-12)


@pytest.mark.parametrize(("points", "band"), [(2, 0), (3, 9), (17, 4), (50, 0), (64, 64), (128, 13)])
@pytest.mark.parametrize(("dimensions", "offset", "normalised"), [(2, 0, False), (3, 6.4e6, False), (2, 0, True)])
def test_every_presort_equals_a_brute_force_scan(points, band, dimensions, offset, normalised):
    rng, collection = np.random.default_rng(points), Collection(points, band, normalised=normalised)
    given = {f"t{i}": naive.wander(rng, rng.integers(4, 300), dimensions) + offset for i in range(150)}
    for name, trajectory in given.items():
        collection.add(name, trajectory)
    prepare = normalise if normalised else np.asarray
    prepared = {name: prepare(equalise(trajectory, points)) for name, trajectory in given.items()}
    for k in (1, 5, 200):
        query = naive.wander(rng, rng.integers(4, 300), dimensions) + offset
        expected = naive.nearest(prepare(equalise(query, points)), prepared, band, k)
        for presort in PRESORTS:
            assert_exact(collection.nearest(query, k, presort=presort, shuffle=rng), expected)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e12])
def test_awkward_shapes_at_any_scale_have_the_neighbours_of_an_unpruned_search(scale):
    rng, collection = np.random.default_rng(0), Collection(32, 3)
    shapes = [naive.awkward(rng, rng.choice([1, 2, 32, 70])) * scale for _ in range(200)]
    for number, shape in enumerate(shapes):
        collection.add(str(number), shape)
    for shape in shapes[:25]:
        everything = collection.nearest(shape, len(shapes))
        assert everything.distances[0] == 0
        for presort in PRESORTS:
            assert collection.nearest(shape, 3, presort=presort)[:2] == (everything.names[:3], everything.distances[:3])


def test_searches_stay_exact_as_trajectories_come_and_go():
    rng, collection, present = np.random.default_rng(0), Collection(16, 2), {}
    for share_added in (0.9, 0.0, 0.6):
        for step in range(1200):
            name = str(rng.integers(400))
            if rng.random() < share_added:
                present[name] = naive.wander(rng, 16) + rng.normal(0, 30, 2)
                collection.add(name, present[name])
            else:
                assert collection.remove(name) == (present.pop(name, None) is not None)
            if step % 40 == 0:
                query = naive.wander(rng, 16)
                for presort in ("best_bound", rng.choice(PRESORTS)):
                    assert_exact(collection.nearest(query, 4, presort=presort), naive.nearest(query, present, 2, 4))
                assert (len(collection), name in collection) == (len(present), name in present)


@pytest.mark.parametrize("presort", PRESORTS)
def test_equal_distances_go_by_name_and_one_name_can_be_left_out(presort):
    rng, collection = np.random.default_rng(0), Collection()
    route = naive.wander(rng, 90, 3) + 6.4e6
    for number in rng.permutation(150):
        collection.add(f"{number:03}", route)
    assert collection.nearest(route, 3, presort=presort).names == ["000", "001", "002"]
    assert collection.nearest(route + 5, 2, exclude="000", presort=presort).names == ["001", "002"]


@pytest.mark.parametrize("presort", PRESORTS)
def test_nothing_to_search_gives_no_neighbours(presort):
    collection = Collection()
    assert collection.nearest([[0, 0]], presort=presort).names == []
    collection.add("only", [[3, 4]])
    assert collection.nearest([[0, 0]], exclude="only", presort=presort).names == []
    assert collection.nearest([[0, 0]], 5, presort=presort).distances == pytest.approx([5 * np.sqrt(128)])


@pytest.mark.parametrize("curved", [False, True])
@pytest.mark.parametrize("presort", ["centroid", "last_point", "geohash", "best_bound"])
def test_a_presort_brings_a_near_twin_to_the_front(presort, curved):
    rng, collection = np.random.default_rng(0), Collection(curved=curved)
    place = (lambda points: to_space(*(points / 1000 + [48, 11]).T)) if curved else np.asarray
    walks = [naive.wander(rng, 100) + rng.uniform(0, 300, 2) for _ in range(300)]
    for number, walk in enumerate(walks):
        collection.add(str(number), place(walk))
    twins = [place(walk + 0.01) for walk in walks[-10:]]
    assert [collection.nearest(twin, presort=presort, brought_forward=1).dtws for twin in twins] == [1] * 10
    assert sum(collection.nearest(twin, presort="none").dtws for twin in twins) > 30


def test_far_trajectories_add_no_bounds_and_no_dtws():
    rng, collection = np.random.default_rng(0), Collection()
    for number in range(100):
        collection.add(f"near{number}", naive.wander(rng, 100))
    query = naive.wander(rng, 100)
    before = collection.nearest(query, 5)
    for number in range(2000):
        collection.add(f"far{number}", query + rng.uniform(500, 5000, 2))
    assert collection.nearest(query, 5) == before


def test_a_refused_replacement_keeps_the_old_trajectory():
    collection = Collection()
    collection.add("a", [[0, 0]])
    with pytest.raises(ValueError, match="NaN"):
        collection.add("a", [[np.nan, 0]])
    assert collection.nearest([[0, 0]])[:2] == (["a"], [0])


@pytest.mark.parametrize("option", [{"k": 0}, {"brought_forward": 0}, {"presort": "x"}])
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        Collection().nearest([[0, 0]], **option)


@pytest.mark.parametrize("presort", PRESORTS)
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_costs_that_round_to_one_distance_are_a_tie(order, presort):
    collection, given = Collection(2, 0), {"a": [[1, 0], [2**-26, 0]], "b": [[1, 0], [0, 0]]}
    for name in order:
        collection.add(name, given[name])
    assert collection.nearest(np.zeros((2, 2)), presort=presort)[:2] == (["a"], [1.0])


def test_a_curved_collection_refuses_flat_points():
    with pytest.raises(ValueError, match="to_space"):
        Collection(curved=True).add("degrees", [[47, 8], [48, 8]])


@pytest.mark.parametrize("length", range(5, 40))
def test_the_largest_coordinates_can_be_normalised(length):
    collection, zigzag = Collection(4, 1, normalised=True), np.full((length, 2), 1e15)
    zigzag[0] = -1e15
    collection.add("zigzag", zigzag)
    assert collection.nearest(zigzag).distances == [0]
