"""GPS as it really fails. No such fault may split a trip, cause a detour or lose a completion."""

import numpy as np
import pytest

from stream_core import Drop, Trip
from tests.core.scenarios import RATES, Journey, scenarios

LENGTH = 15_000


def set_out(scene):
    scene.route("A", line := scene.street(LENGTH))
    journey = scene.journey(line)
    return journey, journey.index_at(scene.rng.uniform(2500, 7000))


def outcome(scene):
    return scene.trip_ends(), scene.reasons(), scene.completed()


UNHARMED = ["silence"], [], ["A"]


def far_away(scene, count=1):
    """Further than max_speed allows in the time of a burst."""
    angles = scene.rng.uniform(0, 2 * np.pi, count)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * scene.rng.uniform(80_000, 300_000, (count, 1))


@scenarios(kinds=["1 together", "2 together", "3 together", "5 scattered", "3 still", "2 first", "2 last"])
def test_a_burst_of_wild_fixes_is_dropped(scene, kind):
    (journey, at), count, how = set_out(scene), int(kind[0]), kind[2:]
    if how in ("first", "last"):
        at, extra = (0, -np.arange(count, 0, -1)) if how == "first" else (len(journey.times), 1 + np.arange(count))
        edge = min(at, len(journey.times) - 1)
        journey = journey.only(np.insert(np.arange(len(journey.times)), at, [edge] * count))
        journey.times[at : at + count] += extra * scene.every
    journey.points[at : at + count] += far_away(scene, count if how == "scattered" else 1)
    if how == "still":
        journey.points[at : at + count] = journey.points[at]
    scene.play(journey)
    assert outcome(scene) == UNHARMED
    assert scene.of(Trip)[0].length_m / scene.metre < 1.1 * LENGTH
    assert how == "first" or Drop.WILD in scene.drops


@scenarios([1, 5], kinds=[5, 7, 10])
def test_some_seconds_of_wild_fixes_are_dropped(scene, kind):
    journey, at = set_out(scene)
    journey.points[at : at + kind] += far_away(scene)
    scene.play(journey)
    assert outcome(scene) == UNHARMED


@scenarios([1, 15, 60], kinds=["ahead", "behind", "ahead, with receipts", "behind, with receipts"])
def test_a_few_false_dates_are_dropped(scene, kind):
    (journey, at), count = set_out(scene), scene.rng.integers(1, 4)
    received = journey.times + 2 if "receipts" in kind else None
    error = scene.rng.choice([3600, 86_400, 1024 * 7 * 86_400]) * (1 if "ahead" in kind else -1)
    journey.times[at : at + count] += error
    scene.play(journey, received=received)
    assert outcome(scene) == UNHARMED
    assert scene.runs() == [scene.run_of("A", journey)]


@scenarios([1, 15, 60], kinds=["alone", "with receipts"], profile="road")
def test_dates_that_are_some_minutes_ahead_lose_nothing(scene, kind):
    journey, at = set_out(scene)
    received = journey.times + 2 if kind == "with receipts" else None
    journey.times[at : at + scene.rng.integers(1, 4)] += scene.rng.uniform(200, 800)
    scene.play(journey, received=received)
    assert outcome(scene) == UNHARMED
    assert scene.runs() == [scene.run_of("A", journey)]


@scenarios([1, 15, 60], kinds=["alone", "with receipts"])
def test_false_dates_on_the_first_fixes_do_not_silence_the_object(scene, kind):
    scene.route("A", line := scene.street(LENGTH))
    journey = scene.journey(line, stops={0: 4 * scene.every})
    received = journey.times + 2 if kind == "with receipts" else None
    journey.times[: scene.rng.integers(1, 4)] += scene.rng.choice([7200, 86_400, 365 * 86_400])
    scene.play(journey, received=received)
    assert scene.runs() == [scene.run_of("A", journey)]


@scenarios([5, 15], kinds=["alone", "with receipts"], profile="road")
def test_false_dates_just_after_the_first_fix_cost_no_later_fix(scene, kind):
    journey, _ = set_out(scene)
    received = journey.times + 2 if kind == "with receipts" else None
    journey.times[1:4] += 86_400
    scene.play(journey, received=received)
    assert scene.drops.count(Drop.WILD) == 3
    assert outcome(scene) == UNHARMED


@scenarios([1, 15, 60])
def test_many_false_dates_are_told_by_the_times_of_receipt(scene):
    journey, at = set_out(scene)
    received = journey.times + 2
    journey.times[at : at + 9] += 86_400
    scene.play(journey, received=received)
    assert outcome(scene) == UNHARMED


