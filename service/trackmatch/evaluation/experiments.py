"""The paper's two experiments: the tightness of the bounds, and the pruning of each presort."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import product
from typing import get_args

import numpy as np
from msgspec.structs import replace

from stream_core import PRESORTS, Collection, Fit, Segmenter, centre, dtw_distance, lb_keogh, lb_rotation
from stream_core.compiled.arrays import Floats
from trackmatch.errors import UserError
from trackmatch.evaluation.results import Experiment, Pruning, Results, Tightness

type WithProgress = Callable[[list[str], str], Iterable[str]]  # yields the names, with a titled progress bar

_BOUNDS: dict[str, Callable[[Floats, Floats, int], float]] = {"keogh": lb_keogh} | {
    f"{segmenter}/{fit}": partial(lb_rotation, segmenter=segmenter, fit=fit)
    for segmenter, fit in product(get_args(Segmenter), get_args(Fit))
}
_BAND_SHARES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
_PAIRS_PER_SEARCH = 4


def evaluate(trajectories: Mapping[str, Floats], plan: Experiment, with_progress: WithProgress) -> Results:
    """Draw trajectories at random, and compare each with the others."""
    if len(trajectories) <= plan.neighbours:
        raise UserError(
            f"the evaluation needs at least {plan.neighbours + 1} trajectories and the file has {len(trajectories)}: "
            "check that each has an id of its own"
        )
    plan = replace(plan, searches=min(plan.searches, len(trajectories)), band=min(plan.band, plan.points - 1))
    collection = Collection(plan.points, plan.band, normalised=plan.normalised, curved=plan.curved, by_distance=False)
    names, rng = sorted(trajectories), np.random.default_rng(plan.seed)
    for name in with_progress(names, "Preparing"):
        collection.add(name, trajectories[name])
    drawn = [names[number] for number in rng.choice(len(names), plan.searches, replace=False)]

    def pairs() -> Iterable[Floats]:
        for name in with_progress(drawn, "Measuring tightness"):
            for step in rng.integers(1, len(names), _PAIRS_PER_SEARCH):
                other = names[(bisect_left(names, name) + step) % len(names)]
                yield np.vstack([collection.prepare(trajectories[name]), collection.prepare(trajectories[other])])

    tightness = _tightness(pairs(), plan)
    searches = ((name, trajectories[name]) for name in with_progress(drawn, "Measuring pruning"))
    return Results(len(names), plan, tightness, _pruning(collection, searches, plan, rng))


def _tightness(pairs: Iterable[Floats], plan: Experiment) -> Tightness:
    bands, shares = sorted({plan.band, *(max(round(share * plan.points), 1) for share in _BAND_SHARES)}), []
    for pair in pairs:
        # LB_Keogh's boxes follow the axes, so it gets level ones: east and north, not those through the Earth.
        query, candidate = np.split(centre(pair, curved=plan.curved and not plan.normalised), 2)
        distances = np.array([dtw_distance(query, candidate, band) for band in bands])
        if distances.all():
            shares.append([[bound(query, candidate, band) for band in bands] for bound in _BOUNDS.values()] / distances)
    if not shares:
        raise UserError("every pair of trajectories that was drawn is the same: give a file with different ones")
    return Tightness(len(shares), bands, dict(zip(_BOUNDS, np.mean(shares, axis=0).tolist(), strict=True)))


def _pruning(
    collection: Collection, searches: Iterable[tuple[str, Floats]], plan: Experiment, rng: np.random.Generator
) -> dict[str, Pruning]:
    search = partial(collection.nearest, k=plan.neighbours, brought_forward=plan.brought_forward, shuffle=rng)
    totals = {presort: np.zeros(2) for presort in PRESORTS}
    for name, trajectory in searches:
        for presort, _ in product(PRESORTS, range(plan.orderings)):
            found = search(trajectory, exclude=name, presort=presort)
            totals[presort] += found.dtws, found.bounds
    means = {presort: (total / (plan.searches * plan.orderings)).tolist() for presort, total in totals.items()}
    return {
        "random" if presort == "none" else presort: Pruning(
            1 - dtws / (len(collection) - 1), means["none"][0] / dtws, dtws, bounds
        )
        for presort, (dtws, bounds) in means.items()
    }
