"""The stored format. Every later release must read what this one writes.

A partition's log is a checkpoint and then one entry for each transaction. An entry is MessagePack, cut into frames.
A frame's key is its number in the log, so a new checkpoint, which starts again from 0, lets compaction drop the old
log. Its value is the format's version, a CRC-32 of the whole log so far, whether it ends its entry, and its piece.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

FORMAT_VERSION = 1
FIRST_KEY = b"0"

_PIECE_BYTES = 500_000  # well within Kafka's default limit on a message
_HEAD = struct.Struct("<BI")
_MORE, _LAST = b"\0", b"\1"

Offset = Annotated[int, Meta(ge=0, lt=2**48)]


class UnusableStateError(Exception):
    """Stored tracks cannot be taken over. The message completes "the stored tracks ..."."""


DAMAGED = "are damaged"


class Original(Struct, array_like=True, gc=False):
    """A record of the points topic."""

    offset: Offset
    timestamp: Annotated[int, Meta(ge=-1, le=2**63 - 1)]
    key: bytes | None
    value: bytes | None


class Entry(Struct, omit_defaults=True):
    """What one transaction changed. Slots and query numbers hold good until the next checkpoint."""

    offset: Offset = 0  # of the next point to read
    shape: dict[str, Any] | None = None  # in a checkpoint: all that the records depend on
    layouts: dict[str, Any] = {}  # in a checkpoint: the fields of the `trip` records and of the `ended` ones
    ids: dict[int, str | None] = {}  # by slot: a new object, or None for one that is gone
    ended: dict[int, bytes] = {}  # by slot: the record of an object that has no trip now, without trailing zeros
    queries: dict[int, str] = {}
    undecided: dict[int, list[Original]] = {}  # by slot: the fixes that may yet be rejected as wild
    waiting: dict[int, Original | None] = {}  # by offset: a fix that began or ended its reorder delay
    slots: list[int] = []  # that have a trip
    delta: bytes = b""  # of their trip records; a slot that had none starts from zeros


_decode_entry = msgspec.msgpack.Decoder(Entry).decode


class FrameWriter:
    """Writes one log, from its checkpoint on."""

    def __init__(self) -> None:
        self.count = self.size = self._checksum = 0

    def write(self, entry: Entry) -> list[tuple[bytes, bytes]]:
        """The keys and values of the entry's frames."""
        encoded, frames = msgspec.msgpack.encode(entry), []
        for start in range(0, len(encoded), _PIECE_BYTES):
            end = start + _PIECE_BYTES
            body = (_MORE if end < len(encoded) else _LAST) + encoded[start:end]
            self._checksum = zlib.crc32(body, self._checksum)
            frames.append((key_of(self.count), _HEAD.pack(FORMAT_VERSION, self._checksum) + body))
            self.count += 1
        self.size += len(encoded)
        return frames


def key_of(number: int) -> bytes:
    return b"%d" % number


def read_entries(frames: Iterable[bytes]) -> Iterator[Entry]:
    """The entries in the values of one log's frames. A frame that is changed, missing or out of place is noticed."""
    checksum, pieces = 0, []
    for frame in frames:
        if len(frame) <= _HEAD.size:
            raise UnusableStateError(DAMAGED)
        (version, expected), body = _HEAD.unpack_from(frame), memoryview(frame)[_HEAD.size :]
        if version != FORMAT_VERSION:
            raise UnusableStateError(f"have format {version}, which this release does not know: upgrade trackmatch")
        if (checksum := zlib.crc32(body, checksum)) != expected:
            raise UnusableStateError(DAMAGED)
        pieces.append(body[1:])
        if body[:1] == _LAST:
            try:
                yield _decode_entry(b"".join(pieces))
            except ValueError, RecursionError, OverflowError:
                raise UnusableStateError(DAMAGED) from None
            pieces.clear()
    if pieces:
        raise UnusableStateError(DAMAGED)
