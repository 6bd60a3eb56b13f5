"""What `push` and `register` take as times and ids, and that threads change no result."""

from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import polars as pl
import pytest

from stream_core import Drop, Live, Matcher
from tests.core.scenarios import Scenario, part_of
from tests.core.scenes import on_earth

SECONDS = 1_700_000_000 + 30 * np.arange(8)
LINE = {"lat": np.linspace(48, 48.02, 8), "lon": np.full(8, 11.0)}
STAMPS = SECONDS.astype("datetime64[s]")
FORMS = {
    "numpy seconds": lambda: STAMPS,
    "numpy nanoseconds": lambda: STAMPS.astype("datetime64[ns]"),
    "a list of numpy's": lambda: list(STAMPS),
    "naive datetimes": STAMPS.tolist,
    "zoned datetimes": lambda: [datetime.fromtimestamp(s, timezone(timedelta(hours=-5))) for s in SECONDS],
    "Polars": lambda: pl.Series(STAMPS.astype("datetime64[ms]")),
    "zoned Polars": lambda: FORMS["Polars"]().dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    "pandas": lambda: pytest.importorskip("pandas").Series(STAMPS),
    "zoned pandas": lambda: FORMS["pandas"]().dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
}


def pushed(times, ids=("bus",) * 8, received=None, **options):
    matcher = Matcher()
    matcher.register("north", **LINE, **options)
    return matcher.push(ids, times, **LINE, received=received)


@pytest.mark.parametrize("form", FORMS)
def test_datetimes_give_what_seconds_do(form):
    expected = list(pushed(SECONDS))
    assert len(expected) > 7
    assert list(pushed(FORMS[form](), received=FORMS[form]())) == expected


def test_a_missing_datetime_drops_only_its_fix():
    times = np.where(np.arange(8) == 3, np.datetime64("NaT", "s"), STAMPS)
    for form in (times, times.tolist()):
        dropped = pushed(form).dropped
        assert (dropped.reason.tolist(), dropped.tag.tolist()) == ([Drop.INVALID], [3])


@pytest.mark.parametrize(
    "times",
    [STAMPS.astype(str), STAMPS - STAMPS[0], SECONDS > 0, list(STAMPS.astype("datetime64[D]").tolist())],
    ids=["text", "durations", "booleans", "dates"],
)
def test_what_is_no_time_is_refused(times):
    with pytest.raises(TypeError, match="times must be epoch seconds or datetimes"):
        pushed(times)


def test_validity_takes_datetimes_and_includes_both_ends():
    window = {"valid_from": STAMPS[3], "valid_until": datetime.fromtimestamp(SECONDS[5], UTC)}
    assert [m.time for m in pushed(SECONDS, **window) if isinstance(m, Live) and m.matches] == SECONDS[3:6].tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda: pushed(SECONDS, ids="eight id"),
        lambda: pushed(SECONDS, objects="bus"),
        lambda: Matcher().end("bus"),
        lambda: Matcher().forget("bus"),
        lambda: Matcher().save("bus"),
        lambda: Matcher().undecided("bus"),
    ],
    ids=["push", "register", "end", "forget", "save", "undecided"],
)
def test_a_single_str_is_refused_where_ids_are_wanted(call):
    with pytest.raises(TypeError, match="list of str"):
        call()


@pytest.mark.parametrize("ids", [np.array(["bus"] * 8), pl.Series(["bus"] * 8)], ids=["numpy", "Polars"])
def test_ids_may_be_a_column(ids):
    assert list(pushed(SECONDS, ids)) == list(pushed(SECONDS))


def fleet_messages(seed, batch, **options):
    """Thirty vehicles on shared roads, with plans, watched queries, detours, wild fixes and silent stops."""
    scene, matcher, rows = Scenario(seed, 15, "road"), Matcher(**options), []
    trunk = scene.street(9000)
    for number in range(30):
        line = np.vstack([part_of(trunk, 100 * number, 5000 + 100 * number), (4000 + 300 * number, 6000)])
        lat, lon, _ = on_earth(line).T
        matcher.register(
            f"{number}", lat=lat, lon=lon, watch=number % 5 == 1, objects=None if number % 3 else [f"{number}"]
        )
        journey = scene.journey(line, {2000: 1500 * (number % 4 == 0)}, start=scene.rng.uniform(0, 600))
        journey = journey.only(journey.along != 2000)
        journey.points[20:28, 1] += 400 * (number % 7 == 0)
        journey.points[35:37] += 50_000 * (number % 6 == 0)
        rows += zip(journey.times, [f"{number}"] * len(journey.times), *on_earth(journey.points).T[:2], strict=True)
    rows, messages = sorted(rows), []
    for first in range(0, len(rows), batch):
        times, ids, lat, lon = zip(*rows[first : first + batch], strict=True)
        messages += matcher.push(ids, times, lat=lat, lon=lon)
    return [*messages, *matcher.end()]


@pytest.mark.parametrize("seed", range(4))
def test_threads_batches_and_placements_change_no_message_or_its_order(seed):
    expected = fleet_messages(seed, 10_000)
    assert len({type(message) for message in expected}) == 4
    assert fleet_messages(seed, 10_000, threads=3) == expected
    assert fleet_messages(seed, 37, threads=3, place_every_fix=True) == expected
