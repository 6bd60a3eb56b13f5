"""Live reports against the naive definition, on seeded random worlds."""

import numpy as np
import pytest

from stream_core import Live, Matcher, MatchSettings
from stream_core.search.live.ablation import Ablation
from tests.core import naive
from tests.core.scenes import along, awkward_world, columns, on_earth, wander

PLACES = {"town": (30.3, -97.7), "date line": (-16.8, 180.0), "pole": (89.999, 40.0), "null island": (0.001, 0.001)}
BOUND_ALL = Ablation(trust_winners=False)
CASES = {
    **{place: ({}, origin) for place, origin in PLACES.items()},
    "no limit": ({"max_distance": np.inf, "k": 7}, PLACES["town"]),
    "every query": ({"max_distance": np.inf, "k": 50}, PLACES["date line"]),
    "nearest only": ({"k": 1, "report_every": 25}, PLACES["town"]),
    "no band": ({"band": 0, "window": 400}, PLACES["town"]),
    "wide band": ({"band": 5000, "window": 575}, PLACES["town"]),
    "long window": ({"window": 3000, "band": 250, "max_distance": 400}, PLACES["town"]),
    "two-sample window": ({"window": 25, "report_every": 50}, PLACES["town"]),
    "altitude": ({"use_altitude": True}, PLACES["town"]),
    "planar": ({"space": "planar"}, (4e6, -7e8)),
    "planar 3-d": ({"space": "planar", "use_altitude": True}, (0, 0)),
    "tiny units": (
        {
            "space": "planar",
            "step": 0.01,
            "window": 0.4,
            "band": 0.04,
            "report_every": 0.08,
            "max_distance": 0.06,
            "max_speed": 1,
        },
        (0, 0),
    ),
}


def world(case, seed):
    options, origin = CASES[case]
    settings = MatchSettings(**options)
    shapes = awkward_world(np.random.default_rng(seed), settings.step, 0.3 * settings.use_altitude)

    def placed(metres):
        return on_earth(metres, origin) if settings.curved else metres + np.array([*origin, 0])

    return settings, *({name: placed(metres) for name, metres in group.items()} for group in shapes)


def matcher_with(routes, settings, ablation=None):
    matcher = Matcher(settings)
    matcher._runners.each[0].ablate(ablation or Ablation())
    for name, positions in routes.items():
        matcher.register(name, **columns(positions, settings))
    return matcher


def interleaved(tracks):
    rows = sorted((60.0 * fix, name, *position) for name, track in tracks.items() for fix, position in enumerate(track))
    return [row[1] for row in rows], np.array([row[0] for row in rows]), np.array([row[2:] for row in rows])


def run(matcher, tracks, batch=10_000):
    ids, times, positions = interleaved(tracks)
    parts = [slice(first, first + batch) for first in range(0, len(ids), batch)]
    pushed = [matcher.push(ids[part], times[part], **columns(positions[part], matcher.settings)) for part in parts]
    return [message for reports in [*pushed, matcher.end(sorted(tracks))] for message in reports]


def assert_exact(report, window, routes, settings):
    """`report` is None if none was published."""
    tolerance = settings.step / 1000
    lines = {name: naive.to_space(route, settings) for name, route in routes.items()}
    samples = {name: naive.query_samples(line, settings) for name, line in lines.items()}
    stretches = {name: naive.distances(window, query, settings) for name, query in samples.items()}
    expected = sorted(best for stretch in stretches.values() if (best := stretch.min()) <= settings.max_distance)
    matches = report.matches if report else []
    assert [match.distance_m for match in matches] == pytest.approx(expected[: settings.k], abs=tolerance)
    names = [match.query for match in matches]
    assert len(set(names)) == len(names)
    if "street copy" in names and "street" in routes:
        assert names.index("street") < names.index("street copy")
    for match in matches:
        lap, stretch = naive.lap_length(lines[match.query], settings), stretches[match.query]
        ends = [round(at / settings.step) for at in (match.progress_m, match.progress_m + lap) if at < np.inf]
        assert match.progress_m <= lap
        assert pytest.approx(match.distance_m, abs=tolerance) in [stretch[end] for end in ends if end < len(stretch)]
    if report:
        assert report.window_m == pytest.approx((len(window) - 1) * settings.step)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("case", CASES)
def test_reports_equal_the_definition(case, seed):
    settings, routes, tracks = world(case, [seed, len(case)])
    messages = run(matcher_with(routes, settings), tracks)
    reports = {(message.id, message.time): message for message in messages if isinstance(message, Live)}
    assert len(reports) > 5
    for name, track in tracks.items():
        for fix, window in list(naive.windows(naive.to_space(track, settings), settings).items()):
            assert_exact(reports.pop((name, 60.0 * fix), None), window, routes, settings)
    assert not reports


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("case", CASES)
def test_no_shortcut_setting_batch_size_or_query_order_changes_a_message(case, seed):
    settings, routes, tracks = world(case, seed)
    expected = run(matcher_with(routes, settings), tracks)
    for switch in Ablation._fields:
        assert run(matcher_with(routes, settings, Ablation(**{switch: False})), tracks) == expected
    for tolerance, batch in ((0, 1), (0.5, 7), (1000, 3)):
        changed = settings.model_copy(update={"segment_tolerance": tolerance})
        assert run(matcher_with(dict(reversed(routes.items())), changed), tracks, batch) == expected


