"""The Matcher's interface: refusals, limits, saving and loading."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stream_core import Drop, Live, Matcher, MatchSettings, QueryError, Verdict
from stream_core.state import candidate_pool
from tests.core.scenes import Town, columns
from tests.core.test_exactness import interleaved, matcher_with, run, world

ROAD = [(0, 0), (5000, 0)]


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ({"lat": [1, 1], "lon": [1, 1.0001]}, "shorter than one step"),
        ({"lat": [1], "lon": [1]}, "shorter than one step"),
        ({"lat": [], "lon": []}, "shorter than one step"),
        ({"lat": [1, 95], "lon": [1, 1]}, "vertex 2"),
        ({"lat": [np.nan, 1], "lon": [1, 1]}, "vertex 1"),
        ({"lat": [0, 0], "lon": [0, 180]}, "far side"),
        ({"lat": [0, 50] * 10, "lon": [0] * 20}, "max_query_samples"),
        ({"lat": [1, 1.1], "lon": [1, 1], "sigma": -1}, "sigma"),
    ],
)
def test_a_refused_query_names_the_cause_and_leaves_the_old_one(query, complaint):
    town = Town({"road": ROAD})
    with pytest.raises(QueryError, match=complaint):
        town.matcher.register("road", **query)
    assert town.drive(ROAD).of(Live)[0].matches[0].query == "road"


@pytest.mark.parametrize("limit", [{"max_queries": 1}, {"max_total_samples": 300}])
def test_limits_on_all_queries_refuse_a_new_one_but_not_a_replacement(limit):
    town = Town({"road": ROAD}, **limit)
    town.register("road", ROAD[::-1])
    with pytest.raises(QueryError, match=next(iter(limit))):
        town.register("another", ROAD)


def test_objects_past_max_tracks_are_dropped_until_one_is_forgotten():
    matcher = Matcher(MatchSettings(max_tracks=2))
    dropped = matcher.push(list("abc"), [0] * 3, lat=[1] * 3, lon=[1] * 3).dropped
    assert (dropped.reason.tolist(), dropped.tag.tolist()) == ([Drop.TRACK_LIMIT], [2])
    matcher.forget(["a"])
    assert not len(matcher.push(["c"], [0], lat=[1], lon=[1]).dropped.reason)


def test_mistaken_arguments_are_named():
    with pytest.raises(TypeError, match="lat and lon"):
        Matcher().push(["a"], [0], x=[1], y=[1])
    with pytest.raises(ValueError, match="lon must be a sequence of 1"):
        Matcher().push(["a"], [0], lat=[1], lon=[1, 2])
    with pytest.raises(TypeError, match="id must be a str"):
        Matcher().push([7], [0], lat=[1], lon=[1])
    with pytest.raises(ValueError, match="window"):
        MatchSettings(step=5000)


def test_compile_leaves_nothing_for_a_first_fix_or_a_first_ended_trip_to_compile():
    program = """
import gc
from numba.core.registry import CPUDispatcher
from tests.core.scenes import Town
from stream_core import Matcher
def versions():
    return {one.__name__: len(one.signatures) for one in gc.get_objects() if type(one) is CPUDispatcher}
