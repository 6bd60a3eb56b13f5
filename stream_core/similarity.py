"""The Gaussian point similarity: the overlap of two normal distributions, one around each position."""

import numpy as np
from numpy.typing import ArrayLike

from stream_core.arrays import Floats


def similarity_at(distance: ArrayLike, sigma_a: ArrayLike, sigma_b: ArrayLike) -> Floats:
    """The similarity of two points `distance` apart, divided by its maximum so that it lies in 0..1."""
    variance = np.square(sigma_a) + np.square(sigma_b)
    return np.asarray(np.exp(-np.square(distance) / (2 * variance)), np.float64)
