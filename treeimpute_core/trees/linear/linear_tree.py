"""Choosing splits when each node holds a stepwise linear model (Loh 2002)."""

from typing import Any, NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Floats, Indices, Integers, Records
from treeimpute_core.trees.binning import Binned
from treeimpute_core.trees.grower import (
    Growth,
    Workspace,
    choose_split,
    grow,
    tally_predictor,
)
from treeimpute_core.trees.guide.exact_tests import Tests, group_bins, new_tests
from treeimpute_core.trees.guide.guide_tree import (
    GuideShape,
    search_predictor,
    split_most_significant,
)
from treeimpute_core.trees.histogram import count_gap_bins
from treeimpute_core.trees.jit import implements, kernel, routine
from treeimpute_core.trees.layout import GAP_CODES
from treeimpute_core.trees.linear.linear_leaves import evaluate, fit_linear_models
from treeimpute_core.trees.linear.stepwise import (
    COLLINEAR,
    MAX_TERMS,
    Stepwise,
    fit_stepwise,
    new_stepwise,
)
from treeimpute_core.trees.losses import NodeRows
from treeimpute_core.trees.single import Grow, grower_of
from treeimpute_core.trees.split_search import best_split
from treeimpute_core.trees.target import SAMPLE, Target, target_sample

_RANGES = 16  # a numeric predictor is cut at one of these many quantiles
_GROUPS = _RANGES + GAP_CODES
_LEFT, _ALL, _SCRATCH = range(_GROUPS, _GROUPS + 3)
_CALIBRATION_ROWS = 2000
_NEAR_ZERO = 0.3  # in mean absolute errors
_MOST_LOST = 0.7  # uniform errors lose 2/3


class _LinearRule(NamedTuple):
    tests: Tests
    boosts: Floats  # see `selection_boosts`
    fit: Stepwise
    n_terms: Integers  # one number: of the node being split
    signs: Records  # the node's rows, with the sign of the residual as `y`
    design: Floats  # one row: 1, the terms, the predictor to split, and the target
    moments: Floats  # per group, and three more: the sums of products of `design`
    counts: Integers  # per group


@routine
def _squared_error(rule: _LinearRule, size: int, right: bool) -> Any:
    """Return the error of the least-squares fit on one side, by Gaussian elimination."""
    left, whole, moments = rule.moments[_LEFT], rule.moments[_ALL], rule.moments[_SCRATCH]
    for i in range(size):
        for j in range(i, size):
            moments[i, j] = whole[i, j] - left[i, j] if right else left[i, j]
    for pivot in range(size - 1):
        if moments[pivot, pivot] > COLLINEAR * whole[pivot, pivot]:
            for i in range(pivot + 1, size):
                scale = moments[pivot, i] / moments[pivot, pivot]
                for j in range(i, size):
                    moments[i, j] -= scale * moments[pivot, j]
    return moments[size - 1, size - 1]


@routine
def _add_group(rule: _LinearRule, size: int, group: int, into: int) -> None:
    """Add one group's moments to another's; a group of -1 clears them instead."""
    moments = rule.moments[into]
    rule.counts[into] = rule.counts[into] + rule.counts[group] if group >= 0 else 0
    for i in range(size):
        for j in range(i, size):
            moments[i, j] = moments[i, j] + rule.moments[group, i, j] if group >= 0 else 0.0


@routine
def _sum_moments(
    rule: _LinearRule, sample: Records, codes: Indices, predictor: int, size: int
) -> None:
    fit, design, own = rule.fit, rule.design, 0
    while fit.columns[own] != predictor:
        own += 1
    for group in range(_GROUPS + 2):
        _add_group(rule, size, -1, group)
    for row in range(sample.size):
        design[0], design[size - 2], design[size - 1] = 1.0, fit.x[row, own], fit.residuals[row]
        for t in range(size - 3):
            design[1 + t] = fit.x[row, fit.terms[t]]
        group = rule.tests.group_of_code[codes[row]]
        rule.counts[group] += 1
        for i in range(size):
            moments, scale = rule.moments[group, i], sample[row]["weight"] * design[i]
            for j in range(i, size):
                moments[j] += scale * design[j]
    for group in range(_GROUPS):
        _add_group(rule, size, group, _ALL)


@implements(search_predictor, _LinearRule)
def _search_predictor(
    rule: _LinearRule,
    binned: Binned,
    work: Workspace,
    sample: Records,
    predictor: int,
    n_slots: int,
) -> tuple[float, int]:
    """Levels are divided by the signs of their residuals. A number is cut where the node's terms,
    refitted on each side, leave the least error. Either gain is a share of the node's loss.
    """
    histogram, group_of_code = work.histogram, rule.tests.group_of_code
    n_bins = tally_predictor(binned, predictor, work, rule.signs[: sample.size], 1)
    if binned.categorical[predictor]:
        gain = best_split(histogram, 0, n_bins, 1, True, work.min_leaf, 0)
        return 4 * gain / sample.size, n_bins
    n_groups, size = group_bins(work, n_bins, _RANGES, group_of_code), rule.n_terms[0] + 3
    n_free = min(count_gap_bins(histogram, n_bins), n_bins - 1)
    _sum_moments(rule, sample, work.codes, predictor, size)
    error = rule.moments[_ALL, size - 1, size - 1]
    least, best_subset, last_left = error, 0, -1
    for subset in range(1 << n_free):
        _add_group(rule, size, -1, _LEFT)
        for group in range(n_groups):
            if group >= n_free or subset >> group & 1:
                _add_group(rule, size, group, _LEFT)
            n_left = rule.counts[_LEFT]
            if group >= n_free and min(n_left, sample.size - n_left) >= work.min_leaf:
                total = 0.0
                for right in (False, True):
                    total += _squared_error(rule, size, right)
                if total < least:
                    least, best_subset, last_left = total, subset, group
    for b in range(n_bins):
        on_left = group_of_code[histogram.codes[b]] <= last_left
        histogram.goes_left[b] = best_subset >> b & 1 if b < n_free else on_left
    return (error - least) / error, n_bins


