"""Which registered queries an addition would overwrite."""

from collections.abc import Iterable

from trackmatch.kafka.registration import QueriesTopic, QueryChanges
from trackmatch.queries import Query


def conflicts(registry: QueriesTopic, queries: Iterable[Query], plan: QueryChanges) -> list[str]:
    """Those that the plan for these queries replaces, except any that only gain `stops`.

    Release 0.1.0 registered GTFS feeds and the demo's town without stops, and adding those again must still work.
    """
    replaced = set(plan.replaced)
    without_stops = [
        Query(query.id, query.coordinates, {name: value for name, value in query.properties.items() if name != "stops"})
        for query in queries
        if query.id in replaced
    ]
    unchanged = set(registry.plan(without_stops).unchanged) if without_stops else set()
    return [name for name in plan.replaced if name not in unchanged]
