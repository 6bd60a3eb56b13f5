import numpy as np
import pytest

from stream_core import Completed
from tests.core.scenes import START, Town

ROUTE = [(0, 0), (2000, 0), (2000, 1510)]
LAP = [(0, 0), (1500, 0), (1500, 1000), (0, 1000), (0, 0)]


def passes(town):
    return [(done.query, done.started - START, done.elapsed_s) for done in town.finish().of(Completed)]


def near(query, started, elapsed, within=1.0):
    return query, pytest.approx(started, abs=within), pytest.approx(elapsed, abs=within)


@pytest.mark.parametrize("every", [10, 110, 430])
def test_times_are_interpolated_at_the_ends(every):
    town = Town({"route": [(0, 20), (3010, 20)]}).drive([(-1005, 0), (4000, 0)], every)
    assert passes(town) == [near("route", 100.5, 301, 0.3)]
    assert town.of(Completed)[0].distance_m == pytest.approx(20, abs=0.5)


@pytest.mark.parametrize("every", [10, 110, 700])
def test_two_laps_give_two(every):
    town = Town({"lap": LAP}).drive(LAP + LAP[1:], every * 5000 / (every * round(5000 / every)), noise=3)
    assert passes(town) == [near("lap", 0, 500, 8), near("lap", 500, 500, 8)]


@pytest.mark.parametrize("every", [10, 110])
def test_an_out_and_back_route_completes_on_the_way_back(every):
    route = [(0, 0), (600, 0), (0, 0)]
    assert passes(Town({"spur": route}).drive(route, every, noise=3)) == [near("spur", 0, 120, 8)]


@pytest.mark.parametrize(
    "drive",
    [
        pytest.param(ROUTE[::-1], id="backwards"),
        pytest.param([(500, 0), *ROUTE[1:]], id="joins late"),
        pytest.param([*ROUTE[:2], (2000, 1000)], id="stops early"),
        pytest.param([(0, 0), (0, 1510), (2000, 1510)], id="another way"),
        pytest.param([(0, 0), (500, 0), (500, -500), (1500, -500), (1500, 0), *ROUTE[1:]], id="detour"),
    ],
)
def test_a_track_that_does_not_run_the_whole_query_completes_nothing(drive):
    town = Town()
    town.register("route", ROUTE, watch=True)
    assert passes(town.drive(drive)) == []


def test_ending_within_max_distance_of_the_end_is_enough():
    assert passes(Town({"route": ROUTE}).drive([(100, 0), (2000, 0), (2000, 1400)], 100.5)) == [
        near("route", 0, 330, 4)
    ]


def test_waiting_at_either_terminus_is_not_part_of_the_run():
    town = Town({"route": ROUTE}).fixes(np.arange(0, 301, 30), [(0, 0)] * 11).drive([*ROUTE[:2], (2000, 1450)], 115)
    town.fixes(645 + np.arange(30, 301, 30), [(2000, 1450)] * 10)
    assert [done.time - START for done in town.of(Completed)] == [705]
    assert passes(town) == [near("route", 300, 345, 5)]


