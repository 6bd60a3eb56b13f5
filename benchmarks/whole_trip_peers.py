"""Exact kNN by DTW with dtaidistance, tslearn and aeon, each in the quickest ways that it offers.

whole_trips.py runs this file with the peers' own Python, since aeon needs an older numba than trackmatch does.
It reads prepared trajectories from an .npz file, and prints each way's seconds per search and distances as JSON.
"""

import json
import sys
import time
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np

SECONDS_EACH = 1
SLACK = 1 + 1e-9  # a cut-off at exactly a candidate's distance could lose it to rounding


def euclidean_order(collection):
    """A function that ranks the collection by its unwarped distance to a query, in one matrix product."""
    origin = collection.mean(axis=(0, 1))
    flat = (collection - origin).reshape(len(collection), -1).astype(np.float32)
    halves = np.square(flat).sum(axis=1) / 2
    return lambda query: np.argsort(halves - flat @ (query - origin).ravel().astype(np.float32))


def dtaidistance_ways(collection, band, k):
    from dtaidistance import dtw_cc, dtw_ndim

    window, ranked, rows = band + 1, euclidean_order(collection), list(collection)
    with_query = np.concatenate([collection[:1], collection])

    def one_call(query, max_dist=None):
        with_query[0], block = query, ((0, 1), (1, len(with_query)))
        options = {"window": window, "block": block, "compact": True, "parallel": False, "max_dist": max_dist}
        return np.asarray(dtw_ndim.distance_matrix_fast(with_query, **options))

    def one_call_with_cut_off(query):
        likeliest = sorted(dtw_cc.distance_ndim(query, rows[i], window=window) for i in ranked(query)[: k + 10])
        return one_call(query, likeliest[k - 1] * SLACK)

    def best_so_far(query):
        best = [np.inf] * k
        for i in ranked(query).tolist():
            distance = dtw_cc.distance_ndim(query, rows[i], window=window, max_dist=best[-1] * SLACK)
            if distance < best[-1]:
                best = sorted([*best[:-1], distance])
        return best

    return {"one C call": one_call, "one C call, cut-off": one_call_with_cut_off, "best so far": best_so_far}


def tslearn_ways(collection, band, k):
    from tslearn.metrics import cdist_dtw

    options = {"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": band}
    return {"cdist_dtw": lambda query: cdist_dtw(query[None], collection, **options)[0]}


def aeon_ways(collection, band, k):
    from aeon.distances import dtw_pairwise_distance

    channels, window = np.ascontiguousarray(collection.transpose(0, 2, 1)), (band + 0.5) / collection.shape[1]
    return {"pairwise": lambda query: np.sqrt(dtw_pairwise_distance(query.T[None].copy(), channels, window)[0])}


def timed(search, queries, k):
    """Seconds per search in the best of several passes, and each search's k least distances.

    A slow way gets through only some of the queries.
    """
    search(queries[0])
    best, deadline = np.inf, time.perf_counter() + SECONDS_EACH
    while (started := time.perf_counter()) < deadline:
        answers = []
        for query in queries:
            answers.append(search(query))
            if (spent := time.perf_counter() - started) > 3 * SECONDS_EACH:
                break
        best = min(best, spent / len(answers))
    return best, [np.sort(answer)[:k].tolist() for answer in answers]


def main(path):
    given, results = np.load(path), {}
    for peer, ways in {"dtaidistance": dtaidistance_ways, "tslearn": tslearn_ways, "aeon": aeon_ways}.items():
        if not find_spec(peer):
            print(f"{peer} is not installed for {sys.executable}, so it is left out", file=sys.stderr)
            continue
        for way, search in ways(given["collection"], int(given["band"]), int(given["k"])).items():
            results[f"{peer} {version(peer)}, {way}"] = timed(search, given["queries"], int(given["k"]))
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
