"""Writing fixes to the points topic."""

from typing import Any

import msgspec
import numpy as np

from stream_core.compiled.arrays import Floats
from stream_core.settings import axis_names
from trackmatch.kafka.writer import Writer
from trackmatch.points import Points
from trackmatch.settings import Settings


def _message_type(curved: bool) -> Any:
    numbers = [(name, float | None, None) for name in ("time", *axis_names(curved), "accuracy")]
    fields: list[Any] = [("id", str), *numbers, ("end", bool, False), ("trip", str | None, None)]
    return msgspec.defstruct("Point", fields, omit_defaults=True, gc=False)


_MESSAGE_TYPES = {curved: _message_type(curved) for curved in (True, False)}
_ENCODER = msgspec.json.Encoder()


def _known(column: Floats) -> list[float | None]:
    unknown = np.isnan(column)
    return list((np.where(unknown, None, column) if unknown.any() else column).tolist())  # type: ignore[call-overload]


def encode_points(points: Points, curved: bool = True) -> list[bytes]:
    """Each fix as a message of the points topic, without the fields that are not known."""
    numbers = map(_known, (points.time, points.first, points.second, points.height, points.accuracy))
    columns: list[Any] = [points.ids, *numbers, points.end.tolist(), *([points.trips] if points.trips else [])]
    return list(map(_ENCODER.encode, map(_MESSAGE_TYPES[curved], *columns, strict=True)))


def send_points(writer: Writer, points: Points, settings: Settings) -> None:
    """Records are stamped with the present, whatever the fixes' times: retention would delete old stamps at once."""
    topic = settings.points_topic
    for name, value in zip(points.ids, encode_points(points, settings.curved), strict=True):
        writer.send(topic, value, name)