Matcher.compile()
before = versions()
Town({"road": [(0, 0), (5000, 0)]}).drive([(0, 0), (5000, 0)]).finish()
assert before["search_each"] and versions() == before
"""
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], check=True)


def test_an_empty_batch_gives_empty_columns():
    reports = Matcher().push([], [], lat=[], lon=[])
    assert (list(reports), reports.distance_m.shape, reports.similarity.shape) == ([], (0, 5), (0, 5))


def test_similarity_uses_the_fixs_accuracy_and_the_querys_sigma():
    town = Town()
    town.register("road", [(0, 30), (5000, 30)], sigma=10)
    town.fixes([0, 30, 60], [(0, 0), (300, 0), (600, 0)], accuracy=[None, 40, None])
    expected = [np.exp(-900 / (2 * (sigma**2 + 100))) for sigma in (40, 25)]
    assert [live.matches[0].similarity for live in town.of(Live)] == pytest.approx(expected, abs=1e-4)


def test_a_profile_sets_only_what_is_not_given():
    settings = MatchSettings(profile="sea", sigma=7)
    assert (settings.step, settings.sigma) == (50, 7)


def test_thousands_of_passing_queries_leave_little_behind():
    town = Town({"road": ROAD}).drive([(0, 0), (1000, 0)])
    town.matcher.remove("road")
    for number in range(3000):
        town.register(f"passing {number}", [(0, number), (500, number)])
        town.matcher.remove(f"passing {number}")
    store = town.matcher._registry.store
    assert len(store.names) < 1100
    assert len(store.arrays.arena) < 5000
    assert town.drive([(1000, 0), (2000, 0)]).of(Verdict)[-1].previous == ["road"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("case", ["town", "altitude", "every query"])
def test_handing_tracks_to_a_new_matcher_changes_no_message(case, seed):
    settings, routes, tracks = world(case, seed)
    (ids, times, positions), matcher, messages = interleaved(tracks), matcher_with(routes, settings), []
    for turn, part in enumerate(slice(first, first + 9) for first in range(0, len(ids), 9)):
        messages += matcher.push(ids[part], times[part], **columns(positions[part], settings))
        saved = matcher.save(list(tracks))
        matcher = matcher_with(dict(list(routes.items())[:: -1 if turn % 2 else 1]), settings)
        matcher.load(saved)
    assert [*messages, *matcher.end(sorted(tracks))] == run(matcher_with(routes, settings), tracks)


@pytest.mark.parametrize("threads", [1, 3])
def test_packing_the_pool_of_candidates_changes_no_message_and_keeps_it_small(threads, monkeypatch):
    def drive_a_fleet(matcher):
        for number in range(40):  # they leave the road one after another, so a trip has ever fewer candidates
            matcher.register(f"route {number}", x=[0, 200 * number + 200, 200 * number + 200], y=[0, 0, 2000])
        messages, ids = [], np.arange(30)
        for tick in range(400):
            along = (tick + 7 * ids) % 50
            messages += matcher.push([*map(str, ids)], [20 * tick] * 30, x=150 * along, y=0 * ids, end=along == 49)
        return messages

    settings = MatchSettings(space="planar")
    monkeypatch.setattr(candidate_pool, "_LEAST_SHARE", 500_000)  # which is never used up
    expected = drive_a_fleet(Matcher(settings))
    monkeypatch.setattr(candidate_pool, "_LEAST_SHARE", 0)
    assert drive_a_fleet(matcher := Matcher(settings, threads=threads)) == expected
    assert 500 < len(matcher.objects.pool.candidates) < 5000


def test_a_saved_track_holds_nothing_of_the_trip_that_had_its_place_before():
    used, fresh = Town().drive(ROAD).finish(), Town()
    records = [town.fixes([0], [(9, 9)], name="next").matcher.save(["next"]).trips for town in (used, fresh)]
    assert records[0].tobytes() == records[1].tobytes()


def test_a_trip_of_any_length_is_saved_and_loaded():
    matcher, fixes = Matcher(MatchSettings(space="planar", trip_points=2, verdicts=False)), np.arange(2500)
    matcher.push(["ship"] * len(fixes), fixes * 800, x=fixes * 50_000, y=fixes * 0)
    saved = matcher.save(["ship"])
    assert saved.trips["state"]["bucket_sum"].max() > 1e13
    matcher.load(saved)
    assert [trip.length_m for trip in matcher.end()] == [2499 * 50_000]


def test_damaged_or_misfitting_records_are_refused():
    saved = Town({"road": ROAD}).drive([(0, 0), (2000, 0)]).matcher.save(["bus"])
    with pytest.raises(ValueError, match="do not fit"):
        Matcher(MatchSettings(window=500)).load(saved)
    for field, value in (
        ("candidates", 10**6),
        ("waypoints", 0),
        ("samples", 10**9),
        ("outlined", -5),
        ("bucket_shift", -1),
        ("origin", np.nan),
    ):
        records = saved.trips.copy()
        records["state"][field] = value
        with pytest.raises(ValueError, match="damaged"):
            Matcher().load(saved._replace(trips=records))
