"""`trackmatch evaluate`: the paper's experiments, on a file of trajectories."""

from importlib.util import find_spec
from pathlib import Path
lazy from collections.abc import Callable

import click
lazy import msgspec
lazy import numpy as np
lazy from rich.console import Console

from trackmatch.cli.console import console, progress
from trackmatch.cli.inputs import FILE, load_routes, with_route_flags
from trackmatch.cli.options import Command, with_settings
from trackmatch.errors import UserError
from trackmatch.formats.common.options import Reading, quoted
from trackmatch.settings import Settings
lazy from stream_core.compiled.arrays import Floats
lazy from trackmatch.evaluation.experiments import evaluate
lazy from trackmatch.evaluation.plots import pruning_plot, tightness_plot
lazy from trackmatch.evaluation.results import Experiment, Results
lazy from trackmatch.evaluation.tables import pruning_table, tightness_table


def _count(flag: str, default: int, text: str, least: int = 1) -> Callable[[Command], Command]:
    return click.option(flag, type=click.IntRange(least), default=default, metavar="N", show_default=True, help=text)


def read_in_space(path: Path, reading: Reading, settings: Settings) -> dict[str, Floats]:
    """A file's trajectories by id, as the points between which the matcher measures."""
    trajectories = {}
    for line in load_routes(path, reading, settings, clean=False):
        trajectories[line.id] = line.vertices(settings)
        if len(bad := np.flatnonzero(np.isnan(trajectories[line.id][:, 0]))):
            raise UserError(f"{path}: point {bad[0] + 1} of {quoted(line.id)} is out of range; correct or remove it")
    return trajectories


def _write(results: Results, folder: Path) -> None:
    (folder / "results.json").write_bytes(msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    if find_spec("matplotlib"):
        tightness_plot(results).savefig(folder / "tightness.png")
        pruning_plot(results).savefig(folder / "pruning.png")
        console.print(f"Wrote results.json, tightness.png and pruning.png in {folder}")
    else:
        console.print(f"Wrote results.json in {folder}. For the plots, run: pip install 'trackmatch[plots]'")


@click.command()
@click.argument("file", type=FILE)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="trackmatch-evaluation",
    show_default=True,
    help="The folder for the JSON and the plots.",
)
@_count("--searches", 60, "How many trajectories to draw and search for among the others.")
@_count("--neighbours", 1, "How many nearest each search finds.")
@_count("--orderings", 10, "How many random orders each search is repeated in.")
@_count("--brought-forward", 10, "How many candidates a presort puts first.")
@_count("--seed", 0, "The seed of all that is random.", least=0)
@with_route_flags
@with_settings("space", "use_altitude", "trip_points", "trip_band", "trip_normalise")
def command(file: Path, out: Path, route_reading: Reading, settings: Settings, **counts: int) -> None:
    """Measure the bounds and presorts on your own trajectories.

    FILE holds routes, or points with an id for each trajectory.
    """
    trajectories = read_in_space(file, route_reading, settings)
    out.mkdir(parents=True, exist_ok=True)
    plan = Experiment(settings.trip_points, settings.trip_band, settings.trip_normalise, settings.curved, **counts)
    with progress() as bars:
        results = evaluate(trajectories, plan, lambda names, title: bars.track(names, description=title))
    Console().print(tightness_table(results), pruning_table(results))
    _write(results, out)
