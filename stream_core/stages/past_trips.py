"""Cleaning alone, for recorded trips that are to be queries."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from stream_core.compiled.arrays import Array
from stream_core.geometry.space import column
from stream_core.index.queries import NO_LINK
from stream_core.settings import MatchSettings
from stream_core.stages.cleaning import CleaningTables, clean
from stream_core.stages.movement import limits_of
from stream_core.stages.moves import Fixes, Move, new_cleaned
from stream_core.state.objects import ObjectTable

_MOVES_AT_ONCE = 4096


def drop_reasons(
    ids: Sequence[str], times: ArrayLike, position: Sequence[ArrayLike | None], settings: MatchSettings
) -> Array:
    """For each fix, the Drop with which a matcher would leave it out of its track, or -1.

    Each id's fixes must be together and in time order. `position` is lat, lon and alt, or x, y and z.
    """
    count, objects = len(ids), ObjectTable(settings.model_copy(update={"verdicts": False}), lambda _: NO_LINK)
    slots, out, done, reasons = objects.slots(ids), new_cleaned(_MOVES_AT_ONCE), 0, np.full(count, -1)
    given = times, *position[:2], position[2] if settings.has_height else None, None, times
    is_last = np.append(slots[1:] != slots[:-1], True)[:count]
    fixes = Fixes(slots, *(column(values, count, "a column") for values in given), is_last, np.arange(count))  # type: ignore[call-arg]
    while done < count:
        objects.add_rows(256)
        tables = CleaningTables(objects.records, objects.rows, objects.trips.cleaning, objects.trips.suspects)
        done = clean(tables, fixes, done, limits_of(settings, False), out)
        moves, drops = out.moves[: out.sizes[0]], out.drops[: out.sizes[1]]
        reasons[drops["tag"]] = drops["reason"]
        objects.free_rows(moves["row"][moves["kind"] == Move.END.value])
    return reasons
