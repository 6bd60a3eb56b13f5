import json
import subprocess
from collections import defaultdict

from tests.broker import eventually
from tests.shared_data import DATA, needs_real_data
from trackmatch.demo.embedded import is_worked_off, running
from trackmatch.kafka.cluster import Cluster
from trackmatch.worker.runner import Worker


def live_reports(result):
    assert result.exit_code == 0, result.stderr
    by_object = defaultdict(list)
    for message in map(json.loads, result.stdout.splitlines()):
        if message["type"] == "live":
            by_object[message["id"]].append(message)
    return by_object


@needs_real_data
def test_austin_over_kafka_gives_what_match_prints(kafka):
    routes, points = DATA / "austin_bus" / "routes.csv.gz", DATA / "austin_bus" / "points.csv.gz"
    expected = live_reports(kafka.invoke("match", "--queries", routes, "--points", points))
    assert kafka.invoke("queries", "add", routes).exit_code == 0
    with running(Worker(kafka.settings_with(metrics_port=0))):
        assert kafka.invoke("publish", points).exit_code == 0
        cluster = Cluster(kafka.settings)
        eventually(lambda: is_worked_off(cluster), 180)
    assert len(expected) > 1700
    assert live_reports(kafka.invoke("watch", "--no-follow")) == expected


def test_the_demo_sends_its_town_to_another_broker(kafka):
    kafka.create(kafka.settings.points_topic)
    with kafka.start("demo", "--traffic-only", "--vehicles", "3", stderr=subprocess.DEVNULL) as demo:
        try:
            eventually(lambda: len({record.key() for record in kafka.read(kafka.settings.points_topic)}) == 4)
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert len(kafka.read(kafka.settings.queries_topic)) == 11
