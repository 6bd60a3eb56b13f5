"""Real worker processes on a real broker, and the offline answer to hold them against."""

import json
import re
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from collections import defaultdict
from contextlib import closing, contextmanager

from confluent_kafka import Consumer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from tests.broker import answer, committed, eventually, partitions_of
from trackmatch.demo.town import town_routes
from trackmatch.queries import encode_query

# For workers that are killed or frozen. Others keep the defaults, which a busy machine does not outlast by chance.
HASTY = {"session.timeout.ms": 2000, "heartbeat.interval.ms": 200, "transaction.timeout.ms": 4000}
PATIENT = {"session.timeout.ms": 60_000, "transaction.timeout.ms": 60_000}  # for tests that count aborts


class Process:
    """`trackmatch run`. Its output goes to `log`."""

    def __init__(self, sandbox, log, program=("-m", "trackmatch"), client=None, **settings):
        settings = {"metrics_port": 0, **settings, "kafka": (client or {}) | settings.get("kafka", {})}
        self._log = log
        with log.open("w") as file:
            command = [sys.executable, *program, "run"]
            self.process = subprocess.Popen(command, env=sandbox.environment(**settings), stdout=file, stderr=file)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        """The status and the text, or 0 before it serves."""
        assert self.process.poll() is None, self.log
        if not (url := re.search(r"(http://\S+)/metrics", self.log)):
            return 0, ""
        try:
            with urllib.request.urlopen(url[1] + path, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""

    def is_ready(self):
        return self.get("/readyz")[0] == 200

    def ready(self):
        eventually(self.is_ready, 240)
        return self

    def samples(self, name):
        name = name if name.startswith("process_") else f"trackmatch_{name}"
        families = text_string_to_metric_families(self.get("/metrics")[1])
        return [sample for family in families for sample in family.samples if sample.name == name]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        return sum(sample.value for sample in self.samples(name) if labels.items() <= sample.labels.items())

    def commits(self, count=3):
        """Wait until it has committed this many more transactions."""
        wanted = self.ready().metric("commits_total") + count
        eventually(lambda: self.metric("commits_total") >= wanted, 120)
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)

    def refusal(self):
        """The line that it stops with."""
        assert self.process.wait(240) == 1, self.log
        assert "Traceback" not in self.log, self.log
        return self.log.splitlines()[-1]


class Deployment:
    """A sandbox and the workers in it. Leaving it kills those that are left."""

    def __init__(self, kafka, folder):
        self.kafka, self.settings, self.folder, self.workers = kafka, kafka.settings, folder, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.workers:
            worker.kill()

    def prepare(self, partitions=4, routes=None, state_config=None, only_on=None):
        """Make the topics, and register the town's routes or others. The state and matches can be `only_on` a node."""
        settings, compact = self.settings, {"cleanup.policy": "compact"}
        self.routes = town_routes() if routes is None else routes
        self.kafka.create(settings.points_topic, partitions, {"retention.ms": "-1"})
        self.kafka.create(settings.state_topic, partitions, compact | (state_config or {}), only_on)
        self.kafka.create(settings.queries_topic, 1, compact)
        self.kafka.create(settings.matches_topic, 2, only_on=only_on)
        self.kafka.create(settings.rejects_topic, 1)
        self.register(self.routes)
        return self

    def register(self, routes):
        self.kafka.write(self.settings.queries_topic, [(route.id, encode_query(route)) for route in routes])

    def start(self, **settings):
        self.workers.append(Process(self.kafka, self.folder / f"worker{len(self.workers)}.log", **settings))
        return self.workers[-1]

    def start_faulty(self, faults, **settings):
        """A worker that suffers these faults, as tests/worker/faulty.py describes."""
        return self.start(program=("-m", "tests.worker.faulty", ",".join(faults)), **settings)

    def send(self, records, **options):
        self.kafka.write(self.settings.points_topic, records, **options)

    def observer(self, **more):
        """A consumer that can read and set the group's offsets, and does not join it."""
        client = {"bootstrap.servers": self.settings.bootstrap, "group.id": self.settings.group, "log_level": 0}
        return closing(Consumer(client | {"enable.auto.commit": False, "reconnect.backoff.max.ms": 500} | more))

    def drain(self, timeout_s=120):
        """Wait until the group has committed every record of the points topic."""
        topic = self.settings.points_topic
        with self.observer() as consumer:
            places = [TopicPartition(topic, n) for n in partitions_of(consumer, topic)]
            ranges = answer(lambda: {at.partition: consumer.get_watermark_offsets(at, 10) for at in places})
            ends = {n: high for n, (low, high) in ranges.items() if low < high}
            eventually(lambda: all(committed(consumer, topic, n).offset >= end for n, end in ends.items()), timeout_s)

    def move_offset(self, offset, *note):
        """Set the group's offset in the first partition of points, once its last worker has left."""
        offsets = [TopicPartition(self.settings.points_topic, 0, offset, *note)]
        with self.observer() as consumer:
            answer(lambda: consumer.commit(offsets=offsets, asynchronous=False))

    def messages(self, kind=None):
        return [found for found in self.kafka.read_json(self.settings.matches_topic) if kind in (None, found["type"])]

    def rejects(self):
        """Each one's reason and value."""
        records = self.kafka.read(self.settings.rejects_topic)
        return [(dict(record.headers())["reason"].decode(), record.value()) for record in records]

    def offline(self, values):
        """What `trackmatch match` says of these points."""
        features = [json.loads(encode_query(route)) | {"id": route.id} for route in self.routes]
        routes, points = self.folder / "routes.geojson", self.folder / "points.jsonl"
        routes.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        points.write_bytes(b"\n".join(values))
        return match_files(routes, points)

    def check(self, feed):
        """Nothing is lost, repeated or different, in the matches or the rejects. Returns the number of messages."""
        expected = self.offline(feed.values)
        assert {message["type"] for message in expected} >= {"live", "verdict", "trip"}
        self.drain()
        assert by_object(self.messages()) == by_object(expected), "messages were lost, repeated or changed"
        assert sorted(self.rejects()) == sorted(feed.rejects), "rejects were lost, repeated or changed"
        return len(expected)


def match_files(routes, points, *flags):
    command = [sys.executable, "-m", "trackmatch", "match", "--queries", routes, "--points", points, *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def by_object(messages):
    grouped = defaultdict(list)
    for message in messages:
        grouped[message["id"]].append(message)
    return grouped
