"""The topics that release 0.1.0 wrote, opened on real Kafka."""

import gzip

import msgspec
import pytest

from tests.broker import Sandbox
from tests.worker.deployment import Deployment, by_object
from tests.worker.stored_sample import FOLDER


def of_type(messages, kind, *fields):
    chosen = [message for message in messages if message["type"] == kind]
    return by_object({name: message[name] for name in ("id", *fields)} for message in chosen)


def within_rounding(message):
    """Searches now round the queries differently, which can change a last digit."""
    digits = {"distance_m": 0.011, "similarity": 0.00011}
    matches = [
        match | {name: pytest.approx(match[name], abs=most) for name, most in digits.items()}
        for match in message.get("matches", [])
    ]
    return message | {"matches": matches}


def test_trips_under_way_in_the_first_release_go_on_as_they_would_have(broker, tmp_path):
    sample = msgspec.msgpack.decode(gzip.decompress((FOLDER / "release-0.1.0-in-mid-trip.msgpack.gz").read_bytes()))
    kafka = Sandbox(broker, prefix="trackmatch", group="trackmatch")  # the log names its group and points topic
    with Deployment(kafka, tmp_path) as deployment:
        settings = deployment.prepare(partitions=1, routes=[]).settings
        kafka.write(settings.queries_topic, sample["queries"].items())
        kafka.write(settings.state_topic, sample["state"].items())
        deployment.send([("read", "already")] * sample["offset"] + sample["later_points"])
        deployment.move_offset(sample["offset"], "0")
        worker = deployment.start().ready()
        deployment.drain()
        worker.stop()
        messages, rejects = deployment.messages(), deployment.rejects()
    for topic in settings.points_topic, settings.queries_topic, settings.state_topic, settings.matches_topic:
        kafka.delete(topic)

    expected = [within_rounding(one) if one["type"] == "live" else one for one in sample["later_messages"]]
    assert "afresh" not in worker.log
    assert sorted(rejects) == sorted(map(tuple, sample["later_rejects"]))
    # Reports without matches are now also published during a detour, which 0.1.0 did not do.
    reported = {(message["id"], message["time"]) for message in expected if message["type"] == "live"}
    messages = [
        one for one in messages if one["type"] != "live" or one["matches"] or (one["id"], one["time"]) in reported
    ]
    for kind, *fields in ("live", "time", "matches"), ("trip", "time", "started", "length_m", "matches"):
        assert of_type(messages, kind, *fields) == of_type(expected, kind, *fields) != {}
    assert of_type(messages, "completed", "query") == of_type(expected, "completed", "query") != {}
    starts = [of_type(found, "completed", "started") for found in (messages, expected)]
    for name, completions in starts[0].items():
        assert [one["started"] for one in completions] == pytest.approx(
            [one["started"] for one in starts[1][name]], abs=5
        )
