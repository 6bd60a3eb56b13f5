"""What an evaluation is asked to do and what it finds. Encoded as JSON, `Results` is its results file."""

from msgspec import Struct


class Experiment(Struct, frozen=True):
    points: int
    band: int
    normalised: bool
    curved: bool
    neighbours: int
    searches: int
    orderings: int
    brought_forward: int
    seed: int


class Tightness(Struct):
    """Each bound's mean share of the DTW distance at each band, over pairs whose distance is not 0."""

    pairs: int
    bands: list[int]
    bounds: dict[str, list[float]]


class Pruning(Struct):
    """Means for one search. `speed_up` is how many times as many DTWs random order runs."""

    pruning_ratio: float
    speed_up: float
    dtws: float
    bounds: float


class Results(Struct):
    trajectories: int
    plan: Experiment
    tightness: Tightness
    pruning: dict[str, Pruning]


LABELS = {
    "keogh": "LB_Keogh",
    "douglas_peucker/least_squares": "Douglas-Peucker, least squares",
    "douglas_peucker/end_points": "Douglas-Peucker, end points",
    "opening_window/least_squares": "Opening Window, least squares",
    "opening_window/end_points": "Opening Window, end points",
    "random": "Random order",
    "centroid": "Centroid",
    "last_point": "Last point",
    "geohash": "Geohash Jaccard",
    "best_bound": "Best bound first",
}
