"""Messages as JSON lines, CSV or GeoJSON."""

from collections.abc import Iterable
from typing import IO

import msgspec

from stream_core.messages import Message


class JsonLines:
    """The very messages of the matches topic."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._encoder = file, msgspec.json.Encoder()

    def write(self, messages: Iterable[Message]) -> None:
        self._file.write(self._encoder.encode_lines(messages))
