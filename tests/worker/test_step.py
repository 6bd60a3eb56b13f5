import zlib

import numpy as np
import pytest

from service.demo.town import town_routes
from service.worker import reorder
from service.worker.state import frames, journal
from tests.worker.desk import START, Desk, drive, fix
from tests.worker.feed import Feed
from tests.worker.rig import by_object


def undisturbed(records, **settings):
    desk = Desk(**settings)
    desk.send(records)
    return desk.messages


@pytest.mark.parametrize("seed", range(3))
def test_restarts_change_nothing(seed, monkeypatch):
    monkeypatch.setattr(frames, "_PIECE_BYTES", 9000)
    monkeypatch.setattr(journal, "_LEAST_LOG_BYTES", 0)
    monkeypatch.setattr(journal, "_SAVED_AT_ONCE", 7)
    feed, random, desk = Feed(20, seed), np.random.default_rng(seed), Desk(town_routes(), partitions=3)
    records, restarts = feed.ticks(300, last=True), 0
    for first in range(0, len(records), 50):
        for partition in desk.topic:
            desk.take([r for r in records[first : first + 50] if zlib.crc32(r[0].encode()) % 3 == partition], partition)
        desk.commit()
        if random.random() < 0.05 or first % 1500 == 0:
            restarts += 1
            desk.routes = desk.routes[::-1]  # which numbers the queries differently
            desk.restart()
    assert by_object(desk.messages) == by_object(undisturbed(records, routes=town_routes()))
    assert {message["type"] for message in desk.messages} == {"live", "verdict", "completed", "trip"}
    assert sorted(desk.reasons()) == sorted(feed.rejects)
    assert sum(frame.key == b"0" for frame in desk.frames) > 3 * (restarts + 1)
    assert all(list(log) == [b"%d" % n for n in range(len(log))] for log in desk.topic.values())


def test_late_and_wild_fixes_are_rejected_with_their_bytes_even_by_a_later_worker():
    desk, first, middle, late = Desk(), fix("a", 0, lat=10), fix("a", 6, lat=60), fix("a", 2, note="again")
    for records in [first], [fix("a", 1)], drive("a", range(2, 6)), [middle], [fix("a", 7), late, fix("a", 7)]:
        desk.send(records, partition=1)
        desk.restart()
    assert desk.reasons() == [("wild", first[1]), ("wild", middle[1]), ("late", late[1])]
    sources = [(headers["source.partition"], headers["source.offset"]) for headers, _ in desk.rejects]
    assert sources == [("1", "0"), ("1", "6"), ("1", "8")]


def test_a_reject_is_cut_to_fit_its_topic_and_says_so():
    desk = Desk()
    desk.send([("a", b"x" * 5_000_000)])
    [(headers, value)] = desk.rejects
    assert (headers["reason"], headers["truncated"], len(value)) == ("limit", "true", 900_000)


def test_emit_picks_the_types():
    assert [m["type"] for m in undisturbed([*drive("a", range(9)), fix("a", 9, end=True)], emit="trip")] == ["trip"]


def test_keyless_points_go_round_again_to_their_track():
    desk = Desk()
    desk.send(drive("known", [0]), partition=1)
    desk.send([(None, fix("known", 1)[1]), (b"", fix("new", 1, time=None)[1]), fix("keyed", 1)])
    assert [(again.key, again.partition, again.timestamp) for again in desk.rekeyed] == [
        ("known", 1, 0),
        ("new", None, 1000 * START),
    ]
    assert desk.step.pipeline.matcher.census().objects == 2


def test_keyless_points_can_be_rejected_instead():
    desk = Desk(keyless="reject")
    desk.send([(None, value := fix("a", 1)[1])])
    assert (desk.reasons(), desk.rekeyed) == ([("keyless", value)], [])


