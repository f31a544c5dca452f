"""The base of methods that fit one pruned tree a column."""

from collections.abc import Callable

from pydantic import Field

from treeimpute_core.engine.context import Context
from treeimpute_core.engine.contracts import ColumnModel, Offer, Problem, Variable
from treeimpute_core.engine.cross_fitting import CROSS_FITTING_FOLDS, held_out_predictions
from treeimpute_core.engine.models.tree_model import TreeMethod, TreeModel
from treeimpute_core.trees.layout import DonorPools, Trees
from treeimpute_core.trees.losses import Losses
from treeimpute_core.trees.pruning import Pruning, choose_prices, deal_folds, grow_candidates
from treeimpute_core.trees.single import Grow


class PrunedTreeMethod(TreeMethod):
    offers = frozenset(Offer)

    folds: int | None = Field(10, ge=0, le=100, description="Of cross-validation; 0: no pruning.")
    standard_errors: float = Field(
        0.25, ge=0, le=100, description="Keep the smallest tree within this many of the best."
    )
    min_complexity: float = Field(
        0.0, ge=0, le=1, description="Share of the root's risk that a split must save."
    )

    def grow_and_prune(
        self,
        problem: Problem,
        grow: Grow,
        losses: Losses,
        context: Context,
        build: Callable[[Variable, Trees, DonorPools], ColumnModel] = TreeModel,
    ) -> ColumnModel:
        """The folds' trees also give the out-of-bag predictions."""
        folds = self.folds
        if folds is None:
            # Small leaves make noisy means, but their donors are the most comparable.
            folds = CROSS_FITTING_FOLDS * (Offer.PREDICTIONS in problem.needs)
        out_of_bag, random = Offer.OUT_OF_BAG in problem.needs, context.random()
        n_folds = folds if folds > 1 else CROSS_FITTING_FOLDS * out_of_bag
        fold_of_donor = deal_folds(problem.rows.size, n_folds, random)
        full, *others = grow_candidates(
            grow,
            losses,
            problem.target,
            problem.guesses,
            problem.matrix.values,
            fold_of_donor,
            random,
            context.map,
        )
        pruning = Pruning(self.standard_errors, self.min_complexity)
        own_price, folds_price = choose_prices(full, others if folds > 1 else [], pruning)
        model = build(problem.variable, *full.pruned(own_price))
        if out_of_bag:
            models = [(f.held_out, build(problem.variable, *f.pruned(folds_price))) for f in others]
            only_donor = [(full.pools.donors, model)]
            model.out_of_bag = held_out_predictions(problem, models or only_donor, context)
        return model
