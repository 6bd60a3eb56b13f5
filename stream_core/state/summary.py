"""A count of what a matcher holds, for monitoring."""

from typing import NamedTuple

import numpy as np

from stream_core.index.queries import QueryStore
from stream_core.state.objects import ObjectTable
from stream_core.state.trips import in_use


class Census(NamedTuple):
    queries: int
    objects: int  # remembered, with or without a trip
    trips: int
    following: int  # trips whose verdict is one query
    ambiguous: int  # several
    off_route: int  # none, after at least one report
    followers: dict[str, int]  # for each query, the trips whose verdict is that query alone


def take_census(objects: ObjectTable, store: QueryStore) -> Census:
    rows, hypotheses, state = objects.live_rows(), objects.trips.hypotheses, objects.trips.state
    listed = hypotheses["is_listed"][rows] & in_use(hypotheses, state["hypotheses"][rows])
    sizes = listed.sum(axis=1)
    numbers, counts = np.unique(hypotheses["query"][rows[sizes == 1]][listed[sizes == 1]], return_counts=True)
    return Census(
        queries=len(store),
        objects=len(objects),
        trips=len(rows),
        following=int((sizes == 1).sum()),
        ambiguous=int((sizes > 1).sum()),
        off_route=int(((sizes == 0) & (state["reported"][rows] > 1)).sum()) if hypotheses.shape[1] else 0,
        followers={store.names[number]: count for number, count in zip(numbers.tolist(), counts.tolist(), strict=True)},
    )
