"""Journeys whose truth is known, played at many fix rates, noise levels, profiles and places.

A test is written once, in the metres and seconds of a bus that drives at 10 m/s. A `Scenario` scales that to its
profile, turns it, puts it somewhere on Earth, and scales the messages back. SCENARIO_SEEDS sets how many are played.
"""

import os
from typing import NamedTuple

import numpy as np
import pytest

from stream_core import Completed, Drop, Live, Matcher, MatchSettings, Trip, Verdict
from tests.core.scenes import on_earth

SEEDS = int(os.environ.get("SCENARIO_SEEDS", "6"))
RATES = (1, 5, 15, 30, 60, 120)
EPOCH = 1_700_000_040.0  # a whole minute
USUAL_SPEEDS = {"road": 10.0, "rail": 25.0, "walk": 1.4, "sea": 6.0, "air": 200.0}
PROFILES = ("road", "road", "sea", "road", "rail", "road", "walk", "road", "air")
NOISES = (0.0, 3.0, 6.0, 10.0)
PLACES = ((48.0, 11.0), (-33.9, 151.2), (65.0, 179.99), (0.01, -78.5), (30.3, -97.7))
MOST_HANDOVERS = 60 if SEEDS < 12 else 10_000  # a long run saves and loads at every fix, however many there are


def lengths(corners):
    """How far along a polyline each of its corners is."""
    return np.r_[0, np.cumsum(np.linalg.norm(np.diff(np.asarray(corners, float), axis=0), axis=1))]


def points_at(corners, metres):
    return np.stack([np.interp(metres, lengths(corners), axis) for axis in np.asarray(corners, float).T], axis=-1)


def part_of(corners, first, last):
    reached = lengths(corners)
    return points_at(corners, np.r_[first, reached[(reached > first) & (reached < last)], last])


class Journey(NamedTuple):
    """Fixes, and how far the object had truly come at each. `schedule` has the metres and times of every stop."""

    times: np.ndarray
    points: np.ndarray
    along: np.ndarray
    schedule: np.ndarray

    def only(self, chosen):
        return Journey(self.times[chosen], self.points[chosen], self.along[chosen], self.schedule)

    def reaches(self, metres):
        return float(np.interp(metres - 1e-6, *self.schedule.T))

    def leaves(self, metres):
        return float(np.interp(metres + 1e-6, *self.schedule.T))

    def index_at(self, metres):
        return int(np.searchsorted(self.along, metres))