@implements(choose_split, _LinearRule)
def _choose_split(
    rule: _LinearRule, binned: Binned, work: Workspace, sample: Records, growth: Growth, tree: int
) -> bool:
    fit, by_label = rule.fit, work.spare[: sample.size]
    rule.n_terms[0] = fit_stepwise(fit, sample)
    n_below = n_above = 0
    for i in range(sample.size):
        above = fit.residuals[i] > 0
        by_label[sample.size - 1 - n_above if above else n_below] = sample[i]
        n_below, n_above = n_below + (not above), n_above + above
        rule.signs[i] = sample[i]
        rule.signs[i]["y"], rule.signs[i]["weight"] = above, 1.0
    if not (n_below and n_above) or fit.unexplained[-1] <= 1e-12 * fit.squares[-1]:
        return False
    work.run_ends[0], work.run_ends[1] = n_below, sample.size
    # A regressor is boosted as far as the terms explain it: a term fully, its near twin nearly.
    j = 0
    for i in range(rule.boosts.size):
        if not binned.categorical[rule.tests.predictors[i]]:
            explained = 1 - fit.unexplained[j] / fit.squares[j] if fit.squares[j] > 0 else 0.0
            rule.tests.boosts[i] = 1 / (1 - min(explained, 1.0) * (1 - 1 / rule.boosts[i]))
            j += 1
    return split_most_significant(rule, binned, work, sample, by_label, 2, 1, growth, tree)


@kernel
def _grow_linear_tree(rule: _LinearRule, binned: Binned, work: Workspace, growth: Growth) -> None:
    grow(rule, binned, work, growth, 0)


def _new_rule(
    binned: Binned, values: Floats, predictors: Integers, boosts: Floats, n_rows: int, pairs: bool
) -> _LinearRule:
    size = MAX_TERMS + 3
    return _LinearRule(
        tests=new_tests(binned, predictors, n_rows, pairs),
        boosts=boosts,
        fit=new_stepwise(values, predictors[~binned.categorical[predictors]], n_rows),
        n_terms=np.zeros(1, np.int64),
        signs=np.empty(n_rows, SAMPLE),
        design=np.empty(size),
        moments=np.empty((_GROUPS + 3, size, size)),
        counts=np.zeros(_GROUPS + 3, np.int64),
    )


def selection_boosts(
    binned: Binned,
    values: Floats,
    target: Target,
    predictors: Integers,
    random: np.random.Generator,
) -> Floats:
    """Return what each predictor's X² must be multiplied by in a node whose model holds it.

    Residuals are uncorrelated with the model's terms, so those seldom win (Loh 2002, section 4).
    One degree of freedom of their X² loses a share that depends only on the shape of the errors,
    2/π if they are normal. It is estimated from the root's residuals.
    """
    regressors = ~binned.categorical[predictors]
    sample = random.permutation(target_sample(target))[:_CALIBRATION_ROWS]
    root = fit_linear_models(
        values, predictors[regressors], NodeRows(sample, np.array([[0, sample.size]]))
    )
    errors = sample["y"] - evaluate(
        root, np.zeros(sample.size, np.int64), values, sample["row"].copy()
    )
    above = np.mean(errors > 0)
    if above in (0, 1):
        return np.ones(predictors.size)
    errors /= np.abs(errors).mean()
    density = np.mean(np.abs(errors) < _NEAR_ZERO) / (2 * _NEAR_ZERO)
    # Fitting a slope turns each sign into sign - 2 * density * error. This is the fall in variance.
    lost = density * (1 - density * np.mean(errors**2)) / (above * (1 - above))
    degrees = np.clip(np.diff(binned.code_starts)[predictors] - GAP_CODES - 1, 1, 3)
    return np.where(regressors, degrees / (degrees - np.clip(lost, 0, _MOST_LOST)), 1.0)


def linear_grower(
    binned: Binned,
    values: Floats,
    target: Target,
    predictors: Integers,
    boosts: Floats,
    shape: GuideShape,
) -> Grow:
    """`values` are the predictors as `scale_regressors` returns them."""
    return grower_of(
        _grow_linear_tree,
        lambda n: _new_rule(binned, values, predictors, boosts, n, shape.interactions),
        binned,
        target,
        shape.min_leaf,
        shape.max_depth,
    )
