"""Plans and validity: which queries count for a fix."""

import numpy as np

from stream_core import Live, Trip, Verdict
from tests.core.scenarios import RATES, Scenario, lengths, part_of, scenarios


def named(scene, name):
    """Every query that any message about an object names."""
    lives = scene.of(Live, name)
    entries = [entry for live in lives for entry in (*live.matches, *live.progress)]
    entries += [match for trip in scene.of(Trip, name) for match in trip.matches]
    return {*(e.query for e in entries), *(query for live in lives for query in live.following), *scene.completed(name)}


@scenarios([5, 30, 120])
def test_each_object_is_matched_against_only_what_counts_for_it(scene):
    line = scene.street(6000)
    scene.route("public", line)
    scene.route("gate", part_of(line, 2000, 4500), watch=True)
    scene.route("ours", np.add(line, (0, 20)), objects=["van", "spare"])
    scene.route("theirs", line, objects=["lorry"])
    scene.route("theirs, watched", line, objects=["lorry"], watch=True)
    scene.route("nobody's", line, objects=[])
    for name in ("van", "bus"):  # they stop at the gate's ends, so that sparse fixes cannot cut past them
        scene.play(scene.journey(line, stops={2000: scene.every, 4500: scene.every}), name)
    assert (named(scene, "van"), named(scene, "bus")) == ({"ours", "gate"}, {"public", "gate"})
    assert (scene.completed("van"), scene.completed("bus")) == (["gate", "ours"], ["gate", "public"])


@scenarios([5, 30], kinds=["with plans", "without"])
def test_the_k_nearest_are_those_of_a_matcher_that_holds_only_what_counts(scene, kind):
    line, twin = scene.street(5000), Scenario(scene.seed, scene.every)
    options = [{}, {"watch": True}, {"objects": ["other"]}, {"valid_until": -10}, {"valid_from": 9000, "watch": True}]
    counts = [kind == "without", True, False, False, False, True]
    options += [{"objects": ["other", "bus"]}] * (kind == "with plans")
    for number in range(48):
        choice = number % len(options)
        shifted = line + scene.rng.normal(0, 40 if counts[choice] else 5, 2)
        scene.route(f"{number}", shifted, **options[choice])
        if counts[choice]:
            twin.route(f"{number}", shifted)
    twin.play(scene.play(scene.journey(line)))
    for message in (Live, Trip):
        assert [m.matches for m in scene.of(message) if m.matches] == [m.matches for m in twin.of(message) if m.matches]


@scenarios()
def test_a_van_that_leaves_its_plan_joins_no_other(scene):
    scene.route("own", [(0, 0), (9000, 0)], objects=["bus"])
    scene.route("other", way := [(0, 0), (4000, 0), (4000, 6000)], objects=["van"])
    scene.route("public", way)
    scene.play(scene.journey(way))
    assert (named(scene, "bus"), scene.reasons(), scene.completed()) == ({"own"}, ["detour"], [])


@scenarios()
def test_a_van_that_is_far_from_its_plan_from_the_start_says_so(scene):
    scene.route("own", [(0, 5000), (9000, 5000)], objects=["bus"])
    journey = scene.play(scene.journey([(0, 0), (6000, 0)]))
    true, said, offsets = scene.progress("own", journey)
    assert true[0] <= scene.stride + 300
    assert (said.max(), scene.of(Verdict)) == (0, [])
    assert np.abs(offsets - 5000).max() <= 5 + 3 * scene.noise


@scenarios(kinds=["from afar", "across its middle", "backwards along it"])
def test_a_van_that_first_drives_to_the_start_of_its_plan_completes_it(scene, kind):
    scene.route("own", plan := [(0, 0), (8000, 0)], objects=["bus"])
    way = {
        "from afar": [(-2000, 3000)],
        "across its middle": [(5000, 2000), (5000, -1500), (0, -1500)],
        "backwards along it": [(5000, 0)],
    }[kind] + plan
    first = lengths(way)[-2]
    journey = scene.play(scene.journey(way, stops={first: 150}))
    assert (scene.runs(), scene.reasons()) == ([scene.run_of("own", journey, first)], [])


