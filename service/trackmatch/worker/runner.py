"""The worker's loop: read for one commit interval, then commit all that came of it."""

import logging
import time
from contextlib import ExitStack, closing
from threading import Event

from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.queries import QueryReader
from trackmatch.kafka.topic_monitor import TopicMonitor
from trackmatch.kafka.writer import AbortedError, FencedError
from trackmatch.monitoring import LoopHealth, MonitoringServer
from trackmatch.pipeline import SWAPPED, compile_matcher
from trackmatch.settings import Settings
from trackmatch.worker.group.committing import Committer
from trackmatch.worker.group.lag import LagMonitor
from trackmatch.worker.group.partitions import Partitions
from trackmatch.worker.metrics.worker import Metrics
from trackmatch.worker.processing.processor import Processor
from trackmatch.worker.startup import apply_queries, prepare_topics, register_routes_file
from trackmatch.worker.state.delta import compile_deltas
from trackmatch.worker.state.frames import FIRST_KEY

_SUMMARY_SHARE = 1 / 200  # of the time, at most
_SPLIT_WARNING_S = 60.0

_log = logging.getLogger(__name__)


class Worker:
    """Serves its metrics from the moment it is made. Call `run` once; it returns after `stop` or raises UserError."""

    def __init__(self, settings: Settings) -> None:
        self.ready = Event()
        """Set while it has joined its group and has nothing to restore."""
        self._settings, self._metrics, self._processor = settings, Metrics(), Processor(settings)
        self._is_stopping = False
        self._committer: Committer | None = None
        self._health = LoopHealth(self.ready.is_set)
        self._next_census = self._next_split_warning = 0.0
        self._looked_swapped = False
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
        compile_matcher(_log.info)
        compile_deltas()
        if settings.routes:
            register_routes_file(cluster, settings.routes)
        self._queries = stack.enter_context(QueryReader(cluster))
        self._metrics.bad_queries.inc(apply_queries(self._processor.pipeline, self._queries.load().values()))
        self._update_gauges(time.monotonic())
        _log.info("Loaded %d queries. Joining group %s.", self._metrics.matcher.census.queries, settings.group)
        self._committer = Committer(cluster)
        partitions = Partitions(cluster, count, self._processor, self._metrics, self._commit, self.ready)
        self._partitions, self._lag = stack.enter_context(closing(partitions)), LagMonitor(cluster, partitions.consumer)

    def _turn(self) -> None:
        deadline = time.monotonic() + self._settings.commit_interval
        self._monitor.check()
        self._health.note_turn(self._monitor.has_contact)
        self._partitions.restore_until(deadline)
        while True:
            self._read(max(deadline - time.monotonic(), 0))
            if (now := time.monotonic()) >= deadline - 0.001:  # the client counts whole milliseconds
                break
        self._processor.end_waits(now)
        if reading := self._lag.read(self._processor.offsets, now):
            # A transaction's marker that was left unread would count as a lost record once retention deleted it.
            self._processor.skip_to(reading.caught_up)
            self._processor.pass_time(list(reading.caught_up), reading.seconds)
            self._partitions.log_ends |= reading.log_ends
            self._metrics.matcher.lags = reading.lags
            self._update_gauges(now)
        self._commit()

    def _read(self, timeout_s: float) -> None:
        asked_at = time.monotonic()
        records, tags, offsets = self._partitions.read(timeout_s)
        # After the points, so that a query registered before they were sent has had the most time to arrive.
        if changes := self._queries.changes():
            self._metrics.bad_queries.inc(apply_queries(self._processor.pipeline, changes))
            self._next_census = 0.0
        if records:
            self._processor.take(records, tags, offsets, time.monotonic())
            self._reads.append((asked_at, len(records)))

    def _commit(self) -> None:
        partitions, reads, self._reads = self._partitions, self._reads, []
        if not self._committer or not (outcome := self._processor.flush()):
            return
        for frame in outcome.frames:
            if frame.key == FIRST_KEY:
                partitions.log_starts[frame.partition] = partitions.log_ends[frame.partition]
        try:
            self._committer.commit(outcome, partitions)
        except (AbortedError, FencedError) as error:
            _log.warning("A transaction was undone, so its points will be read again: %s", error)
            self._metrics.aborts.inc()
            partitions.rewind()
            return
        except UserError as error:
            if not self._is_stopping:
                raise
            _log.warning("Stopping without a last commit, so its points will be read again: %s", error)
            return
        self._metrics.count_commit(outcome)
        if reads:
            self._metrics.latency.observe([time.monotonic() - at for at, _ in reads], [size for _, size in reads])

    def _update_gauges(self, now: float) -> None:
        pipeline, owners, metrics = self._processor.pipeline, self._processor.owners, self._metrics
        metrics.matcher.work = pipeline.matcher.counts
        if now >= self._next_census:
            started = time.thread_time()
            metrics.matcher.census = pipeline.matcher.census()
            self._next_census = now + (time.thread_time() - started) / _SUMMARY_SHARE
        if pipeline.looks_swapped and not self._looked_swapped:
            _log.warning("It seems that %s.", SWAPPED)
        self._looked_swapped = pipeline.looks_swapped
        metrics.swapped.set(pipeline.looks_swapped)
        if owners.splits and now >= self._next_split_warning:
            _log.warning(
                "%d objects are on two partitions, as two tracks each: give each object one key.", owners.splits
            )
            metrics.split_objects.inc(owners.splits)
            owners.splits, self._next_split_warning = 0, now + _SPLIT_WARNING_S
