"""The worker's processor with lists in place of Kafka."""

import json
import math
from collections import defaultdict

import numpy as np
from confluent_kafka import Message

from trackmatch.queries import Query
from trackmatch.settings import Settings
from trackmatch.worker.processing.batch import tags_of
from trackmatch.worker.processing.processor import Processor

START = 1_700_000_000
NORTH = Query("north", np.array([[8.0, 47.0], [8.0, 47.03]]))  # 3.3 km


def fix(name, number, **changes):
    """The key and value of a fix on NORTH. They are 111 m and 10 s apart."""
    point = {"id": name, "time": START + 10 * number, "lat": round(47 + number / 1000, 6), "lon": 8.0} | changes
    return name, json.dumps(point).encode()


def drive(name, numbers):
    return [fix(name, number) for number in numbers]


def record(key, value, partition=0, offset=0, timestamp=1000 * START, headers=None):
    key = key.encode() if isinstance(key, str) else key
    return Message("points", partition, offset, key, value, headers=headers, timestamp=(1, timestamp))


class MemoryWorker:
    """`topic` is the state topic as compaction leaves it: for each partition, the last value of each key, in order."""

    def __init__(self, routes=(NORTH,), partitions=2, **settings):
        self.routes, self.settings, self.now = routes, Settings(**settings), 0.0
        self.topic = {partition: {} for partition in range(partitions)}
        self.messages, self.rejects, self.rekeyed, self.frames = [], [], [], []
        self._offsets = defaultdict(int)
        self.restart()

    def restart(self, **changes):
        """A new worker takes over."""
        self.settings = Settings(**self.settings.model_dump(exclude_unset=True) | changes)
        self.step = Processor(self.settings)
        for route in self.routes:
            self.step.pipeline.register(route)
        for partition, log in self.topic.items():
            stored = self.step.read_log(list(log.values())) if log else None
            self._offsets[partition] = stored.offset if stored else 0
            self.step.adopt(partition, self._offsets[partition], stored, len(log), self.now)

    def take(self, pairs, partition=0, **options):
        first = self._offsets[partition]
        records = [record(*pair, partition, first + row, **options) for row, pair in enumerate(pairs)]
        self._offsets[partition] += len(records)
        self.step.take(records, tags_of(records), {partition: self._offsets[partition]}, self.now)

    def send(self, pairs, partition=0):
        self.take(pairs, partition)
        self.commit()

    def wait(self, seconds, caught_up=None, complete_until=math.inf):
        self.now += seconds
        self.step.end_waits(self.now, complete_until, 10**9)
        self.step.pass_time(list(self.topic) if caught_up is None else caught_up, seconds, self.now)
        self.step.end_silent_trips(10**9)
        self.commit()

    def commit(self):
        if not (outcome := self.step.flush()):
            return
        self.messages += map(json.loads, outcome.matches)
        self.rejects += [(dict(reject.headers), reject.value) for reject in outcome.rejects]
        self.rekeyed += outcome.rekeyed
        self.frames += outcome.frames
        for partition, key, value in outcome.frames:
            self.topic[partition].pop(key, None)
            if value is not None:
                self.topic[partition][key] = value

    def of_type(self, kind):
        return [message for message in self.messages if message["type"] == kind]

    def reasons(self):
        return [(headers["reason"], value) for headers, value in self.rejects]
