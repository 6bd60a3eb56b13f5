"""The bytes in which records differ from an earlier image of them.

Records are rows of little-endian 64-bit words. For each word that changed, a delta has the number of words skipped
since the last one, a mask of the bytes that changed, and those bytes. A mask of 0 skips only, or with 0 ends the row.
A position that moves a little keeps its leading bytes, so this leaves little for a compressor to find.
"""

import numpy as np

from stream_core.compiled.arrays import Array
from stream_core.compiled.jit import inline, kernel
from stream_core.compiled.lanes import HALF, bits, first_bits, first_lane, load_half
from stream_core.compiled.scalars import int64
from stream_core.state.parts import RecordParts

_LONGEST_SKIP = 255


def most_bytes(words: int) -> int:
    """How long the delta of one row can be."""
    return 10 * words + 3


@inline
def _write_word(delta: Array, at: int, skipped: int, value: np.uint64, changed: np.uint64) -> int:
    while skipped > _LONGEST_SKIP:
        delta[at], delta[at + 1] = _LONGEST_SKIP, 0
        at, skipped = at + 2, skipped - _LONGEST_SKIP
    head, mask = at, 0
    at += 2
    for byte in range(8):
        is_changed = int64((changed >> np.uint64(8 * byte)) & np.uint64(255) != 0)
        delta[at] = value >> np.uint64(8 * byte)
        at, mask = at + is_changed, mask | is_changed << byte
    delta[head], delta[head + 1] = skipped, mask
    return at


@kernel
def write_delta(before: RecordParts, after: RecordParts, places: Array, delta: Array, sizes: Array) -> int:
    """Fill in the size of each record's delta, and return their sum. `places` has the first word of each field."""
    at, zero = 0, np.uint64(0)
    for number in range(len(after.sizes)):
        start, expected = at, 0
        for field, place in enumerate(places):
            old = before.tables[field][before.starts[number, field] :][: before.sizes[number, field]]
            new = after.tables[field][after.starts[number, field] :][: after.sizes[number, field]]
            words = max(len(old), len(new))
            for line in range(0, words, HALF):
                unsure = first_bits(min(words - line, HALF))
                if line + HALF <= min(len(old), len(new)):
                    unsure = bits(load_half(old, line) != load_half(new, line))
                while unsure:
                    word, unsure = line + first_lane(unsure), unsure & (unsure - 1)
                    value = new[word] if word < len(new) else zero
                    changed = value ^ old[word] if word < len(old) else value
                    if changed:
                        at, expected = _write_word(delta, at, place + word - expected, value, changed), place + word + 1
        delta[at] = delta[at + 1] = 0
        at += 2
        sizes[number] = at - start
    return at


@kernel
def apply_delta(delta: Array, image_bytes: Array, rows: Array) -> bool:
    """Change these rows of the image. Return whether the delta fits them exactly; any bytes at all are safe."""
    at = 0
    for row in rows:
        record, word = image_bytes[row], 0
        while True:
            if at + 2 > len(delta):
                return False
            skip, mask = delta[at], delta[at + 1]
            at, word = at + 2, word + skip
            if not mask and not skip:
                break
            if not mask:
                continue
            if 8 * word >= len(record):
                return False
            for byte in range(8):
                if mask >> byte & 1:
                    if at == len(delta):
                        return False
                    record[8 * word + byte] = delta[at]
                    at += 1
            word += 1
    return at == len(delta)
