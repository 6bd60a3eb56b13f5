"""Routes that vehicles are unlikely to run as drawn are named."""

import numpy as np
import pytest

from stream_core import MatchSettings
from tests.core.scenes import along, on_earth
from trackmatch import route_checks
from trackmatch.queries import Query

BLOCK = np.array([(0, 0), (800, 0), (800, 800), (0, 800), (0, 0)])
ROAD = np.array([(0, 0), (10_000, 0)])


def warnings(corners, **properties):
    lat, lon, _ = on_earth(corners).T
    return route_checks.warnings([Query("A", np.column_stack([lon, lat]), properties)], MatchSettings())


@pytest.mark.parametrize(
    ("corners", "flaw"),
    [
        (np.vstack([ROAD, ROAD[1] + BLOCK]), "pass their end"),
        (np.vstack([-BLOCK, ROAD]), "pass their start"),
        ([(0, 0), (4000, 0), (5000, 0), (4000, 0), (5000, 0), (10_000, 0)], "hold a stretch twice"),
        pytest.param([(0, 0), (11_500, 0), (10_000, 0)], "pass their end", id="between two vertices"),
    ],
)
def test_a_flawed_shape_is_named_unless_it_is_a_plan(corners, flaw):
    assert len(warnings(corners)) == 1
    (warning,) = warnings(corners)
    assert flaw in warning
    assert ": A." in warning
    assert warnings(corners, objects=["van"]) == []


@pytest.mark.parametrize(
    "corners",
    [ROAD, 3 * BLOCK, [*ROAD, ROAD[0]], np.vstack([ROAD, ROAD[1] + BLOCK / 4])],
    ids=["straight", "loop", "out and back", "small loop at the terminus"],
)
def test_a_usual_shape_is_not_named(corners):
    assert warnings(corners) == warnings(along(corners, 50)) == []
