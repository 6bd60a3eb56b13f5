"""Past trips as routes. They are cleaned as tracks are, so that a track is its own nearest trip."""

from dataclasses import replace

import numpy as np

from stream_core.settings import MatchSettings
from trackmatch.queries import Query
lazy from stream_core.stages.moves import Drop
lazy from stream_core.stages.past_trips import drop_reasons

# If cleaning disbelieves more of a line than this, its times are not those of a journey at this scale.
_MOST_WILD = 0.25


def cleaned(routes: list[Query], settings: MatchSettings) -> list[Query]:
    """The routes, where each that was read from timed fixes has only those that would make up its track."""
    timed = {number: route for number, route in enumerate(routes) if route.times is not None}
    timed = {number: route for number, route in timed.items() if np.isfinite(np.asarray(route.times)).all()}
    if not timed:
        return routes
    sizes, routes = [len(route.coordinates) for route in timed.values()], list(routes)
    positions = [route.position(settings.curved) for route in timed.values()]
    axes = [
        np.concatenate(
            [np.full(size, np.nan) if part is None else part for part, size in zip(axis, sizes, strict=True)]
        )
        for axis in zip(*positions, strict=True)
    ]
    ids, times = np.repeat(list(map(str, timed)), sizes).tolist(), [np.asarray(route.times) for route in timed.values()]
    all_reasons = np.split(drop_reasons(ids, np.concatenate(times), axes, settings), np.cumsum(sizes)[:-1])
    for (number, route), own_times, reasons in zip(timed.items(), times, all_reasons, strict=True):
        is_kept, is_doubted = reasons < 0, np.isin(reasons, (Drop.WILD, Drop.LATE, Drop.DUPLICATE))
        if is_kept.sum() > 1 and is_doubted.mean() <= _MOST_WILD:
            routes[number] = replace(route, coordinates=route.coordinates[is_kept], times=own_times[is_kept])
    return routes
