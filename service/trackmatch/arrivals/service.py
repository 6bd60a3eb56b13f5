"""The arrivals stage on Kafka: take in points for one commit interval, then commit all that came of them.

One process sees the whole fleet, since vehicles share travel times, headways and trips. A transaction holds the
messages, the changes of state and the offsets. If it fails, all that is in memory is rebuilt from the state topic.
"""

import logging
import math
import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from threading import Event

from confluent_kafka import TopicPartition

from trackmatch.arrivals.intake import PointIntake
from trackmatch.arrivals.link_times import compile_link_times
from trackmatch.arrivals.messages import ArrivalMessage
from trackmatch.arrivals.metrics import PREFIX, ArrivalMetrics
from trackmatch.arrivals.pipeline import ArrivalPipeline
from trackmatch.arrivals.store import OWNER_KEY, StateHeader, StoredPipeline
from trackmatch.arrivals.timetable import DAY_S, Timetable
from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.codecs import message_encoder
from trackmatch.kafka.committed import committed_offsets
from trackmatch.kafka.queries import QueryChange, QueryReader, apply_changes
from trackmatch.kafka.tail import TopicReader
from trackmatch.kafka.topic_monitor import TopicMonitor
from trackmatch.kafka.topics import ensure_topic
from trackmatch.kafka.writer import STOPPING_PATIENCE_S, AbortedError, FencedError, Writer
from trackmatch.monitoring import LoopHealth, MonitoringServer
from trackmatch.pipeline import compile_matcher
from trackmatch.queries import Query
from trackmatch.settings import Settings
from trackmatch.worker.group.state_store import STATE_TOPIC_CONFIG
from trackmatch.worker.state.log_writer import compile_logs

_BATCH = 2048
_PRODUCER = {"linger.ms": 50, "transaction.timeout.ms": 30_000}  # the first after a restart holds every track
_COUNT_EVERY_S, _PRUNE_EVERY_S = 1.0, 3600.0
_TAKEOVER_S = 2.0  # for a process that has just fenced this one to write its name

_log = logging.getLogger(__name__)


