"""The definitions that the kernels must agree with, written slowly and with none of their code."""

from itertools import combinations

import numpy as np
from scipy.stats import chi2_contingency
from scipy.stats.contingency import crosstab


def reasons(x):
    """Each cell's reason for its gap, or -1."""
    return np.where(np.isnan(x), np.array(x).view(np.int64) % 4, -1)


def pearson(labels, groups):
    """Return X² and the number of groups."""
    table = crosstab(labels, groups).count
    return chi2_contingency(table, correction=False).statistic, table.shape[1]


def guide_groups(x, categorical):
    """The groups of Loh and Zhou (2021), section 2."""
    gaps = np.isnan(x)
    groups, observed = -1.0 - reasons(x), x[~gaps]
    if categorical or np.unique(observed).size <= 4:
        groups[~gaps] = np.unique(observed, return_inverse=True)[1]
    else:
        n_ranges = (3 if x.size < 60 else 4) - gaps.any()
        cuts = np.quantile(observed, np.arange(1, n_ranges) / n_ranges)
        groups[~gaps] = np.maximum(np.searchsorted(cuts, observed), observed == observed.max())
    return groups


def subsets(items):
    return [list(chosen) for size in range(len(items) + 1) for chosen in combinations(items, size)]


def all_splits(x, categorical):
    """Every way to send rows left that GUIDE allows."""
    reason = reasons(x)
    by_gap = [np.isin(reason, chosen) for chosen in subsets(np.unique(reason[reason >= 0]))]
    values = np.unique(x[reason < 0])
    if categorical:
        by_value = [np.isin(x, chosen) for chosen in subsets(values)]
    else:
        by_value = [np.zeros(x.size, bool), *(x <= value for value in values)]
    return [gaps | observed for gaps in by_gap for observed in by_value]


def impurity_fall(left, outputs, weights):
    """The fall in the weighted sum of squares; for class indicators, that is Gini's."""

    def impurity(rows):
        mean = np.average(outputs[rows], axis=0, weights=weights[rows])
        return weights[rows] @ ((outputs[rows] - mean) ** 2).sum(axis=1)

    return impurity(left | ~left) - impurity(left) - impurity(~left)


def leaf_shares(trees, tree, row):
    """Return how much of `row` reaches each leaf of one tree, by the leaves' overall numbers."""
    first_split, first_rare, first_leaf = trees.starts[tree].tolist()

    def left_part(split):
        x = row[split["predictor"]]
        if not np.isnan(x) and not np.isnan(split["threshold"]):
            return float(x <= split["threshold"])
        code = int(reasons(x) if np.isnan(x) else np.clip(x + 4, 4, 2**40))
        rare = trees.rare_levels[first_rare:][split["rare_start"] : split["rare_stop"]].tolist()
        if int(split["left_codes"]) >> code & 1 or 2 * code in rare:
            return 1.0
        if int(split["right_codes"]) >> code & 1 or 2 * code + 1 in rare:
            return 0.0
        return float(split["left_share"])

    def descend(node, share):
        if not share:
            return {}
        if node < 0:
            return {first_leaf + ~int(node): share}
        split = trees.splits[first_split + node]
        part = left_part(split)
        return descend(split["left"], share * part) | descend(split["right"], share * (1 - part))

    return descend(0 if trees.starts[tree + 1, 0] > first_split else -1, 1.0)


def members(pools, pool):
    return pools.donors[pools.offsets[pool] : pools.offsets[pool + 1]]


def prediction(trees, pools, target, row, consulted):
    outputs = np.eye(target.n_classes)[target.y.astype(int)] if target.n_classes else target.y
    total = 0.0
    for tree in consulted:
        for leaf, share in leaf_shares(trees, tree, row).items():
            donors = members(pools, leaf)
            total += share * np.average(outputs[donors], axis=0, weights=target.weights[donors])
    return total / len(consulted)


def stepwise(x, y, weights):
    """Return the terms' slopes by column, the fitted values, and whether a term ever left."""
    means = np.ma.average(np.ma.masked_invalid(x), axis=0, weights=weights).filled(0)
    x, root = np.where(np.isnan(x), means, x), np.sqrt(weights)

    def fit(terms):
        design = np.column_stack([np.ones(y.size), x[:, terms]])
        slopes = np.linalg.lstsq(design * root[:, None], y * root, rcond=1e-9)[0]
        return weights @ (y - design @ slopes) ** 2, slopes[1:], design @ slopes

    def f_value(smaller, larger):
        error = fit(larger)[0]
        return round((fit(smaller)[0] - error) / error * (y.size - len(larger) - 1), 6)

    terms, dropped = [], False
    while True:
        leaving = {j: f_value([t for t in terms if t != j], terms) for j in terms}
        entering = {j: f_value(terms, [*terms, j]) for j in range(x.shape[1]) if j not in terms}
        if min(leaving.values(), default=np.inf) < 3.99:
            terms.remove(min(leaving, key=leaving.get))
            dropped = True
        elif max(entering.values(), default=0) > 4 and len(terms) < y.size // 3:
            terms.append(max(entering, key=entering.get))
        else:
            return dict(zip(terms, fit(terms)[1], strict=True)), fit(terms)[2], dropped
