"""The library's speed: through its interface, against the peer, and with each shortcut turned off."""

import statistics
import time
from dataclasses import replace

import numpy as np

from benchmarks.laps import run_lap, show, typical_lap
from benchmarks.peer import Peer, query_samples, windows
from benchmarks.workloads import Workload
from benchmarks.yardstick import Yardstick
from stream_core import MatchSettings
from stream_core.search.live.ablation import Ablation

_PEER_TRACKS = 60
_BOUNDS = {
    "no bound": Ablation(bound=False),
    "LB_Keogh": Ablation(rotate=False, incremental=False),
    "LB_Rotation, recomputed": Ablation(incremental=False),
    "LB_Rotation, always updated": Ablation(skip_ruled_out=False),
    "LB_Rotation, incremental": Ablation(),
}


def interface(workloads: list[Workload]) -> None:
    rows = []
    for workload in workloads:
        matcher = workload.matcher()
        cold, warm = run_lap(matcher, workload), typical_lap(matcher, workload)
        plain = typical_lap(workload.matcher(verdicts=False), workload)
        typed, single = typical_lap(matcher, workload, messages=True), run_lap(matcher, workload, batch=1)
        laps = (plain, warm, typed, cold)
        rows.append([workload.name, *(lap.report_us for lap in laps), single.seconds / single.fixes * 1e6])
    header = ("search alone", "with verdicts", "with trips and messages", "first lap", "a push of one fix")
    show("Microseconds a report", ("", *header), rows)


def against_yardstick(workloads: list[Workload]) -> None:
    settings, rows = MatchSettings(), []
    for workload in workloads:
        yardstick, seconds = Yardstick(query_samples(workload, settings), settings), []
        asked = yardstick.pack(windows(workload, settings))
        matchers, rounds = [workload.matcher(verdicts=verdicts) for verdicts in (True, False)], []
        # They take turns and each keeps its best lap, so that a machine's slow spell does not hit one alone.
        for _ in range(4):
            began = time.process_time()
            numbers, metres = yardstick.search(asked)
            seconds.append(time.process_time() - began)
            rounds.append([run_lap(matcher, workload) for matcher in matchers])
        theirs_us = min(seconds) / len(metres) * 1e6
        laps = [min(own, key=lambda lap: lap.seconds) for own in zip(*rounds, strict=True)]
        found, expected = np.sort(laps[0].distances, axis=None), np.sort(metres[numbers >= 0])
        np.testing.assert_allclose(np.minimum(found[: len(expected)], settings.max_distance), expected, atol=0.05)
        rows.append([workload.name, theirs_us, *(theirs_us / lap.report_us for lap in laps)])
    rows.append(["geometric mean", "", *(statistics.geometric_mean(row[at] for row in rows) for at in (2, 3))])
    show("Times faster than a UCR-style search", ("", "its microseconds", "default", "without verdicts"), rows)


def against_peer(workloads: list[Workload]) -> None:
    settings, rows = MatchSettings(verdicts=False), []
    for workload in workloads:
        matcher, peer = workload.matcher(verdicts=False), Peer(workload, settings)
        ours = typical_lap(matcher, workload)
        # The peer keeps nothing between reports, so a sample of the tracks gives its rate.
        sample = replace(workload, tracks=workload.tracks[:: max(len(workload.tracks) // _PEER_TRACKS, 1)])
        asked, began = windows(sample, settings), time.process_time()
        theirs = [peer.search(window) for window in asked]
        theirs_us = (time.process_time() - began) / len(asked) * 1e6
        found = run_lap(matcher, sample).distances
        np.testing.assert_allclose(np.sort(found[np.isfinite(found)]), np.sort(np.concatenate(theirs)), atol=0.05)
        rows.append([workload.name, theirs_us, ours.report_us, theirs_us / ours.report_us])
    rows.append(["geometric mean", "", "", statistics.geometric_mean(row[3] for row in rows)])
    show("Microseconds a report, with equal results", ("", "KD-tree and dtaidistance", "trackmatch", "ratio"), rows)


def ablation(workloads: list[Workload], **settings: object) -> None:
    rows = []
    for name, ablation in _BOUNDS.items():
        for presort in (True, False):
            chosen = ablation._replace(presort=presort)
            laps = [typical_lap(load.matcher(chosen, verdicts=False, **settings), load) for load in workloads]
            cells = [f"{lap.report_us:.1f} ({lap.per_report('dtw_runs'):.1f})" for lap in laps]
            rows.append([name, "yes" if presort else "no", *cells])
    title = f"Microseconds (and DTW runs) a report {settings or ''}"
    show(title, ("bound", "presorted", *(workload.name for workload in workloads)), rows)