def test_an_id_on_two_partitions_is_two_whole_tracks_and_is_counted():
    desk, one, other = Desk(), drive("a", range(20)), [fix("a", number, lon=8.0005) for number in range(20)]
    desk.send(other[:10], partition=1)
    desk.send(one[:10], partition=0)
    assert desk.step.roster.splits == 1
    desk.restart()
    desk.send(other[10:], partition=1)
    desk.send(one[10:], partition=0)
    for records, lon in (one, 8.0), (other, 8.0005):
        expected = [message for message in undisturbed(records) if message["type"] == "live"]
        assert [message for message in desk.of_type("live") if message["lon"] == lon] == expected != []


def test_max_tracks_refuses_new_objects_but_never_restored_ones():
    desk = Desk(max_tracks=2)
    desk.send([fix(name, 0) for name in "abc"])
    desk.restart(max_tracks=1)
    desk.send(drive("a", range(1, 5)) + drive("b", range(1, 5)) + drive("d", [0]))
    assert desk.reasons() == [("limit", fix("c", 0)[1]), ("limit", fix("d", 0)[1])]
    assert "max_tracks (2)" in desk.rejects[0][0]["detail"]
    assert set(by_object(desk.messages)) == {"a", "b"}


def test_silence_counts_only_time_caught_up_and_starts_afresh_after_a_restore():
    desk = Desk()
    desk.send(drive("a", range(9)))
    desk.wait(5000, caught_up=[1])
    desk.wait(899)
    desk.restart()
    desk.wait(899)
    assert not desk.of_type("trip")
    desk.wait(1)
    desk.restart()
    desk.wait(900)
    assert [trip["reason"] for trip in desk.of_type("trip")] == ["silence"]


def test_stale_repeats_keep_an_object_known_and_then_nothing_of_it_is_left():
    desk = Desk()
    desk.send(drive("secret", range(9)))
    for _ in range(4):
        desk.wait(1000)
        desk.send(drive("secret", [7, 8]))
    assert len(desk.of_type("trip")) == 1 and desk.step.pipeline.matcher.census().trips == 0
    desk.wait(1800)
    assert desk.step.pipeline.matcher.census().objects == 0
    assert [b"secret" in value for value in desk.topic[0].values()] == [False]


def test_a_suspect_is_rejected_when_its_object_falls_silent():
    desk = Desk()
    desk.send([*drive("a", range(3)), wild := fix("a", 3, lat=60)])
    desk.wait(900)
    assert desk.reasons() == [("wild", wild[1])]


def test_memory_and_the_log_stay_flat_while_ids_come_and_go():
    desk, sizes = Desk(), []
    desk.send(drive("stays", [0]))
    for turn in range(200):
        desk.send([*drive("stays", [0]), *(r for n in range(10) for r in drive(f"{turn}.{n}", range(3)))])
        desk.wait(600)
        sizes.append((len(desk.step.roster.names), sum(map(len, desk.topic[0].values()))))
    assert sizes[-1][0] == sizes[10][0] and max(size for _, size in sizes) < 300_000
    desk.restart()
    assert desk.step.pipeline.matcher.census().objects == 21


def test_the_reorder_delay_sorts_an_upload_that_came_newest_first_across_a_restart():
    desk, records = Desk(reorder_delay=5), drive("a", range(20))
    desk.send(records[:9:-1])
    desk.wait(4)
    desk.restart()
    desk.send(records[9::-1])
    desk.wait(4)
    assert not desk.messages
    desk.wait(1)
    desk.restart()
    desk.wait(10)
    assert (desk.messages, desk.rejects) == (undisturbed(records), [])


def test_the_waiting_room_is_bounded(monkeypatch):
    monkeypatch.setattr(reorder, "MAX_WAITING", 5)
    desk, records = Desk(reorder_delay=5), drive("a", range(20))
    desk.send(records)
    desk.wait(0)
    assert desk.messages == undisturbed(records[:15])


def test_a_released_partition_leaves_nothing_behind():
    desk = Desk(reorder_delay=5)
    desk.send(drive("goes", range(9)), partition=1)
    desk.send(drive("stays", range(9)))
    desk.step.release(1)
    desk.wait(5)
    assert set(by_object(desk.messages)) == {"stays"}
