"""Which routes are found, and how well they are drawn."""

import numpy as np
import polars as pl
import pytest

from stream_core.settings import PROFILES
from tests.learning.history import LOOP, MAIN, VARIANT, assert_routes, drive, is_like, learnt, trips_on


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("every", [5, 120])
def test_directions_and_variants_stay_apart_and_pieces_are_not_listed(every, seed):
    routes = {"out": (MAIN, 25), "back": (MAIN[::-1], 20), "variant": (VARIANT, 20), "piece": (MAIN[1:6], 15)}
    learning = learnt(trips_on(routes, seed, every=every))
    assert_routes(learning, MAIN, MAIN[::-1], VARIANT)
    assert [record.trip for record in learning.records if record.unusual] == []
    for name in ("out", "back", "variant"):
        route = next(route for route in learning.routes if is_like(route, routes[name][0]))
        assert {record.route for record in learning.records if record.id.startswith(name)} == {route.id}


def test_a_route_has_its_trips_duration_length_and_sigma():
    (route,) = learnt(trips_on({"a": (MAIN, 30)}, every=10, noise=15)).routes
    expected = {"trips": 30, "duration_s": 15_000 / 7, "length_m": 15_000, "sigma": 15}
    assert route.properties == pytest.approx(expected, rel=0.1)


def test_a_spur_that_every_trip_makes_is_drawn():
    spur = [(0, 0), (3000, 0), (3000, 600), (3000, 0), (7000, 0)]
    assert_routes(learnt(trips_on({"a": (spur, 30)}, every=60)), spur)


def test_an_occasional_run_to_the_depot_does_not_lengthen_the_route():
    learning = learnt(trips_on({"usual": (MAIN, 40), "depot": ([*MAIN, (10_000, 9000)], 6)}))
    assert_routes(learning, MAIN)
    reasons = {(record.id[:5], record.unusual) for record in learning.records}
    assert reasons == {("usual", None), ("depot", "beyond_route")}


def test_noise_and_wild_fixes_do_not_bend_the_line():
    frame, rng = trips_on({"a": (MAIN, 40)}, every=60, noise=30), np.random.default_rng(0)
    leaps = (rng.random(len(frame)) < 0.04) * rng.choice([400, 3000, 500_000], len(frame))
    assert_routes(learnt(frame.with_columns(x=frame["x"] + leaps, y=frame["y"] - leaps)), MAIN)


@pytest.mark.parametrize("profile", ["walk", "sea", "air"])
def test_every_profile_learns_routes_of_its_own_scale(profile):
    scale = PROFILES[profile]["step"] / PROFILES["road"]["step"]
    frame = trips_on({"out": (MAIN, 12), "back": (MAIN[::-1], 12)}, every=20)
    learning = learnt(frame.with_columns(pl.col("x", "y") * scale), profile=profile)
    assert_routes(learning, np.array(MAIN) * scale, np.array(MAIN[::-1]) * scale, within=120 * scale, ends=300 * scale)


def test_trips_that_never_repeat_give_no_route():
    rng = np.random.default_rng(0)
    learning = learnt(pl.concat(drive(rng, str(n), [rng.uniform(0, 20_000, (2, 2))], every=30) for n in range(200)))
    assert (learning.routes, {record.unusual for record in learning.records}) == ([], {"no_route"})


def test_min_trips_is_the_least_that_make_a_route():
    frame = trips_on({"a": (MAIN, 5), "b": (LOOP, 2)}, every=10)
    assert [len(learnt(frame, least).routes) for least in (2, 5, 6)] == [2, 1, 0]


def test_unusual_trips_are_ranked_by_their_distance():
    far = [(50_000, 0), (55_000, 0)]
    learning = learnt(trips_on({"usual": (MAIN, 20), "detour": (VARIANT, 1), "far": (far, 1)}, every=30))
    first, second, third = learning.ranked_records[:3]
    assert (first.trip, first.route, first.unusual, first.unusual_rank) == ("far0#1", None, "no_route", 1)
    assert (second.trip, second.route, second.unusual) == ("detour0#1", learning.routes[0].id, "detour")
    assert second.off_route_m == pytest.approx(3000, rel=0.15)
    assert (third.unusual_rank, third.off_route_m, third.share_of_route) == (None, 0, pytest.approx(1, abs=0.01))
    assert first.distance_m > 40_000 and 150 < second.distance_m < 400 and third.distance_m < 15


def test_the_order_of_rows_and_the_names_of_objects_change_nothing():
    frame = trips_on({"out": (MAIN, 10), "variant": (VARIANT, 10)})
    other = frame.sample(fraction=1, shuffle=True, seed=1).with_columns(pl.col("id").str.reverse())
    one, two = ([(r.id, r.coordinates.tolist(), r.properties) for r in learnt(f).routes] for f in (frame, other))
    assert len(one) == 2 and one == two


def test_a_route_keeps_its_id_with_new_history_and_other_routes():
    (before,) = learnt(trips_on({"a": (MAIN, 10)}, seed=1)).routes
    after = learnt(trips_on({"a": (MAIN, 10), "b": (MAIN[::-1], 20), "c": (LOOP, 20)}, seed=2)).routes
    assert [route.id for route in after if is_like(route, MAIN, within=100)] == [before.id]


def test_earlier_ids_go_to_the_routes_that_run_like_them():
    earlier = learnt(trips_on({"a": (MAIN, 10), "b": (LOOP, 8)}, every=30)).routes
    earlier = [type(route)(name, route.coordinates) for route, name in zip(earlier, ["main", "gone"], strict=True)]
    after = learnt(trips_on({"a": (MAIN, 10), "b": (VARIANT, 20)}, seed=1, every=30), earlier=earlier).routes
    assert after[0].id.startswith("route-") and after[1].id == "main"
