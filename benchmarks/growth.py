"""How the cost of a report grows with the trip, the fleet, the queries and the settings."""

import time
from dataclasses import replace

import numpy as np

from benchmarks.laps import Lap, show, typical_lap
from benchmarks.workloads import Workload, along, city, city_lines, register

_ROUTES, _TRACKS = 200, 500


def _row(name: str, lap: Lap, usual: Lap) -> list[object]:
    envelopes = lap.counts["envelopes_updating"] / max(lap.counts["bounds_reused"], 1)
    return [name, lap.report_us, lap.report_us / usual.report_us, lap.per_report("dtw_runs"), envelopes]


def scaling() -> None:
    base, long = city(_ROUTES, _TRACKS), city(_ROUTES, _TRACKS // 5, blocks=500)
    matcher = base.matcher()
    laps = {"usual": typical_lap(matcher, base)}
    far = city_lines(100_000, 10, seed=4, corner=(11.0, 21.0))
    register(matcher, {f"far {number}": line for number, line in enumerate(far)})
    laps["100,000 more queries, far away"] = typical_lap(matcher, base)
    abroad = replace(base, tracks=[track + np.array([5, 5]) for track in base.tracks[:50]])
    for name, workload, settings in (
        ("10 times the tracks", city(_ROUTES, 10 * _TRACKS), {}),
        ("10 times the queries", city(10 * _ROUTES, _TRACKS), {}),
        ("k = 50", base, {"k": 50}),
        ("110 km routes", long, {}),
        ("110 km routes, 10 times the window", long, {"window": 10_000}),
        ("infinite max_distance", base, {"max_distance": np.inf}),
        ("infinite max_distance, 780 km away", abroad, {"max_distance": np.inf}),
    ):
        laps[name] = typical_lap(workload.matcher(**settings), workload)
    header = ("", "microseconds a report", "against usual", "DTW runs a report", "envelopes to update a sum")
    show(
        f"Growth from {_ROUTES} routes and {_TRACKS} tracks",
        header,
        (_row(*pair, laps["usual"]) for pair in laps.items()),
    )


def long_trips(workload: Workload, hours: int = 10) -> None:
    """Vehicles shuttle along a route each, at 10 m/s with a fix a second, and their trips never end."""
    matcher, lines, random = workload.matcher(), list(workload.routes.values())[:100], np.random.default_rng(0)
    ids, rows = [f"bus {number}" for number in range(len(lines))] * 60, []
    scales = [along(line) for line in lines]
    for minute in range(60 * hours):
        seconds, places = 60.0 * minute + np.arange(60), np.empty((60, len(lines), 2))
        for bus, (line, scale) in enumerate(zip(lines, scales, strict=True)):
            metres = np.abs(10 * seconds % (2 * scale[-1]) - scale[-1])
            places[:, bus] = np.column_stack([np.interp(scale[-1] - metres, scale, axis) for axis in line.T])
        lat, lon = (places + random.normal(0, 5e-5, places.shape)).reshape(-1, 2).T
        began = time.process_time()
        matcher.push(ids, np.repeat(seconds, len(lines)), lat=lat, lon=lon)
        rows.append((time.process_time() - began) / len(ids) * 1e9)
    medians = [float(np.median(part)) for part in (rows[:5], rows[:60], rows[-60:])]
    show("Nanoseconds a fix", ("first five minutes", "first hour", f"hour {hours}"), [medians])
