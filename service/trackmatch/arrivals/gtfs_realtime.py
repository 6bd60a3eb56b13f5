"""The GTFS-realtime feeds VehiclePositions and TripUpdates, from positions and the messages of the arrivals topic."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from trackmatch.arrivals.messages import ArrivalMessage, Arrived, Eta, eta_after
from trackmatch.extras import import_extra

# Best practice asks for data under 90 s old, but vehicles that report every two minutes would then come and go.
MAX_AGE_S = 300.0


class VehicleFix(NamedTuple):
    id: str
    time: float
    lat: float
    lon: float


class RealtimeFeeds:
    """Give `apply` every message of the arrivals topic. Each feed is a serialised FeedMessage as of the time `now`.

    Building a feed raises UserError if the gtfs-realtime extra is not installed.
    """

    def __init__(self) -> None:
        self.etas: dict[str, Eta] = {}
        """The ETAs that hold for each object."""
        self._reached_early: dict[str, list[Arrived]] = {}
        self._finished_early: dict[str, tuple[Eta, list[Arrived]]] = {}

    def apply(self, message: ArrivalMessage) -> None:
        name = message.id
        if isinstance(message, Arrived) and _due(message) > message.time:
            still_due = [earlier for earlier in self._reached_early.get(name, ()) if _due(earlier) > message.time]
            self._reached_early[name] = [*still_due, message]
        if eta := eta_after(before := self.etas.pop(name, None), message):
            self.etas[name] = eta
        elif (early := self._reached_early.pop(name, None)) and before and isinstance(message, Arrived):
            self._finished_early[name] = before, early

    def forget(self, name: str) -> None:
        self.etas.pop(name, None)
        self._reached_early.pop(name, None)
        self._finished_early.pop(name, None)

    def copy(self) -> "RealtimeFeeds":
        """A snapshot that later messages do not change, so that another thread can build a feed from it."""
        snapshot = RealtimeFeeds()
        snapshot.etas, snapshot._reached_early = dict(self.etas), dict(self._reached_early)
        snapshot._finished_early = dict(self._finished_early)
        return snapshot

    def vehicle_positions(self, fixes: Iterable[VehicleFix], now: float) -> bytes:
        """`fixes` has the latest of each vehicle that is to be in the feed."""
        feed, on_trips = _new_feed(now), self._on_trips(now)
        for fix in fixes:
            if now - fix.time > MAX_AGE_S:
                continue
            vehicle = feed.entity.add(id=fix.id).vehicle
            vehicle.vehicle.id, vehicle.timestamp = fix.id, int(min(fix.time, now))
            vehicle.position.latitude, vehicle.position.longitude = fix.lat, fix.lon
            if eta := on_trips.get(fix.id):
                _describe_trip(vehicle.trip, eta)
                ahead = eta.stops[0]
                status = vehicle.STOPPED_AT if ahead.waiting else vehicle.IN_TRANSIT_TO
                _fill(vehicle, stop_id=ahead.stop, current_stop_sequence=ahead.sequence, current_status=status)
        return bytes(feed.SerializeToString())

    def trip_updates(self, now: float) -> bytes:
        feed, on_trips = _new_feed(now), self._on_trips(now)
        self._add_finished(feed, set(map(_trip_of, on_trips.values())), now)
        for name, eta in on_trips.items():
            update = feed.entity.add(id=name).trip_update
            update.vehicle.id, update.timestamp = name, int(min(eta.time, now))
            _describe_trip(update.trip, eta)
            if eta.delay_s is not None:
                update.delay = round(eta.delay_s)
            calls = self._calls_not_yet_due(eta, now)
            calls += [(ahead.stop, ahead.sequence, ahead.time, ahead.departure) for ahead in eta.stops]
            # Until the vehicle is seen to arrive, the trip is under way, and must have a time in the future.
            calls[-1] = *calls[-1][:2], max(calls[-1][2], now + 1), None
            latest = 0
            for stop, sequence, arrival, departure in calls:
                call = update.stop_time_update.add(stop_id=stop, stop_sequence=sequence)
                call.schedule_relationship = call.UNSCHEDULED if eta.by_headway else call.SCHEDULED
                call.arrival.time = latest = max(round(arrival), latest + 1)  # times must rise from stop to stop
                if departure is not None:
                    call.departure.time = latest = max(round(departure), latest)
        return bytes(feed.SerializeToString())

    def _add_finished(self, feed: Any, taken: set[tuple[str | None, ...]], now: float) -> None:
        """A trip that ended early stays until its stops are due. It names no vehicle, which may be on its next."""
        for name, (eta, early) in self._finished_early.items():
            calls = [call for call in early if _trip_of(call) == _trip_of(eta) and _due(call) > now]
            if calls and _trip_of(eta) not in taken:
                taken.add(_trip_of(eta))
                update = feed.entity.add(id=f"{name} finished {eta.trip}").trip_update
                _describe_trip(update.trip, eta)
                update.timestamp = int(min(calls[-1].time, now))
                for call in calls:
                    passed = update.stop_time_update.add(stop_id=call.stop, stop_sequence=call.sequence)
                    passed.arrival.time = round(call.arrived)

    def _on_trips(self, now: float) -> dict[str, Eta]:
        """The fresh ETAs that have a trip, by object. If a trip has just changed hands, the later claim counts."""
        fresh = (eta for eta in self.etas.values() if eta.trip is not None and now - eta.time <= MAX_AGE_S)
        by_trip = {_trip_of(eta): eta for eta in sorted(fresh, key=lambda eta: eta.time)}
        return {eta.id: eta for eta in by_trip.values()}

    def _calls_not_yet_due(self, eta: Eta, now: float) -> list[tuple[str, int | None, float, float | None]]:
        """A stop that was passed early stays in the feed until it is due, or apps would show it as still to come."""
        return [
            (early.stop, early.sequence, early.arrived, None)
            for early in self._reached_early.get(eta.id, ())
            if _trip_of(early) == _trip_of(eta)
            and _due(early) > now
            and (early.sequence or 0) < (eta.stops[0].sequence or 0)
        ]


def _due(arrival: Arrived) -> float:
    return arrival.arrived - (arrival.delay_s or 0.0)


def _trip_of(message: ArrivalMessage) -> tuple[str | None, ...]:
    return message.trip, message.start_date, message.start_time


def _new_feed(now: float) -> Any:
    feed = import_extra("google.transit.gtfs_realtime_pb2", "gtfs-realtime", "A GTFS-realtime feed").FeedMessage()
    feed.header.gtfs_realtime_version, feed.header.timestamp = "2.0", int(now)
    feed.header.incrementality = feed.header.FULL_DATASET
    return feed


def _describe_trip(trip: Any, eta: Eta) -> None:
    _fill(trip, trip_id=eta.trip, route_id=eta.route, direction_id=eta.direction)
    _fill(trip, start_date=eta.start_date, start_time=eta.start_time)
    trip.schedule_relationship = trip.UNSCHEDULED if eta.by_headway else trip.SCHEDULED


def _fill(message: Any, **fields: object) -> None:
    """Set the fields that are not None."""
    message.MergeFrom(type(message)(**fields))
