"""The GTFS-realtime feeds, read with the official bindings and held to the specification and its best practices."""

import pytest
from google.transit.gtfs_realtime_pb2 import FeedMessage, TripDescriptor, TripUpdate, VehiclePosition

from tests.arrivals.town import EAST, WEST, at, drive, in_time_order, predict, trip, write_feed
from trackmatch.arrivals.gtfs_realtime import USUAL_MAX_AGE_S, RealtimeFeeds, VehicleFix


def feeds_at(now, messages, fixes):
    """The trip updates and the vehicle positions, by entity id."""
    feeds = RealtimeFeeds()
    for message in messages:
        if message.time <= now:
            feeds.apply(message)
    latest = {fix["id"]: VehicleFix(**fix) for fix in in_time_order(fixes) if fix["time"] <= now}
    snapshot, max_age_s = feeds.copy(), lambda _: USUAL_MAX_AGE_S
    updates = FeedMessage.FromString(snapshot.trip_updates(now, max_age_s))
    positions = FeedMessage.FromString(snapshot.vehicle_positions(latest.values(), now, max_age_s))
    for feed in (updates, positions):
        header = feed.header
        assert feed.IsInitialized() and header.HasField("incrementality")
        assert (header.gtfs_realtime_version, header.timestamp) == ("2.0", now)
        assert len({entity.id for entity in feed.entity}) == len(feed.entity)
    return {e.id: e.trip_update for e in updates.entity}, {e.id: e.vehicle for e in positions.entity}


def test_both_feeds_keep_the_rules_all_morning(tmp_path):
    trips = [trip(f"out{n}", f"8:{n}0", block_id=n) for n in range(3)]
    trips += [trip(f"back{n}", f"8:{n + 1}5", "west", block_id=n) for n in range(3)]
    calls = {(call["trip_id"], call["stop_sequence"]): call["stop_id"] for _, own in trips for call in own}
    fixes = drive("stray", [(0, 900), (9000, 900)], at("08:00"))
    for n, late_s in enumerate((-150, 30, 280)):
        fixes += drive(f"bus{n}", EAST + WEST[1:], at(f"08:{n}0") + late_s, pauses={6000: 300})
    messages, seen = predict(write_feed(tmp_path, trips), fixes), set()
    for now in range(int(at("07:58")), int(at("08:55")), 20):
        updates, positions = feeds_at(now, messages, fixes)
        assert len({update.trip.trip_id for update in updates.values()}) == len(updates)
        for name, update in updates.items():
            seen.add(update.trip.trip_id)
            if not update.HasField("vehicle"):  # it ended early
                assert all(call.arrival.time <= now for call in update.stop_time_update)
                continue
            assert update.vehicle.id == name and now - 90 <= update.timestamp <= now
            assert update.trip == positions[name].trip and update.trip.HasField("schedule_relationship")
            assert (update.trip.route_id, update.trip.start_date) == ("1", "20240603")
            sequences = [call.stop_sequence for call in update.stop_time_update]
            times = [call.arrival.time for call in update.stop_time_update]
            assert sequences == sorted(set(sequences)) and times == sorted(set(times))
            for call in update.stop_time_update:
                assert call.stop_id == calls[update.trip.trip_id, call.stop_sequence]
                assert not call.HasField("departure") or call.departure.time >= call.arrival.time
            assert positions[name].stop_id == calls[update.trip.trip_id, positions[name].current_stop_sequence]
        assert all(vehicle.HasField("trip") == (name in updates) for name, vehicle in positions.items())
    assert len(seen) == 6
    assert feeds_at(at("09:00"), messages, fixes) == ({}, {})


def test_a_stop_that_was_passed_early_stays_until_it_is_due(tmp_path):
    fixes = drive("bus", EAST, at("07:57"))
    messages = predict(write_feed(tmp_path, [trip("t", "8:00")]), fixes)
    updates, positions = feeds_at(at("08:02:20"), messages, fixes)
    passed, _, ahead, *_ = updates["bus"].stop_time_update
    assert (passed.stop_id, passed.arrival.time, ahead.stop_id) == ("E2", at("08:00:18"), "E4")
    assert (positions["bus"].stop_id, positions["bus"].current_status) == ("E4", VehiclePosition.IN_TRANSIT_TO)
    assert positions["bus"].position.latitude == pytest.approx(52.5)
    assert updates["bus"].delay == pytest.approx(-180, abs=3)


def test_a_trip_that_ended_early_stays_until_its_last_stop_is_due(tmp_path):
    fixes = drive("bus", EAST, at("07:57"))
    messages = predict(write_feed(tmp_path, [trip("t", "8:00")]), fixes)
    (update,) = feeds_at(at("08:09"), messages, fixes)[0].values()
    calls = [(call.stop_id, call.arrival.time) for call in update.stop_time_update]
    assert (update.trip.trip_id, calls) == ("t", [("E6", at("08:06:58"))])
    assert feeds_at(at("08:10:30"), messages, fixes)[0] == {}


def test_the_stops_that_a_detour_went_round_are_skipped_for_the_rest_of_the_trip(tmp_path):
    fixes = drive("bus", [(0, 0), (1500, 0), (1500, 500), (3500, 500), (3500, 0), (6000, 0)], at("08:00"))
    messages = predict(write_feed(tmp_path, [trip("t", "8:00")]), fixes)

    def calls(time):
        found = feeds_at(at(time), messages, fixes)[0]["bus"].stop_time_update
        return [(call.stop_id, call.schedule_relationship == call.SKIPPED, call.HasField("arrival")) for call in found]

    assert calls("08:04:50") == [(f"E{n}", False, True) for n in (3, 4, 5, 6)]  # it may yet turn back for E2
    assert calls("08:10:20") == [("E2", True, False), ("E3", True, False), ("E6", False, True)]


def test_a_feed_of_many_vehicles_has_each_once():
    fixes = [{"id": f"bus{number}", "time": 1000, "lat": 47, "lon": 8} for number in range(350)]
    assert list(feeds_at(1000, [], fixes)[1]) == [fix["id"] for fix in fixes]


def test_a_trip_by_headway_is_unscheduled_and_has_no_delay(tmp_path):
    rows = [{"trip_id": "t", "start_time": "8:00:00", "end_time": "9:00:00", "headway_secs": 600}]
    fixes = drive("bus", EAST, at("08:11"))
    messages = predict(write_feed(tmp_path, [trip("t", "0:00")], frequencies=rows), fixes)
    update = feeds_at(at("08:14"), messages, fixes)[0]["bus"]
    assert (update.trip.start_time, update.trip.schedule_relationship) == ("08:10:00", TripDescriptor.UNSCHEDULED)
    assert {call.schedule_relationship for call in update.stop_time_update} == {TripUpdate.StopTimeUpdate.UNSCHEDULED}
    assert not update.HasField("delay") and not any(call.arrival.HasField("delay") for call in update.stop_time_update)
