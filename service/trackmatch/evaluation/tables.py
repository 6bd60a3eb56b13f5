"""An evaluation's results, as tables for a terminal."""

from rich import box
from rich.table import Column, Table

from trackmatch.evaluation.results import LABELS, Results


def _table(title: str, first: str, *numbers: str) -> Table:
    columns = (Column(header, justify="right") for header in numbers)
    return Table(first, *columns, title=title, title_justify="left", box=box.SIMPLE, collapse_padding=True)


def tightness_table(results: Results) -> Table:
    tightness = results.tightness
    title = f"Tightness (bound / DTW) of {tightness.pairs:,} pairs of {results.plan.points} points"
    table = _table(title, "Band", *map(str, tightness.bands))
    for bound, shares in tightness.bounds.items():
        table.add_row(LABELS[bound], *(f"{share:.3f}" for share in shares))
    return table


def pruning_table(results: Results) -> Table:
    plan, others = results.plan, results.trajectories - 1
    title = f"{plan.searches:,} searches for the {plan.neighbours} nearest of {others:,}, band {plan.band}"
    table = _table(title, "Presort", "Pruning ratio", "Speed-up", "DTWs", "LB_Rotations")
    for presort, row in results.pruning.items():
        figures = f"{row.pruning_ratio:.4f}", f"{row.speed_up:.2f}", f"{row.dtws:,.1f}", f"{row.bounds:,.1f}"
        table.add_row(LABELS[presort], *figures)
    return table
