"""Progress, verdicts and completions against their naive twin, in random towns whose routes share streets."""

from functools import cache

import numpy as np
import pytest

from stream_core import Completed, Live, Matcher, MatchSettings
from tests.core import naive_following as naive
from tests.core.scenarios import SEEDS, lengths, points_at

BLOCK = 600.0
HEADINGS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])
each_town = pytest.mark.parametrize("seed", range(4 * SEEDS))


def walk(rng, corners, blocks):
    """Go on along a grid of streets, never straight back."""
    corners = list(corners)
    for _ in range(blocks):
        choices = [corners[-1] + BLOCK * heading for heading in HEADINGS]
        choices = [choice for choice in choices if len(corners) < 2 or (choice != corners[-2]).any()]
        corners.append(choices[rng.integers(len(choices))])
    return np.array(corners)


@cache
def town(seed):
    """A drive, and routes that are parts of it, or branch off it, or merge into it, or oppose it."""
    rng = np.random.default_rng(seed)
    way = walk(rng, [np.zeros(2)], 14)
    lines = {"whole": way, "opposed": way[::-1]}
    for number in range(3):
        first, last = rng.integers(0, 5), rng.integers(8, 15)
        lines[f"part {number}"] = way[first : last + 1]
        lines[f"fork {number}"] = walk(rng, way[: last - 3], 5)
        lines[f"merge {number}"] = walk(rng, way[first + 2 :][::-1], 4)[::-1]
    along = np.linspace(0, lengths(way)[-1], round(lengths(way)[-1] / rng.choice([60, 120, 200])) + 1)
    times, fixes = along / 10, points_at(way, along) + rng.normal(0, rng.choice([0, 3, 6]), (len(along), 2))
    matcher = Matcher(MatchSettings(space="planar", k=len(lines)))
    for name, line in lines.items():
        matcher.register(name, x=line[:, 0], y=line[:, 1])
    messages = [*matcher.push(["bus"] * len(times), times, x=fixes[:, 0], y=fixes[:, 1]), *matcher.end()]
    return lines, times, fixes, messages


def reports(times, messages):
    """Each live report, with how many fixes there had been."""
    return [(np.searchsorted(times, m.time, "right"), m) for m in messages if isinstance(m, Live)]


@each_town
def test_progress_is_that_of_an_alignment_of_the_whole_trip(seed):
    lines, times, fixes, messages = town(seed)
    aligned, compared = naive.alignment(lines["whole"], fixes), 0
    for count, live in reports(times, messages):
        for own in live.progress:
            assert own.offset_m >= naive.offsets(lines[own.query], fixes[count - 1 : count])[0] - 10
            if own.query == "whole":
                assert own.progress_m == pytest.approx(aligned[count - 1], abs=30)
                compared += 1
    assert compared >= 20


@each_town
def test_the_verdict_has_each_route_that_explains_the_whole_trip_and_none_that_is_long_left(seed):
    lines, times, fixes, messages = town(seed)
    for count, live in reports(times, messages)[2::6]:
        recent = fixes[:count][times[:count] >= live.time - 100]
        assert naive.explaining(lines, fixes[:count], 40) <= set(live.following)
        for name in live.following:
            assert naive.offsets(lines[name], recent).min() <= naive.CORRIDOR


@each_town
def test_completions_are_the_runs_that_the_whole_trip_shows(seed):
    lines, times, fixes, messages = town(seed)
    slack = times[1] + 3
    for name, line in lines.items():
        expected, said = (
            naive.runs(line, times, fixes),
            [m for m in messages if type(m) is Completed and m.query == name],
        )
        if name == "whole":
            assert len(said) == len(expected) == 1
        for done in said:
            ends = pytest.approx((done.started, done.started + done.elapsed_s), abs=slack)
            assert [run.distance_m for run in expected if run[:2] == ends] == [pytest.approx(done.distance_m, abs=8)]


@each_town
def test_every_run_of_a_watched_query_is_completed(seed):
    lines, times, fixes, _ = town(seed)
    matcher = Matcher(MatchSettings(space="planar"))
    for name, line in lines.items():
        matcher.register(name, x=line[:, 0], y=line[:, 1], watch=True)
    messages = [*matcher.push(["bus"] * len(times), times, x=fixes[:, 0], y=fixes[:, 1]), *matcher.end()]
    expected = [name for name, line in lines.items() for _ in naive.runs(line, times, fixes)]
    assert sorted(message.query for message in messages if isinstance(message, Completed)) == sorted(expected)
