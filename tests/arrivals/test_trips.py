"""Working out the scheduled trip, and what the timetable adds to the messages."""

import pytest

from tests.arrivals.town import (
    EAST,
    SHAPES,
    STOPS,
    WEST,
    arrivals,
    at,
    drive,
    eta_at,
    etas,
    predict,
    trip,
    trips_of,
    weekly,
    write_feed,
)
from trackmatch.arrivals.gtfs import read_timetable
from trackmatch.arrivals.messages import eta_after
from trackmatch.errors import UserError
from trackmatch.formats.common.options import Reading

HALF_HOURLY = [trip(start, start) for start in ("7:30", "8:00", "8:30")]
EVERY_TEN = [trip(f"8:{minute}0", f"8:{minute}0") for minute in range(6)]


def delays(messages, name="bus"):
    return [round(message.delay_s) for message in arrivals(messages, name)]


@pytest.mark.parametrize("late_s", [-360, 0, 240, 900])
def test_a_bus_from_6_minutes_early_to_15_late_gets_its_trip(tmp_path, late_s):
    messages = predict(write_feed(tmp_path, HALF_HOURLY), drive("bus", EAST, at("08:00") + late_s))
    assert trips_of(messages, "bus") == ["8:00"]
    assert delays(messages) == [late_s - 2] * 6
    first = arrivals(messages)[0]
    assert (first.stop, first.sequence, first.route, first.start_date, first.start_time) == (
        ("E1", 20, "1", "20240603", "08:00:00")
    )


def test_a_bus_at_no_scheduled_time_has_stops_but_no_trip(tmp_path):
    messages = predict(write_feed(tmp_path, HALF_HOURLY), drive("bus", EAST, at("11:00")))
    assert len(arrivals(messages)) == 6 and etas(messages)
    assert {(message.trip, message.delay_s) for message in messages} == {(None, None)}


def test_etas_start_from_the_timetable_and_err_early_unless_told_not_to(tmp_path):
    feed, fixes = write_feed(tmp_path, [trip("slow", "8:00", link_s=200)]), drive("bus", EAST, at("08:00"))
    likeliest, early = (eta_at(predict(feed, fixes, errs_early=errs), "bus", at("08:01")) for errs in (False, True))
    assert [round(ahead.time - at("08:01")) for ahead in likeliest.stops] == [78, 278, 478, 678, 878, 1078]
    assert [round(a.time - b.time) for a, b in zip(likeliest.stops, early.stops, strict=True)] == [
        29,
        55,
        72,
        86,
        90,
        90,
    ]


def test_times_between_two_stops_are_learnt_from_another_route(tmp_path):
    trips = [*EVERY_TEN[:5], trip("other", "8:50", "branch", ["B", "E2", "E3", "E4"], route_id="2")]
    shapes, stops = SHAPES | {"branch": [(2000, 1000), (2000, 0), (4000, 0)]}, STOPS | {"B": (2000, 1000)}
    fixes = [fix for n in range(5) for fix in drive(f"bus{n}", EAST, at(f"08:{n}0"), every=10, pauses={3000: 60})]
    fixes += drive("bus", shapes["branch"], at("08:50"))
    eta = eta_at(predict(write_feed(tmp_path, trips, shapes, stops), fixes, errs_early=False), "bus", at("08:51"))
    assert eta.trip == "other" and 145 < eta.stops[2].time - eta.stops[1].time <= 160


@pytest.mark.parametrize(
    ("day", "expected"),
    [("06-03", "week"), ("06-08", "weekend"), ("06-04", "weekend"), ("06-05", None), ("07-01", None)],
)
def test_calendars_and_their_exceptions_choose_the_trip(tmp_path, day, expected):
    exceptions = [("week", "20240604", 2), ("weekend", "20240604", 1), ("week", "20240605", 2)]
    feed = write_feed(
        tmp_path,
        [trip(service, "8:00", service_id=service) for service in ("week", "weekend")],
        calendar=[weekly("week", "1111100", last="20240630"), weekly("weekend", "0000011")],
        calendar_dates=[dict(zip(("service_id", "date", "exception_type"), row, strict=True)) for row in exceptions],
    )
    assert trips_of(predict(feed, drive("bus", EAST, at(f"2024-{day} 08:01"))), "bus") == [expected]


@pytest.mark.parametrize(
    ("start", "driven", "service_day"),
    [
        ("25:10", "2024-06-04 01:10", "20240603"),
        ("23:55", "2024-06-03 23:55", "20240603"),
        ("8:00", "2024-03-31 08:00", "20240331"),  # the clocks go forward
        ("8:00", "2024-10-27 08:00", "20241027"),
        ("0:30", "2024-03-30 23:30", "20240331"),  # that service day starts at 23:00 the evening before
        ("27:30", "2024-03-31 04:30", "20240330"),
    ],
)
def test_times_count_from_12_hours_before_noon(tmp_path, start, driven, service_day):
    only_day = [{"service_id": "daily", "date": service_day, "exception_type": 1}]
    feed = write_feed(tmp_path, [trip("night", start)], calendar=[], calendar_dates=only_day)
    messages = predict(feed, drive("bus", EAST, at(driven)))
    assert delays(messages) == [-2] * 6
    assert {(m.start_date, m.start_time) for m in messages} == {(service_day, f"{start:0>5}:00")}