@pytest.mark.parametrize("seed", range(4))
def test_the_next_report_is_exact_after_queries_change(seed):
    settings, pool, tracks = world("town", seed)
    rng, track, matcher, routes = np.random.default_rng(seed), tracks["on street"], Matcher(settings), {}
    due = naive.windows(naive.to_space(track, settings), settings)
    for fix in range(len(track)):
        for name in rng.choice(list("abcdefgh"), 3).tolist():
            if rng.random() < 0.3:
                assert matcher.remove(name) == (routes.pop(name, None) is not None)
            else:
                routes[name] = pool[rng.choice(list(pool))]
                matcher.register(name, **columns(routes[name], settings))
        reports = matcher.push(["bus"], [60.0 * fix], **columns(track[fix : fix + 1], settings))
        if fix in due:
            assert_exact(next((m for m in reports if isinstance(m, Live)), None), due[fix], routes, settings)


def test_an_object_on_another_continent_gets_exact_distances():
    settings, routes, _ = world("no limit", 0)
    track = on_earth(along([(0, 0), (900, 300), (900, 1500)], 250), (-33.9, 151.2))
    reports = [m for m in run(matcher_with(routes, settings), {"far": track}) if isinstance(m, Live)]
    assert reports[-1].matches[0].distance_m > 1e7
    for report, window in zip(reports, naive.windows(naive.to_space(track, settings), settings).values(), strict=True):
        assert_exact(report, window, routes, settings)


def test_hundreds_of_near_ties_are_ranked_exactly():
    settings, rng = MatchSettings(), np.random.default_rng(0)
    street = along([(0, 0), (700, 0), (700, 800)], 60)
    routes = {f"{n}": on_earth(street[n % 3 :] + rng.normal(0, 4, street.shape)[n % 3 :]) for n in range(1500)}
    track = on_earth(street[::4])
    reports = [m for m in run(matcher_with(routes, settings), {"bus": track}) if isinstance(m, Live)]
    assert_exact(
        reports[-1], list(naive.windows(naive.to_space(track, settings), settings).values())[-1], routes, settings
    )


def test_of_equal_stretches_the_earliest_is_reported():
    lap = [(0, 0, 0), (1000, 0, 0), (1000, 1000, 0), (0, 1000, 0)]
    settings = MatchSettings(space="planar")
    matcher = matcher_with({"laps": np.array(lap * 3)}, settings)
    reports = matcher.push(["a"] * 3, [0, 100, 150], x=[0, 1000, 1000], y=[3, 3, 503])
    assert reports.progress_m[:, 0].tolist() == [1000, 1500]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", ["town", "no band", "long window", "planar 3-d", "every query"])
def test_no_incremental_sum_exceeds_dtw(case, seed):
    settings, routes, tracks = world(case, seed)
    matcher, track = matcher_with(routes, settings, BOUND_ALL), tracks["on street"]
    store, checked = matcher._registry.store, 0
    _, totals = naive.resample(naive.to_space(track, settings), settings)
    due = naive.windows(naive.to_space(track, settings), settings)
    for fix, total in enumerate(totals):
        matcher.push(["bus"], [60.0 * fix], **columns(track[fix : fix + 1], settings))
        sums = matcher._runners.each[0]._sums
        for slot in np.flatnonzero(sums.keys["seen"] == total) if fix in due else []:
            query = store.samples(
                store.arrays.table["serial"].tolist().index(sums.keys["query"][slot]), second_lap=True
            )
            costs = naive.stretch_costs(due[fix], query, settings.band_samples)
            first, ring = total - min(len(due[fix]), len(query)), sums.totals[slot, :-16].astype(np.int64)
            for lane in range(16):
                if 0 <= (start := first + sums.keys["diagonal"][slot] + lane) < len(costs):
                    units = (ring[(total - 2 + lane) % len(ring)] - ring[(first + lane) % len(ring)]) % 2**32
                    assert units * sums.unit <= costs[start] * (1 + 1e-5)
                    checked += units > 0
    assert checked > 50
    assert matcher.counts["bounds_reused"] > 0


def test_a_sum_is_as_tight_after_a_thousand_kilometres_as_at_the_start():
    lap = np.array([(0, 0, 0), (2000, 0, 0), (2000, 2000, 0), (0, 2000, 0), (0, 0, 0)], float)
    route = np.vstack([lap[:-1]] * 130)
    matcher, tightness = (
        matcher_with({"laps": route + 30}, MatchSettings(space="planar", verdicts=False), BOUND_ALL),
        [],
    )
    for part, track in enumerate(np.array_split(along(route, 200), 10)):
        before = matcher.counts
        reports = matcher.push(
            ["a"] * len(track), 20.0 * (part * 520 + np.arange(len(track))), **columns(track, matcher.settings)
        )
        tightness.append(
            (matcher.counts["tightness_sum"] - before["tightness_sum"])
            / (matcher.counts["dtw_runs"] - before["dtw_runs"])
        )
        assert np.isfinite(reports.distance_m[:, 0]).all()
    assert tightness[-2] == pytest.approx(tightness[1], abs=0.01)
    assert tightness[1] > 0.8


def test_the_work_to_update_a_sum_does_not_grow_with_the_window():
    route, work = wander(np.random.default_rng(0), 300, 150, 400), []
    track = along(route, 300)
    for window in (1000, 10_000):
        matcher = matcher_with({"route": route}, MatchSettings(space="planar", window=window), BOUND_ALL)
        matcher.push(["a"] * len(track), 30.0 * np.arange(len(track)), **columns(track, matcher.settings))
        work.append(matcher.counts["envelopes_updating"] / matcher.counts["bounds_reused"])
    assert work[1] < 1.5 * work[0]
