"""A batch of fixes as columns: what every source of points produces and the pipeline takes."""

from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_core.compiled.arrays import Floats

NOT_A_TIME = "time is not epoch seconds, epoch milliseconds or ISO 8601"

# As seconds this is the year 5138, and as milliseconds it is 1973.
_LEAST_MILLISECONDS = 1e11


class Points(NamedTuple):
    """`first`, `second` and `height` are lat, lon and alt, or x, y and z. A number that is not known is NaN."""

    ids: list[str]
    time: Floats  # epoch seconds
    first: Floats
    second: Floats
    height: Floats
    accuracy: Floats
    end: NDArray[np.bool_]


def epoch_seconds(times: Floats) -> Floats:
    """Epoch times in seconds, from any mix of seconds and milliseconds."""
    return np.where(np.abs(times) >= _LEAST_MILLISECONDS, times / 1000, times)


def iso_seconds(text: str) -> float:
    """An ISO 8601 time as epoch seconds. It is UTC if it has no zone. Raises ValueError."""
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
