"""Small scenes that have been through the real matcher."""

import numpy as np

from trackmatch.map.scene import Scene
from trackmatch.pipeline import Pipeline
from trackmatch.points import Points
from trackmatch.queries import Query
from trackmatch.settings import Settings

PLANAR = Settings(space="planar")


def fixes(ids, times, first, second):
    times, first, second = (np.array(column, float) for column in np.broadcast_arrays(times, first, second))
    unknown = np.full(len(times), np.nan)
    ids = [ids] * len(times) if isinstance(ids, str) else ids
    return Points(ids, times, first, second, unknown, unknown, np.zeros(len(times), bool))


def matched(settings, routes, *batches, live=False):
    scene, pipeline = Scene(settings, live=live), Pipeline(settings)
    for query in routes:
        pipeline.register(query)
        scene.set_route(query)
    for points in batches:
        scene.move(points)
        scene.apply(pipeline.push(points))
    return scene


def fork(**options):
    """Two planar routes that share 2 km, far from the origin as projected coordinates are, and an object per state."""
    x, y = 500_000, 4_000_000
    routes = [
        Query("straight", np.array([[x, y], [x + 4000, y]], float), {"name": "Straight on"}),
        Query("bent", np.array([[x, y], [x + 2000, y], [x + 2000, y + 2000]], float)),
    ]
    along = np.arange(0, 3601, 200)
    return matched(
        PLANAR,
        routes,
        fixes("ahead", along / 10, x + along, y),
        fixes("shared", along[:9] / 10, x + along[:9], y),
        fixes("strayed", along / 10, x + np.minimum(along, 1200), y - np.maximum(along - 1200, 0)),
        fixes("elsewhere", along[:3] / 10, x + along[:3], y + 1500),
        **options,
    )


def date_line():
    lon = (np.linspace(179.97, 180.005, 11) + 180) % 360 - 180
    ferry = Query("ferry", np.array([[179.97, -17.0], [-179.97, -17.0]]))
    return matched(Settings(), [ferry], fixes("boat", np.arange(11) * 40, -17.0, lon))
