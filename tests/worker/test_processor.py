import json
import tracemalloc
import zlib

import numpy as np
import pytest

from stream_core.compiled.arrays import raw
from stream_core.state.records import FIX, MOST_SUSPECTS
from tests.worker.deployment import by_object, match_files
from tests.worker.feed import Feed
from tests.worker.memory_worker import NORTH, START, MemoryWorker, drive, fix
from trackmatch.demo.town import town_routes
from trackmatch.queries import Query, encode_query
from trackmatch.worker.metrics.worker import Metrics
from trackmatch.worker.processing import reorder
from trackmatch.worker.reporting import Reporter
from trackmatch.worker.state import frames, log_writer


def undisturbed(records, **settings):
    memory = MemoryWorker(**settings)
    memory.send(records)
    return memory.messages


@pytest.mark.parametrize("seed", range(3))
def test_restarts_change_nothing(seed, monkeypatch):
    monkeypatch.setattr(frames, "_PIECE_BYTES", 9000)
    monkeypatch.setattr(log_writer, "_LEAST_LOG_BYTES", 0)
    monkeypatch.setattr(log_writer, "_COMPARED_AT_ONCE", 7)
    feed, random, memory = Feed(20, seed), np.random.default_rng(seed), MemoryWorker(town_routes(), partitions=3)
    records, restarts = feed.ticks(300, last=True), 0
    for first in range(0, len(records), 50):
        for partition in memory.topic:
            memory.take(
                [r for r in records[first : first + 50] if zlib.crc32(r[0].encode()) % 3 == partition], partition
            )
        memory.commit()
        if random.random() < 0.05 or first % 1500 == 0:
            restarts += 1
            memory.routes = memory.routes[::-1]  # which numbers the queries differently
            memory.restart()
    assert by_object(memory.messages) == by_object(undisturbed(records, routes=town_routes()))
    assert {message["type"] for message in memory.messages} == {"live", "verdict", "completed", "trip"}
    assert sorted(memory.reasons()) == sorted(feed.rejects)
    assert sum(frame.key == b"0" for frame in memory.frames) > 3 * (restarts + 1)
    assert all(list(log) == [b"%d" % n for n in range(len(log))] for log in memory.topic.values())


def test_the_log_adds_up_to_the_saved_records_after_every_transaction():
    routes = [Query(f"{route.id} {copy}", route.coordinates) for route in town_routes() for copy in range(4)]
    feed, memory, widths = Feed(12), MemoryWorker(routes, partitions=1, window=200, trip_points=8), set()
    for _ in range(60):
        memory.take(feed.ticks(3))
        memory.send(feed.ticks(2))
        logged = memory.step.read_log(list(memory.topic[0].values())).tracks
        saved = memory.step.pipeline.matcher.save(logged.ids)
        cleaning = saved.trips["cleaning"]
        is_stale = np.arange(MOST_SUSPECTS) >= np.maximum(cleaning["suspects"], cleaning["had_suspect"])[:, None]
        raw(saved.trips["suspects"])[is_stale] = raw(np.zeros(1, FIX))
        assert logged.trips.tobytes() == saved.trips.tobytes() and saved.queries.items() <= logged.queries.items()
        widths.update(saved.trips["state"]["candidates"].tolist())
    assert widths >= {0, 4, 8} and saved.trips["state"]["bucket_shift"].any()


def test_late_and_wild_fixes_are_rejected_with_their_bytes_even_by_a_later_worker():
    memory, first, middle, late = MemoryWorker(), fix("a", 0, lat=10), fix("a", 6, lat=60), fix("a", 2, note="again")
    for records in [first], [fix("a", 1)], drive("a", range(2, 6)), [middle], [fix("a", 7), late, fix("a", 7)]:
        memory.send(records, partition=1)
        memory.restart()
    assert memory.reasons() == [("wild", first[1]), ("wild", middle[1]), ("late", late[1])]
    sources = [(headers["source.partition"], headers["source.offset"]) for headers, _ in memory.rejects]
    assert sources == [("1", "0"), ("1", "6"), ("1", "8")]


def test_a_reject_is_cut_to_fit_its_topic_and_says_so():
    memory = MemoryWorker()
    memory.send([("a", b"x" * 5_000_000)])
    [(headers, value)] = memory.rejects
    assert (headers["reason"], headers["truncated"], len(value)) == ("limit", "true", 900_000)


def test_emit_picks_the_types():
    assert [m["type"] for m in undisturbed([*drive("a", range(9)), fix("a", 9, end=True)], emit="trip")] == ["trip"]


