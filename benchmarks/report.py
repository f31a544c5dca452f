"""Turning result rows, one per table, imputer and seed, into the printed comparison."""

import numpy as np
import pandas as pd

from benchmarks.tables import GROUP_OF

FORMATS = {
    "seconds": "{:.3f}",
    "cpu_seconds": "{:.3f}",
    "time_ratio": "{:.2f}x",
    "peak_mb": "{:.0f}",
    "error": "{:.3f}",
    "variance": "{:.2f}",
    "energy": "{:.2f}",
}
FIGURES = list(FORMATS)


def table_means(rows: pd.DataFrame) -> pd.DataFrame:
    """Means over seeds, per table and imputer. One failed seed leaves an imputer without any.

    `time_ratio` is an imputer's time over the first imputer's, on the seeds where both were
    timed in this run.
    """
    means = []
    for table, table_rows in rows.groupby("table", sort=False):
        timed = table_rows.assign(seconds=table_rows["seconds"].mask(table_rows["reused"]))
        seconds = timed.pivot(index="seed", columns="imputer", values="seconds")
        first = table_rows["imputer"].iloc[0]
        for imputer, runs in table_rows.groupby("imputer", sort=False):
            mean = {"table": table, "imputer": imputer, "note": ""}
            failures = runs["failure"][runs["failure"] != ""]
            if len(failures):
                mean["note"] = f"failed {len(failures)} of {len(runs)}: {failures.iloc[0][:100]}"
            else:
                mean |= runs.filter(FIGURES).mean().to_dict()
                own, reference = seconds[[imputer, first]].dropna().to_numpy().T
                mean["time_ratio"] = own.sum() / reference.sum() if own.size else np.nan
                if runs["reused"].any():
                    mean["note"] = f"reused {runs['reused'].sum()} of {len(runs)}"
            means.append(mean)
    return pd.DataFrame(means, columns=["table", "imputer", *FIGURES, "note"])


def geometric_means(means: pd.DataFrame) -> pd.DataFrame:
    """Per imputer, over tables. A figure that one table lacks is left out, not flattered."""
    overall = []
    for imputer, tables in means.groupby("imputer", sort=False):
        figures = tables[FIGURES].prod(skipna=False) ** (1 / len(tables))
        kinds = tables["note"].str.partition(" ")[0]
        counts = kinds[kinds != ""].value_counts()
        note = ", ".join(f"{kind} on {n} of {len(tables)} tables" for kind, n in counts.items())
        overall.append({"imputer": imputer, **figures, "note": note})
    return pd.DataFrame(overall)


def render(rows: pd.DataFrame) -> str:
    """A block per table, then one of geometric means per group of tables."""
    means = table_means(rows)
    shapes = rows.groupby("table")[["rows", "columns"]].first()
    blocks = [
        _block("{} ({:,} x {})".format(table, *shapes.loc[table]), block)
        for table, block in means.groupby("table", sort=False)
    ]
    for group, block in means.groupby(means["table"].map(GROUP_OF), sort=False):
        if (count := block["table"].nunique()) > 1:
            blocks.append(_block(f"geometric mean, {count} {group} tables", geometric_means(block)))
    seeds = ", ".join(map(str, rows["seed"].unique()))
    legend = (
        f"Means over seeds: {seeds}. time_ratio: seconds over those of {rows['imputer'].iloc[0]},"
        " where both ran just now.\nerror: 1 is mean or mode filling. variance: 1 is right."
        " energy: lower is closer to the true rows."
    )
    return "\n\n".join([*blocks, legend])


def _block(title: str, means: pd.DataFrame) -> str:
    width = means["imputer"].str.len().max()
    lines = [["".ljust(width), *(name.rjust(8) for name in FIGURES)]]
    for mean in means.to_dict("records"):
        cells = [
            ("-" if np.isnan(mean[name]) else form.format(mean[name])).rjust(max(8, len(name)))
            for name, form in FORMATS.items()
        ]
        lines.append([mean["imputer"].ljust(width), *cells, mean["note"]])
    return "\n".join([title, *("  " + "  ".join(line).rstrip() for line in lines)])
