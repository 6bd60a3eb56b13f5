"""Keeping a view in step with the topics, outside any consumer group."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from stream_core.messages import Message
from trackmatch.arrivals.messages import ArrivalMessage
from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.decoding import PointDecoder
from trackmatch.kafka.matches import DecodingReader, MatchReader, MessageReader, StampedMessages
from trackmatch.kafka.queries import QueryReader, apply_changes
from trackmatch.kafka.topics import ensure_topic, partition_count
from trackmatch.view.fleet import FleetView

_PAUSE_S = 0.05
_BUSY_RECORDS = 5000  # this many at once means that more are waiting
_FORGET_EVERY_S = 1.0
_LOOK_FOR_ARRIVALS_S = 5.0
_NO_CONTACT = "Kafka does not answer, so what is shown is out of date."
_NO_REGISTRY = "The Schema Registry cannot be used, so what is shown is out of date."

_log = logging.getLogger(__name__)


class TopicFollower:
    """Entering it rebuilds the view. Then call `read` often, or `run`. Any of them may raise UserError.

    It starts with all queries, the matches of the last `history_s` seconds, and the points and arrivals of the last
    `trip_gap`. With no history, it starts from the present.
    """

    def __init__(self, view: FleetView, cluster: Cluster, history_s: float) -> None:
        self._view, self._cluster, self._history_s = view, cluster, history_s
        self._decoder = PointDecoder(cluster.settings)
        self._forget_at = 0.0
        self._is_busy = False

    def __enter__(self) -> Self:
        cluster, settings = self._cluster, self._cluster.settings
        with ExitStack() as stack:
            ensure_topic(cluster, settings.points_topic)
            self._queries = stack.enter_context(QueryReader(cluster))
            self._matches = stack.enter_context(MatchReader(cluster, since=self._ago(self._history_s)))
            since = self._ago(settings.trip_gap)
            self._points = stack.enter_context(
                DecodingReader(cluster, settings.points_topic, from_start=False, since=since)
            )
            self._arrivals = _OptionalArrivals(cluster, lambda: self._ago(settings.trip_gap))
            stack.callback(self._arrivals.close)
            self._rebuild()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self) -> None:
        while True:
            self.read()
            if not self._is_busy:
                time.sleep(_PAUSE_S)

    def read(self, timeout_s: float = 0.0) -> list[Message]:
        """Take in what has arrived, and return the new messages of the matches topic."""
        view, messages = self._view, self._matches.messages(timeout_s)
        apply_changes(self._queries.changes(), view.set_route, view.remove_route)
        points = self._points.poll_decoded(self._decoder.decode).points
        view.move(points)
        arrivals = self._arrivals.read().messages
        view.apply([*messages, *arrivals])
        self._is_busy = len(points.ids) + len(messages) + len(arrivals) >= _BUSY_RECORDS
        view.outage = self._outage()
        view.lacks_registry = self._matches.lacks_registry
        view.read_at = time.monotonic()
        self._forget_silent()
        return messages

    def read_to_end(self) -> list[Message]:
        """As `read`, until all that the matches topic now holds has been taken in."""
        self._matches.mark_end()
        messages = self.read()
        while not self._matches.caught_up:
            messages += self.read(_PAUSE_S)
        return messages

    def _outage(self) -> str | None:
        if any(reader and reader.registry_error for reader in (self._points, self._matches, self._arrivals.reader)):
            return _NO_REGISTRY
        return None if self._points.monitor.has_contact else _NO_CONTACT

    def _ago(self, seconds: float) -> float | None:
        return max(time.time() - min(seconds, self._history_s), 0.0) if self._history_s else None

    def _rebuild(self) -> None:
        """The matches come before the points: they reach further back, and a trail grows only at its end."""
        view = self._view
        while not self._queries.caught_up:
            apply_changes(self._queries.changes(_PAUSE_S), view.set_route, view.remove_route)
        while not self._matches.caught_up:
            view.apply(*self._matches.stamped_messages(_PAUSE_S))
        while not self._points.caught_up:
            fixes = self._points.poll_decoded(self._decoder.decode, _PAUSE_S)
            view.move(fixes.points, [record.timestamp()[1] / 1000 for record in fixes.records])
        while self._arrivals.reader and not self._arrivals.reader.caught_up:
            view.apply(*self._arrivals.read(_PAUSE_S))
        self._forget_silent()
        view.is_ready = True

    def _forget_silent(self) -> None:
        now, trip_gap = time.time(), self._view.settings.trip_gap
        if self._view.outage:
            self._forget_at = now + trip_gap  # an object is not silent just because Kafka is
        elif now >= self._forget_at:
            self._forget_at = now + _FORGET_EVERY_S
            self._view.forget_silent(now - trip_gap)


class _OptionalArrivals:
    """The arrivals topic, whenever it exists and may be read. It is not created here: the view can do without it."""

    def __init__(self, cluster: Cluster, since: Callable[[], float | None]) -> None:
        self._cluster, self._since = cluster, since
        self.reader: MessageReader[ArrivalMessage] | None = None
        self._closing, self._has_warned = threading.Event(), False
        self._open()
        # In a thread, since asking for a topic blocks while the brokers are away.
        threading.Thread(target=self._keep_open, name="arrivals topic", daemon=True).start()

    def read(self, timeout_s: float = 0.0) -> StampedMessages[ArrivalMessage]:
        if reader := self.reader:
            try:
                return reader.stamped_messages(timeout_s)
            except UserError as error:
                self._warn(error)
                reader.close()
                self.reader = None
        return StampedMessages([], [])

    def close(self) -> None:
        self._closing.set()
        if self.reader:
            self.reader.close()

    def _keep_open(self) -> None:
        while not self._closing.wait(_LOOK_FOR_ARRIVALS_S):
            if not self.reader:
                self._open()

    def _open(self) -> None:
        topic = self._cluster.settings.arrivals_topic
        try:
            if partition_count(self._cluster, topic):
                self.reader = MessageReader(self._cluster, topic, ArrivalMessage, since=self._since())
        except UserError as error:
            self._warn(error)

    def _warn(self, error: UserError) -> None:
        if not self._has_warned:
            _log.warning("There are no ETAs for now: %s", error)
        self._has_warned = True
