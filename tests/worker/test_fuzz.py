"""No bytes on any topic may crash or hang a worker. FUZZ_SEEDS=500 tries many more than the few that CI does."""

import json
import os
import random

import msgspec
import pytest

from tests.worker import stored_sample
from tests.worker.memory_worker import NORTH, MemoryWorker, drive, fix, record
from trackmatch.kafka.queries import QueryChange
from trackmatch.queries import encode_query
from trackmatch.worker.query_updates import apply_queries
from trackmatch.worker.state.frames import FrameWriter, UnusableStateError, read_entries

pytestmark = pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_SEEDS", 4))))

ODD = [
    None,
    True,
    "",
    "x",
    "nan",
    "-inf",
    "1" * 400,
    "²",
    "0001-01-01T00:00+23:00",
    "9999-12-31",
    [],
    {},
    [[1]],
    "\ud800",
]
ODD += [0, -1, 90, -180, 0.5, 1e-320, 1e11, 1e308, -1e308, 2**63, 10**400, float("nan"), float("inf")]


def mangled(value, chance):
    """Some bytes changed, cut out or repeated."""
    data = bytearray(value)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at, span = chance.randrange(len(data) + 1), chance.choice([1, 1, 1, 4, 50])
        data[at : at + span] = chance.choice([b"", chance.randbytes(span), data[at : at + span] * 300, b"[" * span])
    return bytes(data)


def altered(tree, chance, odd=ODD):
    """The same tree of lists and dicts, with one part replaced."""
    if not isinstance(tree, dict | list) or not tree or chance.random() < 0.1:
        return chance.choice(odd)
    copy, at = tree.copy(), chance.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    copy[at] = altered(tree[at], chance, odd)
    return copy


def spoilt(value, chance):
    return mangled(value, chance) if chance.random() < 0.4 else json.dumps(altered(json.loads(value), chance)).encode()


def still_works(memory):
    before = len(memory.messages)
    memory.send(drive("sound", range(5)))
    memory.wait(10)
    return any(m["id"] == "sound" and m.get("matches") for m in memory.messages[before:])


def test_points(seed):
    chance, memory = random.Random(seed), MemoryWorker(use_altitude=bool(seed % 2), reorder_delay=seed // 2 % 2)
    for turn in range(20):
        fixes = [fix(f"bus{n % 5}", 20 * turn + n // 5, alt=5, accuracy=9, end=n == 99) for n in range(100)]
        keys = [chance.choice([key] * 9 + [None, b"\xff"]) for key, _ in fixes]
        values = [spoilt(value, chance) if chance.random() < 0.5 else value for _, value in fixes]
        memory.send(list(zip(keys, values, strict=True)), turn % 2)
        memory.wait(1)
        if turn % 7 == 0:
            memory.restart()
    assert 300 < len(memory.rejects) < 1400 and still_works(memory)


def test_queries(seed):
    chance, memory = random.Random(seed), MemoryWorker(max_query_samples=20_000)
    good = json.dumps(json.loads(encode_query(NORTH)) | {"properties": {"sigma": 5, "watch": True}}).encode()
    bad = 0
    for turn in range(200):
        change = QueryChange(name := chance.choice([*"abcdef", "", "g" * 300]), record(name, spoilt(good, chance)))
        bad += apply_queries(memory.step.pipeline, [change])
        memory.send(drive("bus", [turn % 30]))
    assert 100 < bad < 200 and still_works(memory)


def test_damaged_frames_are_always_noticed(seed):
    chance, memory = random.Random(seed), stored_sample.history()
    sound = list(memory.topic[0].values())
    for _ in range(300):
        frames, at = sound.copy(), chance.randrange(len(sound))
        frames[at] = mangled(sound[at], chance)
        if frames != sound:
            with pytest.raises(UnusableStateError):
                memory.step.read_log(frames)


def test_nonsense_under_a_right_checksum_is_refused_or_harmless(seed):
    chance, sound, refused = random.Random(seed), list(stored_sample.history().topic[0].values()), 0
    odd = [None, -1, 0, 1, 2**40, 2**63, "", "bus", b"", b"\xff\0" * 9, [], {}, {1: None}, [0, 0]]
    for _ in range(60):
        entries = list(read_entries(sound))
        entry = entries[at := chance.randrange(len(entries))]
        if entry.delta and chance.random() < 0.7:
            changed = bytearray(entry.delta)
            changed[chance.randrange(len(changed))] = chance.choice([0, 127, 255, chance.randrange(256)])
            entry.delta = bytes(changed)
        else:
            entries[at] = altered(msgspec.msgpack.decode(msgspec.msgpack.encode(entry)), chance, odd)
        memory, writer = MemoryWorker(partitions=1), FrameWriter()
        memory.topic[0] = dict(frame for entry in entries for frame in writer.write(entry))
        try:
            memory.restart()
        except UnusableStateError:
            refused += 1
            continue
        memory.send([*drive("bus", range(16, 35)), *drive("suspect", range(4, 9)), *drive("ended", range(5, 9))])
        assert still_works(memory)
        memory.wait(2000)
    assert 0 < refused < 60
