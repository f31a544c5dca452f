"""A column's blend of a linear model, a plain forest, and a forest that the linear one guides."""

from typing import NamedTuple

import numpy as np

from treeimpute_core.plugin_api import (
    Arrays,
    Floats,
    LeanForest,
    LinearGuide,
    Recipients,
    TreeModel,
    Variable,
    require,
    restored,
    standardised,
)
from treeimpute_plugins.methods.guide_blend.members import (
    guided_values,
    guides_of,
    linear_shares,
    mean_members,
    spread_members,
)
from treeimpute_plugins.methods.guide_blend.mixtures import NumberMixture, ShareMixture


class Stage(NamedTuple):
    """A guided forest, and the mixture that it is part of."""

    forest: LeanForest
    mixture: NumberMixture | ShareMixture

    def arrays(self) -> Arrays:
        return self.forest.arrays() | self.mixture._asdict()

    @classmethod
    def restore(cls, arrays: Arrays, n_columns: int, n_classes: int) -> "Stage":
        forest = LeanForest.restore(arrays, n_columns, n_classes)
        if n_classes:
            return cls(forest, ShareMixture.restore(arrays, n_classes))
        return cls(forest, NumberMixture.restore(arrays))


def _part(arrays: Arrays, name: str) -> Arrays:
    return {k.partition(".")[2]: v for k, v in arrays.items() if k.startswith(name + ".")}


class BlendModel(TreeModel):
    """Its own trees are the plain forest's, whose leaves are the donor pools."""

    def __init__(
        self, plain: TreeModel, guide: LinearGuide, mean: Stage, spread: Stage | None = None
    ) -> None:
        super().__init__(plain.variable, plain.trees, plain.pools)
        self.guide, self.mean, self.spread = guide.for_new_rows(), mean, spread
        # A second pass is another plain forest, so it is worth little where this one is.
        self.second_share = 0.1 + 1.2 * float(mean.mixture.weights[1])

    def predict(self, recipients: Recipients) -> Floats:
        return self.predict_with_spread(recipients)[0]

    def predict_with_spread(self, recipients: Recipients) -> tuple[Floats, Floats | None]:
        guide, (forest, mixture), mapper = self.guide, self.mean, recipients.context.map
        linear = guide.predict(recipients.matrix.values, recipients.rows, mapper)
        values = guided_values(guide, recipients.matrix.values, recipients.rows, linear)
        plain, guided = super().predict(recipients), forest.predict(values, mapper)
        if isinstance(mixture, ShareMixture):
            members = np.stack([linear_shares(guide, linear, mixture.overall), plain, guided])
            return mixture.mix(members), None
        scores = mixture.mix(mean_members(guide, linear, plain, guided), linear[:, -1])
        means = restored(scores, guide.scale)
        if not (self.spread and isinstance(self.spread.mixture, NumberMixture)):
            return means, None
        by_forest = self.spread.forest.predict(values, mapper)
        members = spread_members(linear, standardised(means, guide.scale), by_forest)
        return means, spreads_of(guide, self.spread.mixture.mix(members, linear[:, -1]))

    def arrays(self) -> Arrays:
        parts = {"guide": self.guide, "mean": self.mean, "spread": self.spread}
        own = {f"{n}.{k}": v for n, part in parts.items() if part for k, v in part.arrays().items()}
        return {**super().arrays(), **own}

    @classmethod
    def restore(cls, variable: Variable, arrays: Arrays) -> TreeModel:
        plain = TreeModel.restore(variable, arrays)
        if not (saved := _part(arrays, "guide")):
            return plain
        guide = LinearGuide.restore(saved, variable.position, variable.n_levels.size)
        require(guide.own["level"] < variable.n_classes, "level of a feature")
        n_columns = guide.columns.size + guides_of(np.empty((0, guide.own.size + 1))).shape[1]
        mean = Stage.restore(_part(arrays, "mean"), n_columns, variable.n_classes)
        saved = _part(arrays, "spread")
        return cls(plain, guide, mean, Stage.restore(saved, n_columns, 0) if saved else None)


def spreads_of(guide: LinearGuide, sizes: Floats) -> Floats:
    """Return standardised sizes of errors in the column's own unit."""
    with np.errstate(over="ignore"):
        return np.nan_to_num(sizes * guide.scale["unit"] * 2)
