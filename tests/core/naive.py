"""The definition of a live match, slow and obvious. It calls nothing in the product."""

import math
from functools import reduce
from itertools import pairwise

import numpy as np

RADIUS = 6_371_008.8


def to_space(positions, settings):
    """(n, 3) positions, as lat, lon and alt or as x, y and z."""
    if settings.space == "planar":
        return np.array(positions, float)
    lat, lon = np.radians(positions[:, 0]), np.radians(positions[:, 1])
    radius = RADIUS + positions[:, 2] * settings.use_altitude
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]) * radius[:, None]


def resample(vertices, settings):
    """The samples, and how many exist at each vertex."""
    samples, counts, along = [vertices[0]], [1], 0.0
    for a, b in pairwise(vertices):
        length = math.dist(a, b)
        while length and len(samples) <= (along + length) / settings.step + 1e-9:
            share = (len(samples) * settings.step - along) / length
            point = a + share * (b - a)
            if settings.space != "planar":
                point *= ((1 - share) * np.linalg.norm(a) + share * np.linalg.norm(b)) / np.linalg.norm(point)
            samples.append(point)
        along += length
        counts.append(len(samples))
    return np.array(samples), counts


def lap_length(vertices, settings):
    """The way round a closed query, and infinite for any other."""
    length, gap = sum(math.dist(a, b) for a, b in pairwise(vertices)), math.dist(vertices[0], vertices[-1])
    return length + gap if gap <= 2 * settings.step and length >= settings.window else math.inf


def query_samples(vertices, settings):
    """A closed query goes on into a second lap, for one window."""
    samples = resample(vertices, settings)[0]
    if lap_length(vertices, settings) == math.inf:
        return samples
    return resample(np.vstack([vertices, vertices]), settings)[0][
        : len(samples) + round(settings.window / settings.step)
    ]


def stretch_costs(window, query, band):
    """The DTW cost of the window's tail against each stretch of the query, by the stretch's first sample."""
    length = min(len(window), len(query))
    tail, starts = window[-length:], len(query) - length + 1
    squared = ((tail[:, None] - query[None]) ** 2).sum(axis=2)
    cost = {(-1, -1): np.zeros(starts)}
    for i in range(length):
        for j in range(max(0, i - band), min(length, i + band + 1)):
            before = [cost[cell] for cell in ((i - 1, j - 1), (i - 1, j), (i, j - 1)) if cell in cost]
            cost[i, j] = squared[i, j : j + starts] + reduce(np.minimum, before)
    return cost[length - 1, length - 1]


def distances(window, query, settings):
    """The distance of each stretch, by the sample that it ends on."""
    length = min(len(window), len(query))
    costs = stretch_costs(window, query, round(settings.band / settings.step))
    return np.concatenate([np.full(length - 1, np.inf), np.sqrt(costs / length)])


def windows(vertices, settings):
    """The window of each fix that reports, by the fix's index."""
    samples, counts = resample(vertices, settings)
    found, reported = {}, 1
    for fix, count in enumerate(counts):
        if count - reported >= round(settings.report_every / settings.step):
            found[fix], reported = samples[:count][-(round(settings.window / settings.step) + 1) :], count
    return found
