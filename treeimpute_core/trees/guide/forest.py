"""GUIDE forests (Loh 2009): unpruned trees on subsamples, with random candidates at each node.

The candidate with the most significant X² is split. Only that one is searched for a cut, which
is why these forests are fast, and why no predictor is favoured for having many cuts.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treeimpute_core.trees.arrays import Bytes, Floats, Hashes, Integers, Records
from treeimpute_core.trees.binning import Binned, Mapper, count_codes, gather_codes
from treeimpute_core.trees.grower import (
    Growth,
    Workspace,
    add_split,
    choose_split,
    grow,
    grown_trees,
    new_growth,
    new_workspace,
    send_rows,
    tally_predictor,
)
from treeimpute_core.trees.guide.chi_squared import (
    find_labels,
    level_statistic,
    new_level_buffer,
    one_degree_score,
)
from treeimpute_core.trees.guide.lane_statistics import (
    FEW_CODES,
    GROUPS,
    STATISTIC,
    few_levels_statistic,
    lane_statistics,
    lane_traits,
    new_lane_buffer,
    quantile_cuts,
)
from treeimpute_core.trees.jit import implements, kernel, routine
from treeimpute_core.trees.lanes import N_LANES
from treeimpute_core.trees.layout import DonorPools, Trees, join_trees
from treeimpute_core.trees.split_search import best_split
from treeimpute_core.trees.streams import next_uniform
from treeimpute_core.trees.target import Target, number_donors, target_sample

_ALL_SUBSETS_UP_TO = 3
_ATTEMPTS_A_NODE = 3
# A job should outlast its set-up, yet be short enough to balance threads and to cancel.
_ROWS_A_JOB = 150_000


class ForestShape(NamedTuple):
    n_trees: int = 50
    min_leaf: int = 4
    predictor_share: float = 0.5
    row_share: float = 0.632
    max_rows: int = 100_000
    max_depth: int = 60


class _ForestRule(NamedTuple):
    predictors: Integers  # shuffled in place; a node's candidates come first
    n_candidates: int
    traits: Bytes  # (2, lanes): see `lane_traits`
    random: Hashes
    statistics: Floats  # per candidate
    degrees: Floats  # per candidate; 0 once it is known to give no split
    lane_buffer: NDArray[np.float32]
    level_buffer: Floats


@routine
def _test_candidate(
    rule: _ForestRule, binned: Binned, work: Workspace, sample: Records, run_ends: Integers, i: int
) -> None:
    """Draw candidate `i` from the predictors not yet drawn, and note its test."""
    predictors = rule.predictors
    drawn = i + int(next_uniform(rule.random) * (predictors.size - i))
    predictor = predictors[drawn]
    predictors[drawn], predictors[i] = predictors[i], predictor
    n_codes = count_codes(binned, predictor)
    if rule.traits[FEW_CODES, predictor] or not binned.categorical[predictor]:
        statistic = rule.lane_buffer[STATISTIC, predictor]
        n_groups = int(rule.lane_buffer[GROUPS, predictor])
    elif n_codes <= N_LANES:
        statistic, n_groups = few_levels_statistic(binned.narrow[:, predictor], sample, run_ends)
    else:
        gather_codes(binned, predictor, sample, work.codes)
        statistic, n_groups = level_statistic(work.codes, n_codes, run_ends, rule.level_buffer)
    rule.statistics[i] = max(statistic, 0.0)
    rule.degrees[i] = (n_groups - 1) * (run_ends.size - 1)


@routine
def _most_significant(rule: _ForestRule, n_drawn: int) -> tuple[int, float]:
    best, best_score = -1, -1.0
    for i in range(n_drawn):
        if rule.statistics[i] > best_score and rule.degrees[i] > 0:
            score = one_degree_score(rule.statistics[i], rule.degrees[i])
            if score > best_score:
                best, best_score = i, score
    return best, best_score


@implements(choose_split, _ForestRule)
def _choose_split(
    rule: _ForestRule, binned: Binned, work: Workspace, sample: Records, growth: Growth, tree: int
) -> bool:
    n_runs, n_slots = find_labels(work, sample)
    run_ends = work.run_ends[:n_runs]
    for lane in range(0, binned.narrow.shape[1], N_LANES):
        cuts = quantile_cuts(binned.narrow, lane, sample, rule.traits)
        lane_statistics(binned.narrow, lane, sample, run_ends, cuts, rule.lane_buffer)

    # A predictor that is constant here does not count as a candidate.
    n_drawn = n_varying = 0
    while n_varying < rule.n_candidates and n_drawn < rule.predictors.size:
        _test_candidate(rule, binned, work, sample, run_ends, n_drawn)
        n_varying += rule.degrees[n_drawn] > 0
        n_drawn += 1

    for _ in range(min(n_varying, _ATTEMPTS_A_NODE)):
        best, score = _most_significant(rule, n_drawn)
        predictor = rule.predictors[best]
        n_bins = tally_predictor(binned, predictor, work, sample, n_slots)
        categorical = binned.categorical[predictor]
        gain = best_split(
            work.histogram, 0, n_bins, n_slots, categorical, work.min_leaf, _ALL_SUBSETS_UP_TO
        )
        if gain > 0:
            add_split(binned, predictor, work, n_bins, growth, tree)["score"] = score
            send_rows(work, sample.size)
            return True
        rule.degrees[best] = 0
    return False


@routine
def _subsample(population: Records, sample: Records, random: Hashes) -> None:
    # Knuth's selection sampling: without replacement, and the rows keep their order.
    taken = i = 0
    while taken < sample.size:
        sample[taken] = population[i]
        taken += next_uniform(random) * (population.size - i) < sample.size - taken
        i += 1


@kernel
def _grow_trees(
    rule: _ForestRule, binned: Binned, population: Records, work: Workspace, growth: Growth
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
    n_codes = np.diff(binned.code_starts)
    traits = lane_traits(binned)

    def grow_some(job: tuple[int, np.uint64]) -> tuple[Trees, DonorPools]:
        n_trees, seed = job
        rule = _ForestRule(
            predictors=predictors.astype(np.int64),
            n_candidates=math.ceil(shape.predictor_share * predictors.size),
            traits=traits,
            random=np.array([seed]),
            statistics=np.empty(predictors.size),
            degrees=np.empty(predictors.size),
            lane_buffer=new_lane_buffer(traits.shape[1]),
            level_buffer=new_level_buffer(n_codes.max()),
        )
        work = new_workspace(binned, n_rows, target.n_classes, shape.min_leaf, shape.max_depth)
        growth = new_growth(binned, work, n_trees)
        _grow_trees(rule, binned, population, work, growth)
        return grown_trees(growth, donor_of_row)

    # The jobs depend on the data alone, so the number of threads cannot change a tree.
    job_size = max(1, _ROWS_A_JOB * N_LANES // (n_rows * traits.shape[1]))
    sizes = np.diff([*range(0, shape.n_trees, job_size), shape.n_trees])
    seeds = random.integers(2**64, size=sizes.size, dtype=np.uint64)
    return join_trees(list(mapper(grow_some, zip(sizes, seeds, strict=True))))
