"""A count of what a matcher holds, for monitoring."""

from typing import NamedTuple

import numpy as np

from stream_core.index.queries import QueryStore
from stream_core.tracking.fleet import Fleet
from stream_core.tracking.trips import in_use


class Census(NamedTuple):
    queries: int
    objects: int  # remembered, with or without a trip
    trips: int
    following: int  # trips whose verdict is one query
    ambiguous: int  # several
    off_route: int  # none, after at least one report
    followers: dict[str, int]  # for each query, the trips whose verdict is that query alone


def take_census(fleet: Fleet, store: QueryStore) -> Census:
    rows, hypotheses, state = fleet.live_rows(), fleet.trips.hypotheses, fleet.trips.state
    listed = hypotheses["is_listed"][rows] & in_use(hypotheses, state["hypotheses"][rows])
    sizes = listed.sum(axis=1)
    numbers, counts = np.unique(hypotheses["query"][rows[sizes == 1]][listed[sizes == 1]], return_counts=True)
    return Census(
        queries=len(store),
        objects=len(fleet),
        trips=len(rows),
        following=int((sizes == 1).sum()),
        ambiguous=int((sizes > 1).sum()),
        off_route=int(((sizes == 0) & (state["reported"][rows] > 1)).sum()) if hypotheses.shape[1] else 0,
        followers={store.names[number]: count for number, count in zip(numbers.tolist(), counts.tolist(), strict=True)},
    )
