"""Keeping a worker's queries equal to those in the queries topic."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from functools import partial

from trackmatch.errors import UserError
from trackmatch.kafka.background import in_background
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.queries import QueryChange, QueryReader, apply_changes
from trackmatch.kafka.registration import finish_removals
from trackmatch.pipeline import Pipeline

_SLICE_S = 0.5
_RETRY_REMOVALS_S = 60.0

_log = logging.getLogger(__name__)


def apply_queries(pipeline: Pipeline, changes: Iterable[QueryChange]) -> int:
    """Return how many were bad."""
    refused = apply_changes(changes, pipeline.register, pipeline.matcher.remove)
    for name, fault in refused:
        _log.error("Query %.300r is not in use: %.600r", name, fault)
    return len(refused)


class QueryUpdater:
    """Applies a long run of changes half a second at a time, so that the worker goes on committing."""

    def __init__(self, cluster: Cluster, reader: QueryReader, pipeline: Pipeline) -> None:
        self._cluster, self._reader, self._pipeline = cluster, reader, pipeline
        self.pending = deque[QueryChange]()
        self._removals: Future[None] | None = None
        self._next_removals = -math.inf

    def load(self) -> int:
        """Apply all that the topic holds. Return how many queries were bad."""
        return apply_queries(self._pipeline, self._reader.load().values())

    def update(self) -> int | None:
        """Apply some changes. Return how many queries were bad, or None if there was no change."""
        self.pending = self.pending or deque(self._reader.changes())
        return apply_queries(self._pipeline, self._slice()) if self.pending else None

    def finish_removals(self, now: float) -> None:
        """Start `finish_removals` in the background if it is needed. One worker of a group calls this now and then."""
        if now >= self._next_removals and self._reader.half_removed and (not self._removals or self._removals.done()):
            self._next_removals = now + _RETRY_REMOVALS_S
            self._removals = in_background(partial(_finish_removals, self._cluster))

    def _slice(self) -> Iterable[QueryChange]:
        deadline = time.monotonic() + _SLICE_S
        while self.pending and time.monotonic() < deadline:
            yield self.pending.popleft()


def _finish_removals(cluster: Cluster) -> None:
    try:
        finish_removals(cluster, cluster.settings.group)
    except UserError as error:
        _log.warning(
            "A removed query still has a value on another partition, and would come back after delete.retention.ms. "
            "Any `trackmatch queries` command that changes the topic removes that value. This worker %s.",
            error,
        )
