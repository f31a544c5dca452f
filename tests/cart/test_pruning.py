"""The pruner against its definitions, worked out the slow way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.cart.growing import Cart
from tests.tables import related, with_gaps
from treeimpute_core import impute
from treeimpute_core.trees.pruning import Pruning, choose_prices, deal_folds, validate_sequence
from treeimpute_core.trees.soundness import check_trees
from treeimpute_core.trees.walking import reach_leaves

RISKS = [("y", False), ("group", False), ("group", True)]


def cart_of(response, share_missing, n_rows=150, seed=0):
    complete = related(n_rows, seed)
    frame = with_gaps(complete.drop(columns=response), share_missing)
    weights = np.random.default_rng(seed).choice([0.25, 0.5, 1], n_rows)
    return Cart(pd.concat([complete[response], frame], axis=1), 3, weights)


class NaiveTree:
    """A node is a split's position, or ~leaf."""

    def __init__(self, cart, candidate, count_errors=False):
        self.cart, self.count_errors = cart, count_errors
        self.tree, self.splits, self.pools = candidate.tree, candidate.tree.splits, candidate.pools

    def children(self, node):
        return int(self.splits[node]["left"]), int(self.splits[node]["right"])

    def leaves(self, node=0, collapsed=()):
        if node < 0 or node in collapsed:
            return [node]
        return [leaf for child in self.children(node) for leaf in self.leaves(child, collapsed)]

    def inner(self, node=0, collapsed=()):
        if node < 0 or node in collapsed:
            return []
        return [node, *(n for child in self.children(node) for n in self.inner(child, collapsed))]

    def donors(self, node):
        offsets, donors = self.pools
        return sorted(d for k in self.leaves(node) for d in donors[offsets[~k] : offsets[~k + 1]])

    def losses(self, node, scored):
        target, own = self.cart.target, self.donors(node)
        y = target.y[:, None]
        y = y == np.arange(target.n_classes) if target.n_classes else y
        mean = np.average(y[own], axis=0, weights=target.weights[own])
        if self.count_errors:
            return target.weights[scored] * (target.y[scored] != mean.argmax())
        return target.weights[scored] * ((y[scored] - mean) ** 2).sum(axis=1)

    def risk(self, node):
        return self.losses(node, self.donors(node)).sum()

    def sequence(self):
        """Collapse the weakest links until the root is left; return each price and its leaves."""
        risk = {node: self.risk(node) for node in self.inner() + self.leaves()}
        steps, collapsed, price = [], set(), 0.0
        while True:
            strengths = {}
            for node in self.inner(0, collapsed):
                leaves = self.leaves(node, collapsed)
                strengths[node] = (risk[node] - sum(map(risk.get, leaves))) / (len(leaves) - 1)
            if weakest := {node for node, value in strengths.items() if value <= price + 1e-9}:
                collapsed |= weakest
                continue
            steps.append((price, self.leaves(0, collapsed)))
            if not strengths:
                return steps
            price = min(strengths.values())

    def held_out_losses(self, donors, price):
        """The predictors must be complete, so that each donor reaches one leaf."""
        leaves = [leaves for since, leaves in self.sequence() if since <= price + 1e-9][-1]
        reached = reach_leaves(self.tree, self.cart.values, self.cart.target.rows[donors]).pools
        return [self.losses(n, donors[np.isin(~reached, self.leaves(n))]) for n in leaves]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("response", "count_errors"), RISKS)
