"""What a batch of fixes gave: columns for numeric work, and typed messages on iteration."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np

from stream_core.compiled.arrays import Array, Floats, raw
from stream_core.geometry.similarity import similarity_at
from stream_core.index.queries import QueryStore
from stream_core.messages import Change, Completed, Detour, LeavingReason, Live, Match, Message, Progress, Trip, Verdict
from stream_core.search.live.ranking import NO_QUERY
from stream_core.settings import MatchSettings
from stream_core.stages.events import Events, Kind, Leaving
from stream_core.stages.moves import Symptom

_REASONS = [cast(LeavingReason, reason.name.lower()) if reason else None for reason in Leaving]
_DETOUR = Leaving.DETOUR.value


class Dropped(NamedTuple):
    """The fixes that added nothing to their track, as columns. A wild one may be from an earlier batch."""

    reason: Array  # values of Drop
    tag: Array
    id: Array
    time: Floats


class Diagnosis(NamedTuple):
    """Many of an object's fixes are being dropped, and this seems to be why. Each is given once for an object."""

    id: str
    symptom: Symptom


class Placements(NamedTuple):
    """Where each believed fix lies on each query that its object may be following, as columns in the order of rows."""

    row: Array
    query: Array
    progress_m: Floats
    offset_m: Floats
    state: Array  # values of Standing
    previous_m: Floats  # where the object was on that query before this fix; NaN if it was not on it


def _one_by_one(column: Array) -> Iterable[Any]:
    """Python numbers that are made only when they are wanted, so that a large batch stays in the CPU's cache."""
    return np.ascontiguousarray(column).data


def _change(previous: list[str], following: list[str]) -> Change:
    if not previous or not following:
        return "joined" if following else "left"
    return "switched" if set(previous).isdisjoint(following) else "refined"


