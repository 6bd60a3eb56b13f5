"""Choosing how many fixes to match at once, so that slow searches do not make a transaction long."""

_LEAST, _MOST = 16, 8192
_AT_FIRST = 128
_GROWTH = 4
_EXPECTED_S, _WORST_S = 0.1, 1.0


class BatchSize:
    """Follows the cost of the last batch. The matcher cannot be interrupted, and /metrics waits for it too.

    Most fixes cause no search, but a whole fleet's next fixes can. So a batch is also kept small enough for that.
    """

    def __init__(self) -> None:
        self.fixes = self._if_all_search = _AT_FIRST

    def note(self, fixes: int, searches: int, seconds: float) -> None:
        """`seconds` is CPU time: smaller batches would only make a starved worker slower."""
        if not fixes or seconds <= 0:
            return
        if searches:
            self._if_all_search = int(_WORST_S * min(searches, fixes) / seconds)
        expected = int(_EXPECTED_S * fixes / seconds)
        self.fixes = max(min(expected, self._if_all_search, max(_GROWTH * fixes, _AT_FIRST), _MOST), _LEAST)
