"""Our CART against the answers that make_fixtures.py recorded from R's rpart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.cart.cases import CASES
from tests.cart.comparing import Comparison
from treeimpute_core.trees.layout import AS_LEFT, AS_RIGHT, NO_SURROGATE
from treeimpute_core.trees.pruning import validate_sequence

# Every other split and surrogate must be the very same as rpart's, and every other node must
# get the same rows. "Regrown" counts the nodes that did not.
EXCUSED = {
    "price": {"too good for rpart": 2, "regrown": 2},
    "price-validated": {"too good for rpart": 1},
    "car-type": {"too good for rpart": 3},
    "status-with-priors": {"tied splits": 2, "regrown": 8},
}
SAME_TREE = [name for name in CASES if "regrown" not in EXCUSED.get(name, {})]
# rpart looks only one level down for weaker links, so a few of its complexities are too low.
INEXACT_COMPLEXITIES = {"income": 1, "weighted-status": 1}


@pytest.mark.parametrize("name", CASES)
def test_splits_sizes_and_surrogates(name):
    comparison = Comparison(name)
    comparison.walk()
    seen, nodes = comparison.seen, comparison.rpart["splits"].values()
    assert seen.pop("leaves") == sum(not splits for splits in nodes) > 5
    assert seen.pop("same splits") + seen["tied splits"] == sum(map(bool, nodes))
    if not CASES[name].priors:
        assert seen.pop("same surrogates") == sum(len(splits[1:]) for splits in nodes) > 0
    n_gaps_routed = seen.pop("gaps routed", 0)
    assert n_gaps_routed > 30 or name not in ("status", "weighted-status", "price", "car-type")
    assert seen == EXCUSED.get(name, {})


def routing_as_rpart_does(grow):
    """Send a held-out row wholly to its likelier side, and one exactly on a cut upwards."""

    def grow_tree(sample):
        tree, pools = grow(sample)
        tree.splits["left_share"] = tree.splits["left_share"] >= 0.5
        tree.splits["threshold"] = np.nextafter(tree.splits["threshold"], -np.inf)
        surrogates = np.roll(tree.splits["surrogate"] != NO_SURROGATE, 1)
        for side in (tree.splits["left"], tree.splits["right"]):
            side[surrogates] = np.where(side[surrogates] > AS_LEFT / 2, AS_LEFT, AS_RIGHT)
        return tree, pools

    return grow_tree


def sequences(name):
    """Return our full tree and its sequence, and rpart's table from the largest tree down."""
    comparison = Comparison(name)
    grow = routing_as_rpart_does(comparison.cart.grower(comparison.case.max_depth))
    full, *folds = comparison.cart.candidates(comparison.folds, grow=grow, count_errors=True)
    table = {key: np.array(column[::-1]) for key, column in comparison.rpart["sequence"].items()}
    return full, validate_sequence(full, folds, 0.0), table


@pytest.mark.parametrize("name", SAME_TREE)
def test_pruning_sequence(name):
    full, ours, theirs = sequences(name)
    # rpart also lists a tree whose last splits save nothing but rounding.
    useful = np.append(np.diff(theirs["rel error"]) > 1e-10, True)
    n_splits, risk, listed = (theirs[key][useful] for key in ("nsplit", "rel error", "CP"))
    assert [(full.complexity > price).sum() for price in ours.complexity] == n_splits.tolist()
    # By definition, a tree takes over at the price where it ties with the next larger one.
    exact = np.append(0, np.diff(risk) / -np.diff(n_splits))
    assert_allclose(ours.complexity, exact, rtol=1e-6, atol=1e-11)
    inexact = ~np.isclose(listed, exact, rtol=1e-6, atol=1e-11)
    assert inexact.sum() == INEXACT_COMPLEXITIES.get(name, 0)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.validated])
def test_cross_validated_errors(name):
    _, ours, theirs = sequences(name)
    assert_allclose(ours.error, theirs["xerror"], rtol=1e-6)
    # For the spread, rpart reads a weight as a number of rows, and we as a sampling weight.
    if not CASES[name].weighted:
        assert_allclose(ours.standard_error, theirs["xstd"], rtol=1e-6)
