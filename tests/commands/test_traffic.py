import numpy as np

from stream_core import Completed, Verdict
from trackmatch.demo.town import town_routes
from trackmatch.demo.traffic import Traffic
from trackmatch.pipeline import Pipeline
from trackmatch.queries import Query
from trackmatch.settings import Settings


def test_only_the_first_vehicle_leaves_its_route_and_it_comes_back():
    pipeline, routes = Pipeline(Settings()), town_routes()
    for route in routes:
        pipeline.register(route)
    traffic, messages, driven = Traffic(routes, 10), [], set()
    for _ in range(210):
        driven |= set(zip(traffic.ids, traffic.routes, strict=True))
        messages += pipeline.push(traffic.advance(2))
    verdicts = [message for message in messages if isinstance(message, Verdict)]
    assert [v.change for v in verdicts if v.id == "bus-01"][:3] == ["joined", "left", "joined"]
    assert {v.id for v in verdicts if v.change == "left"} == {"bus-01"}
    completed = {(message.id, message.query) for message in messages if isinstance(message, Completed)}
    assert completed
    assert completed <= driven


def test_vehicles_keep_to_a_route_across_the_date_line():
    traffic = Traffic([Query("r", np.array([[179.99, 10.0], [-179.99, 10.0]]))], 1000, detour=False, noise_m=0)
    for _ in range(30):
        points = traffic.advance(10)
        assert np.abs(points.second).min() >= 179.99
        assert np.allclose(points.first, 10, atol=1e-5)
