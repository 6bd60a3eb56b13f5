"""How a vehicle's day is cut into trips."""

import numpy as np
import polars as pl
import pytest

from tests.learning.history import LOOP, MAIN, assert_routes, drive, learnt, trips_on

OUT, BACK = MAIN, MAIN[::-1]
CROSSING = [(0, 0), (900, 0)]


def day(legs, vehicles=1, **options):
    rng = np.random.default_rng(0)
    return pl.concat(drive(rng, f"bus{number}", legs, start=number * 600, **options) for number in range(vehicles))


@pytest.mark.parametrize("every", [5, 120])
@pytest.mark.parametrize("wait", [0, 120, 700, 40_000])
def test_a_day_is_cut_at_turn_rounds_however_long_the_wait(wait, every):
    learning = learnt(day([OUT, wait, BACK, wait] * 5, vehicles=4, every=every))
    assert len(learning.trips) == 40
    assert_routes(learning, OUT, BACK, ends=500)
    assert [record.trip for record in learning.records if record.id == "bus2"] == [f"bus2#{n}" for n in range(1, 11)]


@pytest.mark.parametrize("wait", [0, 700])
def test_laps_of_a_loop_are_trips(wait):
    learning = learnt(day([LOOP, wait] * 8, vehicles=2, every=20))
    assert [record.unusual for record in learning.records] == [None] * 16
    assert_routes(learning, LOOP, ends=500)


def test_vehicles_that_join_a_loop_at_different_places_give_one_route():
    rng, corners = np.random.default_rng(0), LOOP[:-1]
    laps = [[*corners[first:], *corners[: first + 1]] for first in (0, 2, 4)]
    learning = learnt(pl.concat(drive(rng, str(number), [lap] * 8, every=60) for number, lap in enumerate(laps)))
    assert [route.properties["length_m"] for route in learning.routes] == [pytest.approx(13_000, rel=0.05)]
    assert [record.unusual for record in learning.records] == [None] * 24


def test_a_day_is_cut_at_a_terminal_from_which_it_heads_back_but_a_given_trip_is_not():
    first, second = [(0, 0), (0, 5000), (2000, 8000)], [(2000, 8000), (4000, 5000), (4000, 0)]
    feeder, through = [(2000, 14_000), (2000, 8000)], first + second[1:]
    feeding = trips_on({"feeder": (feeder, 6)}, every=30)
    days = day([through, 700, through[::-1], 700] * 6, every=30)
    assert_routes(learnt(pl.concat([days, feeding])), feeder, first, second, first[::-1], second[::-1])
    assert_routes(learnt(days), through, through[::-1])
    assert_routes(learnt(pl.concat([trips_on({"a": (through, 6)}, every=30), feeding])), feeder, through)


def test_a_short_shuttle_is_cut_at_each_end():
    learning = learnt(day([CROSSING, 60, CROSSING[::-1], 60] * 8, every=10))
    assert len(learning.trips) == 16
    assert_routes(learning, CROSSING, CROSSING[::-1], ends=60)
    assert not any(route.id.endswith("-2") for route in learning.routes)  # a number could swap between runs


@pytest.mark.parametrize(("wait", "trips"), [(240, 1), (700, 2)])
def test_only_a_long_wait_on_the_way_ends_a_trip(wait, trips):
    assert len(learnt(day([MAIN[:5], wait, MAIN[4:]], every=30)).trips) == trips


def test_a_stay_counts_towards_neither_trip():
    records = learnt(day([MAIN[:5], 5000, MAIN[4:]], every=30)).records
    assert [record.elapsed_s for record in records] == pytest.approx([6500 / 7, 8500 / 7], rel=0.2)


def test_a_gap_a_jump_and_an_end_flag_each_end_a_trip():
    frame = day([MAIN], every=30).with_row_index()
    is_late = pl.col("index") > 30
    for changed in (
        frame.with_columns(time=pl.col("time") + 1000 * is_late),
        frame.with_columns(x=pl.col("x") + 50_000 * is_late),
        frame.with_columns(end=pl.col("index") == 30),
    ):
        assert len(learnt(changed.drop("index")).trips) == 2


@pytest.mark.parametrize(("count", "metres"), [(1, 1800), (1, 1e6), (2, 1e6), (3, 1e6)])
def test_wild_fixes_neither_end_nor_lengthen_a_trip(count, metres):
    is_wild = pl.int_range(pl.len()).is_between(30, 29 + count)
    (record,) = learnt(day([MAIN], every=30).with_columns(y=pl.col("y") + metres * is_wild)).records
    assert record.length_m == pytest.approx(15_000, rel=0.05)


def test_a_position_frozen_in_a_tunnel_is_no_stay():
    is_frozen = pl.int_range(pl.len()).is_between(20, 40)
    frame = day([MAIN], every=30).with_columns(pl.when(~is_frozen).then(pl.col("x", "y")).forward_fill())
    assert len(learnt(frame).trips) == 1


def test_a_jump_after_a_night_parked_is_no_frozen_position():
    frame = day([MAIN[:5], 30_000, MAIN[4:]], every=30)
    is_after = (pl.col("time") > 1.7e9 + 30_000) & (pl.col("x") > 3600)
    assert len(learnt(frame.with_columns(x=pl.col("x") + 50_000 * is_after)).trips) == 2


def test_objects_that_stand_or_have_no_good_fix_make_no_trip():
    parked = day([[(5, 5)], 9000], every=10, noise=20).with_columns(accuracy=5.0)
    vague = day([MAIN]).with_columns(id=pl.lit("vague"), accuracy=9000.0)
    for frame in (parked, vague, parked.head(1), pl.concat([vague, parked])):
        learning = learnt(frame)
        assert (learning.routes, learning.records) == ([], [])
