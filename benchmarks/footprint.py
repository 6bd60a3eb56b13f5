"""Memory, the cost of changing the queries, and start-up. Each is measured in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.laps import run_lap, show
from benchmarks.workloads import Workload, register
from stream_core import Matcher

_FIRST_MATCH = """
from stream_core import Matcher
matcher = Matcher()
matcher.register("route", lat=[1, 1.01], lon=[1, 1])
assert len(matcher.push(["bus", "bus"], [0, 60], lat=[1, 1.005], lon=[1, 1]).distance_m)
"""
Rows = list[tuple[str, float]]


def _resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def _seconds(action: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - began


def _tracks(workload: Workload, count: int = 100_000) -> Rows:
    matcher = workload.matcher()
    run_lap(matcher, workload)
    tracks, before = [track[:12] for track in workload.tracks if len(track) >= 12], _resident_mb()
    for first in range(0, count, 2000):
        places = np.stack([tracks[number % len(tracks)] for number in range(first, first + 2000)], axis=1)
        for fix, (lat, lon) in enumerate(places.transpose(0, 2, 1)):
            matcher.push([f"bus {first + n}" for n in range(2000)], np.full(2000, 100.0 * fix), lat=lat, lon=lon)
    assert matcher.census().trips == count
    return [(f"kB for each of {count:,} live tracks, {workload.name}", (_resident_mb() - before) * 1000 / count)]


def _queries(workload: Workload) -> Rows:
    Matcher.compile()
    matcher, before = Matcher(), _resident_mb()
    rows = [
        (
            f"seconds to register {len(workload.routes):,} queries, {workload.name}",
            _seconds(register, matcher, workload.routes),
        )
    ]
    run_lap(matcher, workload)
    rows += [
        ("MB that they take, with the regions in use", _resident_mb() - before),
        ("MB of the whole process", _resident_mb()),
    ]
    extra = {f"extra {name}": line for name, line in list(workload.routes.items())[:300]}
    adding = [1000 * _seconds(register, matcher, {name: line}) for name, line in extra.items()]
    rows.append(("microseconds a report straight after 300 more are added", run_lap(matcher, workload).report_us))
    removing = [1000 * _seconds(matcher.remove, name) for name in extra]
    for verb, times in (("add", adding), ("remove", removing)):
        rows += [
            (f"ms to {verb} one, median", float(np.median(times))),
            (f"ms to {verb} one, worst of 300", max(times)),
        ]
    return rows


def memory(few_routes: Workload, many_routes: Workload) -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = pool.submit(_tracks, few_routes).result() + pool.submit(_queries, many_routes).result()
    show("Memory and queries", ("", "figure"), rows)


def start_up() -> None:
    with tempfile.TemporaryDirectory() as cache:
        quiet = {"check": True, "capture_output": True, "env": os.environ | {"NUMBA_CACHE_DIR": cache}}
        commands = {
            "first compile": ["-c", "from stream_core import Matcher; Matcher.compile()"],
            "import and a first match, once compiled": ["-c", _FIRST_MATCH],
            "trackmatch --help": ["-m", "trackmatch", "--help"],
        }
        rows = [(name, _seconds(subprocess.run, [sys.executable, *words], **quiet)) for name, words in commands.items()]
    show("Start-up", ("", "seconds"), rows)
