"""Messages as JSON lines or GeoJSON."""

from collections.abc import Iterable
from typing import IO, Any, Protocol

import msgspec

from stream_core.messages import Live, Message

_ENCODER = msgspec.json.Encoder()


class MessageWriter(Protocol):
    def write(self, messages: Iterable[Message]) -> None: ...

    def finish(self) -> None: ...


class JsonLines:
    """The very messages of the matches topic."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, messages: Iterable[Message]) -> None:
        self._file.write(_ENCODER.encode_lines(messages))

    def finish(self) -> None:
        pass


class _Feature(msgspec.Struct, tag="Feature", gc=False):
    geometry: dict[str, Any] | None
    properties: Message


class GeoJson:
    """A feature for each message. Only live ones have a position, so the others have no geometry."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._separator = file, b"\n"
        file.write(b'{"type":"FeatureCollection","features":[')

    def write(self, messages: Iterable[Message]) -> None:
        if lines := _ENCODER.encode_lines(_Feature(_point(message), message) for message in messages):
            self._file.write(self._separator + lines[:-1].replace(b"\n", b",\n"))
            self._separator = b",\n"

    def finish(self) -> None:
        self._file.write(b"\n]}\n")


def _point(message: Message) -> dict[str, Any] | None:
    if not isinstance(message, Live):
        return None
    position = (message.x, message.y, message.z) if message.lat is None else (message.lon, message.lat, message.alt)
    return {"type": "Point", "coordinates": position[:2] if position[2] is None else position}
