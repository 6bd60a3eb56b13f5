"""The same search as a user would assemble it: SciPy's KD-tree on stretch ends, and dtaidistance's C DTW."""

import numpy as np
from dtaidistance import dtw_cc
from scipy.spatial import KDTree

from benchmarks.workloads import Workload, along
from stream_core import MatchSettings, resample, to_space


def windows(workload: Workload, settings: MatchSettings) -> list[np.ndarray]:
    found = []
    for track in workload.tracks:
        samples, reported = np.ascontiguousarray(resample(to_space(*track.T), settings.step)), 1
        for count in np.floor(along(track) / settings.step + 1e-9).astype(int) + 1:
            if count - reported >= settings.steps(settings.report_every):
                found.append(samples[:count][-settings.window_samples :])
                reported = count
    return found


def query_samples(workload: Workload, settings: MatchSettings) -> dict[str, np.ndarray]:
    """A closed query goes on into a second lap, for one window."""
    found = {}
    for name, line in workload.routes.items():
        vertices = to_space(*line.T)
        found[name] = resample(vertices, settings.step)
        if np.linalg.norm(vertices[-1] - vertices[0]) <= 2 * settings.step and along(line)[-1] >= settings.window:
            count = len(found[name]) + settings.window_samples - 1
            found[name] = resample(np.vstack([vertices, vertices]), settings.step)[:count]
    return found


class Peer:
    def __init__(self, workload: Workload, settings: MatchSettings) -> None:
        queries = list(query_samples(workload, settings).values())
        self._settings, self._sizes = settings, np.array([len(query) for query in queries])
        self._samples = np.ascontiguousarray(np.concatenate(queries))
        self._owners = np.repeat(np.arange(len(queries)), self._sizes)
        self._firsts = np.cumsum(self._sizes) - self._sizes
        self._tree = KDTree(self._samples)

    def search(self, window: np.ndarray) -> list[float]:
        """The k least distances. It looks in widening rings around the last point, until none can hold a match."""
        best: dict[int, float] = {}
        limit, inner, outer = self._settings.max_distance, -1.0, 2 * self._settings.step
        while inner < limit * np.sqrt(len(window)):
            for bound, end, length, query in self._stretches(window, inner, outer, limit):
                if bound > limit:
                    break
                if bound > (ceiling := min(limit, best.get(query, limit))):
                    continue
                root_cost = dtw_cc.distance_ndim(
                    window[-length:],
                    self._samples[end - length + 1 : end + 1],
                    window=self._settings.band_samples + 1,
                    max_dist=ceiling * length**0.5,
                )
                if root_cost / length**0.5 <= ceiling:
                    best[query] = root_cost / length**0.5
                    limit = [*sorted(best.values()), *[limit] * self._settings.k][self._settings.k - 1]
            inner, outer = outer, min(5 * outer, limit * np.sqrt(len(window)))
        return sorted(best.values())[: self._settings.k]

    def _stretches(self, window: np.ndarray, inner: float, outer: float, limit: float) -> zip:
        """The stretches that end in a ring, by the bound from their first and last points."""
        ends = np.array(self._tree.query_ball_point(window[-1], outer, return_sorted=False), int)
        owners = self._owners[ends]
        lengths = np.minimum(self._sizes[owners], len(window))
        last = ((self._samples[ends] - window[-1]) ** 2).sum(axis=1)
        first = ((self._samples[ends - lengths + 1] - window[-lengths]) ** 2).sum(axis=1)
        bounds = np.sqrt((first + last) / lengths)
        kept = np.flatnonzero(
            (np.sqrt(last) >= inner) & (ends - lengths + 1 >= self._firsts[owners]) & (bounds <= limit)
        )
        kept = kept[np.argsort(bounds[kept])]
        return zip(*(column[kept].tolist() for column in (bounds, ends, lengths, owners)), strict=True)
