"""The Gaussian point similarity: the overlap of two normal distributions, one around each position."""

import numpy as np
from numpy.typing import ArrayLike

from stream_core.compiled.arrays import Floats


def similarity_at(distance: ArrayLike, sigma_a: ArrayLike, sigma_b: ArrayLike) -> Floats:
    """The similarity of two points `distance` apart, divided by its maximum so that it lies in 0..1."""
    variance = np.square(sigma_a) + np.square(sigma_b)
    return np.asarray(np.exp(-np.square(distance) / (2 * variance)), np.float64)


def point_similarity(
    a: ArrayLike, b: ArrayLike, sigma_a: ArrayLike, sigma_b: ArrayLike, *, normalised: bool = True
) -> Floats:
    """The similarity of 2-D or 3-D points with a deviation each. Arrays of points and of deviations broadcast.

    With v = sigma_a^2 + sigma_b^2, it is exp(-d^2 / 2v) if `normalised`. Otherwise that is divided by 2 pi v in two
    dimensions and by (2 pi v)^1.5 in three, which gives the density of both being measurements of one place.

    >>> print(point_similarity([0, 0], [3, 4], 3, 4).round(4))
    0.6065
    >>> print(point_similarity([0, 0], [3, 4], 3, 4, normalised=False).round(6))
    0.003861
    """
    one, other, first, second = (np.asarray(given, np.float64) for given in (a, b, sigma_a, sigma_b))
    if one.shape[-1:] != other.shape[-1:] or one.shape[-1:] not in ((2,), (3,)):
        raise ValueError(
            f"points must both have 2 or both have 3 coordinates, not shapes {one.shape} and {other.shape}"
        )
    if not (np.isfinite(one).all() and np.isfinite(other).all()):
        raise ValueError("a point is NaN or infinite")
    variance = np.square(first) + np.square(second)
    if not np.all((first >= 0) & (second >= 0) & (variance > 0) & np.isfinite(variance)):
        raise ValueError("deviations must be finite and not negative, and one of each pair must be above 0")
    similarity = similarity_at(np.linalg.norm(one - other, axis=-1), first, second)
    return similarity if normalised else similarity / (2 * np.pi * variance) ** (one.shape[-1] / 2)
