"""A batch of fixes as columns: what every source of points produces and the pipeline takes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from stream_core.compiled.arrays import Floats


@dataclass(frozen=True, eq=False, slots=True)
class Points:
    """`first`, `second` and `height` are lat, lon and alt, or x, y and z. A number that is not known is NaN."""

    ids: list[str]
    time: Floats  # epoch seconds
    first: Floats
    second: Floats
    height: Floats
    accuracy: Floats
    end: NDArray[np.bool_]
    # The timetable's trip that each fix says it is on, if the source gives any.
    trips: list[str | None] | None = None

    def __iter__(self) -> Iterator[Any]:
        """The columns that every batch has, which are all but `trips`."""
        return iter((self.ids, self.time, self.first, self.second, self.height, self.accuracy, self.end))

    def __getitem__(self, rows: slice) -> Points:
        columns: list[Any] = [column[rows] for column in self]
        return replace(Points(*columns), trips=self.trips and self.trips[rows])

    def _replace(self, **columns: Any) -> Self:
        """A copy with other columns, as a named tuple gives one."""
        return replace(self, **columns)
