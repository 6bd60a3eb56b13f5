import json
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from stream_core import PRESORTS, Collection
from tests.shared_data import DATA, needs_real_data
from tests.whole import naive
from trackmatch.cli import main
from trackmatch.cli.evaluate import read_in_space
from trackmatch.formats.common.options import Reading
from trackmatch.settings import Settings

SPACES = {"sf_paths": "geographic", "prague_game": "planar", "characters": "planar"}
LEAST_PRUNING = {
    "sf_paths": {"random": 0.977, "centroid": 0.990, "last_point": 0.987, "best_bound": 0.993},
    "prague_game": {"random": 0.965, "centroid": 0.982, "last_point": 0.983, "best_bound": 0.988},
    "characters": {"random": 0.987, "centroid": 0.992, "last_point": 0.992, "best_bound": 0.995},
}


def write_csv(folder, trajectories):
    rows = [f"t{number},{lat},{lon}" for number, points in enumerate(trajectories) for lat, lon in points]
    (path := folder / "trips.csv").write_text("\n".join(["id,lat,lon", *rows]))
    return path


def evaluate(file, out, *flags):
    return CliRunner().invoke(main, ["evaluate", str(file), "--out", str(out), *flags])


@pytest.fixture
def walks(tmp_path):
    rng = np.random.default_rng(0)
    return write_csv(tmp_path, [naive.wander(rng, count) / 1000 + [48, 11] for count in range(1, 41)])


@pytest.mark.parametrize("flags", [[], ["--trip-normalise"]])
def test_it_prints_tables_and_writes_json_and_plots(walks, tmp_path, flags):
    result = evaluate(walks, tmp_path / "out", "--searches=6", "--trip-points=32", "--trip-band=4", *flags)
    assert result.exit_code == 0, result.output
    results = json.loads((tmp_path / "out/results.json").read_text())
    tightness, pruning = results["tightness"], results["pruning"]
    assert (results["trajectories"], tightness["pairs"], tightness["bands"]) == (40, 24, [1, 2, 3, 4, 6, 10, 16])
    assert len(tightness["bounds"]) == 5
    assert all(0 < share <= 1 for shares in tightness["bounds"].values() for share in shares)
    assert list(pruning) == ["random", "centroid", "last_point", "geohash", "best_bound"]
    assert pruning["best_bound"]["speed_up"] > 1
    for row in pruning.values():
        assert row["pruning_ratio"] == pytest.approx(1 - row["dtws"] / 39)
        assert row["speed_up"] == pytest.approx((1 - pruning["random"]["pruning_ratio"]) / (1 - row["pruning_ratio"]))
        assert f"{row['pruning_ratio']:.4f}" in result.stdout
    for plot in ("tightness.png", "pruning.png"):
        assert (tmp_path / "out" / plot).read_bytes().startswith(b"\x89PNG")


def test_without_matplotlib_the_json_is_written_and_the_seed_decides_it(walks, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    written = []
    for seed in "112":
        assert "trackmatch[plots]" in evaluate(walks, tmp_path, "--searches=2", "--seed", seed).stderr
        written.append(json.loads((tmp_path / "results.json").read_text())["pruning"])
    assert written[0] == written[1] != written[2]


@pytest.mark.parametrize(
    ("trajectories", "message"),
    [([[(1, 1), (2, 2)]], "at least 2 trajectories"), ([[(1, 1), (2, 2)]] * 3, "is the same")],
)
def test_a_file_that_cannot_be_evaluated_gets_one_line(tmp_path, trajectories, message):
    result = evaluate(write_csv(tmp_path, trajectories), tmp_path)
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert message in result.stderr


@needs_real_data
@pytest.mark.parametrize("name", SPACES)
def test_real_sets_are_pruned_well_and_rotation_is_tighter(name, tmp_path):
    assert evaluate(DATA / name / "points.csv.gz", tmp_path, "--space", SPACES[name]).exit_code == 0
    results = json.loads((tmp_path / "results.json").read_text())
    for presort, least in LEAST_PRUNING[name].items():
        assert results["pruning"][presort]["pruning_ratio"] >= least
    keogh, *rotations = results["tightness"]["bounds"].values()
    assert np.greater(rotations, keogh).all()


@needs_real_data
@pytest.mark.parametrize("file", [*(f"{name}/points.csv.gz" for name in SPACES), "sf_cabs/routes.csv.gz"])
def test_real_neighbours_equal_a_brute_force_scan(file):
    settings = Settings(space=SPACES.get(file.split("/")[0], "geographic"))
    trajectories = read_in_space(DATA / file, Reading(), settings)
    collection = Collection(curved=settings.curved, by_distance=False)
    for name, trajectory in trajectories.items():
        collection.add(name, trajectory)
    prepared = {name: naive.equalise(trajectory, 128) for name, trajectory in trajectories.items()}
    for name in np.random.default_rng(0).choice(list(trajectories), 3):
        distances, names = zip(*naive.nearest(prepared[name], prepared, 13, 6), strict=True)
        for presort in PRESORTS:
            found = collection.nearest(trajectories[name], 5, exclude=name, presort=presort)
            assert (tuple(found.names), found.distances) == (names[1:], pytest.approx(distances[1:]))
