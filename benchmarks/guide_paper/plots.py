"""The studies' plots. Every bar spans two simulation standard errors each way."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.guide_paper import bias, prediction
from benchmarks.guide_paper.completing import MEAN_MODE, MICE

# Label, colour and marker. Markers are filled for predictions and hollow for draws.
_STYLES = {
    "guide-forest/node-mean": ("guide-forest, node-mean", "#0072b2", "o"),
    "guide-forest": ("guide-forest, default draw", "#0072b2", "o"),
    "guide-stepwise/node-mean": ("guide-stepwise, node-mean", "#009e73", "s"),
    "guide-stepwise": ("guide-stepwise, default draw", "#009e73", "s"),
    MICE: ("mice", "#d55e00", "^"),
    MEAN_MODE: ("mean/mode", "#777777", "v"),
    prediction.NO_IMPUTATION: ("GUIDE forest, no imputation", "#cc79a7", "D"),
}
_DRAWS = {"guide-forest", "guide-stepwise", MICE}


def overall_bias(errors: pd.DataFrame, path: Path) -> None:
    examples = bias.overall(errors).groupby("example")
    figure = Figure((10, 3.4), layout="constrained")
    for axes, (example, rows) in zip(figure.subplots(1, len(examples)), examples, strict=True):
        _dodged_points(axes, rows, "n", "bias")
        axes.set(title=f"Example {example}", xlabel="n")
    _save(figure, "Length of the bias vector", path)


def bias_by_term(errors: pd.DataFrame, path: Path) -> None:
    terms = bias.by_term(errors)
    figure = Figure((12, 10), layout="constrained")
    grid = figure.subplots(terms["example"].nunique(), terms["n"].nunique(), sharey="row")
    for axes, ((example, n), rows) in zip(grid.flat, terms.groupby(["example", "n"]), strict=True):
        _dodged_points(axes, rows, "term", "bias", size=3)
        axes.set_title(f"Example {example}, n = {n:,}")
    _save(figure, "Bias of each coefficient (1 is the intercept)", path)


def prediction_errors(scores: pd.DataFrame, path: Path) -> None:
    ratios = prediction.against(prediction.REFERENCE, scores, ["rate", "mechanism"])
    ratios = ratios.assign(excess=100 * (ratios["ratio"] - 1), se=100 * ratios.eval("ratio * se"))
    rates = ratios.groupby("rate")
    figure = Figure((8, 3.6), layout="constrained")
    for axes, (rate, rows) in zip(figure.subplots(1, len(rates), sharey=True), rates, strict=True):
        _dodged_points(axes, rows, "mechanism", "excess")
        axes.set_title(f"{rate:.0%} of the cells missing")
    _save(figure, "Extra test error (%)", path)


def _dodged_points(axes: Any, rows: pd.DataFrame, x: str, y: str, size: float = 5) -> None:
    ticks, imputers = pd.Index(rows[x].unique()), rows.groupby("imputer", sort=False)
    shifts = np.linspace(-0.42, 0.42, len(imputers) + 2)[1:-1]
    for shift, (imputer, own) in zip(shifts, imputers, strict=True):
        label, colour, marker = _STYLES[imputer]
        axes.errorbar(
            ticks.get_indexer(own[x]) + shift,
            own[y],
            2 * own["se"],
            fmt=marker,
            label=label,
            color=colour,
            markerfacecolor="white" if imputer in _DRAWS else colour,
            markersize=size,
            linewidth=1,
        )
    axes.axhline(0, color="black", linewidth=0.5, zorder=0)
    axes.set_xticks(range(len(ticks)), ticks)
    axes.spines[["top", "right"]].set_visible(False)


def _save(figure: Figure, y_label: str, path: Path) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=(len(labels) + 1) // 2)
    figure.supylabel(y_label, fontsize="medium")
    figure.savefig(path, dpi=85)
