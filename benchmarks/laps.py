"""Timing the matcher over a workload, and printing the results."""

import statistics
import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.workloads import Workload
from stream_core import Matcher


class Lap(NamedTuple):
    seconds: float  # of CPU
    fixes: int
    counts: dict[str, float]  # what the lap added to Matcher.counts
    distances: np.ndarray

    @property
    def report_us(self) -> float:
        return self.seconds / self.counts["searches"] * 1e6

    def per_report(self, count: str) -> float:
        return self.counts[count] / self.counts["searches"]


def run_lap(matcher: Matcher, workload: Workload, batch: int = 2000, messages: bool = False) -> Lap:
    """Push every fix as a new object's. With `messages`, also end the trips and build the typed messages."""
    numbers, times, positions = workload.fixes()
    ids, (lat, lon), before, found = [f"track {n}" for n in numbers], positions.T.copy(), matcher.counts, []
    began = time.process_time()
    for first in range(0, len(ids), batch):
        part = slice(first, first + batch)
        reports = matcher.push(ids[part], times[part], lat=lat[part], lon=lon[part])
        found.append(reports.distance_m)
        if messages:
            list(reports)
    if messages:
        list(matcher.end())
    seconds = time.process_time() - began
    matcher.forget(ids)
    counts = {name: total - before[name] for name, total in matcher.counts.items()}
    return Lap(seconds, len(ids), counts, np.concatenate(found))


def typical_lap(matcher: Matcher, workload: Workload, batch: int = 2000, messages: bool = False) -> Lap:
    """The median of three laps, after one that builds the regions."""
    laps = [run_lap(matcher, workload, batch, messages) for _ in range(4)][1:]
    return next(lap for lap in laps if lap.seconds == statistics.median(lap.seconds for lap in laps))


def show(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(width=160, markup=False, highlight=False).print(title, table)