@scenarios([1, 15, 60])
def test_a_backlog_that_arrives_late_in_order_is_believed(scene):
    journey, at = set_out(scene)
    received = journey.times + 2
    received[at:] = journey.times[-1] + 3 * scene.trip_gap
    scene.play(journey, received=received)
    assert outcome(scene) == UNHARMED


@scenarios(kinds=["straight", "winding", "until just before the end"])
def test_a_position_that_freezes_in_a_tunnel_harms_nothing(scene, kind):
    scene.route("A", line := [(0, 0), (LENGTH, 0)] if kind == "straight" else scene.street(LENGTH))
    journey, length = scene.journey(line), scene.rng.uniform(800, 4000)
    first = LENGTH - length - 100 if kind == "until just before the end" else scene.rng.uniform(1500, 7000)
    journey.points[journey.index_at(first) : journey.index_at(first + length)] = journey.points[journey.index_at(first)]
    scene.play(journey)
    assert outcome(scene) == UNHARMED
    assert scene.runs() == [scene.run_of("A", journey)]


@scenarios()
def test_a_tunnel_without_fixes_harms_nothing(scene):
    journey, at = set_out(scene)
    scene.play(journey.only(np.r_[:at, journey.index_at(journey.along[at] + 4000) : len(journey.times)]))
    assert outcome(scene) == UNHARMED


@scenarios(kinds=["aside", "ahead", "behind", "now and then", "near the start", "near the end", "while standing"])
def test_a_stray_fix_harms_nothing(scene, kind):
    scene.route("A", line := [(0, 0), (LENGTH, 0)])
    journey = scene.journey(line, stops={5000: 400} if kind == "while standing" else {})
    metres = {"near the start": [200], "near the end": [LENGTH - 300 - scene.stride], "now and then": [3e3, 7e3, 11e3]}
    for at in map(journey.index_at, metres.get(kind, [5000])):
        direction = {"ahead": (1, 0), "behind": (-1, 0)}.get(kind, (0, 1))
        journey.points[at + (kind == "while standing")] += np.multiply(direction, scene.rng.uniform(200, 1500))
    scene.play(journey)
    assert outcome(scene) == UNHARMED


@scenarios(kinds=["scattered", "to one side", "all the way"])
def test_fixes_that_are_off_by_no_more_than_their_accuracy_harm_nothing(scene, kind):
    journey, _ = set_out(scene)
    is_poor = (journey.along > 4000) & (journey.along < 9000) | (kind == "all the way")
    angles = scene.rng.uniform(0, 2 * np.pi, len(is_poor)) if kind != "to one side" else np.full(len(is_poor), 1.57)
    sizes = is_poor * (200 if kind == "to one side" else scene.rng.uniform(0, 200, len(is_poor)))
    journey.points[:] += np.column_stack([np.cos(angles), np.sin(angles)]) * sizes[:, None]
    scene.play(journey, accuracy=np.where(is_poor, 240.0, 10.0))
    assert outcome(scene) == UNHARMED