class ArrivalService:
    """Serves its metrics from the moment it is made. Call `run` once; it returns after `stop` or raises UserError.

    It uses `routes` and the queries topic. Where both have an id, the one in `routes` counts.
    """

    def __init__(
        self,
        settings: Settings,
        routes: Sequence[Query] = (),
        timetable: Timetable | None = None,
        *,
        errs_early: bool = True,
    ) -> None:
        self.ready = Event()
        """Set while it has nothing to restore."""
        self.is_starting = True
        self._settings, self._timetable, self._errs_early = settings, timetable, errs_early
        self._routes = {route.id: route for route in routes}
        self._group, self._state_topic = f"{settings.group}.arrivals", f"{settings.group}.arrivals.state"
        self._name, self._is_stopping = uuid.uuid4().hex.encode(), False
        self._counted_at, self._pruned_at, self._problems_logged = 0.0, 0.0, set[str]()
        self._metrics, self._health = ArrivalMetrics(), LoopHealth(self.ready.is_set)
        if timetable and (last_day := timetable.calendar.last_day):
            self._metrics.timetable_end.set(timetable.calendar.day_start(last_day) + DAY_S)
        checks = self._health.checks(self._metrics.registry, PREFIX)
        self._server = MonitoringServer(settings.metrics_host, settings.metrics_port, self._metrics.registry, checks)
        self.metrics_url = self._server.url

    def stop(self) -> None:
        """Commit what has been taken in, and stop. Any thread or signal handler may call this."""
        self._is_stopping = True
        if not self.is_starting:
            self._writer.patience_s = STOPPING_PATIENCE_S

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._server.stop)
            self._start(stack)
            while not self._is_stopping:
                try:
                    self._run_from_stored_state()
                except (AbortedError, FencedError) as error:
                    _log.warning("A transaction was undone, so its points will be read again: %s", error)
                    self._metrics.aborts.inc()
                    if isinstance(error, FencedError) and not self._is_stopping:
                        time.sleep(_TAKEOVER_S)
                        self._writer.restart()
                except UserError as error:
                    if not self._is_stopping:
                        raise
                    _log.warning("Stopping without a last commit, so its points will be read again: %s", error)

    def _start(self, stack: ExitStack) -> None:
        settings = self._settings
        self._cluster = cluster = Cluster(settings)
        _log.info("Metrics are at %s/metrics.", self.metrics_url)
        self._partitions = ensure_topic(cluster, settings.points_topic)
        ensure_topic(cluster, settings.arrivals_topic)
        if cluster.backend.stores_state:
            ensure_topic(cluster, self._state_topic, compacted=True, partitions=1, config=STATE_TOPIC_CONFIG)
        self._monitor = TopicMonitor(cluster, [settings.arrivals_topic, self._state_topic])
        self._encode = message_encoder(settings, settings.arrivals_topic, ArrivalMessage)
        compile_matcher(_log.info)
        compile_logs()
        compile_link_times()
        # This consumer reads nothing. Its group only shows the offsets to operators and their tools.
        self._member = stack.enter_context(closing(cluster.consumer(self._group)))
        # Taking the id settles what the last process left open, and fences that process if it still runs.
        self._writer = stack.enter_context(closing(Writer(cluster, self._group, defaults=_PRODUCER)))
        if cluster.backend.stores_state:
            self._writer.send(self._state_topic, self._name, OWNER_KEY, 0)
            self._writer.commit()
        self._writer.patience_s, self.is_starting = math.inf, False

    def _run_from_stored_state(self) -> None:
        self._writer.repeat_abort()  # or the restore could wait for a transaction of this writer's own
        with ExitStack() as stack:
            pipeline = ArrivalPipeline(self._settings, self._timetable, errs_early=self._errs_early)
            queries = stack.enter_context(QueryReader(self._cluster))
            self._report_refused(pipeline.register_all(self._routes.values()))
            self._apply_queries(pipeline, queries.load().values())
            stored = StoredPipeline(pipeline, self._settings, self._state_topic)
            self._offsets = self._restore(stored)
            intake = stack.enter_context(closing(PointIntake(self._cluster, self._offsets)))
            stack.callback(self.ready.clear)
            self._health.note_turn(has_contact=True)
            self.ready.set()
            while not self._is_stopping:
                self._turn(stored, intake, queries)

    def _restore(self, stored: StoredPipeline) -> dict[int, int]:
        """Return the offsets to go on from."""
        if not self._cluster.backend.stores_state:
            stored.restore({})
            return {}
        records: dict[bytes, bytes] = {}
        with TopicReader(self._cluster, self._state_topic, from_start=True) as reader:
            while not reader.caught_up:
                self._health.note_turn(reader.monitor.has_contact)
                for record in reader.poll(0.2):
                    if (value := record.value()) is None:
                        records.pop(record.key() or b"", None)
                    else:
                        records[record.key() or b""] = value
        if records.get(OWNER_KEY) != self._name:
            raise UserError("another `trackmatch arrivals` has taken over: run one for each --group")
        header, predictor = stored.restore(records), stored.pipeline.predictor
        _log.info(
            "Restored %d vehicles and %d travel times.", len(predictor.vehicles), len(predictor.travel_times.paces)
        )
        if header:
            return header.offsets
        # With the state deleted, these still keep it from publishing old arrivals again.
        return committed_offsets(self._cluster, self._member, self._group, range(self._partitions))

    def _apply_queries(self, pipeline: ArrivalPipeline, changes: Iterable[QueryChange]) -> None:
        own = (change for change in changes if change.id not in self._routes)
        self._report_refused(apply_changes(own, pipeline.register, pipeline.remove))

    def _report_refused(self, refused: list[tuple[str, str]]) -> None:
        self._metrics.bad_queries.inc(len(refused))
        for name, fault in refused:
            _log.error("Query %.300r is not in use: %.600r", name, fault)

    def _turn(self, stored: StoredPipeline, intake: PointIntake, queries: QueryReader) -> None:
        deadline, fixes, messages = time.monotonic() + self._settings.commit_interval, 0, list[ArrivalMessage]()
        self._monitor.check()
        self._health.note_turn(self._monitor.has_contact and not intake.awaiting_schemas)
        while (left_s := deadline - time.monotonic()) > 0:
            taken = intake.take(_BATCH, left_s)
            # After the points, so that a query registered before they were sent has had the most time to arrive.
            self._apply_queries(stored.pipeline, queries.changes())
            if taken:
                points, received = taken
                messages += stored.push(points, received)
                fixes += len(points.ids)
                if len(points.ids) < _BATCH and not intake.lag:
                    time.sleep(max(deadline - time.monotonic(), 0) / 2)  # small batches cost more for each fix
        if seconds := intake.seconds_caught_up():
            withdrawals, forgotten = stored.pass_time(seconds)
            messages += withdrawals
            self._metrics.accuracy.forget(forgotten)
        self._tend(stored.pipeline, intake)
        if (offsets := self._offsets | intake.offsets()) != self._offsets or stored.has_changed:
            self._commit(stored, messages, offsets)
            self._metrics.fixes.inc(fixes)
            self._metrics.count_published(messages)
            self._count_unusable(stored.pipeline, intake)

    def _commit(self, stored: StoredPipeline, messages: list[ArrivalMessage], offsets: dict[int, int]) -> None:
        settings, send = self._settings, self._writer.send
        for message in messages:
            send(settings.arrivals_topic, self._encode(message), message.id)
        changes = list(stored.changes(StateHeader(offsets=offsets)))
        if self._cluster.backend.stores_state:
            for key, value in changes:
                send(self._state_topic, value, key, 0)
            self._writer.commit(self._member, [TopicPartition(settings.points_topic, *at) for at in offsets.items()])
        else:
            self._writer.commit()
        self._offsets = offsets

    def _tend(self, pipeline: ArrivalPipeline, intake: PointIntake) -> None:
        now = time.monotonic()
        self._metrics.lag.set(intake.lag)
        if now - self._counted_at >= _COUNT_EVERY_S:
            self._counted_at = now
            self._metrics.count_state(pipeline.predictor)
        if now - self._pruned_at >= _PRUNE_EVERY_S:
            self._pruned_at = now
            pipeline.predictor.drop_old_history()

    def _count_unusable(self, pipeline: ArrivalPipeline, intake: PointIntake) -> None:
        intake.unusable.update({drop.name.lower(): count for drop, count in pipeline.drops.items()})
        for reason, count in intake.unusable.items():
            self._metrics.unusable.labels(reason).inc(count)
            if reason not in self._problems_logged:
                self._problems_logged.add(reason)
                _log.warning("Some points are of no use (%s). %sunusable_points_total counts them.", reason, PREFIX)
        intake.unusable.clear()
        pipeline.drops.clear()
