"""Records that describe themselves: a structured dtype as plain data, and copying between two of them by field name."""

from typing import Any

import numpy as np

from stream_core.compiled.arrays import Array

_MOST_BYTES = 1 << 26


def describe_layout(dtype: np.dtype[Any]) -> dict[str, Any]:
    """The size of a record, and for each field its name, offset, shape and type, which may be a layout itself."""
    fields = []
    for name, (field, offset, *_) in (dtype.fields or {}).items():
        fields.append(
            [name, offset, list(field.shape), describe_layout(field.base) if field.base.names else field.base.str]
        )
    return {"size": dtype.itemsize, "fields": fields}


def read_layout(layout: Any) -> np.dtype[Any]:
    """The dtype that `describe_layout` was given. Raises ValueError for anything that it cannot have written."""
    try:
        names, offsets, shapes, kinds = zip(*layout["fields"], strict=True)
        bases = [_number_type(kind) if isinstance(kind, str) else read_layout(kind) for kind in kinds]
        formats = [(base, tuple(shape)) for base, shape in zip(bases, shapes, strict=True)]
        dtype: np.dtype[Any] = np.dtype(
            {"names": list(names), "formats": formats, "offsets": list(offsets), "itemsize": layout["size"]}
        )
    except TypeError, KeyError, OverflowError, RecursionError:
        raise ValueError("not a layout of records") from None
    if not 0 < dtype.itemsize <= _MOST_BYTES:
        raise ValueError("not a layout of records")
    return dtype


def _number_type(name: str) -> np.dtype[Any]:
    if (dtype := np.dtype(name)).kind not in "biuf":
        raise ValueError("a record may hold only numbers")
    return dtype


def copy_by_name(source: Array, target: Array) -> None:
    """Copy each field that both have. Of an array that differs in length, the part that both have is copied."""
    if source.ndim != target.ndim or bool(source.dtype.names) != bool(target.dtype.names):
        raise ValueError("a stored field is of another kind than today's")
    shared = tuple(slice(min(sizes)) for sizes in zip(source.shape, target.shape, strict=True))
    if not target.dtype.names:
        target[shared] = source[shared]
    for name in set(source.dtype.names or ()) & set(target.dtype.names or ()):
        copy_by_name(source[shared][name], target[shared][name])