@scenarios([1, 5, 15, 30, 45], kinds=[10, 30], profile="road")
def test_times_that_are_cut_to_the_minute_harm_nothing(scene, kind):
    scene.route("A", line := scene.street(LENGTH))
    journey = scene.journey(line, stops={6000: 100}, start=scene.rng.uniform(0, 60), speed=kind)
    scene.play(journey._replace(times=journey.times // 60 * 60))
    scene.time_slack += 60
    assert outcome(scene) == UNHARMED
    assert scene.runs() == [scene.run_of("A", journey)]
    assert scene.of(Trip)[0].length_m == pytest.approx(LENGTH, rel=0.1)
    assert (Drop.WILD in scene.drops, scene.diagnoses) == (False, [])


@scenarios([1, 15, 60])
def test_fixes_that_come_twice_or_swapped_harm_nothing(scene):
    journey, _ = set_out(scene)
    order = np.repeat(np.arange(len(journey.times)), scene.rng.integers(1, 3, len(journey.times)))
    for at in range(5, len(order) - 5, 9):
        order[at], order[at + 1] = order[at + 1], order[at]
    scene.play(journey.only(order))
    assert outcome(scene) == UNHARMED


@scenarios([1, 5, 15, 30], kinds=[30, 120, 600, 3600], profile="road")
def test_a_clock_that_steps_back_loses_nothing_or_is_named(scene, kind):
    journey, at = set_out(scene)
    journey.times[at:] -= kind
    scene.play(journey)
    assert outcome(scene) == UNHARMED or scene.diagnoses == ["CLOCK_STEPS_BACK"]


@scenarios([5, 15, 30, 60], kinds=["road", "rail"], profile="road")
def test_a_fast_train_is_named_as_too_fast_unless_the_profile_is_rail(scene, kind):
    scene.profile = kind
    scene.configure()
    scene.route("A", line := [(0, 0), (40_000, 0), (80_000, 15_000)])
    scene.play(scene.journey(line, speed=scene.rng.uniform(95, 115)))
    assert scene.diagnoses == ["TOO_FAST"] * (kind == "road")
    assert kind == "road" or outcome(scene) == UNHARMED


@scenarios([1000, 3600], kinds=["in one go", "ended each time"], profile="road")
def test_fixes_further_apart_than_trip_gap_are_named_as_too_sparse(scene, kind):
    journey = scene.journey([(0, 0), (12 * scene.stride, 0)])
    for rows in np.array_split(np.arange(len(journey.times)), 1 if kind == "in one go" else len(journey.times)):
        scene.play(journey.only(rows))
    assert scene.diagnoses == ["TOO_SPARSE"]


@scenarios([1, 5, 15, 30], kinds=["in turn", "at other rates", "at the same times"], profile="road")
def test_two_devices_under_one_id_are_named(scene, kind):
    one, other = scene.journey([(0, 0), (9000, 0)]), scene.journey([(0, 9000), (9000, 9000)])
    if kind == "at other rates":
        other = other.only(slice(None, None, 3))
    elif kind == "at the same times":
        other = one._replace(points=np.add(one.points, (0, 9000)))
    both = Journey(*(np.concatenate(pair) for pair in zip(one, other, strict=True)))
    scene.play(both.only(np.argsort(both.times, kind="stable")))
    assert scene.diagnoses == ["TWO_DEVICES"]


@scenarios(RATES)
def test_a_sound_device_gets_no_diagnosis(scene):
    scene.route("A", line := scene.street(LENGTH))
    for day in range(8):
        scene.play(scene.journey(line, stops={3000: 300}, start=86_400 * day))
    assert (scene.diagnoses, scene.completed(), set(scene.drops) - {Drop.PARKED}) == ([], ["A"] * 8, set())


@scenarios(RATES[:5], kinds=["first", "second", "last"])
def test_a_stray_fix_at_a_terminus_harms_nothing(scene, kind):
    scene.route("A", line := scene.street(6000))
    journey = scene.journey(line, stops={0: 3 * scene.every, 6000: 3 * scene.every})
    journey.points[{"first": 0, "second": 1, "last": -1}[kind]] += (0, 600)
    scene.play(journey)
    assert (scene.trip_ends(), scene.completed()) == (["silence"], ["A"])
    assert "detour" not in scene.reasons()


@scenarios([1, 5, 15], kinds=["beside", "on another route"])
def test_two_stray_fixes_in_a_row_harm_nothing(scene, kind):
    scene.route("A", line := [(0, 0), (LENGTH, 0)])
    if kind == "on another route":
        scene.route("B", [(0, 600), (LENGTH, 600)])
    journey = scene.journey(line)
    at = journey.index_at(scene.rng.uniform(2500, 7000))
    journey.points[at : at + 2] += (0, 600)
    scene.play(journey)
    assert scene.trip_ends() == ["silence"]
    assert scene.every > 5 or outcome(scene) == UNHARMED  # sparser ones cannot be told from a detour


@scenarios([1, 15, 60], kinds=["wild", "false date"])
def test_bursts_that_come_again_and_again_harm_nothing(scene, kind):
    journey, _ = set_out(scene)
    for at in range(4, len(journey.times) - 5, 6):
        if kind == "wild":
            journey.points[at : at + 2] += far_away(scene)
        else:
            journey.times[at : at + 2] += 86_400
    scene.play(journey)
    assert outcome(scene) == UNHARMED


@scenarios([1, 15, 60], kinds=["with jitter", "round a corner", "at the start"])
def test_other_ways_in_which_a_position_freezes_harm_nothing(scene, kind):
    scene.route("A", line := [(0, 0), (5000, 0), (5000, 1500), (3000, 1500), (3000, 9000)])
    journey = scene.journey(line)
    first = {"with jitter": 1500, "round a corner": 4500, "at the start": 0}[kind]
    frozen = slice(journey.index_at(first), journey.index_at(first + 3000))
    journey.points[frozen] = journey.points[frozen.start]
    if kind == "with jitter":
        journey.points[frozen] += scene.rng.normal(0, 0.5, journey.points[frozen].shape)
    scene.play(journey)
    assert outcome(scene) == UNHARMED
