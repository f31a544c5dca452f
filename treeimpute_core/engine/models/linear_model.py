"""The column model of a tree with a linear model in each leaf."""

from dataclasses import dataclass

import numpy as np

from treeimpute_core.engine.contracts import Arrays, ColumnModel, Problem, Recipients, Variable
from treeimpute_core.trees.arrays import Floats, Integers, Records
from treeimpute_core.trees.layout import (
    DonorPools,
    PoolShares,
    Trees,
    offsets_of,
    pool_of_each,
    pools_of,
)
from treeimpute_core.trees.linear.linear_leaves import (
    TERM,
    LinearModels,
    Regressors,
    evaluate,
    fit_linear_models,
    in_own_units,
)
from treeimpute_core.trees.losses import NodeRows
from treeimpute_core.trees.routing import draw_leaves
from treeimpute_core.trees.soundness import check_trees, require
from treeimpute_core.trees.target import centre_and_exponent, target_sample, unscaled
from treeimpute_core.trees.walking import reach_leaves

_DONORS_A_BAND = 10


def _sort_key(leaves: Integers, fitted: Floats) -> Records:
    """Complex numbers sort by their real part first."""
    keys = leaves.astype(np.complex128)
    keys.imag = np.nan_to_num(fitted)
    return keys


@dataclass
class LinearTreeModel(ColumnModel):
    """A leaf can be large and steep, so its donors are pooled in *bands* of like predictions."""

    variable: Variable
    trees: Trees
    models: LinearModels  # per leaf; they read the matrix as it is, and predict the scaled target
    pools: DonorPools  # the bands, leaf after leaf
    band_leaves: Integers
    band_floors: Floats  # the least prediction that falls in the band

    @classmethod
    def fit(
        cls, problem: Problem, regressors: Regressors, trees: Trees, leaves: DonorPools
    ) -> "LinearTreeModel":
        variable, sample = problem.variable, target_sample(problem.target)[leaves.donors]
        nodes = NodeRows(sample, np.column_stack([leaves.offsets[:-1], leaves.offsets[1:]]))
        columns = variable.predictors[variable.n_levels[variable.predictors] == 0]
        models = in_own_units(fit_linear_models(regressors.values, columns, nodes), regressors)
        leaf = pool_of_each(leaves)
        keys = _sort_key(leaf, evaluate(models, leaf, problem.matrix.values, sample["row"].copy()))
        order = np.argsort(keys)
        keys, sizes = keys[order], np.diff(leaves.offsets)[leaf]
        # Donors with equal predictions share a rank, and so a band.
        rank = np.searchsorted(keys, keys) - leaves.offsets[leaf]
        band = leaves.offsets[leaf] + rank * np.maximum(sizes // _DONORS_A_BAND, 1) // sizes
        _, firsts, band = np.unique(band, return_index=True, return_inverse=True)
        between = keys.imag[firsts] / 2 + keys.imag[firsts - 1] / 2
        floors = np.where(rank[firsts] == 0, -np.inf, between)
        pools = pools_of(leaves.donors[order], band, firsts.size)
        return cls(variable, trees, models, pools, leaf[firsts], floors)

    def arrays(self) -> Arrays:
        return {
            **self.trees._asdict(),
            **self.models._asdict(),
            "band_sizes": np.diff(self.pools.offsets),
            "band_leaves": self.band_leaves,
            "band_floors": self.band_floors,
            "donors": self.pools.donors,
        }

    @classmethod
    def restore(cls, variable: Variable, arrays: Arrays) -> "LinearTreeModel":
        trees = Trees(*(arrays[name] for name in Trees._fields))
        models = LinearModels(*(arrays[name] for name in LinearModels._fields))
        pools = DonorPools(offsets_of(arrays["band_sizes"]), arrays["donors"])
        model = cls(variable, trees, models, pools, arrays["band_leaves"], arrays["band_floors"])
        flat = (*models, model.band_leaves, model.band_floors)
        require(
            [a.dtype for a in flat] == [np.float64, np.int64, TERM, np.int64, np.float64], "type"
        )
        require([array.ndim == 1 for array in flat], "array shape")
        require(
            model.band_leaves.shape == model.band_floors.shape == pools.offsets[1:].shape, "bands"
        )
        require(np.isin(np.diff(model.band_leaves, prepend=-1), [0, 1]), "bands")
        require(model.band_leaves[0] == 0 and (np.diff(pools.offsets) > 0).all(), "bands")
        leaves = model.leaves()
        check_trees(trees, leaves, variable.n_levels.size, variable.y.size)
        require(models.offsets.size == models.intercepts.size + 1 == leaves.offsets.size, "leaves")
        require((models.offsets >= 0) & (models.offsets <= models.terms.size), "terms")
        require(np.isin(models.terms["column"], variable.predictors), "terms")
        return model

    def leaves(self) -> DonorPools:
        """Return each leaf's donors, band after band."""
        first_bands = offsets_of(np.bincount(self.band_leaves))
        return DonorPools(self.pools.offsets[first_bands], self.pools.donors)

    def _fitted(self, recipients: Recipients, positions: Integers, leaves: Integers) -> Floats:
        return evaluate(self.models, leaves, recipients.matrix.values, recipients.rows[positions])

    def _bands(self, recipients: Recipients, positions: Integers, leaves: Integers) -> Integers:
        keys = _sort_key(leaves, self._fitted(recipients, positions, leaves))
        floors = _sort_key(self.band_leaves, self.band_floors)
        return np.searchsorted(floors, keys, side="right").clip(min=1) - 1

    def predict(self, recipients: Recipients) -> Floats:
        positions, leaves, shares = reach_leaves(
            self.trees, recipients.matrix.values, recipients.rows
        )
        y = self.variable.y
        fitted = np.nan_to_num(self._fitted(recipients, positions, leaves)).clip(-2, 2)
        with np.errstate(over="ignore"):
            means = unscaled(fitted, *centre_and_exponent(y)).clip(y[0], y[-1])
        return np.bincount(positions, shares * means, recipients.rows.size).astype(np.float64)

    def donor_pools(self) -> DonorPools:
        return self.pools

    def draw_pools(self, recipients: Recipients) -> Integers:
        leaves = draw_leaves(self.trees, recipients.matrix.values, recipients.rows, recipients.keys)
        return self._bands(recipients, np.arange(leaves.size), leaves)

    def pool_shares(self, recipients: Recipients) -> PoolShares:
        reached = reach_leaves(self.trees, recipients.matrix.values, recipients.rows)
        return reached._replace(pools=self._bands(recipients, reached.positions, reached.pools))
