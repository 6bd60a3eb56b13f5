"""Keeping a worker's gauges up to date, and logging what its operator should know."""

import logging
import time
from collections import Counter

from stream_core.stages.moves import Symptom
from trackmatch.diagnoses import advice
from trackmatch.kafka.rejects import Reason
from trackmatch.pipeline import SWAPPED
from trackmatch.settings import Settings
from trackmatch.wording import counted
from trackmatch.worker.metrics.worker import Metrics
from trackmatch.worker.processing.outcome import Outcome
from trackmatch.worker.processing.processor import Processor

_CENSUS_SHARE = 1 / 200  # of the time, at most
_WARN_EVERY_S = 60.0

_log = logging.getLogger(__name__)


class Reporter:
    def __init__(self, processor: Processor, metrics: Metrics, settings: Settings) -> None:
        self._processor, self._metrics, self._settings = processor, metrics, settings
        self._next_census = self._next_split_warning = self._next_reject_warning = self._next_advice = 0.0
        self._looked_swapped = False
        self._unlogged_rejects, self._unlogged_symptoms = Counter[Reason](), Counter[Symptom]()

    def note_commit(self, outcome: Outcome) -> None:
        self._metrics.count_commit(outcome)
        self._unlogged_rejects += outcome.reasons
        self._unlogged_symptoms += outcome.symptoms

    def note_query_changes(self, bad: int) -> None:
        self._metrics.bad_queries.inc(bad)
        self._next_census = 0.0

    def update(self, now: float) -> None:
        pipeline, metrics = self._processor.pipeline, self._metrics
        metrics.matcher.work = pipeline.matcher.counts
        metrics.waiting.set(self._processor.waiting)
        if now >= self._next_census:
            started = time.thread_time()
            metrics.matcher.census = pipeline.matcher.census()
            self._next_census = now + (time.thread_time() - started) / _CENSUS_SHARE
        if pipeline.looks_swapped and not self._looked_swapped:
            _log.warning("It seems that %s.", SWAPPED)
        self._looked_swapped = pipeline.looks_swapped
        metrics.swapped.set(pipeline.looks_swapped)
        self._warn_of_splits(now)
        self._warn_of_rejects(now)
        self._advise(now)

    def _advise(self, now: float) -> None:
        if self._unlogged_symptoms and now >= self._next_advice:
            for symptom, count in self._unlogged_symptoms.items():
                objects, cause = counted(count, "object"), advice(symptom, self._settings)
                _log.warning("Fixes of %s are being dropped because %s.", objects, cause)
            self._unlogged_symptoms, self._next_advice = Counter(), now + _WARN_EVERY_S

    def _warn_of_splits(self, now: float) -> None:
        owners = self._processor.owners
        if owners.splits and now >= self._next_split_warning:
            _log.warning(
                "%d objects are on two partitions, as two tracks each: give each object one key.", owners.splits
            )
            self._metrics.split_objects.inc(owners.splits)
            owners.splits, self._next_split_warning = 0, now + _WARN_EVERY_S

    def _warn_of_rejects(self, now: float) -> None:
        if self._unlogged_rejects and now >= self._next_reject_warning:
            counts = ", ".join(f"{count:,} {reason}" for reason, count in self._unlogged_rejects.most_common())
            _log.warning("Records sent to %s: %s.", self._settings.rejects_topic, counts)
            self._unlogged_rejects, self._next_reject_warning = Counter(), now + _WARN_EVERY_S