@scenarios(kinds=["extended", "re-routed", "shortened", "from here on", "extended often"])
def test_a_plan_that_changes_in_mid_drive_keeps_its_progress_and_completes(scene, kind):
    line, cut = scene.street(12_000), 0
    journey = scene.journey(line)
    old = {"extended": part_of(line, 0, 7000), "shortened": np.vstack([line, line[-1] + (4000, 0)])}
    scene.route("own", old.get(kind, np.vstack([part_of(line, 0, 6500), (6000, 5000)])), objects=["bus"])
    if kind == "extended often":
        for metres in range(0, 9000, 1500):
            scene.route("own", part_of(line, 0, metres + 3000), objects=["bus"])
            scene.push(journey.only((journey.along >= metres) & (journey.along < metres + 1500)))
    changed = 9000 if kind == "extended often" else 5000
    scene.push(journey.only((journey.along < changed) & (kind != "extended often")))
    if kind == "from here on":
        cut = journey.along[journey.along < changed][-1]
    scene.route("own", part_of(line, cut, 12_000), objects=["bus"])
    scene.play(journey.only(journey.along >= changed))
    true, said, _ = scene.progress("own", journey)
    assert np.abs(said - true + cut * (true >= changed)).max() <= 15 + 4 * scene.noise
    assert (scene.runs(), scene.reasons()) == ([scene.run_of("own", journey)], [])


@scenarios(RATES[:5])
def test_a_plan_that_is_re_routed_to_where_the_van_has_gone_completes(scene):
    way = [(0, 0), (3000, 0), (3000, 2000), (7000, 2000), (7000, 0), (9000, 0)]
    scene.route("own", [(0, 0), (9000, 0)], objects=["bus"])
    journey = scene.journey(way)
    scene.push(journey.only(journey.along < 6000))
    scene.route("own", way, objects=["bus"])
    scene.play(journey.only(journey.along >= 6000))
    assert (scene.runs(), scene.reasons()) == ([scene.run_of("own", journey)], ["detour"])


@scenarios(RATES[:5])
def test_a_plan_cut_to_what_is_left_of_an_out_and_back_stays_on_the_right_side(scene):
    way = [(0, 0), (6000, 0), (6000, 10), (0, 10)]
    scene.route("own", way, objects=["bus"])
    journey = scene.journey(way)
    scene.push(journey.only(journey.along < 4500))
    scene.route("own", part_of(way, 3500, 12_010), objects=["bus"])
    scene.play(journey.only(journey.along >= 4500))
    true, said, _ = scene.progress("own", journey)
    chosen = (true >= 4500) & (np.abs(true - 6000) > scene.stride + 50)
    assert np.abs(said - true + 3500)[chosen].max() <= 15 + 4 * scene.noise
    assert (scene.completed(), scene.reasons()) == (["own"], [])


@scenarios()
def test_a_plan_that_is_registered_after_the_van_set_out_completes(scene):
    journey = scene.journey(line := scene.street(9000))
    scene.push(journey.only(journey.along < 3000))
    scene.route("own", line, objects=["bus"])
    scene.play(journey.only(journey.along >= 3000))
    assert scene.runs() == [scene.run_of("own", journey)]


@scenarios(kinds=[3, 40, 120], rates=[5, 30])
def test_a_van_completes_each_of_its_many_plans_in_turn(scene, kind):
    line = scene.street(kind * 600 + 1000) if kind < 100 else np.array([(0, 0), (kind * 600 + 1000, 0)])
    names = [f"leg {number:03}" for number in scene.rng.permutation(kind)]
    for number, name in enumerate(names):
        scene.route(name, part_of(line, 600 * number, 600 * number + 600), objects=["bus"])
    scene.play(scene.journey(line))
    assert scene.completed() == names


@scenarios([5, 30, 120])
def test_public_routes_count_only_while_no_plan_is_valid(scene):
    scene.route("public", line := scene.street(15_000))
    scene.route("own", np.add(line, (0, 10)), objects=["bus"], valid_from=500, valid_until=1000)
    scene.play(scene.journey(line))
    for live in scene.of(Live):
        counts = "own" if 500 <= scene.seconds(live.time) <= 1000 else "public"
        assert {entry.query for entry in (*live.matches, *live.progress)} | set(live.following) <= {counts}
    assert scene.reasons() == ["removed", "removed"]
    assert [match.query for match in scene.of(Trip)[0].matches] == ["public"]


@scenarios([5, 30, 120], kinds=["route", "plan"])
def test_a_run_that_began_before_its_query_was_valid_is_no_completion(scene, kind):
    line, objects = scene.street(9000), ["bus"] if kind == "plan" else None
    scene.route("late", line, valid_from=450, objects=objects)
    scene.play(scene.journey(line))
    assert scene.completed() == []


@scenarios([5, 30, 120])
def test_the_plans_of_two_days_each_count_on_their_own(scene):
    line = scene.street(6000)
    scene.route("monday", line, objects=["bus"], valid_from=0, valid_until=86_399)
    scene.route("tuesday", line, objects=["bus"], valid_from=86_400, valid_until=172_799)
    for start in (30_000, 116_400, 202_800):
        scene.push(scene.journey(line, start=start))
    scene.end()
    assert scene.completed() == ["monday", "tuesday"]
    assert [[match.query for match in trip.matches] for trip in scene.of(Trip)] == [["monday"], ["tuesday"], []]
