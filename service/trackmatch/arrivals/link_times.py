"""The seconds that each link of a stop pattern should take, from the paces that have been learnt.

The estimate for a link starts from a prior, which is the timetable or else the vehicle's own pace. It is drawn towards
the times on the link's pieces of street, whatever route they were on, and then towards those between its two stops,
which also hold the time spent at the first of them.
"""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Floats, Record, record
from stream_core.compiled.jit import inline, kernel
from trackmatch.arrivals.patterns import StopPattern

PACE = record(seconds_per_m="f8", weight="f8", time="f8")  # a MeanTravelTime
HALF_LIFE_S, LEAST_KEPT = 10_800.0, 0.3  # with age, what was learnt gives way to the timetable, but never wholly
# How many vehicles each prior is worth.
_TIMETABLE_WEIGHT, _OWN_PACE_WEIGHT, _STREET_WEIGHT = 2.0, 0.2, 1.5


class Sections(NamedTuple):
    """A pattern's line, cut wherever a piece of street or a link ends. Rows are those of a table of paces."""

    bounds_m: Floats
    links: Array  # this and the next are by section
    piece_rows: Array
    link_rows: Array  # this and the next are by link
    link_lengths_m: Floats


def sections_of(pattern: StopPattern, piece_rows: Array, link_rows: Array) -> Sections:
    pieces_m = np.array(pattern.piece_bounds_m)
    bounds_m = np.union1d(pieces_m[pieces_m < pattern.arrival_m[-1]], [0.0, *pattern.arrival_m])
    links, pieces = (np.searchsorted(ends_m, bounds_m[:-1], "right") for ends_m in (pattern.arrival_m, pieces_m))
    return Sections(bounds_m, links, piece_rows[pieces - 1], link_rows, pattern.link_lengths_m)


@inline
def _trust(pace: Record, now: float, prior_weight: float) -> float:
    if not pace.weight:
        return 0.0
    weight = pace.weight * max(np.exp2(abs(now - pace.time) / -HALF_LIFE_S), LEAST_KEPT)
    return float(weight / (weight + prior_weight))


@kernel
def _add_up(sections: Sections, paces: Array, now: float, prior_weight: float, by_link: Floats, sums: Floats) -> None:
    """Total the learnt seconds and the shares of the prior: for each link, and up to each bound."""
    end = 0
    for link, link_m in enumerate(sections.link_lengths_m):
        whole, first, spread_s = paces[sections.link_rows[link]], end, 0.0
        while end < len(sections.links) and sections.links[end] == link:
            street, metres = paces[sections.piece_rows[end]], sections.bounds_m[end + 1] - sections.bounds_m[end]
            trust, end = _trust(street, now, prior_weight), end + 1
            sums[end, 0], sums[end, 1] = metres * trust * street.seconds_per_m, metres * (1 - trust)
            spread_s += sums[end, 0] + sums[end, 1] * whole.seconds_per_m
        # A time between two stops is spread over the link as the street's times are.
        trust, scale = _trust(whole, now, _STREET_WEIGHT), whole.seconds_per_m * link_m / max(spread_s, 1e-9)
        by_link[1, link] = link_m <= 0
        for section in range(first, end):
            street_s, unknown_m = sums[section + 1, 0], sums[section + 1, 1]
            learnt_s = trust * (street_s + unknown_m * whole.seconds_per_m) * scale + (1 - trust) * street_s
            share = (1 - trust) * unknown_m / link_m
            by_link[0, link] += learnt_s
            by_link[1, link] += share
            sums[section + 1, 0], sums[section + 1, 1] = sums[section, 0] + learnt_s, sums[section, 1] + share


def compile_link_times() -> None:
    """Load the compiled code now rather than at the first ETA."""
    floats, integers, table = np.zeros(0), np.zeros(0, np.int64), np.zeros((2, 2))
    _add_up(Sections(floats, integers, integers, integers, floats), np.zeros(0, PACE), 0.0, 1.0, table, table)


class LinkTimes:
    """What has been learnt about a pattern. A link takes its learnt seconds plus a share of the prior's."""

    def __init__(self, pattern: StopPattern, sections: Sections, paces: Array, now: float) -> None:
        self.made_at, self._arrival_m, self._bounds_m = now, pattern.arrival_m, sections.bounds_m
        by_link, sums = np.zeros((2, len(pattern.stops))), np.zeros((len(sections.bounds_m), 2))
        _add_up(sections, paces, float(now), _TIMETABLE_WEIGHT if pattern.route else _OWN_PACE_WEIGHT, by_link, sums)
        self._learnt_s, self._prior_shares = by_link[0], by_link[1]
        self._sums = sums.view(complex).ravel()  # both in one look-up

    def whole_s(self, link: int, prior_s: Floats) -> float:
        return float(self._learnt_s[link] + self._prior_shares[link] * prior_s[link])

    def ahead_s(self, progress_m: float, prior_s: Floats) -> Floats:
        """The seconds for each link that ends after this place. The first has only what is left of it."""
        link = bisect_right(self._arrival_m, progress_m)
        seconds: Floats = self._learnt_s[link:] + self._prior_shares[link:] * prior_s[link:]
        here, there = np.interp((progress_m, self._arrival_m[link]), self._bounds_m, self._sums).tolist()
        seconds[0] = (there - here).real + (there - here).imag * prior_s[link]
        return seconds
