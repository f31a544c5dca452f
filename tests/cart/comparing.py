"""Walking our tree beside rpart's, node by node.

A difference passes only once it is shown, from the node's rows, to be a tie or to have one of
the causes named below. Our subtree is then grown again on rpart's rows, so no node is skipped.
"""

import json
from collections import Counter
from typing import NamedTuple

import numpy as np
from pytest import approx  # noqa: PT013

from tests.cart.cases import CASES, FIXTURES, table_of
from tests.cart.growing import Cart
from treeimpute_core.trees.exhaustive.cart import CartShape
from treeimpute_core.trees.layout import NO_SURROGATE, levels_of
from treeimpute_core.trees.target import centre_and_exponent, target_sample

LEFT, RIGHT, UNDECIDED = 1, -1, 0


class Rule(NamedTuple):
    column: int
    score: float
    cut: float | None
    sides: np.ndarray  # of every row of the table

    def flipped(self):
        return self._replace(sides=-self.sides)


def _sides(x, cut, left=(), right=()):
    if cut is None:
        return np.isin(x, left).astype(int) - np.isin(x, right)
    return (x < cut).astype(int) - (x > cut)


def _route(rules, rows):
    sides = np.zeros(rows.size, int)
    for rule in rules:
        sides = np.where(sides == UNDECIDED, rule.sides[rows], sides)
    return sides


