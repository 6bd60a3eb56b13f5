"""An evaluation's results, as pictures. This module needs the `plots` extra."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trackmatch.evaluation.results import LABELS, Results


def _new_plot(title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7.5, 4.5), dpi=150, layout="constrained")
    axes = figure.add_subplot(title=title)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def tightness_plot(results: Results) -> Figure:
    tightness = results.tightness
    figure, axes = _new_plot(f"Tightness of LB_Keogh and LB_Rotation, over {tightness.pairs:,} pairs")
    # The variants often coincide, so hollow markers of different shapes keep each in sight.
    for (bound, shares), marker in zip(tightness.bounds.items(), "so+^x", strict=True):
        axes.plot(tightness.bands, shares, marker=marker, fillstyle="none", linewidth=1.2, label=LABELS[bound])
    axes.set(xlabel=f"Band, in points of {results.plan.points}", ylabel="Lower bound / DTW distance")
    axes.set_xticks(tightness.bands)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False)
    return figure


def pruning_plot(results: Results) -> Figure:
    rows = results.pruning.values()
    figure, axes = _new_plot(f"DTWs run to find the {results.plan.neighbours} nearest of {results.trajectories - 1:,}")
    bars = axes.barh([LABELS[presort] for presort in results.pruning], [row.dtws for row in rows], height=0.6)
    axes.bar_label(bars, [f"{row.pruning_ratio:.2%} pruned\nspeed-up {row.speed_up:.2f}" for row in rows], padding=6)
    axes.set(xlabel="Mean DTWs in a search", xmargin=0.25)
    axes.invert_yaxis()
    return figure
