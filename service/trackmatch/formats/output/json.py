"""Messages as JSON lines or GeoJSON."""

from collections.abc import Iterable
from typing import IO, Any, Protocol

import msgspec

_ENCODER = msgspec.json.Encoder()


class MessageWriter(Protocol):
    def write(self, messages: Iterable[Any]) -> None: ...

    def finish(self) -> None: ...


class JsonLines:
    """Each message on a line, exactly as its topic holds it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, messages: Iterable[Any]) -> None:
        self._file.write(_ENCODER.encode_lines(messages))

    def finish(self) -> None:
        pass


class _Feature(msgspec.Struct, tag="Feature", gc=False):
    geometry: dict[str, Any] | None
    properties: Any


class GeoJson:
    """A feature for each message. One without a position has no geometry."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._separator = file, b"\n"
        file.write(b'{"type":"FeatureCollection","features":[')

    def write(self, messages: Iterable[Any]) -> None:
        if lines := _ENCODER.encode_lines(_Feature(_point(message), message) for message in messages):
            self._file.write(self._separator + lines[:-1].replace(b"\n", b",\n"))
            self._separator = b",\n"

    def finish(self) -> None:
        self._file.write(b"\n]}\n")


def _point(message: Any) -> dict[str, Any] | None:
    if (lat := getattr(message, "lat", None)) is not None:
        position, height = [message.lon, lat], getattr(message, "alt", None)
    elif (x := getattr(message, "x", None)) is not None:
        position, height = [x, message.y], getattr(message, "z", None)
    else:
        return None
    return {"type": "Point", "coordinates": position if height is None else [*position, height]}
