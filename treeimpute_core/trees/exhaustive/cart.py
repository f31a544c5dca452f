"""CART (Breiman, Friedman, Olshen and Stone 1984): the best split of all, with surrogates.

A predictor is scored on the rows where it is observed, and its score is not scaled back up.
"""

from typing import NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Floats, Integers, Records
from treeimpute_core.trees.binning import Binned
from treeimpute_core.trees.exhaustive.surrogates import add_surrogates
from treeimpute_core.trees.grower import (
    Growth,
    Workspace,
    add_split,
    choose_split,
    find_classes,
    grow,
    send_rows,
    tally_predictor,
)
from treeimpute_core.trees.histogram import count_gap_bins
from treeimpute_core.trees.jit import implements, kernel
from treeimpute_core.trees.layout import NOT_APPLICABLE
from treeimpute_core.trees.single import Grow, grower_of
from treeimpute_core.trees.split_search import ALL_SUBSETS_UP_TO, TIE_MARGIN, best_split
from treeimpute_core.trees.target import Target


class CartShape(NamedTuple):
    min_leaf: int = 5
    min_split: int = 15
    max_depth: int = 30
    max_surrogates: int = 5
    # False saves half the time: only nodes with gaps in their own predictor get surrogates.
    always_surrogates: bool = True


class _CartRule(NamedTuple):
    shape: CartShape
    predictors: Integers
    agreements: Floats


@implements(choose_split, _CartRule)
def _choose_split(
    rule: _CartRule, binned: Binned, work: Workspace, sample: Records, growth: Growth, tree: int
) -> bool:
    if sample.size < rule.shape.min_split:
        return False
    n_slots = find_classes(work, sample)[1] if work.classify else 1
    best, best_gain, n_bins, n_gaps = -1, 0.0, 0, 0
    # One more turn than there are predictors leaves the winner in the histogram.
    for turn in range(rule.predictors.size + 1):
        predictor = rule.predictors[turn] if turn < rule.predictors.size else best
        if predictor < 0:
            return False
        n_bins = tally_predictor(binned, predictor, work, sample, n_slots)
        # "Not applicable" is a value, to be sent either way, and not a gap for the surrogates.
        n_gaps = count_gap_bins(work.histogram, n_bins, NOT_APPLICABLE)
        categorical = binned.categorical[predictor]
        gain = best_split(
            work.histogram, n_gaps, n_bins, n_slots, categorical, work.min_leaf, ALL_SUBSETS_UP_TO
        )
        if gain > best_gain * TIE_MARGIN:
            best, best_gain = predictor, gain
    # With two classes, the one slot holds half of the fall in Gini impurity, scaled by the
    # distance between their numbers.
    if work.classify and n_slots == 1:
        best_gain *= 2 / (sample[-1]["y"] - sample[0]["y"]) ** 2
    add_split(binned, best, work, n_bins, growth, tree)["score"] = best_gain
    send_rows(work, sample.size)
    if n_gaps or rule.shape.always_surrogates:
        most = rule.shape.max_surrogates
        add_surrogates(rule.predictors, rule.agreements, most, binned, work, sample, growth, tree)
    return True


@kernel
def _grow_cart(rule: _CartRule, binned: Binned, work: Workspace, growth: Growth) -> None:
    grow(rule, binned, work, growth, 0)


def cart_grower(binned: Binned, target: Target, predictors: Integers, shape: CartShape) -> Grow:
    return grower_of(
        _grow_cart,
        lambda _: _CartRule(shape, predictors, np.empty(predictors.size)),
        binned,
        target,
        shape.min_leaf,
        shape.max_depth,
        splits_a_node=1 + shape.max_surrogates,
    )
