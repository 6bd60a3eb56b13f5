"""Arrivals and ETAs without a timetable."""

import itertools

import numpy as np
import pytest

from stream_core import QueryError
from tests.arrivals.town import (
    EAST,
    arrivals,
    drive,
    eta_at,
    etas,
    in_time_order,
    new_pipeline,
    points_of,
    predict,
    route,
)
from trackmatch.arrivals.messages import Eta, eta_after
from trackmatch.arrivals.patterns import SampledLine, place_stops
from trackmatch.queries import Query

T = 1_700_000_000
STOPS = {"a": (1500, 10), "b": (3000, -10), "c": (4500, 0), "d": (6000, 0)}
LINE = [route("line", EAST, STOPS)]
SQUARE = [(0, 0), (1500, 0), (1500, 1500), (0, 1500), (0, 0)]


def reached(messages, name=None):
    return [(message.stop, round(message.arrived - T)) for message in arrivals(messages, name)]


@pytest.mark.parametrize("every", [1, 20, 120])
def test_each_stop_is_reached_once_20_m_before_it(every):
    messages = predict(LINE, drive("van", EAST, T, every=every))
    assert reached(messages) == [("a", 148), ("b", 298), ("c", 448), ("d", 598)]
    assert all(message.arrived <= message.time and message.trip is None for message in arrivals(messages))


def test_a_van_on_its_plan_gets_the_end_by_its_own_pace():
    routes = [route("plan", EAST, objects=["van"]), route("other", [(0, 0), (4000, 0)], watch=True)]
    messages = predict(routes, drive("van", EAST, T, speed=5))
    assert len(etas(messages)) > 50
    for eta in etas(messages):
        assert (eta.query, [(ahead.stop, round(ahead.time - T)) for ahead in eta.stops]) == ("plan", [("end", 1196)])
    assert reached(messages) == [("end", 1196)]


def test_headways_are_from_the_vehicle_before_even_if_that_reports_later():
    fixes = drive("first", EAST, T, every=120) + drive("second", EAST, T + 400) + drive("third", EAST, T + 430)
    headways = [
        [message.headway_s for message in arrivals(predict(LINE, fixes), name)] for name in ("first", "second", "third")
    ]
    assert headways == [[None] * 4, [pytest.approx(400, abs=0.2)] * 4, [pytest.approx(30, abs=0.2)] * 4]


def test_standing_makes_the_eta_later_and_parking_withdraws_it():
    messages = predict(LINE, drive("van", EAST, T, pauses={2000: 2400}))
    waits = [eta_at(messages, "van", T + 200 + stood).stops[0].time - (T + 200 + stood) for stood in (0, 300, 800)]
    assert 97 < waits[0] <= waits[1] <= waits[2] < 170
    assert [m.stops for m in messages if T + 1100 <= m.time <= T + 2600] == [[]]
    assert eta_at(messages, "van", T + 2700).stops[-1].time == pytest.approx(T + 2998, abs=150)
    assert [stop for stop, _ in reached(messages)] == list("abcd")


def test_a_van_that_never_moves_gets_nothing():
    parked = [fix | {"time": T + 30 * n} for n, fix in enumerate(drive("van", EAST, T)[:1] * 100)]
    assert predict([route("plan", EAST, objects=["van"])], parked) == []


def test_a_detour_makes_the_eta_later_and_reaches_no_stop_that_it_misses():
    way = [(0, 0), (2400, 0), (2400, 800), (3600, 800), (3600, 0), (6000, 0)]
    messages = predict(LINE, drive("van", way, T))
    said = [eta_at(messages, "van", T + seconds) for seconds in (220, 340, 420, 600)]
    ends = [eta.stops[-1].time - T for eta in said]
    assert ends[0] == pytest.approx(598, abs=2) and ends[1:3] == pytest.approx([758, 758], abs=45)
    assert [eta.stops[0].stop for eta in said] == ["b", "b", "c", "c"]
    assert [[skipped.stop for skipped in eta.skipped] for eta in said] == [[], [], [], ["b"]]
    assert eta_at(messages, "van", T + 380).stops[0].time > T + 380 + 80 + 50  # 800 m back, and then on to b
    assert ends[3] == pytest.approx(758, abs=30)
    assert reached(messages) == [("a", 148), ("c", 608), ("d", 758)]


