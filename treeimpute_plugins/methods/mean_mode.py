"""The baseline to compare other methods with: a tree with one leaf.

It ignores the rest of the row, so it weakens every relation between columns.
"""

from treeimpute_core.plugin_api import (
    Context,
    Problem,
    TreeMethod,
    TreeModel,
    hookimpl,
    single_leaf,
)


class MeanMode(TreeMethod):
    """The baseline: the column's mean or commonest level, whatever the row holds."""

    name = "mean-mode"
    default_fill = "node-mean"

    def fit(self, problem: Problem, prepared: None, context: Context) -> TreeModel:
        return TreeModel(problem.variable, *single_leaf(problem.rows.size))


@hookimpl
def treeimpute_methods() -> list[type[MeanMode]]:
    return [MeanMode]
