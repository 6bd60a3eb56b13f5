"""The worker's loop: read and match for one commit interval, then commit the results in one transaction."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from threading import Event

from stream_core.messages import Message
from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.codecs import RegistryUnavailableError, message_encoder
from trackmatch.kafka.queries import QueryReader
from trackmatch.kafka.topic_monitor import TopicMonitor
from trackmatch.kafka.writer import AbortedError, FencedError
from trackmatch.monitoring import LoopHealth, MonitoringServer
from trackmatch.pipeline import compile_matcher
from trackmatch.settings import Settings
from trackmatch.worker.batch_size import BatchSize
from trackmatch.worker.group.committing import Committer
from trackmatch.worker.group.lag import LagMonitor
from trackmatch.worker.group.partitions import Partitions
from trackmatch.worker.group.peers import GroupOffsets, RepublishingMonitor, SettingsMonitor
from trackmatch.worker.metrics.worker import Metrics
from trackmatch.worker.processing.processor import Processor
from trackmatch.worker.query_updates import QueryUpdater
from trackmatch.worker.reporting import Reporter
from trackmatch.worker.startup import prepare_topics, register_routes_file
from trackmatch.worker.state.frames import FIRST_KEY
from trackmatch.worker.state.log_writer import compile_logs

_log = logging.getLogger(__name__)


class Worker:
    """Serves its metrics from the moment it is made. Call `run` once; it returns after `stop` or raises UserError."""

    def __init__(self, settings: Settings) -> None:
        self.ready = Event()
        """Set while it has joined its group, has nothing to restore, and lacks no schema."""
        self._settings, self._metrics, self._processor = settings, Metrics(), Processor(settings)
        self._is_stopping = False
        self._committer: Committer | None = None
        self._health = LoopHealth(self.ready.is_set)
        self._reporter = Reporter(self._processor, self._metrics, settings)
        self._batch_size, self._has_work_left = BatchSize(), False
        self._searches = 0
        self._reads: list[tuple[float, int]] = []  # when each uncommitted batch was asked for, and its size
        checks = self._health.checks(self._metrics.registry)
        self._server = MonitoringServer(settings.metrics_host, settings.metrics_port, self._metrics.registry, checks)
        self.metrics_url = self._server.url

    @property
    def is_starting(self) -> bool:
        """Whether it has yet to join its group, and so has nothing to commit or leave."""
        return self._committer is None

    def stop(self) -> None:
        """Commit what has been read, and leave the group. Any thread or signal handler may call this."""
        self._is_stopping = True
        if self._committer:
            self._committer.hurry()

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._server.stop)
            self._start(stack)
            stack.callback(self.ready.clear)
            while not self._is_stopping:
                self._turn()

    def _start(self, stack: ExitStack) -> None:
        settings = self._settings
        cluster = Cluster(settings)
        _log.info("Metrics are at %s/metrics.", self.metrics_url)
        count = prepare_topics(cluster)
        topics = settings.points_topic, settings.matches_topic, settings.rejects_topic, settings.state_topic
        self._monitor = TopicMonitor(cluster, topics)
        self._processor.encode = message_encoder(settings, settings.matches_topic, Message)
        compile_matcher(_log.info)
        compile_logs()
        if settings.routes:
            register_routes_file(cluster, settings.routes)
        self._queries = QueryUpdater(cluster, stack.enter_context(QueryReader(cluster)), self._processor.pipeline)
        self._reporter.note_query_changes(self._queries.load())
        self._reporter.update(time.monotonic())
        _log.info("Loaded %d queries. Joining group %s.", self._metrics.matcher.census.queries, settings.group)
        self._committer = Committer(cluster)
        offsets = stack.enter_context(closing(GroupOffsets(cluster, count)))
        self._republishing = RepublishingMonitor(cluster, offsets)
        self._peer_settings = SettingsMonitor(cluster, offsets)
        partitions = Partitions(cluster, count, self._processor, self._metrics, self._commit, self.ready)
        self._partitions, self._lag = stack.enter_context(closing(partitions)), LagMonitor(cluster)

    def _turn(self) -> None:
        deadline, processor = time.monotonic() + self._settings.commit_interval, self._processor
        self._monitor.check()
        self._health.note_turn(self._monitor.has_contact)
        self._metrics.broker_contact.set(self._monitor.has_contact)
        self._transact(lambda committer: committer.repeat_abort(self._partitions))
        self._partitions.restore_until(deadline)
        while True:
            self._read(0 if self._has_work_left else max(deadline - time.monotonic(), 0))
            self._catch_up()
            if (now := time.monotonic()) >= deadline - 0.001:  # the client counts whole milliseconds
                break
        if reading := self._lag.read(processor.offsets, now):
            processor.pass_time(reading.caught_up, reading.seconds, now)
            self._partitions.log_ends |= reading.log_ends
            self._metrics.matcher.lags = reading.lags
            self._metrics.disagreement.set(self._peer_settings.disagree(processor.offsets))
            self._reporter.update(now)
            if 0 in processor.offsets:
                self._queries.finish_removals(now)
        self._commit()

    def _read(self, timeout_s: float) -> None:
        asked_at = time.monotonic()
        records, tags, offsets = self._partitions.read(self._batch_size.fixes, timeout_s)
        # After the points, so that a query registered before they were sent has had the most time to arrive.
        if (bad := self._queries.update()) is not None:
            self._reporter.note_query_changes(bad)
        if not records:
            self._processor.skip_to(offsets)
            return
        try:
            self._timed(lambda: self._processor.take(records, tags, offsets, time.monotonic()))
        except RegistryUnavailableError:
            self._partitions.put_back(offsets)
        else:
            self._reads.append((asked_at, len(records)))

    def _catch_up(self) -> None:
        """Do one batch each of the work that no new record causes: fixes that have waited, and silent trips."""
        processor, now, most = self._processor, time.monotonic(), self._batch_size.fixes
        complete_until = -math.inf
        if processor.awaits_republishing:
            complete_until = self._republishing.complete_until(processor.offsets, now)
        released = self._timed(lambda: processor.end_waits(now, complete_until, most))
        self._has_work_left = most in (released, processor.end_silent_trips(most)) or bool(self._queries.pending)

    def _timed(self, match: Callable[[], int]) -> int:
        """Run a step that returns how many fixes it handled, and size the next batch by its cost."""
        matcher, started = self._processor.pipeline.matcher, time.thread_time()
        if fixes := match():
            searches = int(matcher.counts["searches"])
            self._batch_size.note(fixes, searches - self._searches, time.thread_time() - started)
            self._searches = searches
        return fixes

    def _commit(self) -> None:
        partitions, reads, self._reads = self._partitions, self._reads, []
        if not self._committer or not (outcome := self._processor.flush()):
            return
        for frame in outcome.frames:
            if frame.key == FIRST_KEY:
                partitions.log_starts[frame.partition] = partitions.log_ends[frame.partition]
        if not self._transact(lambda committer: committer.commit(outcome, partitions)):
            return
        self._reporter.note_commit(outcome)
        if reads:
            self._metrics.latency.observe([time.monotonic() - at for at, _ in reads], [size for _, size in reads])

    def _transact(self, transaction: Callable[[Committer], None]) -> bool:
        """Return whether it went through."""
        try:
            if self._committer:
                transaction(self._committer)
                return True
        except (AbortedError, FencedError) as error:
            _log.warning("A transaction was undone, so its points will be read again: %s", error)
            self._metrics.aborts.inc()
            self._partitions.rewind()
        except UserError as error:
            if not self._is_stopping:
                raise
            _log.warning("Stopping without a last commit, so its points will be read again: %s", error)
            self._committer = None  # a later commit would move the offsets past these points
        return False