def test_a_detour_that_comes_back_before_the_next_stop_skips_none():
    messages = predict(LINE, drive("van", [(0, 0), (2000, 0), (2000, 900), (2400, 900), (2400, 0), (6000, 0)], T))
    assert {eta.stops[0].stop for eta in etas(messages) if 200 < eta.time - T < 470} == {"b"}
    assert not any(eta.skipped for eta in etas(messages))


def test_jitter_at_a_stop_does_not_reach_it_again():
    way = [(0, 0), (1500, 0), (1440, 0), (1510, 0), (1400, 0), (6000, 0)]
    assert [stop for stop, _ in reached(predict(LINE, drive("van", way, T, every=3)))] == list("abcd")


def test_each_lap_of_a_loop_reaches_every_stop():
    loop = [route("loop", SQUARE, {"x": (1500, 700), "y": (700, 1500), "depot": (0, 0)})]
    messages = predict(loop, drive("van", SQUARE + SQUARE[1:] * 2, T, every=35))
    laps = [
        (stop, seconds + 600 * lap) for lap in range(3) for stop, seconds in [("x", 218), ("y", 378), ("depot", 598)]
    ]
    assert reached(messages) == [(stop, pytest.approx(seconds, abs=30)) for stop, seconds in laps]


def test_a_street_that_is_used_twice_has_its_stops_in_order():
    line = [(0, 0), (3000, 0), (0, 0)]
    stops = {"out": (1000, 0), "far": (3000, 0), "back": (1000, 0), "home": (0, 0)}
    messages = predict([route("shuttle", line, stops)], drive("van", line, T))
    assert reached(messages) == [("out", 98), ("far", 298), ("back", 498), ("home", 598)]


def test_only_the_stops_that_all_possible_routes_share_are_promised():
    north, south = [(0, 0), (3000, 0), (3000, 3000)], [(0, 0), (3000, 0), (3000, -3000)]
    routes = [
        route("north", north, {"shared": (2500, 0), "n": (3000, 3000)}),
        route("south", south, {"shared": (2500, 0), "s": (3000, -3000)}),
    ]
    messages = predict(routes, drive("van", south, T))
    assert {ahead.stop for eta in etas(messages) for ahead in eta.stops} == {"shared", "s"}
    assert reached(messages) == [("shared", 248), ("s", 598)]


def slow_in_the_middle(name, line, start):
    return drive(name, line, start, every=5, pauses=dict.fromkeys(range(3000, 4000, 50), 15))


def test_a_slow_street_is_learnt_from_other_vehicles_on_other_routes():
    bent = [(1000, 2000), (1000, 0), (5000, 0), (5000, 2000)]
    routes = [route("bent", bent, objects=["early", "later"]), route("straight", EAST, objects=["van"])]
    pauses = dict.fromkeys(range(4000, 5000, 50), 15)
    others = drive("early", bent, T - 3000, every=5, pauses=pauses) + drive(
        "later", bent, T - 1500, every=5, pauses=pauses
    )
    own = slow_in_the_middle("van", EAST, T)
    alone, taught = (eta_at(predict(routes, fixes), "van", T + 100).stops[-1].time - T for fixes in (own, others + own))
    assert (alone, taught) == (pytest.approx(598, abs=2), pytest.approx(898, abs=45))


def test_one_long_delivery_hardly_delays_the_next_van():
    fixes = drive("first", EAST, T - 3000) + drive("second", EAST, T - 2000, pauses={3500: 800}) + drive("van", EAST, T)
    assert eta_at(predict(LINE, fixes), "van", T + 100).stops[-1].time - T < 598 + 120


