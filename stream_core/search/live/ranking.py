"""The k best queries so far: nearest first, equal costs by name."""

from stream_core.compiled.arrays import Array, record
from stream_core.compiled.jit import inline
from stream_core.index.queries import Queries, named_before

RANKED = record(mean_cost="f8", query="i4", end="i4")  # `end` is the last sample of the query's best stretch
NO_QUERY = -1


@inline
def clear(ranking: Array, limit: float) -> None:
    """Empty the ranking. Its last `mean_cost` is always the most that can still enter."""
    for entry in ranking:
        entry.mean_cost, entry.query, entry.end = limit, NO_QUERY, 0


@inline
def _precedes(queries: Queries, mean_cost: float, query: int, ranking: Array, rank: int) -> bool:
    entry = ranking[rank]
    if mean_cost != entry.mean_cost:
        return bool(mean_cost < entry.mean_cost)
    return bool(entry.query == NO_QUERY or named_before(queries, query, entry.query))


@inline
def offer(ranking: Array, queries: Queries, mean_cost: float, query: int, end: int) -> None:
    """Enter a stretch if it earns a place. A query keeps only its best, and the earliest of equals."""
    rank = 0
    while rank < len(ranking) - 1 and ranking[rank].query != query and ranking[rank].query != NO_QUERY:
        rank += 1
    if ranking[rank].query == query:
        if (mean_cost, end) >= (ranking[rank].mean_cost, ranking[rank].end):
            return
    elif not _precedes(queries, mean_cost, query, ranking, rank):
        return
    while rank and _precedes(queries, mean_cost, query, ranking, rank - 1):
        ranking[rank] = ranking[rank - 1]
        rank -= 1
    entry = ranking[rank]
    entry.mean_cost, entry.query, entry.end = mean_cost, query, end
