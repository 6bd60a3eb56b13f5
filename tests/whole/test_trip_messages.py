import tracemalloc

import numpy as np
import pytest

from stream_core import Matcher, MatchSettings, Trip, resample, to_space
from tests.whole import naive

DEGREE_M = 111_195


def geographic(metres, lat=30.0, lon=-97.0):
    east, north = np.transpose(metres) / DEGREE_M
    return {"lat": lat + north, "lon": lon + east / np.cos(np.radians(lat))}


def trip_along(matcher, position):
    count = len(next(iter(position.values())))
    reports = matcher.push(["bus"] * count, np.arange(count) * 60.0, **position, end=np.arange(count) == count - 1)
    [trip] = [message for message in reports if isinstance(message, Trip)]
    return trip


def road(rng, legs):
    """Legs of 200 m, which cleaning leaves alone."""
    bearings = rng.uniform(0, 7) + rng.normal(0, 0.4, legs).cumsum()
    return 200 * np.column_stack([np.cos(bearings), np.sin(bearings)]).cumsum(axis=0)


@pytest.mark.parametrize(("points", "band"), [(128, 13), (100, 0), (200, 4096)])
def test_a_trip_lists_the_k_nearest_whole_queries_however_far(points, band):
    rng, matcher = np.random.default_rng(band), Matcher(MatchSettings(trip_points=points, trip_band=band, sigma=400))

    def prepared(position):
        return naive.equalise(resample(to_space(position["lat"], position["lon"]), 25), points)

    routes = {f"r{i}": geographic(road(rng, rng.integers(2, 60))) for i in range(40)}
    sigmas = {name: rng.choice([None, 900]) for name in routes}
    for name, route in routes.items():
        matcher.register(name, **route, sigma=sigmas[name])
    whole = {name: prepared(route) for name, route in routes.items()}
    for legs in (4, 12, 25):
        track = geographic(road(rng, legs))
        matcher.forget(["bus"])
        matches, expected = trip_along(matcher, track).matches, naive.nearest(prepared(track), whole, band, 5)
        assert [match.query for match in matches] == [name for _, name in expected]
        for match, (distance, name) in zip(matches, expected, strict=True):
            metres, variance = distance / np.sqrt(points), 400**2 + (sigmas[name] or 400) ** 2
            assert match.distance_m == pytest.approx(metres, abs=0.006)
            assert match.similarity == pytest.approx(np.exp(-(metres**2) / 2 / variance), abs=6e-5)


def test_a_trip_is_matched_against_the_queries_as_they_are_when_it_ends():
    matcher, line = Matcher(MatchSettings(space="planar")), np.arange(6) * 200.0
    matcher.push(["bus"] * 6, np.arange(6) * 60, x=line, y=line * 0)
    for name, y in [("b", 30), ("gone", 0), ("moved", 1), ("a", -30), ("moved", 70)]:
        matcher.register(name, x=[0, 1000], y=[y, y])
    matcher.remove("gone")
    reports = matcher.end()
    matcher.remove("a")
    [trip] = [message for message in reports if isinstance(message, Trip)]
    assert (trip.id, trip.started, trip.time, trip.length_m, trip.reason) == ("bus", 0, 300, 1000, "silence")
    assert [(match.query, match.distance_m) for match in trip.matches] == [("a", 30), ("b", 30), ("moved", 70)]


def test_trips_that_must_look_past_many_invalid_queries_do_so_one_at_a_time():
    matcher, ids = Matcher(MatchSettings(space="planar", verdicts=False, trip_points=8)), [*map(str, range(200))]
    for number in range(500):
        matcher.register(f"next year {number}", x=[0, 1000], y=[number, number], valid_from=1e9)
    matcher.register("far", x=[0, 1000], y=[900, 900])
    for time in 0, 60:
        matcher.push(ids, [time] * 200, x=[10 * time] * 200, y=[0] * 200)
    list(matcher.end(ids[:1]))  # which compiles what is needed
    tracemalloc.start()
    try:
        trips, (_, peak) = list(matcher.end()), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [[match.query for match in trip.matches] for trip in trips] == [["far"]] * 199
    assert peak < 3_000_000


def test_without_queries_a_trip_has_no_matches():
    assert trip_along(Matcher(), geographic(road(np.random.default_rng(0), 9))).matches == []


def test_the_order_of_registration_changes_nothing():
    rng = np.random.default_rng(0)
    roads, track, trips = [road(rng, 12) for _ in range(100)] * 2, geographic(road(rng, 12)), []
    for _ in range(3):
        matcher = Matcher()
        for number in rng.permutation(len(roads)):
            matcher.register(str(number), **geographic(roads[number]))
        trips.append(trip_along(matcher, track))
    assert trips[0] == trips[1] == trips[2]


def test_normalised_trips_match_their_shape_anywhere_on_earth_in_their_own_metres():
    matcher, shape = Matcher(MatchSettings(trip_normalise=True)), road(np.random.default_rng(0), 25)
    matcher.register("larger and far away", **geographic(2 * shape, lat=-50, lon=140))
    matcher.register("turned about", **geographic(-shape))
    same, turned = trip_along(matcher, geographic(shape)).matches
    assert (same.query, turned.query) == ("larger and far away", "turned about")
    assert same.distance_m < 10
    assert turned.distance_m == pytest.approx(2 * np.sqrt(shape.var(axis=0).sum()), rel=0.2)


@pytest.mark.parametrize("legs", [33, 34, 50, 65, 100, 129, 700, 4100])
def test_a_condensed_trip_stays_close_to_the_full_one(legs):
    """A query is prepared from all of its samples, so its distance from the same line as a trip is the error."""
    for seed in range(5):
        matcher, line = Matcher(MatchSettings(verdicts=False)), geographic(road(np.random.default_rng(seed), legs))
        matcher.register("itself", **line)
        trip = trip_along(matcher, line)
        assert trip.matches[0].distance_m < trip.length_m / 2000


def test_condensing_a_straight_trip_loses_nothing():
    matcher, line = Matcher(MatchSettings(space="planar")), {"x": np.arange(100) * 203.0, "y": np.arange(100) * 77.0}
    matcher.register("itself", **line)
    assert trip_along(matcher, line).matches[0].distance_m == 0


def test_many_trips_end_in_order_and_leave_little_behind():
    count, matcher = 9000, Matcher(MatchSettings(space="planar", k=1, verdicts=False))
    matcher.register("axis", x=[0, 300], y=[0, 0])
    ids, y = [str(number) for number in range(count)], np.arange(count)
    for time, x in [(0, 0), (60, 300)]:
        matcher.push(ids, np.full(count, time), x=np.full(count, x), y=y)
    tracemalloc.start()
    assert [(trip.id, trip.matches[0].distance_m) for trip in matcher.end()] == list(zip(ids, y, strict=True))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 400 * count
