"""Every object that the matcher remembers, by id, and the trips that they have under way."""

from collections.abc import Iterable, Sequence

import numpy as np

from stream_core.compiled.arrays import Array, record, reserve
from stream_core.settings import MatchSettings
from stream_core.state.trips import NO_TRIP, free_rows, in_use, new_rows, new_trips, take_rows

NO_ROOM = -1

_FIX = record(time="f8", position=("f8", 3), tag="i8")
OBJECT = record(
    last=_FIX,  # the latest fix that was believed
    suspect=_FIX,
    smooth=("f8", 3),  # a moving average of the fixes
    smooth_at_vertex=("f8", 3),
    vertex=("f8", 3),  # where the last move went
    vertex_time="f8",
    started="f8",
    settled="f8",  # the time up to which earlier trips account for the object
    height="f8",  # the last one given
    fixes="i1",  # believed in this trip: 0 between trips, then 1, then 2 for any more
    has_suspect="?",
    has_settled="?",
    is_halted="?",
)


class ObjectTable(dict[str, int]):
    """Maps ids to object numbers. Looking up a new id gives it one, or NO_ROOM past `max_tracks`.

    An object outlives its trips, in a few hundred bytes, so that stale fixes are known for what they are.
    """

    def __init__(self, settings: MatchSettings) -> None:
        self.limit = settings.max_tracks
        self._free_numbers: list[int] = []
        self.ids = np.zeros(0, object)
        self.records = np.zeros(0, OBJECT)
        self.trips = new_trips(settings)
        self.rows = new_rows()

    def __missing__(self, name: str) -> int:
        if not isinstance(name, str):
            raise TypeError(f"an id must be a str, not {type(name).__name__}")
        if len(self) >= self.limit:
            return NO_ROOM
        number = self[name] = self._free_numbers.pop() if self._free_numbers else len(self)
        if number >= len(self.ids):
            for table in (self.ids, self.records, self.rows.of_object):
                reserve(table, number + 1)
        self.ids[number], self.rows.of_object[number] = name, NO_TRIP
        return number

    def numbers(self, ids: Sequence[str]) -> Array:
        """The number of each id, new or not."""
        return np.fromiter(map(self.__getitem__, ids), np.int32, len(ids))

    def known(self, ids: Iterable[str]) -> Array:
        """The numbers of those ids that have one, each once."""
        return np.array([self[name] for name in dict.fromkeys(ids) if name in self], np.int32)

    @property
    def live_trips(self) -> int:
        return len(self.trips.state) - int(self.rows.tally["vacant"][0])

    def live_rows(self) -> Array:
        rows = self.rows.of_object[np.fromiter(self.values(), np.int64, len(self))]
        return np.asarray(rows[rows != NO_TRIP])

    def make_room(self, starts: int) -> None:
        """Have a vacant row for each of this many trips that may start."""
        before, wanted = len(self.trips.state), min(self.live_trips + starts, len(self))
        if wanted > before:
            for table in (*self.trips, self.rows.vacant):
                reserve(table, wanted)
            added = np.arange(before, len(self.trips.state))[::-1]
            self.rows.vacant[self.rows.tally["vacant"][0] :][: len(added)] = added
            self.rows.tally["vacant"] += len(added)

    def occupy(self, numbers: Array) -> Array:
        """Give these objects a row each, and return the rows."""
        self.make_room(len(numbers))
        take_rows(self.trips, self.rows, numbers)
        return self.rows.of_object[numbers]

    def forget(self, ids: Iterable[str]) -> None:
        numbers = self.known(ids)
        free_rows(self.trips, self.rows, numbers)
        self.records[numbers] = 0
        for number in numbers.tolist():
            del self[self.ids[number]]
            self._free_numbers.append(number)
        self.ids[numbers] = None

    def queries_in_use(self) -> set[int]:
        """The numbers of the queries that some trip weighs or is passing along."""
        rows, numbers = self.live_rows(), set()
        for name in ("hypotheses", "passes"):
            queries = getattr(self.trips, name)["query"][rows]
            numbers.update(np.unique(queries[in_use(queries, self.trips.state[name][rows])]).tolist())
        return numbers