def test_keyless_points_go_round_again_to_their_track():
    memory = MemoryWorker()
    memory.send(drive("known", [0]), partition=1)
    memory.send([(None, fix("known", 1)[1]), (b"", fix("new", 1, time=None)[1]), fix("keyed", 1)])
    assert [(again.key, again.partition, again.timestamp) for again in memory.rekeyed] == [
        ("known", 1, 0),
        ("new", None, 1000 * START),
    ]
    assert memory.step.pipeline.matcher.census().objects == 2


def test_keyless_points_can_be_rejected_instead():
    memory = MemoryWorker(keyless="reject")
    memory.send([(None, value := fix("a", 1)[1])])
    assert (memory.reasons(), memory.rekeyed) == ([("keyless", value)], [])


def test_an_id_on_two_partitions_is_two_whole_tracks_and_is_counted():
    memory, one, other = MemoryWorker(), drive("a", range(20)), [fix("a", number, lon=8.0005) for number in range(20)]
    memory.send(other[:10], partition=1)
    memory.send(one[:10], partition=0)
    assert memory.step.owners.splits == 1
    memory.restart()
    memory.send(other[10:], partition=1)
    memory.send(one[10:], partition=0)
    for records, lon in (one, 8.0), (other, 8.0005):
        expected = [message for message in undisturbed(records) if message["type"] == "live"]
        assert [message for message in memory.of_type("live") if message["lon"] == lon] == expected != []


def test_max_tracks_refuses_new_objects_but_never_restored_ones():
    memory = MemoryWorker(max_tracks=2)
    memory.send([fix(name, 0) for name in "abc"])
    memory.restart(max_tracks=1)
    memory.send(drive("a", range(1, 5)) + drive("b", range(1, 5)) + drive("d", [0]))
    assert memory.reasons() == [("limit", fix("c", 0)[1]), ("limit", fix("d", 0)[1])]
    assert "max_tracks (2)" in memory.rejects[0][0]["detail"]
    assert set(by_object(memory.messages)) == {"a", "b"}


def test_silence_counts_only_time_caught_up_and_starts_afresh_after_a_restore():
    memory = MemoryWorker()
    memory.send(drive("a", range(9)))
    memory.wait(5000, caught_up=[1])
    memory.wait(899)
    memory.restart()
    memory.wait(899)
    assert not memory.of_type("trip")
    memory.wait(1)
    memory.restart()
    memory.wait(900)
    assert [trip["reason"] for trip in memory.of_type("trip")] == ["silence"]


def test_stale_repeats_keep_an_object_known_and_then_nothing_of_it_is_left():
    memory = MemoryWorker()
    memory.send(drive("secret", range(9)))
    for _ in range(4):
        memory.wait(1000)
        memory.send(drive("secret", [7, 8]))
    assert len(memory.of_type("trip")) == 1 and memory.step.pipeline.matcher.census().trips == 0
    memory.wait(4500)  # it stopped in mid-route, so it may go on with that run for four gaps
    assert memory.step.pipeline.matcher.census().objects == 0
    assert [b"secret" in value for value in memory.topic[0].values()] == [False]


def test_a_suspect_is_rejected_when_its_object_falls_silent():
    memory = MemoryWorker()
    memory.send([*drive("a", range(3)), wild := fix("a", 3, lat=60)])
    memory.wait(900)
    assert memory.reasons() == [("wild", wild[1])]


def test_memory_and_the_log_stay_flat_while_ids_come_and_go():
    memory, sizes = MemoryWorker(), []
    memory.send(drive("stays", [0]))
    for turn in range(200):
        memory.send([*drive("stays", [0]), *(r for n in range(10) for r in drive(f"{turn}.{n}", range(3)))])
        memory.wait(600)
        sizes.append((len(memory.step.pipeline.matcher.objects.ids), sum(map(len, memory.topic[0].values()))))
    assert sizes[-1][0] == sizes[10][0] and max(size for _, size in sizes) < 300_000
    memory.restart()
    assert memory.step.pipeline.matcher.census().objects == 71


def test_the_reorder_delay_sorts_an_upload_that_came_newest_first_across_a_restart():
    memory, records = MemoryWorker(reorder_delay=5), drive("a", range(20))
    memory.send(records[:9:-1])
    memory.wait(4)
    memory.restart()
    memory.send(records[9::-1])
    memory.wait(4)
    assert not memory.messages
    memory.wait(1)
    memory.restart()
    memory.wait(10)
    assert (memory.messages, memory.rejects) == (undisturbed(records), [])


def test_the_number_of_waiting_fixes_is_bounded(monkeypatch):
    monkeypatch.setattr(reorder, "MAX_WAITING", 5)
    memory, records = MemoryWorker(reorder_delay=5), drive("a", range(20))
    memory.send(records)
    memory.wait(0)
    assert memory.messages == undisturbed(records[:15])


