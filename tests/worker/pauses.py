"""Measuring how long a partition goes without a commit while points flow."""

import threading
import time
from contextlib import contextmanager, suppress

from confluent_kafka import KafkaException, TopicPartition

from tests.broker import eventually


class PauseMeter:
    """Reads the group's offsets five times a second, within a `with` block."""

    def __init__(self, deployment, partitions):
        self.longest_s = 0.0
        self._deployment, self._done = deployment, threading.Event()
        self._offsets, self._moved_at = dict.fromkeys(range(partitions), -1), dict.fromkeys(range(partitions), 0.0)

    def __enter__(self):
        self._counting_since = time.monotonic()
        self._thread = threading.Thread(target=self._watch)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    @contextmanager
    def suspended(self):
        """The time within the block is no part of any pause."""
        self._counting_since = float("inf")
        yield
        self._counting_since = time.monotonic()

    def await_progress(self, unless=lambda: False):
        """Wait until every partition has had a commit that was not under way already."""
        since = time.monotonic() + 0.4
        eventually(lambda: min(self._moved_at.values()) > since or unless(), 240)

    def _watch(self):
        places = [TopicPartition(self._deployment.settings.points_topic, partition) for partition in self._offsets]
        with self._deployment.observer(**{"isolation.level": "read_uncommitted"}) as consumer:
            while not self._done.wait(0.2):
                pause_s = time.monotonic() - max(min(self._moved_at.values()), self._counting_since)
                self.longest_s = max(self.longest_s, pause_s)
                with suppress(KafkaException):
                    for place in consumer.committed(places, timeout=1):
                        if place.offset > self._offsets[place.partition]:
                            self._offsets[place.partition] = place.offset
                            self._moved_at[place.partition] = time.monotonic()
