"""Completions are neither lost nor invented, and their times are right."""

import numpy as np
import pytest

from stream_core import Completed, Drop
from tests.core.scenarios import RATES, SEEDS, lengths, part_of, points_at, scenarios

LOOP = [(0, 0), (2000, 0), (2600, 1200), (1500, 2400), (-400, 1500), (0, 0)]
CROWDS = "one depot", "staggered starts", "staggered forks", "winding trunk"


@scenarios([10, 120], kinds=CROWDS, seeds=1 + SEEDS // 12, replays=False)
def test_each_of_a_thousand_routes_that_share_a_road_is_completed(scene, kind):
    trunk, routes = scene.street(25_000) if kind == "winding trunk" else np.array([(0, 0), (8000, 0)]), {}
    for number in range(1000):
        first = 4.0 * number if kind == "staggered starts" else 0.0
        last = lengths(trunk)[-1] - (4.0 * number if kind == "staggered forks" else 0.0)
        shared, row, column = part_of(trunk, first, last), *divmod(number, 40)
        corner = trunk[-1] + (1000, 700 * (column - 19.5))
        turn = np.add(corner, (700 * (row + 1), 0))
        routes[f"{number}"] = np.vstack([shared, corner, turn, np.add(turn, (0, 350))])
        scene.route(f"{number}", routes[f"{number}"])
    for name in scene.rng.choice(list(routes), 8, replace=False).tolist():
        journey = scene.play(scene.journey(routes[name]), name)
        assert scene.run_of(name, journey) in scene.runs(name)


@scenarios([5, 30], kinds=[30, 100, 300], seeds=1 + SEEDS // 12)
def test_every_one_of_many_routes_that_end_along_one_road_is_completed(scene, kind):
    line = scene.street(12_000)
    for number in range(kind):
        scene.route(f"{number:03}", part_of(line, 0, 3000 + 8000 * number / kind))
    scene.play(scene.journey(line))
    assert sorted(scene.completed()) == [f"{number:03}" for number in range(kind)]


@scenarios([1, 5, 10, 15], kinds=["early", "midway", "late"])
def test_a_bus_that_skips_a_spur_has_not_completed_the_route(scene, kind):
    at, depth = {"early": 700, "midway": 3000, "late": 5300}[kind], scene.rng.uniform(400, 800)
    scene.route("direct", direct := [(0, 0), (6000, 0)])
    scene.route("spur", spur := [(0, 0), (at, 0), (at, depth), (at, 0), (6000, 0)])
    scene.play(scene.journey(direct))
    scene.play(scene.journey(spur), "other")
    assert scene.completed() == ["direct"]
    assert "spur" in scene.completed("other")


@scenarios([1, 5, 15, 30], kinds=["route", "plan", "watched"])
def test_skipping_a_long_loop_is_no_completion_even_without_a_rival(scene, kind):
    options = {"plan": {"objects": ["bus"]}, "watched": {"watch": True}}.get(kind, {})
    scene.route("A", [(0, 0), (3000, 0), (3000, 900), (3300, 900), (3300, 0), (7000, 0)], **options)
    scene.play(scene.journey([(0, 0), (7000, 0)]))
    assert scene.completed() == []


@scenarios([1, 5, 15, 30], kinds=[400, 1500])
def test_skipping_a_loop_that_rejoins_the_same_street_is_no_completion(scene, kind):
    scene.route("A", [(0, 0), (3600, 0), (3600, kind), (3000, kind), (3000, 0), (7000, 0)])
    scene.play(scene.journey([(0, 0), (7000, 0)]))
    assert scene.completed() == []


@scenarios([1, 5, 10])
def test_a_stop_at_the_mouth_of_a_spur_does_not_pass_for_driving_it(scene):
    scene.route("A", [(0, 0), (3000, 0), (3000, 500), (3000, 0), (6000, 0)])
    scene.play(scene.journey([(0, 0), (6000, 0)], stops={3000: 120}))
    assert scene.completed() == []


@scenarios()
def test_a_bus_that_drives_a_spur_completes_it_however_few_fixes_show_that(scene):
    scene.route("A", line := [(0, 0), (3000, 0), (3000, scene.rng.uniform(200, 700)), (3000, 0), (7000, 0)])
    journey = scene.play(scene.journey(line))
    assert (scene.runs(), scene.reasons()) == ([scene.run_of("A", journey)], [])


@scenarios(RATES[:4], kinds=["one way", "out and back", "loop"])
def test_a_bus_that_turns_short_has_not_completed_the_route(scene, kind):
    line, short = scene.street(6000), scene.rng.uniform(400 if kind == "one way" else 800, 1500)
    way = np.vstack([part_of(line, 0, 6000 - short), part_of(line, 0, 6000 - short)[::-1]])
    if kind == "loop":
        line, way = np.array(LOOP), [*LOOP[:3], LOOP[0]]
    scene.route("A", np.vstack([line, line[::-1]]) if kind == "out and back" else line)
    scene.play(scene.journey(way))
    assert scene.completed() == []


@scenarios(kinds=["without a stop", "with a wait", "joined in mid-lap"])
def test_each_lap_is_timed_to_within_a_fix(scene, kind):
    scene.route("A", LOOP)
    lap = lengths(LOOP)[-1]
    stops = {lap * n: scene.rng.uniform(130, 400) for n in range(4)} if kind == "with a wait" else {}
    journey = scene.journey(LOOP + LOOP[1:] * 3, stops)
    is_late = kind == "joined in mid-lap"
    scene.play(journey.only(journey.along >= 3000 * is_late))
    assert scene.runs() == [scene.run_of("A", journey, lap * n, lap * (n + 1)) for n in range(is_late, 4)]


@scenarios(RATES[:4], kinds=[400, 900])
def test_each_lap_of_a_small_loop_counts(scene, kind):
    scene.route("A", loop := np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * kind / 2)
    journey = scene.play(scene.journey(np.vstack([loop, *[loop[1:]] * 4]), speed=4))
    scene.time_slack += 1 + scene.noise  # a fix within 15 m of the one before is not placed
    assert scene.runs() == [scene.run_of("A", journey, 2 * kind * n, 2 * kind * (n + 1)) for n in range(5)]


@scenarios(RATES[:5], kinds=[500, 750, 2000])
def test_each_crossing_of_a_shuttle_is_timed_without_the_wait(scene, kind):
    scene.route("east", east := [(0, 0), (kind, 0)])
    scene.route("west", east[::-1])
    stops = {kind * n: scene.rng.uniform(100, 400) for n in range(7)}
    journey = scene.play(scene.journey([*east * 3, east[0]], stops, speed=6))
    scene.time_slack += scene.noise / 2
    expected = [scene.run_of(("east", "west")[n % 2], journey, kind * n, kind * (n + 1)) for n in range(6)]
    assert scene.runs() == expected
    assert "detour" not in scene.reasons()


@scenarios()
def test_a_route_that_is_driven_again_after_an_empty_run_back_counts_twice(scene):
    scene.route("A", line := scene.street(5000))
    journey = scene.play(scene.journey(np.vstack([line, line[::-1], line]), stops={5000: 200, 10_000: 200}))
    assert scene.runs() == [scene.run_of("A", journey, 0, 5000), scene.run_of("A", journey, 10_000)]


@scenarios()
def test_a_route_that_begins_where_the_last_ended_is_completed_too(scene):
    line = scene.street(12_000)
    scene.route("A", part_of(line, 0, 6000))
    scene.route("B", part_of(line, 6000, 12_000))
    journey = scene.play(scene.journey(line, stops={6000: scene.rng.choice([0, 300])}))
    if scene.is_seen_at(journey, (6000, points_at(line, 6000))):
        assert scene.runs() == [scene.run_of("A", journey, 0, 6000), scene.run_of("B", journey, 6000)]
    assert "detour" not in scene.reasons()


@scenarios([1, 15, 60, 120], kinds=["gap", "silence", "twice", "plan", "long winding route", "one of two routes"])
def test_a_completion_survives_a_silent_stop_of_up_to_four_trip_gaps(scene, kind):
    length = 40_000 if kind == "long winding route" else 10_000
    scene.route("A", line := scene.street(length), objects=["bus"] if kind == "plan" else None)
    if kind == "one of two routes":
        scene.route("B", np.vstack([part_of(line, 0, 8000), line[-1] + (0, 4000)]))
    shares = scene.rng.uniform((0.05, 0.6), (0.4, 0.95)) if kind == "twice" else scene.rng.uniform(0.05, 0.95, 1)
    places = shares * length
    silences = scene.rng.uniform(1.05, 3.7, len(places)) * scene.trip_gap
    journey, since = scene.journey(line, dict(zip(places, silences, strict=True))), 0.0
    for place in places:
        scene.push(journey.only((journey.times >= since) & (journey.times <= journey.reaches(place))))
        since = journey.leaves(place)
        if kind != "gap":
            scene.end()
    scene.play(journey.only(journey.times >= since))
    assert (scene.runs(), scene.reasons()) == ([scene.run_of("A", journey)], [])
    assert scene.every > 15 or scene.of(Completed)[0].distance_m / scene.metre < 8 + 2 * scene.noise


@scenarios([5, 30], kinds=["street used twice", "out and back", "loop"])
def test_progress_goes_on_after_a_silent_stop_where_the_route_passes_twice(scene, kind):
    line, place = {
        "street used twice": ([(0, 0), (3000, 0), (3000, 1500), (500, 1500), (500, 0), (5500, 0)], 9500),
        "out and back": ([(0, 0), (5000, 0), (0, 0)], 7000),
        "loop": (LOOP, 5000),
    }[kind]
    scene.route("A", line)
    journey = scene.journey(line, {place: 2 * scene.trip_gap})
    scene.play(journey.only(journey.along != place))
    true, said, _ = scene.progress("A", journey)
    assert np.abs(said - true)[(true > place) & (true < journey.along[-1] - 50)].max() <= 15 + 4 * scene.noise
    assert scene.runs() == [scene.run_of("A", journey)]


@scenarios([5, 30], kinds=["too long", "moved on meanwhile"])
def test_a_silence_that_hides_too_much_completes_nothing(scene, kind):
    scene.route("A", line := scene.street(12_000))
    journey = scene.journey(line, {4000: (4.3 if kind == "too long" else 2) * scene.trip_gap})
    scene.play(journey.only((journey.along < 4000) | (journey.along > (4000 if kind == "too long" else 10_000))))
    assert scene.completed() == []


@scenarios(kinds=["loop after the end", "loop before the start", "stretch held twice"])
def test_a_flawed_shape_is_completed_by_a_bus_that_does_all_that_buses_do_there(scene, kind):
    way, loop = np.array([(0, 0), (10_000, 0)]), np.array([(0, 0), (300, 0), (300, 300), (0, 300), (0, 0)])
    shapes = {
        "loop after the end": np.vstack([way, way[-1] + loop]),
        "loop before the start": np.vstack([-loop, way]),
        "stretch held twice": [(0, 0), (5000, 0), (4000, 0), (10_000, 0)],
    }
    scene.route("A", shapes[kind])
    journey = scene.play(scene.journey(way, stops={0: 150, 10_000: 150}))
    assert (scene.runs(), scene.reasons()) == ([scene.run_of("A", journey)], [])


@scenarios(RATES[:5], kinds=["before", "after"])
def test_a_wait_at_a_bay_beside_the_terminus_is_left_out_of_the_run(scene, kind):
    scene.route("A", [(0, 0), (6000, 0)])
    way = [(-60, 80), (0, 0), (6000, 0)] if kind == "before" else [(0, 0), (6000, 0), (6060, 80)]
    journey = scene.play(scene.journey(way, stops={0 if kind == "before" else 6100: 600}))
    scene.time_slack += 10
    assert scene.runs() == [scene.run_of("A", journey, *((100, 6100) if kind == "before" else (0, 6000)))]


@scenarios([5, 30], kinds=["just after the start", "just before the end", "driven on a little"])
def test_a_silent_stop_anywhere_on_the_route_keeps_the_completion(scene, kind):
    scene.route("A", line := scene.street(8000))
    place = {"just after the start": 250, "just before the end": 7750}.get(kind, 4000)
    journey = scene.journey(line, {place: 2 * scene.trip_gap, 8000: 30})  # a lone fix would not confirm the gap
    scene.play(journey.only(np.abs(journey.along - place) > (400 if kind == "driven on a little" else 0)))
    assert scene.completed() == ["A"]


@scenarios([5, 30, 120], kinds=["there", "moved to the start"])
def test_a_silence_at_the_terminus_neither_repeats_a_completion_nor_counts_as_time(scene, kind):
    scene.route("A", line := scene.street(6000))
    scene.route("B", line[::-1])
    first = scene.journey(line)
    second = scene.journey(line[::-1] if kind == "there" else line, start=600 + 2 * scene.trip_gap)
    scene.push(first)
    scene.play(second)
    assert scene.runs() == [scene.run_of("A", first), scene.run_of("B" if kind == "there" else "A", second)]


@scenarios([5, 30], kinds=[30, 100], seeds=1 + SEEDS // 12)
def test_a_silent_stop_on_a_road_that_many_routes_share_keeps_the_completion(scene, kind):
    routes = [[(20 * number, 0), (7000 + 400 * number, 0), (7000 + 400 * number, 2000)] for number in range(kind)]
    for number, line in enumerate(routes):
        scene.route(f"{number}", line)
    for number in scene.rng.choice(kind, 6, replace=False):
        journey = scene.journey(routes[number], {4000: 2 * scene.trip_gap})
        scene.play(journey.only(journey.along != 4000), f"van {number}")
        assert scene.completed(f"van {number}") == [f"{number}"]


@scenarios([5, 30], kinds=["skipped", "cut across"], seeds=1 + SEEDS // 12, replays=False)
def test_a_long_route_that_is_met_late_is_judged_by_all_of_the_way(scene, kind):
    """The true route gets into the verdict only after 60 km, when most of the trip's fixes are no longer kept."""
    line = scene.street(60_000)
    for number in range(100):
        scene.route(f"{number}", np.vstack([line, line[-1] + np.array([3000, -3000 - 10 * number])]))
    way = np.vstack([line, line[-1] + np.array([3000, 3000])])
    bend = np.add(part_of(line, 5000, 5001 if kind == "skipped" else 6500), (0, 700))
    scene.route("true", way)
    scene.route(
        "other", np.vstack([part_of(way, 0, 5000), bend, part_of(way, 5000 if kind == "skipped" else 6500, 64_000)])
    )
    scene.play(scene.journey(way))
    assert scene.completed() == ["true"]


@scenarios(RATES[:5])
def test_each_lap_of_a_figure_of_eight_counts_once(scene):
    eight = [(0, 0), (1500, 1000), (1500, -1000), (-1500, 1000), (-1500, -1000), (0, 0)]
    scene.route("A", eight)
    scene.play(scene.journey(eight + eight[1:] * 2))
    assert (scene.completed(), scene.reasons()) == (["A"] * 3, [])


@scenarios(RATES[:5], kinds=[100, 300])
def test_each_lap_of_a_loop_that_is_drawn_with_a_gap_counts(scene, kind):
    lap = lengths(LOOP)[-1]
    scene.route("A", line := part_of(LOOP, 0, lap - kind))
    journey = scene.play(scene.journey(LOOP + LOOP[1:] * 2))
    seen = sum(scene.is_seen_at(journey, (lap * n, line[0]), (lap * (n + 1) - kind, line[-1])) for n in range(3))
    assert seen <= len(scene.completed()) <= 3
    assert seen == 3 or scene.every > 15
    assert "detour" not in scene.reasons()


@scenarios(RATES[:5], kinds=[750, 3000])
def test_each_round_trip_of_a_shuttle_drawn_as_one_line_counts(scene, kind):
    scene.route("A", line := [(0, 0), (kind, 0), (0, 0)])
    scene.play(scene.journey(line + line[1:] * 2, stops={kind * n: 150 for n in range(7)}, speed=6))
    assert (scene.completed(), scene.reasons()) == (["A"] * 3, [])


@scenarios(RATES[:5])
def test_a_short_variant_and_the_full_route_are_both_completed(scene):
    scene.route("full", line := scene.street(9000))
    scene.route("short", part_of(line, 0, 6000))
    scene.play(scene.journey(line))
    assert (scene.completed(), scene.reasons()) == (["short", "full"], [])


@scenarios([1, 5], kinds=[250, 300, 2500])
def test_each_crossing_of_a_shuttle_counts_when_thinning_leaves_one_leg_of_it(scene, kind):
    scene.route("east", east := [(0, 0), (kind, 0)])
    scene.route("west", east[::-1])
    scene.play(scene.journey([*east * 3, east[0]], {kind * n: 60 for n in range(7)}, speed=5))
    assert scene.completed() == ["east", "west"] * 3


@scenarios([30, 60], profile="road")
def test_each_lap_of_a_slow_mover_counts_once(scene):
    scene.route("A", loop := [(0, 0), (250, 0), (250, 250), (0, 250), (0, 0)])
    scene.play(scene.journey(loop + loop[1:] * 3, speed=1.2))
    assert scene.completed() == ["A"] * 4


@scenarios([10, 30], profile="road")
def test_a_slow_mover_is_not_taken_to_be_waiting(scene):
    scene.noise, scene.time_slack = 0.0, scene.every + 15
    scene.route("A", line := [(0, 0), (800, 0)])
    journey = scene.play(scene.journey(line, speed=1.2))
    assert scene.runs() == [scene.run_of("A", journey)]


@scenarios([5, 30], profile="road")
def test_a_completion_survives_silent_stops_with_few_fixes_between_them(scene):
    scene.route("A", line := scene.street(7000))
    journey = scene.journey(line, stops := dict.fromkeys((1000, 2000, 3000), 1200))
    scene.play(journey.only(~np.isin(journey.along, list(stops))))
    assert (scene.completed(), Drop.WILD in scene.drops) == (["A"], False)


@scenarios([20, 30, 60], kinds=[14, 20], profile="road")
def test_a_spur_is_not_taken_as_skipped_for_a_fix_on_the_way_back(scene, kind):
    scene.route("A", line := [(0, 0), (3000, 0), (3000, 800), (3000, 0), (6000, 0)])
    scene.play(scene.journey(line, speed=kind))
    assert scene.completed() == ["A"]


@scenarios([2, 5, 10], profile="road")
def test_a_slow_bus_that_skips_a_spur_near_the_end_has_not_completed_the_route(scene):
    scene.route("A", [(0, 0), (5300, 0), (5300, 400), (5300, 0), (6000, 0)])
    scene.play(scene.journey([(0, 0), (6000, 0)], speed=5))
    assert scene.completed() == []


@scenarios([10])
def test_the_distance_of_a_resumed_run_is_from_its_own_query(scene):
    scene.route("A", line := [(0, 0), (6000, 0)])
    scene.route("B", np.add(line, (0, 60)), watch=True)
    journey = scene.journey(line, {5000: 2 * scene.trip_gap})
    scene.play(journey.only(journey.along != 5000))
    distances = {done.query: done.distance_m / scene.metre for done in scene.of(Completed)}
    assert distances == pytest.approx({"A": 0, "B": 60}, abs=8 + 2 * scene.noise)


@scenarios([1, 10], kinds=[3000, 9000])
def test_a_silent_stop_within_the_corridor_of_the_end_completes_once(scene, kind):
    scene.route("A", line := scene.street(kind))
    scene.route("longer", np.vstack([line, line[-1] + (3000, 0)]), watch=True)
    journey = scene.journey(line, {kind - 60: 2 * scene.trip_gap, kind: 30})
    scene.play(journey.only(np.r_[True, journey.along[1:] != journey.along[:-1]] | (journey.along == kind)))
    assert scene.completed() == ["A"]