def test_a_released_partition_leaves_nothing_behind():
    memory = MemoryWorker(reorder_delay=5)
    memory.send(drive("goes", range(9)), partition=1)
    memory.send(drive("stays", range(9)))
    memory.step.release(1)
    memory.wait(5)
    assert set(by_object(memory.messages)) == {"stays"}


def test_republished_fixes_wait_for_the_group_and_hold_back_their_objects_keyed_ones():
    memory, records, copy = MemoryWorker(), drive("a", range(20)), {"headers": [("trackmatch.rekeyed", b"0")]}
    memory.send(records[:5])
    memory.take(records[10:15], **copy)
    memory.send([*records[15:], *drive("keyed", range(3))])
    assert [message["id"] for message in memory.of_type("live")] == ["a", "a", "keyed"]
    memory.restart()
    memory.wait(10_000, complete_until=-1)
    assert (memory.step.waiting, memory.of_type("trip")) == (10, [])
    memory.take(records[5:10], **copy)
    memory.wait(1)
    assert ([message for message in memory.messages if message["id"] == "a"], memory.rejects) == (
        undisturbed(records),
        [],
    )


def test_waiting_fixes_and_silent_trips_are_worked_off_in_batches():
    memory = MemoryWorker(reorder_delay=1)
    memory.send([record for name in "abcde" for record in drive(name, range(9))])
    assert [memory.step.end_waits(1, 0, 20) for _ in range(4)] == [20, 20, 5, 0]
    memory.step.pass_time([0], 10**6, 1)
    assert [memory.step.end_silent_trips(2) for _ in range(4)] == [2, 2, 1, 0]
    memory.commit()
    assert (len(memory.of_type("trip")), memory.rejects) == (5, [])


def short_trips(numbers):
    return [fix(f"trip{number}", step, end=step == 2) for number in numbers for step in range(3)]


def test_ended_trips_leave_room_for_new_ones():
    memory = MemoryWorker(max_tracks=1000)
    memory.send(short_trips(range(5000)))
    assert (len(memory.of_type("trip")), memory.rejects) == (5000, [])


def test_ended_trips_leave_room_for_new_ones_in_match_too(tmp_path):
    (routes := tmp_path / "routes.geojson").write_bytes(encode_query(NORTH))
    fixes = [
        fix(f"trip{n}", step, time=START + 30 * n + 10 * step, end=step == 2) for n in range(5000) for step in range(3)
    ]
    (points := tmp_path / "points.jsonl").write_bytes(b"\n".join(value for _, value in fixes))
    assert sum(message["type"] == "trip" for message in match_files(routes, points, "--max-tracks=1000")) == 5000


def test_an_ended_trip_keeps_under_500_bytes():
    memory, sizes = MemoryWorker(emit="completed"), []
    tracemalloc.start()
    try:
        for first in range(0, 12_000, 200):
            memory.take(short_trips(range(first, first + 200)))
            memory.step.flush()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert (sizes[-1] - sizes[4]) / 11_000 < 500


@pytest.mark.parametrize(("ahead_s", "ends"), [(365 * 86_400, True), (600, False), (3600, False), (86_400, False)])
def test_two_fixes_dated_ahead_do_not_mute_their_object(ahead_s, ends):
    memory = MemoryWorker()
    for number in range(30):
        is_false = number in (8, 9)
        sent = fix("a", number, time=START + 10 * number + ahead_s * is_false, end=ends and number == 9)
        memory.take([sent], timestamp=1000 * (START + 10 * number))
        memory.commit()
        if number == 10:
            memory.restart()
    assert sorted(json.loads(value)["lat"] for _, value in memory.reasons()) == [47.008, 47.009]
    assert memory.of_type("live")[-1]["time"] == START + 280


def test_detours_and_faulty_objects_are_counted_and_explained_without_ids(caplog):
    memory, metrics = MemoryWorker(), Metrics()
    memory.take([fix("secret-jet", number, lat=47 + number / 50) for number in range(60)])
    memory.take([*drive("bus", range(14)), *(fix("bus", 14 + n, lat=47.013, lon=8 + n / 700) for n in range(1, 20))])
    reporter = Reporter(memory.step, metrics, memory.settings)
    reporter.note_commit(memory.step.flush())
    reporter.update(0)
    value = metrics.registry.get_sample_value
    assert (value("trackmatch_detours_total"), value("trackmatch_faulty_objects_total", {"symptom": "too_fast"})) == (
        1,
        1,
    )
    assert "--max-speed" in caplog.text and "secret" not in caplog.text
