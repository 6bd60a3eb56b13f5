"""Slow and obvious versions of the whole-trip methods, and trajectories to try them on."""

import math
from itertools import pairwise

import numpy as np
from dtaidistance import dtw_ndim


def equalise(points, length):
    count = len(points)
    if count <= length:
        places = np.linspace(0, count - 1, length)
        return np.column_stack([np.interp(places, np.arange(count), axis) for axis in points.T])
    return np.repeat(points, length, axis=0).reshape(length, count, -1).mean(axis=1)


def dtw(a, b, band):
    """dtaidistance's window counts the diagonal."""
    return dtw_ndim.distance_fast(np.array(a, order="C"), np.array(b, order="C"), window=band + 1, use_pruning=False)


def nearest(query, prepared, band, k):
    return sorted((dtw(query, points, band), name) for name, points in prepared.items())[:k]


def off_chord(points, first, last):
    """The distance of each point between two others from their chord."""
    chord, offsets = points[last] - points[first], points[first + 1 : last] - points[first]
    shares = np.clip(offsets @ chord / (chord @ chord or 1), 0, 1)
    return np.linalg.norm(offsets - shares[:, None] * chord, axis=1)


def opening_window(points, tolerance):
    cuts = [0]
    for floater in range(len(points)):
        if (off_chord(points, cuts[-1], floater) > tolerance).any():
            cuts.append(floater)
    return [*cuts, len(points)]


def douglas_peucker(points, tolerance):
    def between(first, last):
        gaps = off_chord(points, first, last)
        if not (gaps > tolerance).any():
            return []
        cut = first + 1 + int(gaps.argmax())
        return [*between(first, cut), cut, *between(cut, last)]

    return [0, *between(0, len(points) - 1), len(points)]


def end_points(segment):
    dx, dy = segment[-1] - segment[0]
    return math.atan2(dy, dx)


def least_squares(segment):
    x, y = (segment - segment.mean(axis=0)).T
    return math.atan2(2 * x @ y, x @ x - y @ y) / 2


def lower_bound(query, candidate, band, cuts, angle_of):
    """Equation 2 of the paper, in a plane."""
    terms = np.full(len(query), np.inf)
    for start, end in pairwise(cuts):
        angle = angle_of(query[start:end])
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        for i in range(max(start - band, 0), min(end + band, len(query))):
            reached, point = query[max(start, i - band) : min(end, i + band + 1)] @ turn, candidate[i] @ turn
            outside = point - np.clip(point, reached.min(axis=0), reached.max(axis=0))
            terms[i] = min(terms[i], outside @ outside)
    return math.sqrt(terms.sum())


def wander(rng, count, dimensions=2):
    """A smooth random walk, with steps of about 1."""
    velocity = rng.normal(size=dimensions) + rng.normal(0, 0.3, (count, dimensions)).cumsum(axis=0)
    return (velocity / np.linalg.norm(velocity, axis=1).mean()).cumsum(axis=0)


def awkward(rng, count, dimensions=2):
    """A walk, or one of the shapes that break careless geometry."""
    walk, index = wander(rng, count, dimensions), np.arange(count)
    return [
        walk,
        walk[index // 5],  # stops
        walk[np.minimum(index, index[::-1])],  # out and back
        walk[index * 0],  # constant
        walk.round(),  # many ties
        np.outer(index, np.eye(dimensions)[-1]),  # straight along the last axis
        rng.normal(size=walk.shape),
    ][rng.integers(7)]