def test_each_tree_of_the_sequence_is_the_one_left_by_the_weakest_links(
    response, count_errors, seed
):
    cart = cart_of(response, 0.2, seed=seed)
    (full,) = cart.candidates(count_errors=count_errors)
    naive = NaiveTree(cart, full, count_errors)
    steps, prices = naive.sequence(), np.unique(full.complexity)
    assert len(steps) > 4
    assert_allclose(prices, [price / naive.risk(0) for price, _ in steps], atol=1e-9)

    rows = cart.target.rows
    before = reach_leaves(full.tree, cart.values, rows)
    for price, (_, leaves) in zip(prices, steps, strict=True):
        tree, pools = full.pruned(price)
        check_trees(tree, pools, len(cart.names), rows.size)
        found = [pool.tolist() for pool in np.split(pools.donors, pools.offsets[1:-1])]
        assert found == [naive.donors(leaf) for leaf in leaves]
        # With its surrogates intact, the cut tree sends each row to its old leaves' ancestors.
        merged = np.repeat(range(len(leaves)), [len(naive.leaves(leaf)) for leaf in leaves])
        shares, after = np.zeros((rows.size, len(leaves))), reach_leaves(tree, cart.values, rows)
        np.add.at(shares, (before.positions, merged[before.pools]), before.shares)
        np.add.at(shares, (after.positions, after.pools), -after.shares)
        assert_allclose(shares, 0, atol=1e-9)


@pytest.mark.parametrize("response", ["y", "size"])
def test_the_smallest_tree_within_k_standard_errors_is_chosen(response):
    rng = np.random.default_rng(3)
    frame = related(90)[[response, "z"]].assign(noise=rng.normal(size=90))
    cart, fold_of_row = Cart(frame, 3, rng.choice([0.5, 1], 90)), 1 + np.arange(90) % 3
    full, *folds = cart.candidates(fold_of_row)
    naive, weights = NaiveTree(cart, full), cart.target.weights
    prices = np.array([price for price, _ in naive.sequence()])
    between = [*np.sqrt(prices[:-1] * prices[1:]), np.inf]
    losses = [[] for _ in between]
    for number, fold in enumerate(folds, 1):
        held_out = fold_of_row[cart.target.rows] == number
        share = weights[~held_out].sum() / weights.sum()
        tree = NaiveTree(cart, fold)
        for pooled, price in zip(losses, between, strict=True):
            pooled.extend(
                np.concatenate(tree.held_out_losses(held_out.nonzero()[0], price * share))
            )
    error, spread = np.sum(losses, axis=1), np.std(losses, axis=1) * np.sqrt(90)

    sequence = validate_sequence(full, folds, 0.0)
    assert_allclose(sequence.error, error / naive.risk(0))
    assert_allclose(sequence.standard_error, spread / naive.risk(0))
    chosen = set()
    for k in (0, 0.25, 1, 3, 100):
        smallest = np.flatnonzero(error <= error.min() + k * spread[error.argmin()] + 1e-9).max()
        price = choose_prices(full, folds, Pruning(k))[0]
        assert price == pytest.approx(prices[smallest] / naive.risk(0))
        chosen.add(smallest)
    assert len(chosen) > 1


def test_folds_are_even_and_each_spans_the_target():
    folds = deal_folds(103, 5, np.random.default_rng(0))
    assert_array_equal(np.sort(folds[:100].reshape(20, 5)), [[1, 2, 3, 4, 5]] * 20)
    assert len(set(folds[100:])) == 3
    assert_array_equal(deal_folds(1, 5, np.random.default_rng(0)), [0])


def test_one_outlier_does_not_prune_the_rest_of_the_tree():
    x = np.arange(300.0) / 300
    frame = pd.DataFrame({"x": x, "y": np.where(x > 0, x, 1e9)})
    frame.loc[100::10, "y"] = np.nan
    filled = impute(frame, method="iterative-cart", fill="random-draw")
    assert_allclose(filled.y[100:], x[100:], atol=0.06)


def test_a_thousand_levels_predict_two_hundred_classes():
    rng = np.random.default_rng(0)
    level = rng.permutation(np.arange(10_000) % 1000)
    truth = pd.Series(rng.permutation(1000)[level] % 200).map("class {}".format)
    gaps = rng.random(level.size) < 0.1
    frame = pd.DataFrame({"level": pd.Series(level).map("level {}".format), "y": truth.mask(gaps)})
    filled = impute(frame, method="iterative-cart")
    assert (filled.y == truth)[gaps].mean() > 0.95
