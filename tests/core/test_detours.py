"""Why an object is said to have left its route, and what is said of its detour."""

import numpy as np
import pytest

from stream_core import Live, Verdict
from tests.core.scenarios import RATES, part_of, scenarios

MAIN = [(0, 0), (12_000, 0)]


def around(first, last, aside):
    return [(first, 0), (first, aside), (last, aside), (last, 0)]


def detours(scene):
    return [verdict.detour for verdict in scene.of(Verdict) if verdict.detour]


@scenarios(kinds=["route", "plan"])
def test_a_detour_says_where_it_began_and_how_far_it_went(scene, kind):
    first, aside = scene.rng.uniform(2000, 5000), scene.rng.uniform(400, 900)
    scene.route("A", MAIN, objects=["bus"] if kind == "plan" else None)
    journey = scene.play(scene.journey([MAIN[0], *around(first, first + 3000, aside), MAIN[1]]))
    assert [(v.change, v.reason) for v in scene.of(Verdict)] == [("joined", None), ("left", "detour"), ("joined", None)]
    _, left, back = scene.of(Verdict)
    assert left.progress_m / scene.metre == pytest.approx(first, abs=scene.stride + 50)
    assert back.detour.query == "A"
    assert scene.seconds(back.detour.started) == pytest.approx(first / 10, abs=scene.time_slack + 5)
    assert back.detour.max_offset_m / scene.metre == pytest.approx(aside, abs=5 + 3 * scene.noise)
    assert back.detour.length_m / scene.metre == pytest.approx(3000 + 2 * aside, abs=2 * scene.stride + 250)
    true, said, offsets = scene.progress("A", journey)
    away = (true > first + aside) & (true < first + aside + 3000)
    assert set(said[away]) == {left.progress_m / scene.metre}
    assert np.abs(offsets[away] - aside).max() <= 5 + 3 * scene.noise
    assert scene.completed() == []


@scenarios(RATES[:5])
def test_two_detours_are_told_one_by_one(scene):
    scene.route("A", MAIN)
    scene.play(scene.journey([MAIN[0], *around(2000, 3500, 500), *around(6500, 8500, -800), MAIN[1]]))
    assert scene.reasons() == ["detour", "detour"]
    assert [detour.max_offset_m / scene.metre for detour in detours(scene)] == pytest.approx([500, 800], abs=40)


@scenarios(RATES[:4])
def test_an_errand_that_comes_back_to_where_it_left_is_a_detour(scene):
    scene.route("A", MAIN)
    scene.play(scene.journey([MAIN[0], (5000, 0), (5000, 1500), (5000, 0), MAIN[1]], stops={6500: 300}))
    assert scene.reasons() == ["detour"]
    assert [detour.length_m / scene.metre for detour in detours(scene)] == [pytest.approx(3000, abs=700)]


@scenarios(RATES[:5])
def test_a_detour_along_another_route_still_comes_back(scene):
    scene.route("A", MAIN)
    scene.route("B", [(-3000, 700), (7000, 700)])
    scene.play(scene.journey([MAIN[0], *around(3000, 7000, 700), MAIN[1]]))
    assert scene.reasons()[0] == "detour"
    assert [detour.query for detour in detours(scene)] == ["A"]
    assert scene.reasons().count("detour") == 1


@scenarios(RATES[:4], kinds=[600, 1200])
def test_turning_off_some_way_before_the_end_is_a_detour(scene, kind):
    scene.route("A", MAIN)
    scene.play(scene.journey([MAIN[0], (11_000 - kind, 0), (11_000 - kind, 3000)]))
    assert (scene.reasons(), scene.completed()) == (["detour"], [])


@scenarios(RATES[:4])
def test_a_detour_that_sets_off_at_a_sharp_angle_is_a_detour(scene):
    scene.route("A", MAIN)
    scene.play(scene.journey([MAIN[0], (5000, 0), (4000, 800), (7000, 800), (7000, 0), MAIN[1]]))
    assert (scene.reasons(), len(detours(scene))) == (["detour"], 1)


@scenarios([5, 30, 120])
def test_a_detour_that_does_not_come_back_is_given_up_after_ten_windows(scene):
    scene.route("A", MAIN)
    journey = scene.play(scene.journey([MAIN[0], (4000, 0), (4000, 20_000)]))
    true, limit = scene.progress("A", journey)[0], 10 * scene.settings.window / scene.metre
    assert scene.reasons() == ["detour"]
    assert true[-1] - 4000 == pytest.approx(limit, abs=3 * scene.stride + 700)


@scenarios(kinds=["straight on", "aside", "back", "back on its other direction"])
def test_going_on_after_the_end_is_finishing(scene, kind):
    scene.route("A", line := scene.street(6000))
    if kind == "back on its other direction":
        scene.route("B", line[::-1])
    onward = {"straight on": [line[-1] + (4000, 0)], "aside": [line[-1] + (0, 4000)]}.get(kind, line[::-1])
    scene.play(scene.journey(np.vstack([line, onward]), stops={6000: 150}))
    assert scene.reasons() == ["finished"]
    assert scene.completed() == ["A", "B"][: 1 + (kind == "back on its other direction")]


@scenarios()
def test_turning_round_in_mid_route_is_finishing_but_completes_nothing(scene):
    scene.route("A", line := scene.street(10_000))
    scene.route("B", line[::-1])
    half = part_of(line, 0, 6000)
    scene.play(scene.journey(np.vstack([half, half[::-1]])))
    assert (scene.reasons(), scene.completed()) == (["finished"], [])


@scenarios()
def test_leaving_a_loop_after_whole_laps_is_finishing(scene):
    loop = [(0, 0), (2000, 0), (2000, 2000), (0, 2000), (0, 0)]
    scene.route("A", loop)
    journey = scene.play(scene.journey([*loop, *loop[1:], (-3000, -3000)]))
    assert scene.reasons() == ["finished"]
    assert 1 + scene.is_seen_at(journey, (16_000, loop[0])) <= len(scene.completed()) <= 2


@scenarios([1, 15, 60], kinds=["removed", "replaced", "expired", "given to another"])
def test_losing_the_query_is_no_detour(scene, kind):
    journey = scene.journey(MAIN)
    scene.route("A", MAIN, **({"valid_until": 500} if kind == "expired" else {}))
    scene.push(journey.only(journey.along < 5000))
    if kind == "removed":
        scene.remove("A")
    elif kind == "replaced":
        scene.route("A", [(0, 3000), (12_000, 3000)])
    elif kind == "given to another":
        scene.route("A", MAIN, objects=["van"])
    scene.play(journey.only(journey.along >= 5000))
    assert (scene.reasons(), scene.completed()) == (["removed"], [])


@scenarios()
def test_taking_one_branch_of_a_fork_is_no_detour(scene):
    scene.route("A", MAIN)
    scene.route("B", branch := [MAIN[0], (5000, 0), (9000, scene.rng.uniform(600, 4000))])
    scene.play(scene.journey(branch))
    assert (scene.reasons(), scene.completed(), scene.of(Live)[-1].following) == ([], ["B"], ["B"])
