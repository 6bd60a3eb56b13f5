"""A sample of the state topic. `python -m tests.worker.stored_sample` adds one for today's versions.

Once a release has written a format, its sample stays, and must still restore.
"""

from pathlib import Path

import msgspec

from service.worker.state.frames import FORMAT_VERSION
from stream_core import RECORD_VERSION
from tests.worker.desk import Desk, drive, fix

FOLDER = Path(__file__).with_name("stored")
CURRENT = FOLDER / f"format{FORMAT_VERSION}-record{RECORD_VERSION}.msgpack"
WILD = fix("suspect", 3, lat=60)


def history():
    """A checkpoint and then changes, with a trip under way, a suspect, an ended trip and a fix that is waiting."""
    desk = Desk(partitions=1, reorder_delay=1)
    for records in drive("bus", range(8)), [*drive("suspect", range(3)), WILD], drive("bus", range(8, 15)):
        desk.send(records)
        desk.wait(1)
    desk.send([*drive("ended", range(4)), fix("ended", 4, end=True)])
    desk.wait(1)
    desk.send(drive("bus", [15]))
    return desk


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    CURRENT.write_bytes(msgspec.msgpack.encode(history().topic[0]))
