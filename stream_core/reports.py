"""What a batch of fixes gave: columns for numeric work, and typed messages on iteration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stream_core.compiled.arrays import Array, Floats
from stream_core.geometry.similarity import similarity_at
from stream_core.messages import Change, Completed, Live, Match, Message, Trip, Verdict
from stream_core.search.live.ranking import NO_QUERY
from stream_core.settings import MatchSettings
from stream_core.stages.cleaning import Fixes
from stream_core.stages.events import Kind


class Dropped(NamedTuple):
    """The fixes that added nothing to their track, as columns. A wild one may be from an earlier batch."""

    reason: Array  # values of Drop
    tag: Array
    id: Array  # None past the limit on tracks
    time: Floats


def _change(previous: list[str], following: list[str]) -> Change:
    if not previous or not following:
        return "joined" if following else "left"
    return "switched" if set(previous).isdisjoint(following) else "refined"


@dataclass(frozen=True, eq=False, repr=False)
class Reports:
    """The messages that one call caused, in order. The array properties have a row for each live report.

    Messages round distances to a thousandth of a step or finer; the arrays do not.
    """

    dropped: Dropped
    _settings: MatchSettings
    _fixes: Fixes
    _names: list[str]
    _events: Array
    _ids: Array
    _rankings: Array
    _sigmas: Floats
    _numbers: Array
    _trips: Sequence[Trip]

    def __len__(self) -> int:
        return len(self._events)

    @cached_property
    def row(self) -> Array:
        """Which fix of the batch each live report is for."""
        return np.asarray(self._live["row"])

    @cached_property
    def distance_m(self) -> Floats:
        """(live reports, k), nearest first, and infinite where there is no match."""
        return np.where(self._rankings["query"] == NO_QUERY, np.inf, np.sqrt(self._rankings["mean_cost"]))

    @cached_property
    def progress_m(self) -> Floats:
        """(live reports, k), and NaN where there is no match."""
        return np.where(self._rankings["query"] == NO_QUERY, np.nan, self._rankings["end"] * self._settings.step)

    @cached_property
    def similarity(self) -> Floats:
        """(live reports, k), and 0 where there is no match."""
        accuracy = self._fixes.accuracy[self.row, None]
        return similarity_at(self.distance_m, np.where(accuracy > 0, accuracy, self._settings.sigma), self._sigmas)

    def __iter__(self) -> Iterator[Message]:
        makers: list[Iterator[Message]] = [self._lives(), self._verdicts(), self._completions(), iter(self._trips)]
        return map(next, map(makers.__getitem__, self._events["kind"].tolist()))  # they are in the order of Kind

    @cached_property
    def _live(self) -> Array:
        return np.compress(self._events["kind"] == Kind.LIVE.value, self._events)

    @cached_property
    def _listed(self) -> list[str]:
        return [self._names[number] for number in self._numbers.tolist()]

    def _columns(self, kind: Kind, *fields: str) -> Iterator[tuple[Any, ...]]:
        chosen = self._events["kind"] == kind.value
        events = np.compress(chosen, self._events)
        return zip(self._ids[chosen].tolist(), *(events[field].tolist() for field in ("time", *fields)), strict=True)

    def _matches(self) -> list[Match]:
        """Every match of every live report, in order."""
        found, digits = self._rankings["query"] != NO_QUERY, self._settings.digits
        names = [self._names[number] for number in self._rankings["query"][found].tolist()]
        columns = self.distance_m[found].round(digits), self.similarity[found].round(4), self.progress_m[found].round(9)
        return list(map(Match, names, *(column.tolist() for column in columns)))

    def _lives(self) -> Iterator[Live]:
        fixes, listed, matches, live = self._fixes, self._listed, self._matches(), self._live
        heights = fixes.height[self.row].astype(object)
        heights[np.isnan(fixes.height[self.row])] = None
        columns = [self._ids[self._events["kind"] == Kind.LIVE.value], live["time"]]
        columns += [fixes.first[self.row], fixes.second[self.row], heights, (live["window"] - 1) * self._settings.step]
        columns += [(self._rankings["query"] != NO_QUERY).sum(axis=1).cumsum(), *live["following"].T]
        curved, first = self._settings.curved, 0
        for name, time, a, b, c, window, end, low, high in zip(*(column.tolist() for column in columns), strict=True):
            own, following, first = matches[first:end], listed[low:high], end
            following.sort()
            if curved:
                yield Live(name, time, lat=a, lon=b, alt=c, window_m=window, matches=own, following=following)
            else:
                yield Live(name, time, x=a, y=b, z=c, window_m=window, matches=own, following=following)

    def _verdicts(self) -> Iterator[Verdict]:
        for name, time, *ranges in self._columns(Kind.VERDICT, "following", "previous"):
            following, previous = (sorted(self._listed[low:high]) for low, high in ranges)
            yield Verdict(name, time, following, previous, _change(previous, following))

    def _completions(self) -> Iterator[Completed]:
        digits = self._settings.digits
        for name, time, query, started, elapsed, distance in self._columns(
            Kind.COMPLETED, "query", "started", "elapsed", "distance"
        ):
            yield Completed(
                name, time, self._names[query], round(started, 3), round(elapsed, 3), round(distance, digits)
            )
