import numpy as np
import pytest

from stream_core import MatchSettings
from tests.arrivals.town import EAST, route
from trackmatch.arrivals import travel_times
from trackmatch.arrivals.network import Network
from trackmatch.arrivals.travel_times import TravelTimes


def test_a_patterns_times_follow_all_that_is_learnt_and_forgotten_however_much_that_is():
    network = Network(MatchSettings(), None)
    network.register(route("line", EAST, {"a": (2000, 0), "b": (4000, 0), "c": (6000, 0)}))
    [pattern], random, times, seen = network.placed("line").patterns, np.random.default_rng(0), TravelTimes(), set()
    keys, prior_s = [*pattern.piece_keys, *pattern.link_keys, *range(50)], np.full(3, 200.0)
    for turn, count in enumerate([1, 5, 0, 60, 3, 10_000, 2, 20, 0]):
        now = 1000.0 * turn
        for key in random.choice(keys, count).tolist():
            times.learn(key, random.uniform(5, 20), 100, now)
        if turn > 6:
            times.forget_before(now - 500)
        (fresh := TravelTimes()).paces.update(times.paces)
        ahead_s = times.of(pattern, now).ahead_s(500, prior_s).tolist()
        assert ahead_s == fresh.of(pattern, now).ahead_s(500, prior_s).tolist()
        seen.add(tuple(ahead_s))
    assert len(seen) >= 8 and np.allclose(ahead_s[1:], 200)


def test_replaced_plans_leave_no_rows_behind_and_do_not_disturb_other_patterns(monkeypatch):
    monkeypatch.setattr(travel_times, "_SPARE_ROWS", 50)
    network, times, prior_s = Network(MatchSettings(), None), TravelTimes(), np.full(2, 200.0)
    network.register(route("line", EAST, {"a": (2000, 0), "b": (4000, 0)}))
    [pattern] = network.placed("line").patterns
    for turn in range(1, 60):
        now, north = 100.0 * turn, 1000 * turn
        network.register(route("plan", [(0, north), (4000, north)], {"a": (2000, north), "b": (4000, north)}))
        assert times.of(network.placed("plan").patterns[0], now).whole_s(1, prior_s) == pytest.approx(200)
        times.learn(pattern.link_keys[1], 100 + turn, 2000, now)
        (fresh := TravelTimes()).paces.update(times.paces)
        assert times.of(pattern, now).whole_s(1, prior_s) == fresh.of(pattern, now).whole_s(1, prior_s) < 190
        assert len(times._table) < 10 * len(pattern.piece_keys)
