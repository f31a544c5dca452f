"""GUIDE forests (Loh 2009): unpruned trees on subsamples, with random candidates at each node."""

import math
from typing import NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Hashes, Integers, Records
from treeimpute_core.trees.binning import Binned, Mapper, even_parts
from treeimpute_core.trees.grower import (
    Growth,
    Workspace,
    grow,
    grown_trees,
    new_growth,
    new_workspace,
)
from treeimpute_core.trees.guide.forest_rule import ForestRule, forest_rule
from treeimpute_core.trees.jit import kernel, routine
from treeimpute_core.trees.lanes import N_LANES
from treeimpute_core.trees.layout import DonorPools, Trees, join_trees
from treeimpute_core.trees.streams import scramble, uniform_of
from treeimpute_core.trees.target import Target, number_donors, target_sample

# A job should outlast its set-up, yet be short enough to balance threads and to cancel.
_ROWS_A_JOB = 80_000


class ForestShape(NamedTuple):
    n_trees: int = 50
    min_leaf: int = 4
    predictor_share: float = 0.5
    row_share: float = 0.632
    max_rows: int = 100_000
    max_depth: int = 60
    rows_to_test: int = 64  # a larger node is tested on the geometric mean of this and its rows


@routine
def _subsample(population: Records, sample: Records, random: Hashes) -> None:
    # Knuth's selection sampling: without replacement, and the rows keep their order.
    random[0] = key = scramble(random[0])
    taken = i = 0
    while taken < sample.size:
        sample[np.uint64(taken)] = population[np.uint64(i)]
        taken += int(uniform_of(key + np.uint64(i)) * (population.size - i)) < sample.size - taken
        i += 1


@kernel
def _grow_trees(
    rule: ForestRule, binned: Binned, population: Records, work: Workspace, growth: Growth
) -> None:
    for tree in range(len(growth.leaf_rows)):
        _subsample(population, work.sample, rule.random)
        grow(rule, binned, work, growth, tree)


def grow_forest(
    binned: Binned,
    target: Target,
    predictors: Integers,
    shape: ForestShape,
    random: np.random.Generator,
    mapper: Mapper = map,
) -> tuple[Trees, DonorPools]:
    """Grow a forest for `target` on the columns of `binned` that `predictors` lists."""
    population, donor_of_row = target_sample(target), number_donors(target, len(binned.narrow))
    n_rows = min(math.ceil(shape.row_share * population.size), shape.max_rows)
    unweighted = bool((population["weight"] == 1).all())
    rule = forest_rule(
        binned, predictors, target.n_classes, shape.predictor_share, shape.rows_to_test, random
    )

    def grow_some(job: tuple[int, np.uint64]) -> tuple[Trees, DonorPools]:
        n_trees, seed = job
        work = new_workspace(
            binned, n_rows, target.n_classes, shape.min_leaf, shape.max_depth, unweighted=unweighted
        )
        growth = new_growth(binned, work, n_trees)
        _grow_trees(rule.for_job(seed), binned, population, work, growth)
        return grown_trees(growth, donor_of_row)

    # The jobs depend on the data alone, so the number of threads cannot change a tree.
    job_size = max(1, _ROWS_A_JOB * N_LANES // (n_rows * binned.narrow.shape[1]))
    sizes = [part.stop - part.start for part in even_parts(shape.n_trees, job_size)]
    seeds = random.integers(2**64, size=len(sizes), dtype=np.uint64)
    return join_trees(list(mapper(grow_some, zip(sizes, seeds, strict=True))))
