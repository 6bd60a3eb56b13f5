"""Finding out which of a new topic's settings a cluster will accept. Managed services refuse or limit many."""

from collections.abc import Callable, Mapping

_HOUR_MS = 3_600_000
# Where a cluster has a minimum for these, a longer time is still better than its default.
_INTERVALS = ("segment.ms", "max.compaction.lag.ms")
_LONGER_MS = (6 * _HOUR_MS, 24 * _HOUR_MS, 7 * 24 * _HOUR_MS)


def accepted_config(wanted: Mapping[str, str], accepts: Callable[[dict[str, str]], bool]) -> dict[str, str] | None:
    """As much of `wanted` as the cluster accepts, or None if it refuses for another reason.

    `cleanup.policy` is never given up, since stored state depends on it. The rest only say how soon old data goes.
    """
    config = {name: value for name, value in wanted.items() if name == "cleanup.policy"}
    if not accepts(config):
        return None
    for name, value in wanted.items():
        longer = [str(time_ms) for time_ms in _LONGER_MS if name in _INTERVALS and time_ms > int(value)]
        config = next(filter(accepts, (config | {name: choice} for choice in (value, *longer))), config)
    return config
