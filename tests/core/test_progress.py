"""Where along its route an object is said to be."""

import numpy as np
import pytest

from stream_core import Live
from tests.core.scenarios import RATES, lengths, part_of, scenarios

BLOCK = [(0, 0), (3000, 0), (3000, 1500), (500, 1500), (500, 0)]
TWICE = {
    "street used twice": [*BLOCK, (5500, 0)],
    "street used three times": [*BLOCK, (3000, 0), (3000, -1500), (500, -1500), (500, 0), (5000, 0)],
    "crossing itself": [(0, 0), (4000, 0), (4000, 2000), (2000, 2000), (2000, -3000)],
    "lollipop": [(0, 0), (3000, 0), (4500, 1000), (4500, -1000), (3000, 0), (400, 0)],
}


def worst_error(scene, journey, query="A", turns=(), lap=np.inf):
    """Within a stride of a U-turn, a fix does not show which side of it the object is on."""
    true, said, _ = scene.progress(query, journey)
    assert len(true) >= 0.6 * (journey.along[-1] - journey.along[0]) / max(scene.stride, 300), "too few reports"
    errors = np.abs(said - true) if lap == np.inf else np.abs((said - true + lap / 2) % lap - lap / 2)
    for turn in turns:
        errors[np.abs(true - turn) < scene.stride + 50] = 0
    return errors.max()


def allowed(scene):
    return 15 + 4 * scene.noise


@scenarios()
def test_progress_is_where_the_fix_lies(scene):
    scene.route("A", line := scene.street(9000))
    journey = scene.play(scene.journey(line, stops={2000: 45, 5100: 200}))
    assert worst_error(scene, journey) <= allowed(scene)
    assert scene.progress("A", journey)[2].max() <= 6 + 4.3 * scene.noise
    for own in (own for live in scene.of(Live) for own in live.progress):
        assert (own.progress_m + own.remaining_m) / scene.metre == pytest.approx(9000, abs=3)
    assert scene.runs() == [scene.run_of("A", journey)]


@scenarios(kinds=TWICE)
def test_a_place_that_the_route_passes_twice_is_told_apart(scene, kind):
    scene.route("A", TWICE[kind])
    journey = scene.play(scene.journey(TWICE[kind]))
    assert worst_error(scene, journey) <= allowed(scene)
    assert (scene.runs(), scene.reasons()) == ([scene.run_of("A", journey)], [])


@scenarios(kinds=["same line", "other side of the road"])
def test_an_out_and_back_route_is_placed_on_the_right_side(scene, kind):
    out = scene.street(4000)
    scene.route("A", line := np.vstack([out, np.add(out[::-1], (0, 0 if kind == "same line" else 12))]))
    journey = scene.play(scene.journey(line))
    assert worst_error(scene, journey, turns=[4000, 8000]) <= allowed(scene)
    assert (scene.runs(), scene.reasons()) == ([scene.run_of("A", journey)], [])


@scenarios()
def test_progress_starts_again_on_each_lap_and_the_loop_always_matches(scene):
    loop = [(0, 0), (2000, 0), (2600, 1200), (1500, 2400), (-400, 1500), (0, 0)]
    scene.route("A", loop)
    journey = scene.play(scene.journey(loop + loop[1:] * 2))
    assert worst_error(scene, journey, lap=lengths(loop)[-1]) <= allowed(scene)
    assert all(live.following == ["A"] for live in scene.of(Live)[1:])
    assert scene.every > 30 or all(live.matches for live in scene.of(Live))


@scenarios()
def test_two_laps_drawn_as_one_route_count_on(scene):
    scene.route("A", line := [*BLOCK, *BLOCK[1:], (500, -2000)])
    journey = scene.play(scene.journey(line))
    assert worst_error(scene, journey) <= allowed(scene)
    assert scene.completed() == ["A"]


@scenarios()
def test_an_object_that_joins_in_mid_route_is_placed_and_completes_nothing(scene):
    scene.route("A", line := scene.street(12_000))
    journey = scene.journey(line)
    journey = scene.play(journey.only(journey.along > scene.rng.uniform(500, 4000)))
    assert worst_error(scene, journey) <= allowed(scene)
    assert scene.completed() == []


@scenarios(RATES[:4])
def test_progress_never_goes_back_in_slow_traffic_on_a_route_that_returns_by_the_same_street(scene):
    scene.route("A", line := [(0, 0), (3000, 0), (3000, 15), (0, 15)])
    stops = {metres: scene.rng.uniform(10, 120) for metres in scene.rng.uniform(300, 5700, 8)}
    journey = scene.play(scene.journey(line, stops, speed=4))
    true, said, _ = scene.progress("A", journey)
    assert np.diff(said[true < 5950]).min() > 0  # the route is closed, so at its very end the next lap may begin
    assert worst_error(scene, journey, turns=[3000, 6000]) <= allowed(scene)


@scenarios(RATES[:4])
def test_progress_goes_back_when_the_object_does(scene):
    line = scene.street(8000)
    scene.route("A", line, objects=["bus"])
    way = np.vstack([part_of(line, 0, 4000), part_of(line, 2500, 4000)[::-1], part_of(line, 2500, 8000)])
    true, said, _ = scene.progress("A", scene.play(scene.journey(way)))
    again = true > 5500 + 400 + 2 * scene.stride
    assert np.abs(said[again] - (true[again] - 3000)).max() <= allowed(scene)


@scenarios([15])
def test_progress_lists_the_k_best_of_many_that_are_followed(scene):
    scene.configure(k=3)
    for number in range(8):
        scene.route(f"{number}", [(-100 * number, 0), (5000, 0)])
    scene.play(scene.journey([(0, 0), (4000, 0)]))
    for live in scene.of(Live):
        assert (len(live.following), len(live.progress)) == (8, 3)
        assert np.ptp([own.progress_m / scene.metre - 100 * int(own.query) for own in live.progress]) < 1
