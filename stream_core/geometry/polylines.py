"""Lengths along an (n, 3) array of vertices."""

import numpy as np
from numpy.typing import ArrayLike

from stream_core.compiled.arrays import Floats


def leg_lengths(vertices: Floats) -> Floats:
    legs = vertices[1:] - vertices[:-1]
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", legs, legs)))


def polyline_length(vertices: Floats) -> float:
    return float(leg_lengths(vertices).sum())


def vertex_distances(vertices: Floats) -> Floats:
    """How far along the line each vertex is."""
    return np.append(0.0, leg_lengths(vertices).cumsum())


def points_at(along: ArrayLike, distances: Floats, vertices: Floats) -> Floats:
    """The points that lie this far along the line, given its `vertex_distances`."""
    return np.column_stack([np.interp(np.asarray(along), distances, axis) for axis in vertices.T])