@pytest.mark.parametrize("exact", [0, 1])
def test_each_departure_in_frequencies_is_a_trip_of_its_own(tmp_path, exact):
    rows = [{"trip_id": "t", "start_time": "8:00:00", "end_time": "9:00:00", "headway_secs": 600, "exact_times": exact}]
    feed = write_feed(tmp_path, [trip("t", "0:00")], frequencies=rows)
    messages = predict(feed, drive("one", EAST, at("08:11")) + drive("two", EAST, at("08:20")))
    said = {(eta.id, eta.trip, eta.start_time, eta.by_headway) for eta in etas(messages)}
    assert said == {("one", "t", "08:10:00", not exact), ("two", "t", "08:20:00", not exact)}
    assert {message.delay_s for message in arrivals(messages, "one")} == {58.0 if exact else None}


def test_blank_times_are_filled_in_by_distance(tmp_path):
    blank = dict.fromkeys(["E1", "E4"], ("", "")) | {"E6": ("8:10:00", "")}
    feed = write_feed(tmp_path, [trip("t", "8:00", stops=["E0", "E1", "E4", "E6"], times=blank)])
    assert delays(predict(feed, drive("bus", EAST, at("08:00")))) == [-2] * 3


def test_the_time_tells_apart_variants_on_one_street(tmp_path):
    shapes = SHAPES | {"short": [(0, 0), (4000, 0)]}
    express = trip("express", "8:20", stops=["E0", "E3", "E6"], link_s=300)
    trips = [trip("all", "8:00"), trip("short", "8:10", "short", [f"E{n}" for n in range(5)]), express]
    fixes = drive("a", EAST, at("08:01")) + drive("b", shapes["short"], at("08:11")) + drive("c", EAST, at("08:21"))
    messages = predict(write_feed(tmp_path, trips, shapes), fixes)
    assert [trips_of(messages, name) for name in "abc"] == [["all"], ["short"], ["express"]]
    assert [eta_at(messages, name, at(f"08:{n}2")).stops[-1].stop for n, name in enumerate("abc")] == ["E6", "E4", "E6"]
    assert [message.stop for message in arrivals(messages, "c")] == ["E3", "E6"]


def test_a_late_bus_gives_the_next_trip_back_to_its_own_bus(tmp_path):
    fixes = drive("late", EAST, at("08:09")) + drive("prompt", EAST, at("08:10:40"))
    messages = predict(write_feed(tmp_path, EVERY_TEN), fixes)
    assert (trips_of(messages, "late")[-1], trips_of(messages, "prompt")) == ("8:00", ["8:10"])
    holding = {}
    for message in messages:
        holding[message.id] = eta_after(holding.get(message.id), message)
        trips = [eta.trip for eta in holding.values() if eta and eta.trip]
        assert len(trips) == len(set(trips))


def test_a_bus_keeps_its_trip_as_it_falls_behind(tmp_path):
    messages = predict(write_feed(tmp_path, EVERY_TEN), drive("bus", EAST, at("08:00"), pauses={2500: 300, 3500: 300}))
    assert trips_of(messages, "bus") == ["8:00"] and delays(messages)[-1] == 598


def test_a_block_names_the_next_trip_during_the_layover(tmp_path):
    trips = [
        trip("out", "8:00", block_id="b"),
        trip("other", "8:12", "west"),
        trip("back", "8:30", "west", block_id="b"),
    ]
    fixes = drive("bus", EAST + WEST[1:], at("08:00"), pauses={6000: 1260})
    messages = predict(write_feed(tmp_path, trips), fixes, errs_early=False)
    assert trips_of(messages, "bus") == ["out", "back"]
    waiting = eta_at(messages, "bus", at("08:28"))
    assert (waiting.delay_s, waiting.stops[0].stop, waiting.stops[0].departure) == (0, "W0", at("08:30"))
    assert waiting.stops[1].time == pytest.approx(at("08:30") + 100, abs=5)
    assert [message.stop for message in arrivals(messages)] == [f"{way}{n}" for way in "EW" for n in range(1, 7)]


def test_a_block_keeps_a_late_bus_from_the_trip_that_is_nearest_in_time(tmp_path):
    trips = [
        trip("out", "8:00", block_id="b"),
        trip("back", "8:12", "west", block_id="b"),
        trip("next", "8:20", "west"),
    ]
    fixes = drive("bus", EAST + WEST[1:], at("08:07"), pauses={6000: 60})
    assert trips_of(predict(write_feed(tmp_path, trips), fixes), "bus") == ["out", "back"]


