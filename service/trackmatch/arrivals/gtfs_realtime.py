"""The GTFS-realtime feeds VehiclePositions and TripUpdates, from positions and the messages of the arrivals topic."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from trackmatch.arrivals.messages import ArrivalMessage, Arrived, Eta, eta_after
from trackmatch.extras import import_extra

# The best practices ask for data under 90 s old, and also that an entity stays while it matters to riders. A vehicle
# whose fixes are too sparse or too late for the first would come and go, so it is allowed more, up to MAX_AGE_S.
USUAL_MAX_AGE_S, MAX_AGE_S = 90.0, 300.0
_AGE_MARGIN = 1.5
_ENTITIES_PER_PART = 100


class VehicleFix(NamedTuple):
    id: str
    time: float
    lat: float
    lon: float


class _Call(NamedTuple):
    stop: str
    sequence: int | None
    arrival: float | None  # None if the stop was skipped
    departure: float | None = None


def allowed_age_s(usual_age_s: float) -> float:
    """How old a vehicle's data may be in the feeds, given how old its fixes are by the time that the next comes in."""
    return min(max(_AGE_MARGIN * usual_age_s, USUAL_MAX_AGE_S), MAX_AGE_S)


class _FeedWriter:
    """Serialises a FeedMessage in parts, since no other thread runs meanwhile. Protobuf reads joined parts as one."""

    def __init__(self, now: float) -> None:
        bindings = import_extra("google.transit.gtfs_realtime_pb2", "gtfs-realtime", "A GTFS-realtime feed")
        self._parts: list[bytes] = []
        self._part = bindings.FeedMessage()
        header = self._part.header
        header.gtfs_realtime_version, header.timestamp, header.incrementality = "2.0", int(now), header.FULL_DATASET

    def add(self, entity_id: str) -> Any:
        """A new entity. Fill it in before adding the next."""
        if len(self._part.entity) == _ENTITIES_PER_PART:
            self._parts.append(self._part.SerializePartialToString())
            self._part = type(self._part)()
        return self._part.entity.add(id=entity_id)

    def content(self) -> bytes:
        return b"".join([*self._parts, self._part.SerializePartialToString()])