class Reports:
    """The messages that one call caused, in order. The array properties have a row for each live report.

    Messages round distances to a thousandth of a step or finer; the arrays do not.
    """

    def __init__(
        self,
        settings: MatchSettings,
        store: QueryStore,
        ids: Array,
        events: Events,
        trips: Sequence[Trip],
        dropped: Dropped,
        diagnoses: list[Diagnosis],
        believed: Array,
    ) -> None:
        """Copies all that it needs from the tables, since they may change before it is read."""
        self.dropped, self.diagnoses = dropped, diagnoses
        self.believed = believed
        """With `place_every_fix`, whether each row of the batch was taken into its trip at once."""
        self._events, self._rankings, self._numbers, self._progress, self._placements = events
        self._settings, self._names, self._trips, self._ids = settings, store.names, trips, ids[self._events["slot"]]
        self._sigmas = store.arrays.table["sigma"][self._rankings["query"]]
        self._laps_m = store.closed_laps_m[self._rankings["query"]] if len(store.closed_laps_m) else np.inf

    def __len__(self) -> int:
        return len(self._events)

    @cached_property
    def row(self) -> Array:
        """Which fix of the batch each live report is for. One that had been held in doubt has its confirmer's row."""
        return np.asarray(self._live["batch_row"])

    @cached_property
    def query(self) -> Array:
        """(live reports, k): the name of each match, and None where there is none."""
        names = np.full(self._rankings.shape, None)
        names[self._is_found] = self._named(self._rankings["query"][self._is_found])
        return names

    @cached_property
    def distance_m(self) -> Floats:
        """(live reports, k), nearest first, and infinite where there is no match."""
        return np.where(self._is_found, np.sqrt(self._rankings["mean_cost"]), np.inf)

    @cached_property
    def progress_m(self) -> Floats:
        """(live reports, k), and NaN where there is no match."""
        along = self._rankings["end"] * self._settings.step
        return np.where(self._is_found, np.where(along >= self._laps_m, along - self._laps_m, along), np.nan)

    @cached_property
    def similarity(self) -> Floats:
        """(live reports, k), and 0 where there is no match."""
        accuracy = self._live["accuracy"][:, None].astype(np.float64)
        return similarity_at(self.distance_m, np.where(accuracy > 0, accuracy, self._settings.sigma), self._sigmas)

    @cached_property
    def placements(self) -> Placements:
        """Empty unless the matcher was made with `place_every_fix`."""
        found = self._placements
        names = np.array(self._named(found["query"]), object)
        return Placements(
            found["batch_row"], names, found["progress"], found["offset"], found["standing"], found["previous"]
        )

    def __iter__(self) -> Iterator[Message]:
        makers: list[Iterator[Message]] = [self._lives(), self._verdicts(), self._completions(), iter(self._trips)]
        return map(next, map(makers.__getitem__, self._events["kind"].tolist()))  # they are in the order of Kind

    @cached_property
    def _is_found(self) -> Array:
        return np.asarray(self._rankings["query"] != NO_QUERY)

    @cached_property
    def _live(self) -> Array:
        return self._of_kind(Kind.LIVE)

    @cached_property
    def _listed(self) -> list[str]:
        return self._named(self._numbers)

    def _named(self, numbers: Array) -> list[str]:
        return list(map(self._names.__getitem__, numbers.tolist()))

    def _of_kind(self, kind: Kind) -> Array:
        return np.asarray(raw(self._events)[self._events["kind"] == kind.value].view(self._events.dtype))

    def _ids_of(self, kind: Kind) -> list[str]:
        return cast(list[str], self._ids[self._events["kind"] == kind.value].tolist())

    def _columns(self, kind: Kind, *fields: str) -> Iterator[tuple[Any, ...]]:
        events = self._of_kind(kind)
        return zip(self._ids_of(kind), *(events[field].tolist() for field in ("time", *fields)), strict=True)

    def _matches(self) -> Iterator[Match]:
        """Every match of every live report, in order."""
        found, digits = self._is_found, self._settings.digits
        columns = (
            self.distance_m[found].round(digits),
            self.similarity[found].round(4),
            self.progress_m[found].round(digits + 1),
        )
        return map(Match, self._named(self._rankings["query"][found]), *map(_one_by_one, columns), strict=True)

    def _progresses(self) -> list[Progress]:
        found, digits = self._progress, self._settings.digits - 1
        columns = (found[name].round(digits) for name in ("progress", "remaining", "offset"))
        return list(map(Progress, self._named(found["query"]), *map(_one_by_one, columns), strict=True))

    def _lives(self) -> Iterator[Live]:
        listed, matches, progresses, live = self._listed, self._matches(), self._progresses(), self._live
        first, second, height = live["coordinates"].T
        ids = self._ids_of(Kind.LIVE)
        heights = np.where(np.isnan(height), np.array(None), height).tolist()
        columns = [live["time"], first, second, (live["window"] - 1) * self._settings.step, self._is_found.sum(axis=1)]
        columns += [*live["following"].T, *live["progress"].T]
        curved = self._settings.curved
        for name, c, time, a, b, window, count, low, high, since, until in zip(
            ids, heights, *map(_one_by_one, columns), strict=True
        ):
            own, following, progress = [*islice(matches, count)], listed[low:high], progresses[since:until]
            following.sort()
            if until - since > 1:
                progress.sort(key=_query_of)
            if curved:
                yield Live(
                    name,
                    time,
                    lat=a,
                    lon=b,
                    alt=c,
                    window_m=window,
                    matches=own,
                    following=following,
                    progress=progress,
                )
            else:
                yield Live(
                    name, time, x=a, y=b, z=c, window_m=window, matches=own, following=following, progress=progress
                )

    def _verdicts(self) -> Iterator[Verdict]:
        verdicts, listed, digits = self._of_kind(Kind.VERDICT), self._listed, self._settings.digits - 1
        ids, curved = self._ids_of(Kind.VERDICT), self._settings.curved
        columns = [verdicts["time"], *verdicts["following"].T, *verdicts["previous"].T, *verdicts["coordinates"].T[:2]]
        for row, (name, time, low, high, since, until, a, b, reason, query) in enumerate(
            zip(ids, *map(_one_by_one, (*columns, verdicts["reason"], verdicts["query"])), strict=True)
        ):
            following, previous = sorted(listed[low:high]), sorted(listed[since:until])
            verdict = Verdict(name, time, following, previous, _change(previous, following), reason=_REASONS[reason])
            if curved:
                verdict.lat, verdict.lon = a, b
            else:
                verdict.x, verdict.y = a, b
            if reason == _DETOUR:
                verdict.progress_m = round(float(verdicts["left_at"][row]), digits)
            if query != NO_QUERY:
                started, *sizes = (float(verdicts[field][row]) for field in ("started", "extent", "distance"))
                verdict.detour = Detour(self._names[query], round(started, 3), *(round(size, digits) for size in sizes))
            yield verdict

    def _completions(self) -> Iterator[Completed]:
        digits, fields = self._settings.digits, ("query", "started", "extent", "distance")
        for name, time, query, started, elapsed, distance in self._columns(Kind.COMPLETED, *fields):
            yield Completed(
                name, time, self._names[query], round(started, 3), round(elapsed, 3), round(distance, digits)
            )


def _query_of(progress: Progress) -> str:
    return progress.query
