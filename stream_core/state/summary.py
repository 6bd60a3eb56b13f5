"""A count of what a matcher holds, for monitoring."""

from typing import NamedTuple

import numpy as np

from stream_core.index.queries import QueryStore
from stream_core.state.objects import ObjectTable


class Census(NamedTuple):
    queries: int
    objects: int  # remembered, with or without a trip
    trips: int
    following: int  # trips whose verdict is one query
    ambiguous: int  # several
    off_route: int  # none, after at least one report
    followers: dict[str, int]  # for each query, the trips whose verdict is that query alone


def take_census(objects: ObjectTable, store: QueryStore) -> Census:
    rows, state = objects.live_rows(), objects.trips.state
    candidates, indexes = objects.pool.candidates, objects.pool.indexes(rows)
    is_listed = candidates["is_listed"][indexes]
    listers = np.repeat(np.arange(len(rows)), state["candidates"][rows])[is_listed]
    sizes = np.bincount(listers, minlength=len(rows))
    numbers, trips = np.unique(candidates["query"][indexes[is_listed][sizes[listers] == 1]], return_counts=True)
    return Census(
        queries=len(store),
        objects=objects.size,
        trips=len(rows),
        following=int((sizes == 1).sum()),
        ambiguous=int((sizes > 1).sum()),
        off_route=int(((sizes == 0) & (state["reported"][rows] > 1)).sum()) if objects.pool.most else 0,
        followers={store.names[number]: count for number, count in zip(numbers.tolist(), trips.tolist(), strict=True)},
    )
