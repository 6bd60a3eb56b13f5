"""The parts of trips' saved records that are in use, where they lie in the matcher's tables.

A record has room for the longest trip among the most queries. Reading only these parts takes a fraction of the time.
"""

from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array
from stream_core.compiled.jit import kernel
from stream_core.state.objects import ObjectTable
from stream_core.state.records import CANDIDATE, FIX
from stream_core.state.saving import RECORD_FIELDS, record_tables
from stream_core.state.trips import NO_TRIP, Trips

_OBJECT, _SUSPECTS, _VERTICES, _OUTLINE, _CANDIDATES = map(
    RECORD_FIELDS.index, ("object", "suspects", "vertices", "outline", "candidates")
)
_FIX_WORDS, _CANDIDATE_WORDS = FIX.itemsize // 8, CANDIDATE.itemsize // 8


class RecordParts(NamedTuple):
    """All is counted in 64-bit words. The rest of each field means nothing, and may be taken for zeros."""

    tables: tuple[Array, ...]  # one for each field; they must not outlive the next call of the matcher
    starts: Array  # [object, field]
    sizes: Array  # likewise; all 0 for an object that has no trip


@kernel
def _locate(trips: Trips, rows: Array, slots: Array, widths: Array, starts: Array, sizes: Array) -> None:
    for number, slot in enumerate(slots):
        row, start, size = rows[slot], starts[number], sizes[number]
        if row == NO_TRIP:
            continue
        for field in range(len(widths)):
            start[field], size[field] = row * widths[field], widths[field]
        trip, cleaning = trips.state[row], trips.cleaning[row]
        start[_OBJECT], start[_CANDIDATES] = slot * widths[_OBJECT], trips.places[row].first * _CANDIDATE_WORDS
        size[_CANDIDATES] = trip.candidates * _CANDIDATE_WORDS
        size[_SUSPECTS] = max(cleaning.suspects, cleaning.had_suspect) * _FIX_WORDS
        size[_VERTICES] = min(size[_VERTICES], trip.vertices * trips.vertices.shape[2])
        if not trip.bucket_shift:
            size[_OUTLINE] = (3 * trip.outlined + 1) // 2


def parts_in_use(objects: ObjectTable, slots: Array) -> RecordParts:
    tables = list(record_tables(objects).values())
    widths = np.array([table.strides[0] // 8 if table.size else 0 for table in tables])
    starts, sizes = np.zeros((2, len(slots), len(tables)), np.int64)
    _locate(objects.trips, objects.rows.of_object, slots.astype(np.int64), widths, starts, sizes)
    return RecordParts(tuple(table.ravel().view(np.uint64) for table in tables), starts, sizes)