def test_each_lap_of_a_loop_is_the_next_trip(tmp_path):
    square = [(0, 0), (1500, 0), (1500, 1500), (0, 1500), (0, 0)]
    stops = {f"L{n}": place for n, place in enumerate(square[:4])}
    trips = [trip(start, start, "loop", [*stops, "L0"], link_s=150) for start in ("8:00", "8:15")]
    fixes = drive("bus", square + square[1:], at("08:00"), every=10, pauses={6000: 300})
    messages = predict(write_feed(tmp_path, trips, {"loop": square}, stops), fixes)
    calls = [(message.trip, message.sequence, round(message.delay_s)) for message in arrivals(messages)]
    assert calls == [(start, sequence, -2) for start in ("8:00", "8:15") for sequence in (20, 30, 40, 50)]


def test_the_next_lap_of_a_block_is_announced_all_through_the_layover(tmp_path):
    square = [(0, 0), (1500, 0), (1500, 1500), (0, 1500), (0, 0)]
    stops = {f"L{n}": place for n, place in enumerate(square[:4])}
    trips = [trip(start, start, "loop", [*stops, "L0"], link_s=150, block_id="b") for start in ("8:00", "8:15")]
    fixes = drive("bus", square + square[1:], at("08:00"), pauses={5995: 300})
    messages = predict(write_feed(tmp_path, trips, {"loop": square}, stops), fixes)
    assert {message.trip for message in messages if message.time > at("08:10")} == {"8:15"}
    assert len(arrivals(messages)) == 8


def test_an_early_bus_is_expected_to_wait_where_the_timetable_does(tmp_path):
    times = {"E3": ("8:05:00", "8:10:00"), "E4": ("8:11:40",) * 2, "E5": ("8:13:20",) * 2, "E6": ("8:15:00",) * 2}
    feed, fixes = (
        write_feed(tmp_path, [trip("t", "8:00", times=times)]),
        drive("bus", EAST, at("08:01"), pauses={3000: 240}),
    )
    messages = predict(feed, fixes, errs_early=False)
    for moment in ("08:03", "08:08"):
        stops = {ahead.stop: ahead for ahead in eta_at(messages, "bus", at(moment)).stops}
        assert (stops["E3"].departure, stops["E4"].time) == (at("08:10"), pytest.approx(at("08:11:40"), abs=3))


@pytest.mark.parametrize(
    ("told", "expected"), [("8:00", "8:00"), ("unknown", "8:30"), ("westward", "8:30"), ("tonight", "8:30")]
)
def test_a_points_trip_is_believed_while_the_fixes_fit_it(tmp_path, told, expected):
    feed = write_feed(tmp_path, [*EVERY_TEN, trip("westward", "8:10", "west"), trip("tonight", "20:00")])
    assert trips_of(predict(feed, drive("bus", EAST, at("08:30"), trip=told)), "bus") == [expected]


def test_two_buses_that_name_one_trip_do_not_both_hold_it(tmp_path):
    fixes = drive("one", EAST, at("08:00"), trip="8:00") + drive("two", EAST, at("08:04"), trip="8:00")
    messages = predict(write_feed(tmp_path, HALF_HOURLY), fixes)
    assert [eta_at(messages, name, at("08:07")).trip for name in ("one", "two")] == ["8:00", None]


def test_unusable_trips_are_counted_and_the_rest_are_kept(tmp_path):
    past_midnight = {f"E{n}": (f"0:0{n}:00",) * 2 for n in range(1, 7)}
    trips = [
        trip("good", "23:59", times=past_midnight),
        trip("no end", "8:00", times={"E6": ("", "soon")}),
        trip("lone", "8:00", stops=["E0", "nowhere"]),
        trip("never", "8:00"),
    ]
    rows = [{"trip_id": "never", "start_time": "8:00:00", "end_time": "9:00:00", "headway_secs": 0}]
    timetable = read_timetable(write_feed(tmp_path, trips, frequencies=rows), Reading(), (notes := []).append)
    assert list(timetable.trips) == ["good"]
    assert timetable.trips["good"].arrivals_s.tolist() == [0, 120, 180, 240, 300, 360, 420]
    assert [" ".join(note.split()[2:4]) for note in notes] == ["1 stop", "1 row", "2 trips"]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [({"agency": [{"agency_timezone": "Mars/Olympus"}]}, "is no time zone"), ({"calendar": []}, "run on no day")],
)
def test_a_timetable_that_cannot_be_dated_is_refused(tmp_path, tables, cause):
    with pytest.raises(UserError, match=cause):
        read_timetable(write_feed(tmp_path, HALF_HOURLY, **tables), Reading(), print)