class Comparison:
    def __init__(self, name):
        self.case, self.seen = CASES[name], Counter()
        self.rpart = json.loads((FIXTURES / f"{name}.json").read_text())
        frame, self.weights, self.folds = table_of(self.case)
        if self.case.priors:
            classes = np.unique(frame[self.case.response], return_inverse=True)[1]
            self.weights = (self.case.priors / np.bincount(classes))[classes]
            self.weights /= self.weights.max()
        self.cart = Cart(frame, self.case.min_leaf, self.weights)

    def their_rows(self, number):
        """Node k has the children 2k and 2k + 1."""
        ends = np.array(self.rpart["node_of_row"])
        steps_up = np.maximum(np.frexp(ends)[1] - number.bit_length(), 0)
        rows = np.flatnonzero(ends >> steps_up == number)
        assert rows.size == self.rpart["sizes"][str(number)]
        return rows

    def their_rules(self, number):
        for split in self.rpart["splits"][str(number)]:
            column, cut = self.cart.names.index(split["column"]), split.get("cut")
            sides = _sides(self.cart.values[:, column], cut, split.get("left"), split.get("right"))
            rule = Rule(column, split["score"], cut, sides)
            yield rule if split.get("below_goes_left", True) else rule.flipped()

    def our_rules(self, tree, node):
        asked = node
        while node >= 0 and asked != NO_SURROGATE:
            split = tree.splits[asked]
            column, cut = int(split["predictor"]), float(split["threshold"])
            cut = None if np.isnan(cut) else cut
            sides = _sides(self.cart.values[:, column], cut, *levels_of(split, tree.rare_levels))
            rule = Rule(column, float(split["score"]), cut, sides)
            yield rule.flipped() if asked != node and split["left"] < split["right"] else rule
            asked = split["surrogate"]

    def our_rows(self, grown, node):
        tree, (offsets, donors) = grown
        if node < 0:
            return np.sort(self.cart.target.rows[donors[offsets[~node] : offsets[~node + 1]]])
        children = (self.our_rows(grown, tree.splits[node][side]) for side in ("left", "right"))
        return np.union1d(*children)

    def impurity(self, rows):
        y, weights = self.cart.values[rows, :1], self.weights[rows]
        if self.cart.target.n_classes:
            y = y == np.arange(self.cart.target.n_classes)
        return weights @ ((y - np.average(y, axis=0, weights=weights)) ** 2).sum(axis=1)

    def gain(self, rule, rows):
        left, right = (rows[rule.sides[rows] == side] for side in (LEFT, RIGHT))
        return self.impurity(np.append(left, right)) - self.impurity(left) - self.impurity(right)

    def weight_sent(self, rule, rows, side):
        return self.weights[rows][rule.sides[rows] == side].sum()

    def agreement(self, surrogate, primary, rows):
        decided = rows[primary.sides[rows] != UNDECIDED]
        agrees = surrogate.sides[decided] == primary.sides[decided]
        return np.average(agrees, weights=self.weights[decided])

    def check_scores(self, ours, theirs, rows):
        """rpart gives a regression's gain as a share of the node's risk; ours is of scaled y."""
        our_gain, their_gain = self.gain(ours, rows), self.gain(theirs, rows)
        if self.cart.target.n_classes:
            our_unit, their_unit = 1, self.weights.mean() if self.case.priors else 1
        else:
            our_unit = 4.0 ** centre_and_exponent(self.cart.target.y)[1]
            their_unit = self.impurity(rows)
        assert ours.score * our_unit == approx(our_gain, rel=1e-5)
        assert theirs.score * their_unit == approx(their_gain)
        if our_gain != approx(their_gain, rel=1e-9):
            assert self.parts_tied_levels(ours if our_gain > their_gain else theirs, rows)

    def parts_tied_levels(self, rule, rows):
        """The order of levels with equal means decides which cuts leave enough rows a side."""
        x, y = self.cart.values[rows, rule.column], self.cart.values[rows, 0]
        left, right = (
            [
                np.average(y[x == level], weights=self.weights[rows][x == level])
                for level in np.unique(x[rule.sides[rows] == side])
            ]
            for side in (LEFT, RIGHT)
        )
        return rule.cut is None and np.isclose(np.c_[left], right, rtol=1e-12).any()

    def check_surrogates(self, ours, theirs, rows):
        """Both lists start with the same split. Return whether they could route a row apart."""
        primary, kept, alike = ours[0], [], True
        for rule in ours[1:]:
            assert rule.score == approx(self.agreement(rule, primary, rows), rel=1e-6)
            # rpart rejects a categorical surrogate that is wrong about fewer than two rows.
            if rule.cut is None and (rule.sides * primary.sides < 0)[rows].sum() < 2:
                assert rule.column not in [other.column for other in theirs]
                self.seen["too good for rpart"] += 1
                alike = False
            else:
                kept.append(rule)
        # Only a full list of ours, from which some were dropped, can be shorter than rpart's.
        was_full = len(ours) == 1 + CartShape().max_surrogates
        assert len(kept) == len(theirs) - 1 or (was_full and len(kept) < len(theirs))
        for our, their in zip(kept, theirs[1:], strict=False):
            assert their.score == approx(our.score, rel=1e-6)
            assert their.score == approx(self.agreement(their, primary, rows))
            same = _same(our, their, rows)
            self.seen["same surrogates" if same else "tied surrogates"] += 1
            alike &= same
        return not alike

    def walk(self, number=1, grown=None, node=None):
        rows = self.their_rows(number)
        if grown is None:
            sample = target_sample(self.cart.target)
            grow = self.cart.grower(self.case.max_depth + 1 - number.bit_length())
            grown = grow(sample[np.isin(sample["row"], rows)])
            node = 0 if grown[0].splits.size else ~0
        ours, theirs = list(self.our_rules(grown[0], node)), list(self.their_rules(number))
        if not theirs:
            assert not ours
            self.seen["leaves"] += 1
            return
        assert ours
        self.check_scores(ours[0], theirs[0], rows)
        children = [grown[0].splits[node][side] for side in ("left", "right")]
        if (ours[0].sides * theirs[0].sides)[rows].sum() < 0:  # rpart puts the lower mean left
            ours, children = [rule.flipped() for rule in ours], children[::-1]
        if _same(ours[0], theirs[0], rows):
            self.seen["same splits"] += 1
            self.check_routes(ours, theirs, rows, self.our_rows(grown, children[0]), number)
        else:
            self.seen["tied splits"] += 1
        for their_child, child in enumerate(children, 2 * number):
            if np.array_equal(self.our_rows(grown, child), self.their_rows(their_child)):
                self.walk(their_child, grown, child)
            else:
                self.seen["regrown"] += 1
                self.walk(their_child)

    def check_routes(self, ours, theirs, rows, our_left, number):
        """Our children follow our rules, and differ from rpart's only for a cause."""
        # Our priors weigh the surrogates and the majority, and rpart's do not.
        may_differ = bool(self.case.priors) or self.check_surrogates(ours, theirs, rows)
        lead = self.weight_sent(ours[0], rows, LEFT) - self.weight_sent(ours[0], rows, RIGHT)
        sides, goes_left = _route(ours, rows), np.isin(rows, our_left)
        sides[sides == UNDECIDED] = np.sign(lead)
        # With no majority, rpart leaves the undecided rows in the node.
        decided = sides != UNDECIDED
        assert np.array_equal(goes_left[decided], sides[decided] == LEFT)
        if not may_differ:
            for child, side in enumerate((LEFT, RIGHT), 2 * number):
                assert np.array_equal(rows[sides == side], self.their_rows(child))
            self.seen["gaps routed"] += int((ours[0].sides[rows] == UNDECIDED).sum())


def _same(ours, theirs, rows):
    same_rule = ours.column == theirs.column and np.isclose(ours.cut or 0, theirs.cut or 0, 1e-10)
    return same_rule and np.array_equal(ours.sides[rows], theirs.sides[rows])
