"""The studies' results as Markdown tables."""

import pandas as pd

from benchmarks.guide_paper import bias, prediction
from benchmarks.guide_paper.completing import MICE


def bias_table(errors: pd.DataFrame) -> str:
    lengths = bias.overall(errors)
    cells = [f"{row.bias:.3f} ({row.se:.3f})" for row in lengths.itertuples()]
    return _markdown(lengths.assign(cell=cells), ["example", "n", "trials"])


def prediction_tables(scores: pd.DataFrame) -> str:
    errors = scores.groupby(["rate", "regressor", "imputer"], sort=False)["relative_mse"].mean()
    blocks = [
        _markdown(errors.map("{:.3f}".format).reset_index(name="cell"), ["rate", "regressor"])
    ]
    for reference in (prediction.REFERENCE, MICE):
        if (scores["imputer"] == reference).any():
            ratios = prediction.against(reference, scores, ["rate"])
            cells = [
                f"{row.relative_mse:.3f}"
                if row.imputer == reference
                else f"{row.ratio - 1:+.1%} ({row.ratio * row.se:.1%}), {row.tables_worse}"
                for row in ratios.itertuples()
            ]
            blocks.append(f"Against {reference}: extra error (standard error), tables with more")
            blocks.append(_markdown(ratios.assign(cell=cells), ["rate"]))
    return "\n\n".join(blocks)


def _markdown(cells: pd.DataFrame, keys: list[str]) -> str:
    """A row for each value of `keys`, and a column for each imputer."""
    table = cells.pivot(index=keys, columns="imputer", values="cell")[cells["imputer"].unique()]
    table = table.fillna("").reset_index().astype(str)
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
