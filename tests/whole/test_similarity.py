import numpy as np
import pytest

from stream_core import point_similarity


@pytest.mark.parametrize("dimensions", [2, 3])
def test_raw_similarity_is_the_overlap_of_two_gaussians(dimensions):
    a, b, spacing = np.array([0.5, -1, 0])[:dimensions], np.array([2, 1, 1])[:dimensions], 0.5
    grid = np.stack(np.meshgrid(*[np.arange(-10, 10, spacing)] * dimensions), axis=-1)

    def density(mean, sigma):
        return np.prod(np.exp(-(((grid - mean) / sigma) ** 2) / 2) / (sigma * np.sqrt(2 * np.pi)), axis=-1)

    overlap = (density(a, 1) * density(b, 2)).sum() * spacing**dimensions
    assert point_similarity(a, b, 1, 2, normalised=False) == pytest.approx(overlap)
    assert point_similarity(a, b, 1, 2) == pytest.approx(overlap / point_similarity(a, a, 1, 2, normalised=False))


def test_points_and_deviations_broadcast():
    assert point_similarity([[0, 0], [3, 4], [3, 4]], [0, 0], [1, 5, 0], [1, 0, 1]) == pytest.approx(
        np.exp([0, -0.5, -12.5])
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0], [0, 0, 0], 1, 1), "coordinates"),
        ((0, 0, 1, 1), "coordinates"),
        (([0, np.nan], [0, 0], 1, 1), "NaN"),
        (([0, 0], [0, 0], 0, 0), "deviations"),
        (([0, 0], [0, 0], -1, 2), "deviations"),
        (([0, 0], [0, 0], np.nan, 2), "deviations"),
    ],
)
def test_bad_input_gets_a_clear_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        point_similarity(*arguments)