class Scenario:
    def __init__(self, seed, every, profile=None):
        self.seed, self.rng, self.every = seed, np.random.default_rng([seed, every]), every
        self.profile, self.noise = profile or PROFILES[seed % len(PROFILES)], NOISES[seed % len(NOISES)]
        self.label = f"seed {seed}, {self.profile}, noise {self.noise:g}"
        self.metre = MatchSettings(profile=self.profile).step / 25
        self.second = self.metre * 10 / USUAL_SPEEDS[self.profile]
        self.stride, self.time_slack = 10 * every, every + 2 + self.noise / 2
        self._place, angle = PLACES[seed % len(PLACES)], self.rng.uniform(0, 2 * np.pi)
        self._turn = self.metre * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        self.messages, self.drops, self.diagnoses, self._calls = [], [], [], []
        self.configure()

    def configure(self, **settings):
        self.settings = MatchSettings(profile=self.profile, **settings)
        self.matcher, self.trip_gap = Matcher(self.settings), self.settings.trip_gap / self.second

    def street(self, length):
        """A line from 0, 0 that bends every few hundred metres, and never comes back near itself."""
        headings, legs = self.rng.uniform(-0.7, 0.7, 200), self.rng.uniform(300, 900, (200, 1))
        corners = np.cumsum(np.column_stack([np.cos(headings), np.sin(headings)]) * legs, axis=0)
        return part_of(np.vstack([(0, 0), corners]), 0, length)

    def journey(self, corners, stops=None, start=0.0, speed=10.0):
        """Fixes along the corners, with one at either end. `stops` gives the seconds stood at some metres along."""
        total, waited, schedule = lengths(corners)[-1], start, []
        for metres, seconds in sorted(({0.0: 0.0, total: 0.0} | (stops or {})).items()):
            schedule += [(metres, waited + metres / speed), (metres, waited + metres / speed + seconds)]
            waited += seconds
        schedule = np.array(schedule)
        between = np.arange(start + self.rng.uniform(0.2, 1) * self.every, schedule[-1, 1] - 0.2, self.every)
        times = np.r_[start, between, schedule[-1, 1]]
        along = np.interp(times, schedule[:, 1], schedule[:, 0])
        errors = self.rng.normal(0, self.noise, (len(times), 2)).clip(-3 * self.noise, 3 * self.noise)
        return Journey(times, points_at(corners, along) + errors, along, schedule)

    def route(self, name, corners, **options):
        for key in {"valid_from", "valid_until"} & options.keys():
            options[key] = self._clock(options[key])
        self._call("register", name, **self._position(corners), **options)

    def remove(self, name):
        self._call("remove", name)

    def push(self, journey, name="bus", accuracy=None, received=None):
        columns = self._position(journey.points)
        if accuracy is not None:
            columns["accuracy"] = accuracy * self.metre
        if received is not None:
            columns["received"] = self._clock(received)
        self._call("push", [name] * len(journey.times), self._clock(journey.times), **columns)

    def end(self):
        self._call("end")

    def play(self, journey, name="bus", **options):
        self.push(journey, name, **options)
        self.end()
        return journey

    def of(self, kind, name="bus"):
        return [message for message in self.messages if isinstance(message, kind) and message.id == name]

    def seconds(self, time):
        return (time - EPOCH) / self.second

    def completed(self, name="bus"):
        return [done.query for done in self.of(Completed, name)]

    def runs(self, name="bus"):
        """Each completion's query, and when it left the start and reached the end."""
        found = self.of(Completed, name)
        return [(done.query, self.seconds(done.started), self.seconds(done.started + done.elapsed_s)) for done in found]

    def run_of(self, query, journey, first=0.0, last=None):
        """What `runs` should hold, to within a fix, for a query that lies between these metres of a journey."""
        times = journey.leaves(first), journey.reaches(journey.schedule[-1, 0] if last is None else last)
        return query, *(pytest.approx(time, abs=self.time_slack) for time in times)

    def is_seen_at(self, journey, *metres_and_points):
        """Whether the lines between the fixes pass through the corridor of each point, at those metres along."""
        for metres, point in metres_and_points:
            after = np.clip(journey.index_at(metres), 1, len(journey.points) - 1)
            line = np.linspace(journey.points[after - 1], journey.points[after], 1000)
            if np.linalg.norm(line - point, axis=1).min() > self.settings.corridor / self.metre - 2:
                return False
        return True

    def reasons(self, name="bus"):
        return [verdict.reason for verdict in self.of(Verdict, name) if verdict.reason]

    def trip_ends(self, name="bus"):
        return [trip.reason for trip in self.of(Trip, name)]

    def progress(self, query, journey, name="bus"):
        """For each report of progress along a query: the journey's true metres, the progress and the offset."""
        rows = [
            (np.interp(self.seconds(live.time), journey.times, journey.along), own.progress_m, own.offset_m)
            for live in self.of(Live, name)
            for own in live.progress
            if own.query == query
        ]
        return (np.reshape(rows, (-1, 3)) / (1, self.metre, self.metre)).T

    def replayed(self, hands_over=False, **options):
        """The messages of a new matcher that gets the same calls, and may save and load its objects between fixes."""
        matcher, messages = Matcher(self.settings, **options), []
        fixes = sum(len(given[0]) for method, given, _ in self._calls if method == "push")
        for method, given, named in self._calls:
            if method == "push" and hands_over:
                size = 1 + fixes // MOST_HANDOVERS
                for rows in (slice(first, first + size) for first in range(0, len(given[0]), size)):
                    messages += matcher.push(*(c[rows] for c in given), **{key: c[rows] for key, c in named.items()})
                    saved = matcher.save(given[0][:1])
                    matcher.forget(saved.ids)
                    matcher.load(saved)
            else:
                result = getattr(matcher, method)(*given, **named)
                messages += result if method in ("push", "end") else []
        return messages

    def _clock(self, seconds):
        return EPOCH + np.asarray(seconds, float) * self.second

    def _position(self, points):
        lat, lon, _ = on_earth(np.asarray(points, float) @ self._turn, self._place).T
        return {"lat": lat, "lon": lon}

    def _call(self, method, *given, **named):
        self._calls.append((method, given, named))
        result = getattr(self.matcher, method)(*given, **named)
        if method in ("push", "end"):
            self.messages += result
            self.drops += map(Drop, result.dropped.reason.tolist())
            self.diagnoses += [diagnosis.symptom.name for diagnosis in result.diagnoses]


def _by_object(messages):
    return sorted(messages, key=lambda message: message.id)


def _matches(messages):
    """Without the verdicts, which may follow more near twins when every fix is placed."""
    return [(each.id, each.time, each.matches) for each in messages if getattr(each, "matches", None)]


def scenarios(rates=RATES, kinds=(None,), seeds=SEEDS, profile=None, replays=True):
    """Make a test of a function that checks a scenario, and takes one of the `kinds` too if there are any.

    One seed is replayed with saving and loading, which must change nothing, and with a placement for every fix.
    """

    def make_test(check):
        def test(every, kind):
            failures, first = [], 2 * rates.index(every)  # so that between them, the rates see every profile
            for seed in range(first, first + seeds):
                scenario = Scenario(seed, every, profile)
                try:
                    check(scenario, *[kind] * (kind is not None))
                    if replays and seed == first + seeds - 1:
                        expected = _by_object(scenario.messages)
                        placed = _by_object(scenario.replayed(place_every_fix=True))
                        assert _matches(placed) == _matches(expected), "placing changed it"
                        assert _by_object(scenario.replayed(hands_over=True)) == expected, "saving changed it"
                except AssertionError as error:
                    failures.append((scenario.label, error))
            if failures:
                lines = [f"{label}: {str(error).splitlines()[0]}" for label, error in failures]
                raise AssertionError("\n".join([f"{len(failures)} of {seeds} failed", *lines])) from failures[0][1]

        cases = [
            pytest.param(every, kind, id=f"{every}s" if kind is None else f"{kind}-{every}s")
            for kind in kinds
            for every in rates
        ]
        return pytest.mark.parametrize(("every", "kind"), cases)(test)

    return make_test
