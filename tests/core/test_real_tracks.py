"""Default settings and profiles on real, uncleaned tracks."""

import csv
import gzip
from collections import Counter, defaultdict
from operator import itemgetter

import numpy as np
import pytest

from stream_core import Completed, Drop, Live, Trip, Verdict, resample, to_space
from tests.core.scenarios import lengths
from tests.shared_data import DATA, needs_real_data
from trackmatch.formats.common.options import Reading
from trackmatch.formats.points.read import read_fixes
from trackmatch.formats.routes.read import read_routes
from trackmatch.past_trips import cleaned
from trackmatch.pipeline import Pipeline
from trackmatch.settings import Settings

pytestmark = needs_real_data


def replay(routes, points, **settings):
    pipeline, messages, drops = Pipeline(Settings(**settings)), [], Counter()
    for route in routes:
        pipeline.register(route)
    for batch in read_fixes(points, Reading(), True, print).batches(50_000):
        reports = pipeline.push(batch)
        messages += reports
        drops.update(map(Drop, reports.dropped.reason.tolist()))
    return [*messages, *pipeline.matcher.end()], drops


def space(query):
    return to_space(*query.position(curved=True)[:2])


@pytest.mark.parametrize(
    ("profile", "file", "every"),
    [
        ("sea", "ais_nyharbor/points.csv.gz", 5),
        ("air", "adsb_switzerland/points.csv.gz", 5),
        ("walk", "formats/korita-zbevnica.gpx", 1),
    ],
)
def test_a_profile_follows_real_tracks_that_are_also_queries(profile, file, every):
    settings, lines = Settings(profile=profile), read_routes(DATA / file, Reading(), True, print)[::every]
    routes = [line for line in cleaned(lines, settings.matching) if np.ptp(space(line), axis=0).max() > settings.window]
    messages, drops = replay(routes, DATA / file, profile=profile)
    names = {route.id for route in routes}
    own = [message for message in messages if isinstance(message, Live) and message.id in names]
    completed = {message.id for message in messages if isinstance(message, Completed) and message.query == message.id}
    assert np.mean([live.id in live.following for live in own]) > 0.99
    assert np.median([m.distance_m for live in own for m in live.matches if m.query == live.id]) < settings.step / 2
    assert len(completed) >= 0.95 * len({live.id for live in own})
    assert drops[Drop.WILD] <= 3


def test_buses_that_keep_to_their_route_in_austin_seldom_leave_it_and_mostly_complete_it():
    routes = read_routes(DATA / "austin_bus/routes.csv.gz", Reading(), True, print)
    lines, fixes, events = (
        {route.id: resample(space(route), 10) for route in routes},
        defaultdict(list),
        defaultdict(list),
    )
    with gzip.open(DATA / "austin_bus/points.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            fixes[row["id"], row["route"]].append([float(row[name]) for name in ("time", "lat", "lon")])
    for message in replay(routes, DATA / "austin_bus/points.csv.gz")[0]:
        events[message.id].append(message)
    left, completions = [], []
    for (name, route), rows in fixes.items():
        time, lat, lon = np.array(sorted(rows)).T
        if route not in lines or len(rows) < 8:
            continue
        points, line = to_space(lat, lon) - lines[route][0], lines[route] - lines[route][0]
        squared = (points**2).sum(axis=1)[:, None] + (line**2).sum(axis=1) - 2 * points @ line.T
        if squared.min(axis=1).max() <= 50**2:
            midway = time[(squared[:, 0] > 500**2) & (squared[:, -1] > 500**2)]
            left.append(any(isinstance(e, Verdict) and e.change == "left" and e.time in midway for e in events[name]))
            if squared[0, 0] < 100**2 and squared[-1, -1] < 100**2 and len(midway) > 5:
                completions.append(sum(isinstance(e, Completed) and e.query == route for e in events[name]))
    assert len(left) > 500
    assert np.mean(left) <= 0.02
    assert max(completions) == 1
    assert np.mean(completions) > 0.9


def labelled_trips(folder):
    trips = defaultdict(list)
    with gzip.open(DATA / folder / "points.csv.gz", "rt") as file:
        for row in csv.DictReader(file):
            if row["time"] and row["lat"] and float(row["lat"]):
                trips[row["id"]].append(row | {name: float(row[name]) for name in ("time", "lat", "lon")})
    return [sorted(rows, key=itemgetter("time")) for rows in trips.values()]


@pytest.mark.parametrize(
    ("folder", "key", "listed", "alone"),
    [("austin_bus", "id", 0.998, 0.93), ("austin_bus", "vehicle", 0.993, 0.923), ("wmata_bus", "id", 0.991, 0.0)],
)
def test_verdicts_are_as_accurate_as_the_manual_says(folder, key, listed, alone):
    """Each trip of 3 km or more is judged by its last report before three quarters of its way."""
    pipeline, trips, lives = Pipeline(Settings()), labelled_trips(folder), defaultdict(list)
    routes = read_routes(DATA / folder / "routes.csv.gz", Reading(), True, print)
    for route in routes:
        pipeline.register(route)
    rows = sorted((row for trip in trips for row in trip), key=itemgetter("time"))
    ids, times, lat, lon = zip(*map(itemgetter(key, "time", "lat", "lon"), rows), strict=True)
    for message in pipeline.matcher.push(ids, times, lat=lat, lon=lon):
        lives[message.id] += [message] * isinstance(message, Live)
    known, verdicts = {route.id for route in routes}, []
    for trip in (trip for trip in trips if len(trip) >= 8 and trip[0]["route"] in known):
        along = lengths(to_space([row["lat"] for row in trip], [row["lon"] for row in trip]))
        if along[-1] >= 3000:
            row = trip[np.searchsorted(along, 0.75 * along[-1])]
            earlier = [live.following for live in lives[row[key]] if live.time <= row["time"]]
            verdicts.append((row["route"], earlier[-1] if earlier else []))
    assert len(verdicts) > 100
    assert round(np.mean([label in following for label, following in verdicts]), 3) >= listed
    assert round(np.mean([[label] == following for label, following in verdicts]), 3) >= alone
    assert np.mean([len(following) for _, following in verdicts]) < (1.15 if alone else 2.1)


def test_each_ship_is_its_own_nearest_past_trip():
    file, settings = DATA / "ais_nyharbor/points.csv.gz", Settings(profile="sea")
    lines = cleaned(read_routes(file, Reading(), True, print), settings.matching)
    routes = [line for line in lines if np.ptp(space(line), axis=0).max() > settings.report_every]
    names, trips = {route.id for route in routes}, defaultdict(list)
    for message in replay(routes, file, profile="sea", verdicts=False)[0]:
        trips[message.id] += [message] * isinstance(message, Trip)
    nearest = {name: own[0].matches[0] for name, own in trips.items() if len(own) == 1 and name in names}
    assert len(nearest) > 50
    assert [name for name, match in nearest.items() if match.query != name] == []
    assert np.median([match.distance_m for match in nearest.values()]) < settings.step / 5
