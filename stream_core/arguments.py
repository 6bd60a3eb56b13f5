"""Checking what callers pass to the matcher. This module loads no compiler."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray


def many_ids[Ids: Iterable[Any]](ids: Ids, name: str = "ids") -> Ids:
    """A str is a sequence of str too, and would be taken for one id for each letter."""
    if isinstance(ids, str | bytes):
        raise TypeError(f"{name} must be a list of str, not one {type(ids).__name__}")
    return ids


def as_seconds(times: Any, name: str = "times") -> NDArray[np.float64]:
    """Epoch seconds from numbers, or from the datetimes of Python, numpy, pandas or Polars. No zone means UTC."""
    array = np.asarray(times)
    if array.dtype.kind == "M":
        return np.asarray((array - np.datetime64(0, "s")) / np.timedelta64(1, "s"), np.float64)
    if array.dtype.kind == "O":
        return np.array([_one_in_seconds(time, name) for time in array.flat], np.float64).reshape(array.shape)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be epoch seconds or datetimes, not {array.dtype.name} values")
    return array.astype(np.float64, copy=False)


def _one_in_seconds(time: Any, name: str) -> float:
    if time is None or time != time:  # pandas' NaT is a datetime that differs from itself
        return np.nan
    if isinstance(time, datetime):
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if isinstance(time, np.datetime64 | np.number | int | float) and not isinstance(time, bool):
        return float(as_seconds(time, name))
    raise TypeError(f"{name} must be epoch seconds or datetimes, not {type(time).__name__} values")
