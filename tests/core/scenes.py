"""Routes and drives for tests, drawn in metres east and north of somewhere."""

import numpy as np

from stream_core import Drop, Matcher, MatchSettings

METRES_PER_DEGREE = 111_195.08
START = 1_700_000_000.0


def on_earth(metres, origin=(48.0, 11.0)):
    """Lat, lon and alt of (n, 2 or 3) offsets in the plane that touches the Earth at `origin`."""
    metres = np.asarray(metres, float)
    lat, lon = np.radians(origin)
    up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    east = np.array([-np.sin(lon), np.cos(lon), 0.0])
    x, y, z = (up * np.degrees(METRES_PER_DEGREE) + metres[:, :1] * east + metres[:, 1:2] * np.cross(up, east)).T
    height = metres[:, 2] if metres.shape[1] > 2 else np.zeros(len(metres))
    return np.column_stack([np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x)), height])


def along(corners, every):
    """Points `every` metres along a polyline, and its last corner."""
    corners = np.asarray(corners, float)
    reached = np.r_[0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1))]
    at = np.r_[np.arange(0, reached[-1] - every / 2, every), reached[-1]]
    return np.column_stack([np.interp(at, reached, axis) for axis in corners.T])


def columns(positions, settings):
    names = ("lat", "lon", "alt") if settings.curved else "xyz"
    return dict(zip(names, np.asarray(positions).T, strict=True))


class Town:
    """A matcher that takes metres, and keeps all that it has said."""

    def __init__(self, routes=None, **settings):
        self.matcher = Matcher(MatchSettings(**settings))
        self.messages, self.drops, self.time = [], [], START
        for name, corners in (routes or {}).items():
            self.register(name, corners)

    def register(self, name, corners, **options):
        lat, lon, _ = on_earth(corners).T
        self.matcher.register(name, lat=lat, lon=lon, **options)

    def keep(self, reports):
        self.messages += reports
        self.drops += [
            (Drop(reason), time - START)
            for reason, time in zip(reports.dropped.reason, reports.dropped.time, strict=True)
        ]

    def fixes(self, seconds, metres, name="bus", **options):
        lat, lon, _ = on_earth(metres).T
        self.keep(self.matcher.push([name] * len(lat), START + np.asarray(seconds), lat=lat, lon=lon, **options))
        self.time = START + seconds[-1]
        return self

    def drive(self, corners, every=110.0, noise=0.0, seed=0):
        """Carry on along these corners at 10 m/s, with a fix `every` metres."""
        points = along(corners, every)
        seconds = np.r_[every * np.arange(len(points) - 1), np.linalg.norm(np.diff(corners, axis=0), axis=1).sum()] / 10
        points = points + np.random.default_rng(seed).normal(0, noise, points.shape)
        return self.fixes(self.time - START + seconds, points)

    def finish(self):
        self.keep(self.matcher.end())
        return self

    def of(self, kind):
        return [message for message in self.messages if isinstance(message, kind)]


def wander(rng, legs, shortest, longest, climb=0.0):
    """A random polyline, with some sharp turns."""
    heading = np.cumsum(np.where(rng.random(legs) < 0.3, rng.uniform(-3.1, 3.1, legs), rng.normal(0, 0.2, legs)))
    steps = np.column_stack([np.cos(heading), np.sin(heading), climb * rng.normal(size=legs)])
    return np.vstack([np.zeros(3), np.cumsum(steps * rng.uniform(shortest, longest, (legs, 1)), axis=0)])


def awkward_world(rng, step=25.0, climb=0.0):
    """Routes of every awkward shape around one street, and tracks near them whose fixes cleaning leaves alone."""
    street = wander(rng, 14, 5 * step, 14 * step, climb)
    ring = np.array([(0, 0, 0), (16, 0, 0), (16, 12, 0), (0, 12, 0), (0, 0, 0)]) * step
    routes = {
        "street": street,
        "street copy": street,
        "reversed": street[::-1],
        "out and back": np.vstack([street[:7], street[5::-1]]),
        "two laps": np.vstack([ring, ring]),
        "repeated vertices": np.repeat(street[3:] + step / 3, 3, axis=0),
        "two vertices": street[[0, -1]],
        "one step": np.array([street[4], street[4] + (1.2 * step, 0, 0)]),
        "short": street[5:8],
    }
    for number in range(8):
        first, last = np.sort(rng.choice(len(street), 2, replace=False))
        part = street[first : last + 1]
        routes[f"near {number}"] = part + rng.normal(0, step * rng.choice([0.1, 0.5, 3]), part.shape) * (1, 1, climb)
    tracks = {}
    for name in ("street", "out and back", "two laps"):
        points = along(routes[name], step * rng.uniform(5, 25))
        points += rng.normal(0, step * rng.choice([0, 0.2, 1]), points.shape) * (1, 1, climb)
        kept = [points[0]]
        for point in points:
            kept += [point] * bool(np.linalg.norm((point - kept[-1])[:2]) > 4.2 * step)
        tracks[f"on {name}"] = np.array(kept)
    tracks["stray"] = wander(rng, 12, 5 * step, 60 * step, climb)
    return routes, tracks
