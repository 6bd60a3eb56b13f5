"""The bytes in which records differ from an earlier image of them.

Records are rows of little-endian 64-bit words. For each word that changed, a delta has the number of words skipped
since the last one, a mask of the bytes that changed, and those bytes. A mask of 0 skips only, or with 0 ends the row.
A position that moves a little keeps its leading bytes, so this leaves little for a compressor to find.
"""

import numpy as np

from stream_core.compiled.arrays import Array
from stream_core.compiled.jit import kernel

_LONGEST_SKIP = 255
_LINE = 8  # words compared at once


def most_bytes(words: int) -> int:
    """How long the delta of one row can be."""
    return 10 * words + 3


@kernel
def write_delta(records: Array, image: Array, rows: Array, delta: Array, sizes: Array) -> int:
    """Bring these rows of the image up to date with the records. Fill in each one's size, and return their sum."""
    at, words = 0, records.shape[1]
    for index, row in enumerate(rows):
        new, old, start, expected = records[index], image[row], at, 0
        for line in range(0, words, _LINE):
            if line + _LINE <= words:
                differs = np.uint64(0)
                for word in range(_LINE):
                    differs |= new[np.uint64(line + word)] ^ old[np.uint64(line + word)]
                if not differs:
                    continue
            for word in range(line, min(line + _LINE, words)):
                value, changed = new[word], new[word] ^ old[word]
                if not changed:
                    continue
                while word - expected > _LONGEST_SKIP:
                    delta[at], delta[at + 1] = _LONGEST_SKIP, 0
                    at, expected = at + 2, expected + _LONGEST_SKIP
                head, mask = at, 0
                at += 2
                for byte in range(8):
                    is_changed = int((changed >> np.uint64(8 * byte)) & np.uint64(255) != 0)
                    delta[np.uint64(at)] = value >> np.uint64(8 * byte)
                    at, mask = at + is_changed, mask | is_changed << byte
                delta[head], delta[head + 1] = word - expected, mask
                old[word], expected = value, word + 1
        delta[at] = delta[at + 1] = 0
        at += 2
        sizes[index] = at - start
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


def compile_deltas() -> None:
    """Load the compiled code now rather than in the first transaction."""
    image, rows, delta = np.zeros((1, 1), np.uint64), np.zeros(1, np.int64), np.zeros(most_bytes(1), np.uint8)
    size = write_delta(image.copy(), image, rows, delta, rows.copy())
    apply_delta(np.frombuffer(delta[:size].tobytes(), np.uint8), image.view(np.uint8), rows)
