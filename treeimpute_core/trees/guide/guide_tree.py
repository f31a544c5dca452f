"""Single GUIDE trees (Loh 2002, 2009), with constant or linear leaves."""

from typing import Any, NamedTuple

from treeimpute_core.trees.arrays import Integers, Records
from treeimpute_core.trees.binning import Binned
from treeimpute_core.trees.grower import (
    Growth,
    Workspace,
    add_split,
    choose_split,
    grow,
    send_rows,
    tally_predictor,
)
from treeimpute_core.trees.guide.chi_squared import find_labels
from treeimpute_core.trees.guide.exact_tests import (
    Tests,
    most_significant,
    new_tests,
    score_predictors,
)
from treeimpute_core.trees.jit import implements, kernel, routine
from treeimpute_core.trees.single import Grow, grower_of
from treeimpute_core.trees.split_search import ALL_SUBSETS_UP_TO, best_split
from treeimpute_core.trees.target import Target


class GuideShape(NamedTuple):
    min_leaf: int = 5
    max_depth: int = 20
    interactions: bool = True


class _ConstantRule(NamedTuple):
    tests: Tests


def search_predictor(
    rule: Any, binned: Binned, work: Workspace, sample: Records, predictor: int, n_slots: int
) -> tuple[float, int]:
    """Leave the predictor's best split in the histogram; return its gain and the number of bins.

    Each kind of leaf supplies its own body with `implements`.
    """
    raise NotImplementedError


@routine
def split_most_significant(
    rule: Any,
    binned: Binned,
    work: Workspace,
    sample: Records,
    by_label: Records,
    n_runs: int,
    n_slots: int,
    growth: Growth,
    tree: int,
) -> bool:
    """Test the predictors on `by_label`, the node's rows in runs, and split the best one.

    Of a pair that interacts, the one with the greater gain is split. A predictor that allows no
    split gives way to the next: scores that have been tried are negated.
    """
    tests = rule.tests
    first, second, score = score_predictors(tests, binned, work, by_label, work.run_ends[:n_runs])
    first_gain, turn = 0.0, 0 if first >= 0 else 3
    while True:
        chosen = second if turn == 1 else first
        if turn > 2:
            chosen, score = most_significant(tests)
            if chosen < 0:
                return False
            tests.scores[chosen] = -score
        predictor = tests.predictors[chosen]
        gain, n_bins = search_predictor(rule, binned, work, sample, predictor, n_slots)
        if turn == 0:
            first_gain = gain
        elif gain > (first_gain if turn == 1 else 0.0):
            add_split(binned, predictor, work, n_bins, growth, tree)["score"] = score
            send_rows(work, sample.size)
            return True
        turn += 1


@implements(search_predictor, _ConstantRule)
def _search_predictor(
    rule: _ConstantRule,
    binned: Binned,
    work: Workspace,
    sample: Records,
    predictor: int,
    n_slots: int,
) -> tuple[float, int]:
    n_bins = tally_predictor(binned, predictor, work, sample, n_slots)
    categorical = binned.categorical[predictor]
    gain = best_split(
        work.histogram, 0, n_bins, n_slots, categorical, work.min_leaf, ALL_SUBSETS_UP_TO
    )
    return gain, n_bins


@implements(choose_split, _ConstantRule)
def _choose_split(
    rule: _ConstantRule, binned: Binned, work: Workspace, sample: Records, growth: Growth, tree: int
) -> bool:
    n_runs, n_slots = find_labels(work, sample, 1)
    return split_most_significant(rule, binned, work, sample, sample, n_runs, n_slots, growth, tree)


@kernel
def _grow_guide_tree(rule: _ConstantRule, binned: Binned, work: Workspace, growth: Growth) -> None:
    grow(rule, binned, work, growth, 0)


def guide_grower(binned: Binned, target: Target, predictors: Integers, shape: GuideShape) -> Grow:
    return grower_of(
        _grow_guide_tree,
        lambda n: _ConstantRule(new_tests(binned, predictors, n, shape.interactions)),
        binned,
        target,
        shape.min_leaf,
        shape.max_depth,
    )