def test_sparse_fixes_that_cut_every_corner_still_complete():
    zigzag = [(700 * (n // 2), 700 * ((n + 1) // 2 % 2)) for n in range(17)]
    assert passes(Town({"zigzag": zigzag}).drive(zigzag, 1400)) == [near("zigzag", 0, 1120, 6)]


def test_a_terminal_loop_that_the_fixes_never_show_does_not_hide_the_arrival():
    route = [(0, 0), (5000, 0), (5200, 0), (5200, 200), (5000, 200), (5000, 0)]
    assert passes(Town({"route": route}).drive(route[:2], 500)) == [near("route", 0, 500, 3)]
    assert passes(Town({"route": route}).drive(route, 10)) == [near("route", 0, 580, 10)]


@pytest.mark.parametrize("watch", [True, False])
def test_a_short_query_between_two_reports_completes_only_if_watched(watch):
    town = Town({f"rival {n}": [(-9000, n), (9000, n)] for n in range(40)}, k=1)
    town.register("bridge", [(3100, 30), (3250, 30)], watch=watch)
    town.register("bridge the other way", [(3250, 30), (3100, 30)], watch=watch)
    town.register("crossing", [(3100, -60), (3100, 60)], watch=watch)
    assert passes(town.drive([(0, 0), (6000, 0)], 1000)) == [near("bridge", 310, 15)] * watch


def test_a_watched_query_gets_a_pass_however_many_others_start_there():
    town = Town({f"rival {n}": [(0, 0), (9000, n)] for n in range(100)})
    town.register("watched", [(400, 0), (900, 0)], watch=True)
    assert passes(town.drive([(0, 0), (2000, 0)])) == [near("watched", 40, 50, 2.5)]


def test_replacing_a_query_ends_its_pass_unless_the_line_is_the_same():
    for corners, expected in ((ROUTE, 1), ([(0, 9), *ROUTE[1:]], 0)):
        town = Town({"route": ROUTE}).drive(ROUTE[:2])
        town.register("route", corners)
        assert len(passes(town.drive(ROUTE[1:]))) == expected


@pytest.mark.parametrize("past", [0, 5, 60])
def test_waiting_just_past_the_start_is_not_part_of_the_run(past):
    town = Town({"route": [(0, 0), (3000, 0)]}).fixes(np.arange(0, 301, 30), [(past, 0)] * 11)
    assert passes(town.drive([(past, 0), (3300, 0)])) == [near("route", 300, 300 - past / 10)]


@pytest.mark.parametrize(
    ("route", "drive"),
    [
        pytest.param([(0, 0), (1500, 0), (0, 0)], [(0, 0), (900, 0), (0, 0)], id="turns back early"),
        pytest.param([(0, 0), (0, 600), (100, 600), (100, 0)], [(-500, 0), (600, 0)], id="passes the mouth"),
        pytest.param(
            [(0, 0), (5300, 0), (5300, 300), (5000, 300), (5000, 0)],
            [(0, 0), (5000, 0), (5000, -900)],
            id="skips a loop",
        ),
    ],
)
def test_dense_fixes_show_a_short_cut_for_what_it_is(route, drive):
    town = Town()
    town.register("route", route, watch=True)
    assert passes(town.drive(drive, 10)) == []


@pytest.mark.parametrize("every", [10, 110, 600])
def test_each_of_sixty_routes_from_one_depot_is_completed(every):
    routes = {
        f"{n}": [(0, 0), (2000 + 400 * (n // 2), 0), (2000 + 400 * (n // 2), 2000 * (-1) ** n)] for n in range(60)
    }
    town = Town(routes)
    for name, corners in routes.items():
        town.messages, town.time = [], town.time + 3600
        began, beyond = town.time - START, [*corners[:2], (corners[2][0], 1.4 * corners[2][1])]
        assert passes(town.drive(beyond, every)) == [near(name, began, 200 + corners[1][0] / 10, 3)]


def test_a_long_last_leg_is_taken_to_hold_a_wait():
    town = Town({"route": [(0, 0), (3024, 0)]}).fixes([0, 100, 200, 800], [(0, 0), (1450, 0), (2890, 0), (3005, 0)])
    assert passes(town) == [near("route", 0, 215, 10)]


@pytest.mark.parametrize("name", "abcd")  # which of the two gets the one pass depends on its name
def test_a_pass_is_handed_over_although_the_leg_brushes_the_end_of_its_query(name):
    hook = [(0, 0), (2000, 0), (2000, 4000), (2600, 4000), (2600, 10)]
    town = Town({name: hook, "straight": [(0, 0), (6000, 0)]}, max_passes=1)
    assert passes(town.drive([(0, 0), (6300, 0)], 900)) == [near("straight", 0, 600)]
