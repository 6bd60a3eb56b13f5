"""Dirty fixes. The road runs east, and a clean bus covers 200 m of it every 20 s."""

import numpy as np
import pytest

from stream_core import Drop, Live, Trip, Verdict
from tests.core.scenes import START, Town, on_earth

ROAD = {"east": [(0, 0), (20_000, 0)], "west": [(20_000, 0), (0, 0)]}
CLEAN = [(20.0 * n, 201.0 * n, 0.0) for n in range(12)]
YEAR = 365 * 86_400.0


def town_after(rows, **options):
    rows = np.array(rows)
    return Town(ROAD).fixes(rows[:, 0], rows[:, 1:], **options).finish()


def with_extra(*extras, at=5):
    return town_after([*CLEAN[:at], *extras, *CLEAN[at:]])


@pytest.fixture(scope="module")
def clean():
    town = town_after(CLEAN)
    assert (len(town.of(Live)), len(town.of(Trip)), town.drops) == (11, 1, [])
    return town.messages


@pytest.mark.parametrize(
    ("extra", "at", "reason"),
    [
        pytest.param(CLEAN[4], 5, Drop.DUPLICATE, id="repeat"),
        pytest.param(CLEAN[2], 5, Drop.LATE, id="late"),
        pytest.param((90, 500_000, 0), 5, Drop.WILD, id="500 km off"),
        pytest.param((80, 5000, 0), 5, Drop.WILD, id="two places at once"),
        pytest.param((-20, 500_000, 0), 0, Drop.WILD, id="500 km off and first"),
        pytest.param((10, 500_000, 0), 1, Drop.WILD, id="500 km off and second"),
        pytest.param((240, 500_000, 0), 12, Drop.WILD, id="500 km off and last"),
        pytest.param((5 * YEAR, 900, 0), 5, Drop.WILD, id="years ahead"),
        pytest.param((5 * YEAR, 0, 0), 0, Drop.WILD, id="years ahead and first"),
        pytest.param((-20 * YEAR, 900, 0), 5, Drop.WILD, id="years behind"),
        pytest.param((-20 * YEAR, 0, 0), 0, Drop.WILD, id="years behind and first"),
        pytest.param((90, np.nan, 0), 5, Drop.INVALID, id="no position"),
    ],
)
def test_one_bad_fix_is_dropped_and_changes_nothing(clean, extra, at, reason):
    town = with_extra(extra, at=at)
    assert (town.messages, town.drops) == (clean, [(reason, extra[0])])


def test_a_repeated_wild_fix_does_not_confirm_itself(clean):
    town = with_extra((90, 500_000, 0), (90, 500_000, 0))
    assert (town.messages, town.drops) == (clean, [(Drop.DUPLICATE, 90), (Drop.WILD, 90)])


@pytest.mark.parametrize(("lat", "lon"), [(0, 0), (91, 181), (None, 5), (np.nan, np.nan), (np.inf, 0), (48, 181)])
def test_positions_that_mean_none_are_invalid(lat, lon):
    assert Town().matcher.push(["a"], [0], lat=[lat], lon=[lon]).dropped.reason.tolist() == [Drop.INVALID]


def test_a_fix_without_a_time_is_invalid():
    assert Town().matcher.push(["a"], [None], lat=[1], lon=[1]).dropped.reason.tolist() == [Drop.INVALID]


def test_the_equator_the_meridian_and_the_poles_are_places():
    assert not len(Town().matcher.push(list("abcd"), [0] * 4, lat=[0, 51, 90, -90], lon=[9, 0, 0, -180]).dropped.reason)


def test_a_fix_accurate_to_kilometres_is_not_trusted(clean):
    town = town_after([*CLEAN[:5], (90, 900, 400), *CLEAN[5:]], accuracy=[None] * 5 + [3000] + [None] * 7)
    assert (town.messages, town.drops) == (clean, [(Drop.INACCURATE, 90)])


def test_a_backlog_uploaded_newest_first_is_no_reversal():
    town = town_after([*CLEAN[:4], *CLEAN[9:3:-1], *CLEAN[10:]])
    assert [reason for reason, _ in town.drops] == [Drop.LATE] * 5
    assert {live.matches[0].query for live in town.of(Live)} == {"east"}
    assert town.of(Trip)[0].length_m == pytest.approx(201 * 11, abs=0.1)


@pytest.mark.parametrize("flagged", [True, False])
def test_stale_repeats_open_no_trip_after_the_real_one(flagged):
    rows = np.array(CLEAN)
    town = town_after(CLEAN, end=[False] * 11 + [flagged])
    said = len(town.messages)
    town.fixes(rows[:, 0], rows[:, 1:])
    assert town.matcher.census().trips == 0
    assert len(town.finish().messages) == said
    assert [reason for reason, _ in town.drops] == [Drop.LATE] * 11 + [Drop.DUPLICATE]


