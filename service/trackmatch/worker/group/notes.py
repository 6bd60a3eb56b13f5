"""The note that a worker commits beside each offset, for the other workers of its group.

It is a number, then a space and the worker's settings. Release 0.1.0 wrote only the number.
"""

from typing import NamedTuple, Self

from stream_core import MatchSettings
from trackmatch.settings import Settings

_PUBLISHING = (
    *(name for name in MatchSettings.model_fields if name not in ("profile", "max_tracks")),
    *("emit", "point_fields", "keyless", "reorder_delay", "queries_topic", "matches_topic", "rejects_topic"),
)
_MOST_CHARACTERS = 1000  # brokers refuse a note of over 4,096 bytes


class OffsetNote(NamedTuple):
    log_start: int  # an offset in the state topic at or before the latest checkpoint
    settings: str  # empty if they are not known

    @classmethod
    def parse(cls, text: str | None) -> Self:
        number, _, settings = (text or "").partition(" ")
        return cls(int(number), settings) if number.isdecimal() else cls(0, "")

    def __str__(self) -> str:
        return f"{self.log_start} {self.settings}"


def publishing_settings(settings: Settings) -> str:
    """The settings that change what is published, as text.

    Those at their defaults are left out, so that a release with a new setting agrees with the one before.
    """
    defaults, parts = Settings(), []
    for name in sorted(_PUBLISHING):
        if (value := getattr(settings, name)) != getattr(defaults, name):
            if isinstance(value, dict):
                value = frozenset(map(":".join, value.items()))
            parts.append(f"{name}={','.join(sorted(value)) if isinstance(value, frozenset) else value}")
    return " ".join(parts)[:_MOST_CHARACTERS] or "the defaults"
