"""A sample of the state topic. `python -m tests.worker.stored_sample` adds one for today's versions.

Once a release has written a format, its sample stays, and must still restore.
"""

from pathlib import Path

import msgspec

from stream_core import RECORD_VERSION
from tests.worker.memory_worker import MemoryWorker, drive, fix
from trackmatch.worker.state.frames import FORMAT_VERSION

FOLDER = Path(__file__).with_name("stored")
CURRENT = FOLDER / f"format{FORMAT_VERSION}-record{RECORD_VERSION}.msgpack"
WILD = fix("suspect", 3, lat=60)


def history():
    """A checkpoint and then changes, with a trip under way, a suspect, an ended trip and a fix that is waiting."""
    memory = MemoryWorker(partitions=1, reorder_delay=1)
    for records in drive("bus", range(8)), [*drive("suspect", range(3)), WILD], drive("bus", range(8, 15)):
        memory.send(records)
        memory.wait(1)
    memory.send([*drive("ended", range(4)), fix("ended", 4, end=True)])
    memory.wait(1)
    memory.send(drive("bus", [15]))
    return memory


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    CURRENT.write_bytes(msgspec.msgpack.encode(history().topic[0]))
