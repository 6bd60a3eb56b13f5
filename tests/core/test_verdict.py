import numpy as np
import pytest

from stream_core import Live, Verdict
from tests.core.scenes import START, Town

MAIN = [(0, 0), (8000, 0)]


def changes(town):
    return [(verdict.change, verdict.following) for verdict in town.of(Verdict)]


@pytest.mark.parametrize(("every", "noise"), [(10, 5), (110, 10), (600, 10)])
def test_two_routes_that_share_3_km_are_both_listed_until_the_fork(every, noise):
    left = [(0, 0), (3000, 0), (3000, 3000)]
    town = Town({"left": left, "straight": MAIN}).drive(left, every, noise)
    assert changes(town) == [("joined", ["left", "straight"]), ("refined", ["left"])]
    assert 300 < town.of(Verdict)[1].time - START <= 365
    assert town.of(Verdict)[1].previous == ["left", "straight"]


@pytest.mark.parametrize("every", [10, 110, 400])
def test_a_400_m_detour_gives_left_and_then_joined(every):
    town = Town({"main": MAIN}).drive([(0, 0), (3000, 0), (3000, 400), (3600, 400), (3600, 0), (8000, 0)], every, 5)
    assert changes(town) == [("joined", ["main"]), ("left", []), ("joined", ["main"])]


def test_cutting_corners_between_sparse_fixes_is_not_leaving():
    zigzag = [(700 * (n // 2), 700 * ((n + 1) // 2 % 2)) for n in range(16)]
    town = Town({"zigzag": zigzag}).drive(zigzag, every=1400)
    assert changes(town) == [("joined", ["zigzag"])]
    assert any(not live.matches and live.following for live in town.of(Live))


def test_one_fix_just_outside_the_corridor_is_not_leaving():
    points = [(300 * n, 200 * (n == 5)) for n in range(10)]
    assert changes(Town({"main": MAIN}).fixes(30 * np.arange(10), points)) == [("joined", ["main"])]


def test_an_object_that_follows_nothing_says_nothing():
    assert Town({"main": MAIN}).drive([(4000, -3000), (4000, 3000)], every=300).of(Verdict) == []


@pytest.mark.parametrize("rivals", [12, 60, 300])
def test_the_true_route_is_not_lost_among_ties(rivals):
    routes = {f"{n:03}": [(0, 0), (3000, 0), (3000 + n, -3000)] for n in range(rivals)}
    true = [(0, 8), (3000, 8), (3000, 3000)]
    town = Town(routes | {"true": true}).drive([(0, 0), *true[1:]])
    assert town.of(Live)[-1].following == ["true"]
    assert len(town.of(Live)[5].following) == (rivals + 1 if rivals < 64 else 16)
    assert len(town.of(Verdict)) <= 3


def test_the_verdict_moves_on_when_a_bus_turns_round():
    town = Town({"out": MAIN, "back": MAIN[::-1]}).drive([(0, 0), (8000, 0), (0, 0)], noise=5)
    assert {tuple(live.following) for live in town.of(Live) if live.time - START < 790} == {("out",)}
    assert {tuple(live.following) for live in town.of(Live) if live.time - START > 900} == {("back",)}
    assert len(town.of(Verdict)) <= 3


def test_the_verdict_moves_on_when_a_bus_changes_line():
    town = Town({"a": MAIN, "b": [(5000, -4000), (5000, 4000)]}).drive([(0, 0), (5000, 0), (5000, 4000)])
    assert (changes(town)[0], town.of(Live)[-1].following) == (("joined", ["a"]), ["b"])
    assert len(town.of(Verdict)) <= 3


def test_a_route_that_merges_in_later_is_not_listed():
    town = Town({"main": MAIN, "feeder": [(3000, 3000), (3000, 0), (8000, 0)]}).drive(MAIN, noise=8)
    assert changes(town) == [("joined", ["main"])]


def test_laps_of_a_loop_are_one_verdict():
    lap = [(0, 0), (1500, 0), (1500, 1000), (0, 1000)]
    town = Town({"loop": [*lap, lap[0]]}).drive(lap * 3, every=450, noise=5)
    assert changes(town) == [("joined", ["loop"])]


def test_a_removed_query_is_left_and_a_replaced_one_is_kept():
    town = Town({"main": MAIN}).drive([(0, 0), (2000, 0)])
    town.register("main", [(-5000, 10), (8000, 10)])
    town.drive([(2000, 0), (4000, 0)])
    assert changes(town) == [("joined", ["main"])]
    town.matcher.remove("main")
    last = town.drive([(4000, 0), (6000, 0)]).of(Verdict)[-1]
    assert (last.change, last.previous) == ("left", ["main"])


def test_without_verdicts_there_are_only_live_and_trip_messages():
    town = Town({"main": MAIN}, verdicts=False).drive(MAIN).finish()
    assert {type(message).__name__ for message in town.messages} == {"Live", "Trip"}
    assert not any(live.following for live in town.of(Live))


def test_an_empty_report_is_published_only_after_a_match():
    town = Town({"main": MAIN}, verdicts=False).drive([(0, 0), (2000, 0), (2000, 5000)])
    assert [bool(live.matches) for live in town.of(Live)][-2:] == [True, False]


def test_the_census_counts_objects_by_verdict():
    town = Town({"a": MAIN, "b": [(0, 0), (3000, 0), (3000, 3000)]})
    for name, x, y in (("shared", 0, 0), ("alone", 5000, 0), ("also alone", 6000, 0), ("off", 0, 900)):
        town.fixes([0, 30, 60], [(x, y), (x + 300, y), (x + 600, y)], name=name)
    assert town.matcher.census() == (2, 4, 4, 2, 1, 1, {"a": 2})


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("report_every", [100, 200])
@pytest.mark.parametrize("drive", [MAIN[::-1], [(4000, -1000), (4000, 1000)]], ids=["wrong way", "crossing"])
def test_noisy_traffic_against_or_across_a_route_does_not_join_it(drive, report_every, seed):
    assert changes(Town({"main": MAIN}, report_every=report_every).drive(drive, 10, 15, seed)) == []


def test_a_track_along_the_edge_of_the_corridor_does_not_flap():
    assert len(Town({"main": MAIN}).drive([(0, 145), (8000, 145)], 300, 10).of(Verdict)) <= 2