def test_etas_end_with_the_trip_or_the_query():
    for end in ("flag", "silence", "removal"):
        pipeline, fixes = new_pipeline(LINE), drive("van", EAST, T)
        messages = pipeline.push(points_of([*fixes[:10], fixes[10] | {"end": end == "flag"}]))
        if end == "silence":
            messages += pipeline.end(["van"])
        elif end == "removal":
            pipeline.remove("line")
            messages += pipeline.push(points_of(fixes[11:]))
        *_, before, last = (message for message in messages if isinstance(message, Eta))
        assert before.stops and eta_after(before, last) is None, end


@pytest.mark.parametrize("start_m", [1800, 0, -900])
def test_a_plan_that_is_replaced_under_way_gives_its_new_stops(start_m):
    pipeline, fixes = new_pipeline([route("plan", EAST, STOPS, objects=["van"])]), drive("van", EAST, T)
    messages = pipeline.push(points_of(fixes[:11]))
    pipeline.register(
        route(
            "plan", [(start_m, 0), (6000, 0)], {"behind": (1900, 0), "new": (4000, 0), "d": (6000, 0)}, objects=["van"]
        )
    )
    later = reached(pipeline.push(points_of(fixes[11:])))
    assert reached(messages) + [call for call in later if call != ("behind", 188)] == [
        ("a", 148),
        ("new", 398),
        ("d", 598),
    ]


def test_wild_fixes_and_batch_sizes_change_nothing():
    clean = in_time_order(drive("one", EAST, T) + drive("two", EAST, T + 90, speed=8, pauses={2000: 200}))
    fixes = [*clean[:20], clean[20] | {"lat": 48.0, "time": clean[20]["time"] - 1}, *clean[20:40]]
    fixes += [clean[40] | {"time": T + 86_400 * 2}, clean[3], *clean[40:]]
    for size in (1, 7, len(fixes)):
        pipeline = new_pipeline(LINE)
        batches = (points_of(fixes[first : first + size]) for first in range(0, len(fixes), size))
        assert [message for batch in batches for message in pipeline.push(batch)] == predict(LINE, clean)


@pytest.mark.parametrize(
    ("stops", "cause"),
    [
        ([{"id": "a", "x": 1, "y": 2}], "need lat and lon"),
        ([{"id": "a" * 300, "lat": 1, "lon": 2}], "id of over 256"),
        ([{"id": "a", "lat": 1, "lon": 2}] * 2001, "2,000 stops at most"),
    ],
)
def test_unusable_stops_are_refused(stops, cause):
    with pytest.raises(QueryError, match=cause):
        new_pipeline([Query("plan", LINE[0].coordinates, {"stops": stops})])


@pytest.mark.parametrize("seed", range(10))
def test_stops_are_placed_as_well_as_by_trying_every_order_keeping_way(seed):
    random = np.random.default_rng(seed)
    points, stops = random.uniform(0, 100, (9, 3)), random.uniform(0, 100, (4, 3))
    metres = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
    dense = np.linspace(points[:-1], points[1:], 2000)
    gaps = np.linalg.norm(dense[None] - stops[:, None, None], axis=3).min(axis=1)
    best = min(itertools.combinations_with_replacement(range(8), 4), key=lambda legs: gaps[range(4), legs].sum())
    placed = place_stops(stops, SampledLine(points, metres), step=1e-6)
    assert (np.diff(placed) >= 0).all()
    assert all(metres[leg] - 1e-6 <= at <= metres[leg + 1] + 1e-6 for leg, at in zip(best, placed, strict=True))


@pytest.mark.parametrize(("short_m", "count"), [(10, 1), (19, 1), (22, 0)])
def test_creeping_to_within_20_m_is_arriving(short_m, count):
    fixes = drive("van", [(0, 0), (3024 - short_m, 0)], T, every=2)
    assert len(arrivals(predict([route("plan", [(0, 0), (3024, 0)])], fixes))) == count
