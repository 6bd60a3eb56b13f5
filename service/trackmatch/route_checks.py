"""Naming the routes whose lines vehicles are unlikely to run as they are drawn."""

from collections.abc import Sequence

import numpy as np

from stream_core.compiled.arrays import Floats
from stream_core.geometry.polylines import vertex_distances
from stream_core.settings import MatchSettings
from trackmatch.queries import Query
from trackmatch.wording import listed

_LOOP_WINDOWS = 1.5  # a shorter loop at a terminus is usual
_REPEAT_CORRIDORS = 4.0


def _passes_end_early(vertices: Floats, along: Floats, settings: MatchSettings) -> bool:
    legs, lengths, to_end = np.diff(vertices, axis=0), np.diff(along), vertices[-1] - vertices[:-1]
    shares = np.clip((to_end * legs).sum(axis=1) / np.maximum(lengths**2, np.finfo(float).eps), 0.0, 1.0)
    is_near = np.linalg.norm(to_end - shares[:, None] * legs, axis=1) <= settings.corridor
    at = along[:-1] + shares * lengths
    return bool((is_near & (at > along[-1] / 2) & (at < along[-1] - _LOOP_WINDOWS * settings.window)).any())


def _holds_a_stretch_twice(vertices: Floats, along: Floats, settings: MatchSettings) -> bool:
    """Whether legs with the very same ends come twice, as they do when a shape has been pieced together wrongly."""
    cells = np.round((vertices - vertices[0]) / (settings.step / 25)) @ [1.0, np.pi * 1e4, np.e * 1e9]
    _, first = np.unique(cells[:-1] + 1j * cells[1:], return_index=True)
    return bool(np.delete(np.diff(along), first).sum() > _REPEAT_CORRIDORS * settings.corridor)


def warnings(routes: Sequence[Query], settings: MatchSettings) -> list[str]:
    """A sentence for each kind of flaw that some of the routes have. Plans and past trips may wander as they like."""
    flaws: dict[str, list[str]] = {
        "pass their end and come back to it": [],
        "pass their start again": [],
        "hold a stretch twice": [],
    }
    for route in routes:
        if route.times is not None or route.objects is not None or np.isnan(vertices := route.vertices(settings)).any():
            continue
        along = vertex_distances(vertices)
        found = (
            _passes_end_early(vertices, along, settings),
            _passes_end_early(vertices[::-1], along[-1] - along[::-1], settings),
            _holds_a_stretch_twice(vertices, along, settings),
        )
        for names, has_flaw in zip(flaws.values(), found, strict=True):
            names += [route.id] * has_flaw
    return [
        f"Routes that {flaw}: {listed(names, 8)}. If vehicles skip that part, trim it, or completions may be lost."
        for flaw, names in flaws.items()
        if names
    ]
