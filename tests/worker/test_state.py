import msgspec
import numpy as np
import pytest

from stream_core.state.layout import copy_by_name, describe_layout, read_layout
from stream_core.state.parts import RecordParts
from tests.worker import stored_sample
from tests.worker.memory_worker import START, MemoryWorker, drive, fix
from trackmatch.worker.state import replay
from trackmatch.worker.state.delta import apply_delta, most_bytes, write_delta
from trackmatch.worker.state.frames import UnusableStateError


def parts_of(records, sizes):
    """Records of two equal fields, of which these many words are in use. Also the records with zeros for the rest."""
    starts = np.arange(sizes.size).reshape(sizes.shape) * (words := records.shape[1] // 16)
    is_used = (np.arange(8 * words) < 8 * sizes[..., None]).reshape(records.shape)
    return RecordParts((records.ravel().view(np.uint64),) * 2, starts, sizes), records * is_used


@pytest.mark.parametrize("words", [1, 7, 8, 255, 256, 257, 511, 2000])
@pytest.mark.parametrize("share", [0, 0.0005, 0.02, 1])
def test_a_delta_takes_a_copy_to_the_new_records(words, share):
    random, rows = np.random.default_rng(words), np.array([4, 0, 2])
    old, used = random.integers(0, 256, (3, 16 * words), np.uint8), random.integers(0, words + 1, (2, 3, 2))
    used[:, 0] = words
    (before, old), (after, new) = map(
        parts_of, (old, old ^ (random.random(old.shape) < share).astype(np.uint8)), used, strict=False
    )
    delta, sizes = np.zeros(3 * most_bytes(2 * words), np.uint8), np.zeros(3, np.int64)
    size = write_delta(before, after, np.array([0, words]), delta, sizes)
    assert size == sizes.sum() <= len(delta)
    image = np.zeros((5, 16 * words), np.uint8)
    image[rows] = old
    assert apply_delta(np.frombuffer(delta[:size].tobytes(), np.uint8), image, rows)
    assert np.array_equal(image[rows], new) and not image[[1, 3]].any()


def test_there_is_a_sample_of_the_current_format():
    assert stored_sample.CURRENT.exists(), "run python -m tests.worker.stored_sample"


@pytest.mark.parametrize("file", sorted(stored_sample.FOLDER.glob("format*")), ids=lambda file: file.stem)
def test_every_stored_sample_still_restores(file):
    memory = MemoryWorker(partitions=1)
    memory.topic[0] = msgspec.msgpack.decode(file.read_bytes())
    memory.restart()
    memory.wait(1)
    memory.send([*drive("bus", range(16, 31)), fix("bus", 31, end=True), fix("suspect", 4), stale := fix("ended", 2)])
    live, [completed], [trip] = (memory.of_type(kind) for kind in ("live", "completed", "trip"))
    assert (live[0]["time"], live[0]["window_m"], live[0]["following"]) == (START + 160, 1000, ["north"])
    assert live[0]["matches"][0]["distance_m"] < 0.05
    assert (completed["query"], completed["started"]) == ("north", pytest.approx(START, abs=3))
    assert (trip["started"], round(trip["length_m"])) == (START, 3447)
    assert memory.reasons() == [("wild", stored_sample.WILD[1]), ("late", stale[1])]
    assert memory.rejects[1][0]["source.offset"] == str(25 + 17)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"step": 50, "window": 2000}, "step = 25"),
        ({"window": 500}, "window_samples = 41"),
        ({"use_altitude": True}, "use_altitude"),
        ({"group": "other"}, "group = 'trackmatch'"),
        ({"point_fields": {"lat": "latitude"}}, "point_fields"),
    ],
)
def test_state_from_other_settings_is_refused_by_name(changes, named):
    with pytest.raises(UnusableStateError, match=named):
        stored_sample.history().restart(**changes)


def test_settings_that_do_not_shape_tracks_may_change():
    memory = stored_sample.history()
    memory.restart(k=1, band=50, max_distance=80, trip_gap=60, reorder_delay=0)
    memory.wait(0)
    memory.send(drive("bus", [16]))
    assert (memory.messages[-1]["time"], memory.messages[-1]["window_m"]) == (START + 160, 1000)


def test_unknown_versions_are_refused(monkeypatch):
    memory = stored_sample.history()
    monkeypatch.setattr(replay, "RECORD_VERSION", 0)
    with pytest.raises(UnusableStateError, match=r"record_version.*upgrade"):
        memory.restart()
    memory.topic[0][b"0"] = b"\x63" + memory.topic[0][b"0"][1:]
    with pytest.raises(UnusableStateError, match=r"format 99.*upgrade"):
        memory.restart()


@pytest.mark.parametrize("missing", [b"0", b"1", b"4"])
def test_a_missing_frame_is_noticed(missing):
    memory = stored_sample.history()
    del memory.topic[0][missing]
    with pytest.raises(UnusableStateError, match="damaged"):
        memory.restart()


def test_raising_the_room_for_queries_and_passes_keeps_stored_tracks():
    undisturbed, raised = MemoryWorker(), MemoryWorker(max_following=2, max_passes=2)
    for memory in undisturbed, raised:
        memory.send(drive("bus", range(15)))
        memory.restart(max_following=100, max_passes=50)
        memory.send([*drive("bus", range(15, 31)), fix("bus", 31, end=True)])
    assert raised.messages == undisturbed.messages and len(raised.of_type("completed")) == 1


def test_fields_are_migrated_by_name_when_some_were_added_removed_or_moved():
    stored = np.array([(1, (2.5, [3, 4]))], [("gone", "i8"), ("part", [("kept", "f4"), ("list", "i2", 2)])])
    today = np.zeros(1, [("part", [("new", "u1"), ("list", "i4", 3), ("kept", "f8")])])
    layout = msgspec.msgpack.decode(msgspec.msgpack.encode(describe_layout(stored.dtype)))
    copy_by_name(np.frombuffer(stored.tobytes(), read_layout(layout)), today)
    assert [today["part"][name].tolist() for name in ("new", "list", "kept")] == [[0], [[3, 4, 0]], [2.5]]
