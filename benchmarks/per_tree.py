"""Print the time to grow one tree of a GUIDE forest and one of scikit-learn's random forest.

Each column of the survey is the target in turn. Both get one thread, the same number of distinct
rows a tree, the same least leaf and the same share of predictors, which keep their gaps.
"""

import argparse
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from benchmarks import tables
from benchmarks.peers import is_category
from treeimpute_core import InputError
from treeimpute_core.plugin_api import ForestShape, bin_predictors, grow_forest, sorted_target
from treeimpute_core.stats.holes import mcar

OURS, THEIRS = "guide-forest", "scikit-learn"


def per_column(gappy: pd.DataFrame, n_trees: int, peer_trees: int) -> Iterator[dict[str, float]]:
    """Binning serves every tree of every column, so each tree of a default forest bears a share."""
    columns = [column for _, column in gappy.items()]
    n_levels = np.array([len(c.cat.categories) if is_category(c) else 0 for c in columns])
    numbers = [c.cat.codes.where(c.notna()) if is_category(c) else c for c in columns]
    values, random = np.column_stack(numbers).astype(float), np.random.default_rng(0)
    shape, start = ForestShape(n_trees), time.process_time()
    binned = bin_predictors(values, n_levels)
    binning = (time.process_time() - start) / (len(columns) * ForestShape().n_trees)
    for position in range(len(columns)):
        target = sorted_target(values[:, position], n_levels[position])
        predictors = np.delete(np.arange(len(columns)), position)
        grow_forest(binned, target, predictors, ForestShape(1), random)  # may have to compile
        start = time.process_time()
        _, pools = grow_forest(binned, target, predictors, shape, random)
        ours = (time.process_time() - start) / n_trees + binning

        n_rows = min(math.ceil(shape.row_share * target.rows.size), shape.max_rows)
        rows = np.sort(random.choice(target.rows, n_rows, replace=False))
        x, y = values[np.ix_(rows, predictors)], values[rows, position]
        forest = (RandomForestClassifier if target.n_classes else RandomForestRegressor)(
            peer_trees,
            min_samples_leaf=shape.min_leaf,
            max_features=math.ceil(shape.predictor_share * predictors.size),
            bootstrap=False,
            random_state=0,
        )
        start = time.process_time()
        forest.fit(x, y)
        yield {
            f"{OURS} ms": 1e3 * ours,
            f"{THEIRS} ms": 1e3 * (time.process_time() - start) / peer_trees,
            f"{OURS} leaves": (pools.offsets.size - 1) / n_trees,
            f"{THEIRS} leaves": np.mean([tree.get_n_leaves() for tree in forest.estimators_]),
        }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.per_tree", description=__doc__)
    add = parser.add_argument
    add("--survey", type=Path, metavar="PATH", help="as for benchmarks.compare")
    add("--rows", type=int, metavar="N", help="(default: the whole survey)")
    add("--trees", type=int, default=20, metavar="N", help="a column (default: 20)")
    add("--peer-trees", type=int, default=4, metavar="N", help="a column (default: 4)")
    options = parser.parse_args(arguments)
    if min(options.trees, options.peer_trees) < 1:
        parser.error("--trees and --peer-trees must be at least 1")
    try:
        truth = tables.load(tables.SURVEY, options.survey)[: options.rows]
    except InputError as problem:
        parser.error(str(problem))
    rows = per_column(truth.mask(mcar(truth)), options.trees, options.peer_trees)
    found = pd.DataFrame(rows, truth.columns)
    found.loc["mean"] = found.mean()
    found.insert(2, "ratio", found[f"{THEIRS} ms"] / found[f"{OURS} ms"])
    print(found.to_string(float_format="{:,.1f}".format))


if __name__ == "__main__":
    main()
