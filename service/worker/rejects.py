"""Why a record goes to the rejects topic."""

from enum import StrEnum


class Reason(StrEnum):
    MALFORMED = "malformed"
    LIMIT = "limit"
    KEYLESS = "keyless"
    LATE = "late"
    WILD = "wild"


class RefusalError(Exception):
    """A record cannot be used. The message says why, and holds no id or position."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