@pytest.mark.parametrize(("seconds", "metres", "reason"), [(0, 10_000, "jump"), (5000, 0, "gap")])
def test_a_confirmed_break_starts_a_new_trip_with_no_line_across_it(seconds, metres, reason):
    town = town_after([*CLEAN[:6], *((t + seconds, x + metres, y) for t, x, y in CLEAN[6:])])
    trips = [(trip.reason, trip.started - START, round(trip.length_m)) for trip in town.of(Trip)]
    assert (trips, town.drops) == ([(reason, 0, 1005), ("silence", 120 + seconds, 1005)], [])
    assert [live.window_m for live in town.of(Live)] == [200, 400, 600, 800, 1000] * 2


def test_a_clock_that_was_years_ahead_for_a_while_does_not_silence_the_object():
    town = town_after([*CLEAN[:4], *((t + YEAR, x, y) for t, x, y in CLEAN[4:7]), *CLEAN[7:]])
    assert [trip.started - START for trip in town.of(Trip)] == [0]
    assert town.drops == [(Drop.WILD, YEAR + time) for time in (80, 100, 120)]


def test_a_fix_years_ahead_ends_no_other_trip():
    town = Town(ROAD).drive([(0, 0), (1000, 0)]).fixes([YEAR, YEAR + 20], [(0, 0), (200, 0)], name="other")
    assert (town.of(Trip), town.matcher.census().trips) == ([], 2)


@pytest.mark.parametrize("last", [CLEAN[-1], (230, 2215, 0), (230, np.nan, 0), (230, 500_000, 0)])
def test_end_acts_on_a_fix_that_is_dropped(last):
    rows = np.array([*CLEAN, last])
    town = Town(ROAD).fixes(rows[:, 0], rows[:, 1:], end=[False] * 12 + [True])
    assert [(trip.reason, round(trip.length_m)) for trip in town.of(Trip)] == [("end", 2211)]


def test_a_return_to_an_earlier_position_is_movement():
    town = town_after([(20 * n, 150 * (n % 2), 0) for n in range(9)])
    assert (town.drops, town.of(Trip)[0].length_m) == ([], pytest.approx(1200))


@pytest.mark.parametrize("seed", range(20))
def test_ten_noisy_minutes_parked_hold_the_match_and_the_verdict(seed):
    rng = np.random.default_rng(seed)
    stop = 2000 + 10 * seed
    east = np.r_[np.arange(0, stop, 10), np.full(600, stop), np.arange(stop, 4000, 10)]
    noise = rng.normal(0, 1, (len(east), 2)) * np.where(east == stop, 15, 3)[:, None]
    town = Town(ROAD).fixes(np.arange(len(east)), np.column_stack([east, 0 * east]) + noise).finish()
    assert [verdict.following for verdict in town.of(Verdict)] == [["east"]]
    assert all(live.matches[0].query == "east" and live.matches[0].distance_m < 25 for live in town.of(Live))
    assert len([live for live in town.of(Live) if 0 < live.time - START - stop / 10 < 600]) <= 1
    assert town.of(Trip)[0].length_m == pytest.approx(4000, abs=100)


def test_parked_fixes_keep_a_trip_alive():
    parked = [(220 + 600 * n, 2211, 5) for n in range(1, 5)]
    assert len(town_after([*CLEAN, *parked, (2700, 2500, 0)]).of(Trip)) == 1


def test_a_crawl_is_not_mistaken_for_parking():
    town = town_after([(n, 0.5 * n, 0) for n in range(2000)])
    assert town.of(Trip)[0].length_m == pytest.approx(1000, abs=55)


def test_a_wild_fix_is_named_by_its_tag_in_a_later_batch():
    matcher, (lat, lon, _) = Town().matcher, on_earth([(0, 0), (200, 0), (500_000, 0), (400, 0)]).T
    matcher.push(["a"] * 3, [0, 20, 30], lat=lat[:3], lon=lon[:3], tags=[70, 71, 2**60 + 1])
    assert matcher.undecided(["a", "unknown"]).tolist() == [2**60 + 1]
    dropped = matcher.push(["a"], [40], lat=lat[3:], lon=lon[3:], tags=[73]).dropped
    assert (dropped.tag.tolist(), dropped.id.tolist(), matcher.undecided(["a"]).tolist()) == ([2**60 + 1], ["a"], [])


@pytest.mark.parametrize(("speed", "noise"), [(30, 20), (60, 10)])
def test_noise_does_not_split_a_fast_trip(speed, noise):
    places = np.arange(1500)[:, None] * (speed, 0) + np.random.default_rng(0).normal(0, noise, (1500, 2))
    assert len(Town().fixes(np.arange(1500), places).finish().of(Trip)) == 1
