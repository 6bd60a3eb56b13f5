"""The town's traffic, with wild fixes and unreadable records in it."""

import threading
from contextlib import contextmanager

import numpy as np
from confluent_kafka import Producer

from trackmatch.demo.town import town_routes
from trackmatch.demo.traffic import Traffic
from trackmatch.kafka.points import encode_points


class Feed:
    """Remembers the `values` of the fixes that it has given out, and the `rejects` that they should cause."""

    def __init__(self, vehicles=40, seed=0, wild_share=0.01):
        self.values, self.rejects = [], []
        self._traffic, self._random = Traffic(town_routes(), vehicles, seed=seed), np.random.default_rng(seed)
        self._wild_share, self.is_paused = wild_share, False
        self._ages = np.zeros(vehicles)  # fixes since each one's trip began or its last wild fix

    def ticks(self, count, *, last=False):
        """Keys and values for `count` fixes of each vehicle. If they are the `last`, every trip ends."""
        records = []
        for tick in range(count):
            points = self._traffic.advance(5.0)
            points.end[:] |= last and tick == count - 1
            is_wild = (self._random.random(len(self._ages)) < self._wild_share) & (self._ages >= 2) & ~points.end
            points.first[is_wild] += 4.0
            self._ages = np.where(is_wild | points.end, 0, self._ages + 1)
            values, junk = encode_points(points), b"junk at %d" % self._traffic.time
            self.values += values
            self.rejects += [("malformed", junk), *(("wild", values[row]) for row in np.flatnonzero(is_wild))]
            records += [*zip(points.ids, values, strict=True), (str(self._random.choice(points.ids)), junk)]
        return records

    @contextmanager
    def paused(self, is_paused=True):
        self.is_paused = is_paused
        yield
        self.is_paused = False

    @contextmanager
    def flowing(self, settings, ticks_per_second=20):
        """Publish steadily from a thread, and at last end every trip."""
        client = {"bootstrap.servers": settings.bootstrap, "enable.idempotence": True, "log_level": 0}
        client |= {"partitioner": "murmur2_random", "reconnect.backoff.max.ms": 500, "queue.buffering.max.messages": 0}
        producer, done = Producer(client), threading.Event()

        def publish(records):
            for key, value in records:
                producer.produce(settings.points_topic, value, key)
            producer.poll(0)

        def flow():
            while not done.wait(1 / ticks_per_second):
                publish([] if self.is_paused else self.ticks(1))

        (thread := threading.Thread(target=flow)).start()
        try:
            yield self
        finally:
            done.set()
            thread.join()
        publish(self.ticks(30, last=True))
        assert producer.flush(120) == 0
