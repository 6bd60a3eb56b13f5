"""What the service's pipeline adds to the matcher."""

import numpy as np
import pytest

from trackmatch.pipeline import Pipeline
from trackmatch.points import Points
from trackmatch.queries import Query
from trackmatch.settings import Settings
from trackmatch.times import epoch_seconds


def pipeline_after(lat, lon, route_at, swap=False, **settings):
    pipeline, way = Pipeline(Settings(**settings)), np.linspace(0, 0.02, 8)
    pipeline.register(Query("route", np.column_stack([route_at[1] + way, route_at[0] + way])))
    position, unknown = (lat + way, lon + way)[:: -1 if swap else 1], np.full(8, np.nan)
    reports = pipeline.push(Points(["bus"] * 8, 30.0 * np.arange(8), *position, unknown, unknown, np.arange(8) == 7))
    return pipeline, list(pipeline.emitted(reports))


@pytest.mark.parametrize("place", [(48.1, 11.5), (30.3, -97.7)])
def test_swapped_coordinates_are_noticed_and_never_corrected(place):
    pipeline, messages = pipeline_after(*place, route_at=place, swap=True, emit="live")
    assert (pipeline.looks_swapped, messages) == (True, [])
    assert not pipeline_after(*place, route_at=place)[0].looks_swapped


@pytest.mark.parametrize(("fixes_at", "route_at"), [((10, 60), (48, 11)), ((30, 30), (30, 30))])
def test_fixes_that_are_far_or_near_either_way_round_are_not_called_swapped(fixes_at, route_at):
    assert not pipeline_after(*fixes_at, route_at=route_at)[0].looks_swapped


def test_emit_picks_the_message_types():
    messages = pipeline_after(48, 11, route_at=(48, 11), emit="verdict, trip")[1]
    assert [type(message).__name__ for message in messages] == ["Verdict", "Trip"]


def test_seconds_and_milliseconds_may_be_mixed():
    assert epoch_seconds(np.array([1_700_000_000, 1_700_000_000_500, 0])).tolist() == [
        1_700_000_000,
        1_700_000_000.5,
        0,
    ]
