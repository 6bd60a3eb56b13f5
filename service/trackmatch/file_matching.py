"""Matching a whole table of fixes on every core: what `trackmatch match` does between reading and writing."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from stream_core import Drop, QueryError, Reports, Symptom
from stream_core.search.whole.threads import usable_cores
from trackmatch import route_checks
from trackmatch.diagnoses import advice
from trackmatch.errors import UserError
from trackmatch.formats.points.read import FixTable
from trackmatch.gil import quick_switching
from trackmatch.pipeline import SWAPPED, Pipeline
from trackmatch.points import Points
from trackmatch.queries import Query
from trackmatch.settings import Settings
from trackmatch.wording import counted, listed

_BATCH = 65_536
_BATCHES_AHEAD = 4  # the writers of tables take several batches at once
_ENDS_AT_ONCE = 4096
_REFUSALS_SHOWN = 5


class FileMatching:
    """Registers the routes. `say` is told of those that are skipped or look wrong, and of swapped coordinates."""

    def __init__(self, routes: Iterable[Query], settings: Settings, say: Callable[[str], object]) -> None:
        self.pipeline, self.routes, refusals = Pipeline(settings, threads=usable_cores()), list[Query](), []
        for route in routes:
            try:
                self.pipeline.register(route)
                self.routes.append(route)
            except QueryError as error:
                refusals.append(str(error))
        if not self.routes:
            raise UserError(f"none of the routes can be used; {refusals[0]}")
        if refusals:
            total = len(self.routes) + len(refusals)
            say("\n  ".join([f"Skipped {len(refusals):,} of {total:,} routes:", *refusals[:_REFUSALS_SHOWN]]))
        for warning in route_checks.warnings(self.routes, settings) if settings.verdicts else ():
            say(warning)
        self._settings, self._say, self._sizes = settings, say, (0, 0)
        self._drops = Counter[int]()
        self._faulty = defaultdict[Symptom, list[str]](list)

    def run(self, fixes: FixTable) -> Iterator[tuple[Points | None, Reports]]:
        """Each batch with what it gave, and then the ends of all trips. It works while the caller writes."""
        self._sizes, steps = (len(fixes), len(fixes.ids)), self._steps(fixes)
        with quick_switching(), ThreadPoolExecutor(1, "matching") as pool:
            coming = deque(pool.submit(next, steps, None) for _ in range(_BATCHES_AHEAD))
            try:
                while step := coming.popleft().result():
                    coming.append(pool.submit(next, steps, None))
                    yield step
            finally:
                pool.shutdown(cancel_futures=True)

    def summary(self) -> list[str]:
        """What was matched, which fixes were dropped, and what seems to be wrong with them."""
        sizes = counted(self._sizes[0], "fix", "fixes"), counted(self._sizes[1], "object")
        lines = ["Matched {} of {} against {}.".format(*sizes, counted(len(self.routes), "route"))]
        # A fix that is too near the last to lengthen the track has still been used.
        drops = [(Drop(why).name, count) for why, count in self._drops.most_common() if count and why != Drop.PARKED]
        if drops:
            reasons = ", ".join(f"{count:,} {name.lower().replace('_', ' ')}" for name, count in drops)
            lines.append(f"Fixes that were dropped: {reasons}.")
        for symptom, ids in sorted(self._faulty.items()):
            lines.append(f"Fixes of {listed(ids, 3)} were dropped because {advice(symptom, self._settings)}.")
        return lines

    def _steps(self, fixes: FixTable) -> Iterator[tuple[Points | None, Reports]]:
        has_warned = False
        for points in fixes.batches(_BATCH):
            # The table is in time order, so each fix is as good as received at its own time.
            yield points, self._noted(self.pipeline.push(points, received=points.time))
            if self.pipeline.looks_swapped and not has_warned:
                has_warned = True
                self._say(f"Warning: {SWAPPED}")
        for first in range(0, len(fixes.ids), _ENDS_AT_ONCE):
            yield None, self._noted(self.pipeline.matcher.end(fixes.ids[first : first + _ENDS_AT_ONCE]))

    def _noted(self, reports: Reports) -> Reports:
        self._drops.update(dict(enumerate(np.bincount(reports.dropped.reason).tolist())))
        for name, symptom in reports.diagnoses:
            self._faulty[symptom].append(name)
        return reports