class RealtimeFeeds:
    """Give `apply` every message of the arrivals topic. Each feed is a serialised FeedMessage as of the time `now`.

    `max_age_s` gives the allowed age of an object's data, by its id. Building a feed raises UserError if the
    gtfs-realtime extra is not installed.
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

    def copy(self) -> RealtimeFeeds:
        """A snapshot that later messages do not change, so that another thread can build a feed from it."""
        snapshot = RealtimeFeeds()
        snapshot.etas, snapshot._reached_early = dict(self.etas), dict(self._reached_early)
        snapshot._finished_early = dict(self._finished_early)
        return snapshot

    def vehicle_positions(self, fixes: Iterable[VehicleFix], now: float, max_age_s: Callable[[str], float]) -> bytes:
        """`fixes` has the latest of each vehicle that is to be in the feed."""
        feed, on_trips = _FeedWriter(now), self._on_trips(now, max_age_s)
        for fix in fixes:
            if now - fix.time > max_age_s(fix.id):
                continue
            vehicle = feed.add(fix.id).vehicle
            vehicle.vehicle.id, vehicle.timestamp = fix.id, int(min(fix.time, now))
            vehicle.position.latitude, vehicle.position.longitude = fix.lat, fix.lon
            if eta := on_trips.get(fix.id):
                _describe_trip(vehicle.trip, eta)
                ahead = eta.stops[0]
                status = vehicle.STOPPED_AT if ahead.waiting else vehicle.IN_TRANSIT_TO
                _fill(vehicle, stop_id=ahead.stop, current_stop_sequence=ahead.sequence, current_status=status)
        return feed.content()

    def trip_updates(self, now: float, max_age_s: Callable[[str], float]) -> bytes:
        feed, on_trips = _FeedWriter(now), self._on_trips(now, max_age_s)
        self._add_finished(feed, set(map(_trip_of, on_trips.values())), now)
        for name, eta in on_trips.items():
            update = feed.add(name).trip_update
            update.vehicle.id, update.timestamp = name, int(min(eta.time, now))
            _describe_trip(update.trip, eta)
            if eta.delay_s is not None:
                update.delay = round(eta.delay_s)
            calls = _calls_behind(eta, _not_yet_due(self._reached_early.get(name, ()), eta, now))
            calls = [call for call in calls if (call.sequence or 0) < (eta.stops[0].sequence or 0)]
            calls += [_Call(ahead.stop, ahead.sequence, ahead.time, ahead.departure) for ahead in eta.stops]
            # Until the vehicle is seen to arrive, the trip is under way, and must have a time in the future.
            calls[-1] = calls[-1]._replace(arrival=max(eta.stops[-1].time, now + 1), departure=None)
            _add_calls(update, calls, eta.by_headway)
        return feed.content()

    def _add_finished(self, feed: _FeedWriter, taken: set[tuple[str | None, ...]], now: float) -> None:
        """A trip that ended early stays until its stops are due. It names no vehicle, which may be on its next."""
        for name, (eta, early) in self._finished_early.items():
            if (arrivals := _not_yet_due(early, eta, now)) and _trip_of(eta) not in taken:
                taken.add(_trip_of(eta))
                update = feed.add(f"{name} finished {eta.trip}").trip_update
                _describe_trip(update.trip, eta)
                update.timestamp = int(min(arrivals[-1].time, now))
                _add_calls(update, _calls_behind(eta, arrivals), eta.by_headway)

    def _on_trips(self, now: float, max_age_s: Callable[[str], float]) -> dict[str, Eta]:
        """The fresh ETAs that have a trip, by object. If a trip has just changed hands, the later claim counts."""
        fresh = (eta for eta in self.etas.values() if eta.trip is not None and now - eta.time <= max_age_s(eta.id))
        by_trip = {_trip_of(eta): eta for eta in sorted(fresh, key=lambda eta: eta.time)}
        return {eta.id: eta for eta in by_trip.values()}


def _due(arrival: Arrived) -> float:
    return arrival.arrived - (arrival.delay_s or 0.0)


def _trip_of(message: ArrivalMessage) -> tuple[str | None, ...]:
    return message.trip, message.start_date, message.start_time


def _not_yet_due(arrivals: Iterable[Arrived], eta: Eta, now: float) -> list[Arrived]:
    """Those on the trip of `eta`. They stay in the feed until due, or apps would show them as still to come."""
    return [arrival for arrival in arrivals if _trip_of(arrival) == _trip_of(eta) and _due(arrival) > now]


def _calls_behind(eta: Eta, arrivals: list[Arrived]) -> list[_Call]:
    """The skipped stops and these arrivals, in the order of the trip."""
    # The specification wants every stop of a trip by headway to be UNSCHEDULED, so none can be SKIPPED.
    calls = {} if eta.by_headway else {gone.sequence: _Call(gone.stop, gone.sequence, None) for gone in eta.skipped}
    calls |= {arrival.sequence: _Call(arrival.stop, arrival.sequence, arrival.arrived) for arrival in arrivals}
    return sorted(calls.values(), key=lambda call: call.sequence or 0)


def _add_calls(update: Any, calls: list[_Call], by_headway: bool) -> None:
    latest = 0
    for stop, sequence, arrival, departure in calls:
        call = update.stop_time_update.add(stop_id=stop, stop_sequence=sequence)
        if arrival is None:
            call.schedule_relationship = call.SKIPPED
            continue
        call.schedule_relationship = call.UNSCHEDULED if by_headway else call.SCHEDULED
        call.arrival.time = latest = max(round(arrival), latest + 1)  # times must rise from stop to stop
        if departure is not None:
            call.departure.time = latest = max(round(departure), latest)


def _describe_trip(trip: Any, eta: Eta) -> None:
    _fill(trip, trip_id=eta.trip, route_id=eta.route, direction_id=eta.direction)
    _fill(trip, start_date=eta.start_date, start_time=eta.start_time)
    trip.schedule_relationship = trip.UNSCHEDULED if eta.by_headway else trip.SCHEDULED


def _fill(message: Any, **fields: object) -> None:
    """Set the fields that are not None."""
    message.MergeFrom(type(message)(**fields))
