"""The arrivals stage on a real broker, held against the same fixes run in one go."""

import msgspec
import numpy as np
import pytest

from tests.arrivals.process import ArrivalsProcess
from tests.arrivals.town import EAST, WEST, arrivals, at, drive, eta_at, in_time_order, predict, route, trip, write_feed
from tests.broker import eventually
from trackmatch.arrivals.messages import ArrivalMessage, Eta
from trackmatch.arrivals.service import ArrivalService
from trackmatch.demo.embedded import embedded_broker, running
from trackmatch.errors import UserError
from trackmatch.kafka.cluster import Cluster
from trackmatch.kafka.tail import TopicReader
from trackmatch.kafka.writer import AbortedError, Writer
from trackmatch.queries import encode_query
from trackmatch.settings import Settings

T = at("08:00")
LINE = route("line", EAST, {"a": (2000, 0), "b": (4000, 0), "c": (6000, 0)})


def send(kafka, fixes):
    kafka.write(kafka.settings.points_topic, [(fix["id"], fix) for fix in fixes])


def published(kafka):
    return [msgspec.json.decode(r.value(), type=ArrivalMessage) for r in kafka.read(kafka.settings.arrivals_topic)]


def by_object(messages):
    return sorted(messages, key=lambda message: message.id)


def service(kafka, routes=(LINE,), **settings):
    return ArrivalService(kafka.settings_with(metrics_port=0, **settings), routes)


def await_arrivals(kafka, count):
    return eventually(lambda: len(arrivals(messages := published(kafka))) >= count and messages)


def test_each_arrival_is_published_once_across_kills(kafka, tmp_path):
    starts = [f"{8 + n // 6}:{n % 6}0" for n in range(24)]
    trips = [trip(f"out {start}", start, block_id=start) for start in starts]
    trips += [trip(f"back {start}", start[:-1] + "5", "west") for start in starts]
    random, feed, fixes = np.random.default_rng(0), write_feed(tmp_path, trips), []
    for n in range(22):
        start = T + 600 * n + random.uniform(0, 90)
        fixes += drive(f"bus{n}", EAST + WEST[1:], start, every=4, pauses={3000: random.uniform(0, 60), 6000: 240})
    fixes = in_time_order(fixes)
    kafka.create(kafka.settings.points_topic, 4)
    send(kafka, fixes[:3000])
    for first, end in ((3000, 5000), (5000, len(fixes))):
        with ArrivalsProcess(kafka, tmp_path / "log", "--queries", feed, commit_interval=0.01).ready() as process:
            eventually(lambda: process.metric("arrivals_fixes_total") > 0, 120)
        send(kafka, fixes[first:end])
    with ArrivalsProcess(kafka, tmp_path / "log", "--queries", feed).ready() as process:
        expected = arrivals(predict(feed, fixes))
        assert len(expected) == 22 * 12
        assert by_object(arrivals(await_arrivals(kafka, len(expected)))) == by_object(expected)
        eventually(lambda: process.metric("arrivals_etas_scored_total", horizon="3-6m", result="accurate") > 20)
        assert process.metric("arrivals_timetable_end_timestamp_seconds") == at("2100-01-01 00:00")
        process.stop()


def test_a_transaction_that_fails_is_done_again(kafka, monkeypatch):
    commit, failures = Writer.commit, []

    def fail_sometimes(writer, *arguments):
        if arguments and len(failures) < 2:
            failures.append(writer.producer.flush(30))
            writer.abort()
            raise AbortedError("as the test asked")
        commit(writer, *arguments)

    fixes = drive("van", EAST, T)
    with running(service(kafka)):
        send(kafka, fixes[:15])
        await_arrivals(kafka, 1)
        monkeypatch.setattr(Writer, "commit", fail_sometimes)
        send(kafka, fixes[15:])
        assert arrivals(await_arrivals(kafka, 3)) == arrivals(predict([LINE], fixes))
    assert len(failures) == 2


def test_what_was_learnt_survives_a_restart_and_a_change_of_settings(kafka):
    with running(service(kafka)):
        send(kafka, drive("first", EAST, T, pauses=dict.fromkeys(range(4200, 5800, 100), 20)))
        await_arrivals(kafka, 3)
    with pytest.raises(UserError, match="were written with window_samples"):
        service(kafka, window=500).run()
    with running(service(kafka, window=500, unusable_state="discard")):
        send(kafka, drive("second", EAST, T + 1200))
        messages = await_arrivals(kafka, 6)
    assert eta_at(messages, "second", T + 1300).stops[-1].time == pytest.approx(T + 1200 + 598 + 320, abs=50)
    assert arrivals(messages, "second")[0].headway_s == 1200


def test_a_second_process_takes_over_and_the_first_says_so(kafka):
    fixes = drive("van", EAST, T)
    with pytest.raises(UserError, match="has taken over"), running(service(kafka)) as first:
        send(kafka, fixes[:15])
        await_arrivals(kafka, 1)
        with running(service(kafka)):
            send(kafka, fixes[15:22])
            eventually(first.done)
            send(kafka, fixes[22:])
            assert arrivals(await_arrivals(kafka, 3)) == arrivals(predict([LINE], fixes))


def test_a_plan_from_the_topic_gets_etas_until_its_van_is_silent_and_then_forgotten(kafka):
    state = f"{kafka.settings.group}.arrivals.state"
    kafka.create(kafka.settings.queries_topic, config={"cleanup.policy": "compact"})
    kafka.write(
        kafka.settings.queries_topic, [("plan", encode_query(route("plan", EAST, objects=["van"]))), ("bad", "{")]
    )
    with running(service(kafka, routes=[], trip_gap=1.5)):
        kafka.write(kafka.settings.points_topic, [("van", "not a point")])
        send(kafka, drive("van", EAST, T, every=1)[:200])
        eventually(lambda: (messages := published(kafka)) and not messages[-1].stops)
        eventually(lambda: any(record.key()[:1] == b"v" and record.value() is None for record in kafka.read(state)))
    *_, last, withdrawal = published(kafka)
    assert last.stops[0].time == pytest.approx(T + 598, abs=3)
    assert withdrawal == Eta(id="van", time=T + 199, query="plan", stops=[])


def test_it_runs_on_the_embedded_broker():
    fixes, records = drive("van", EAST, T), []
    with embedded_broker() as address:
        cluster = Cluster(settings := Settings(bootstrap=address, metrics_port=0))
        with (
            running(ArrivalService(settings, [LINE])),
            TopicReader(cluster, settings.arrivals_topic, from_start=True) as reader,
        ):
            writer = Writer(cluster)
            for fix in fixes:
                writer.send(settings.points_topic, msgspec.json.encode(fix), "van")
            writer.commit()
            expected = list(map(msgspec.json.encode, predict([LINE], fixes)))
            eventually(lambda: records.extend(reader.poll(0.1)) or len(records) >= len(expected))
    assert [record.value() for record in records] == expected
