"""How a node of a GUIDE forest is split.

The candidate with the most significant X² wins. Only that one is searched for a cut, which is why
these forests are fast, and why no predictor is favoured for having many cuts.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from treeimpute_core.trees.arrays import Bytes, Floats, Hashes, Indices, Integers, Records, Singles
from treeimpute_core.trees.binning import Binned, count_codes, gather_codes
from treeimpute_core.trees.grower import (
    Growth,
    Workspace,
    add_split,
    choose_split,
    send_rows,
    tally_predictor,
)
from treeimpute_core.trees.guide.chi_squared import find_labels, level_statistic, new_level_buffer
from treeimpute_core.trees.guide.lane_statistics import (
    FEW_CODES,
    few_levels_statistic,
    lane_statistics,
    lane_traits,
    range_cuts,
    run_bounds,
)
from treeimpute_core.trees.jit import implements, routine
from treeimpute_core.trees.lanes import (
    N_LANES,
    as_floats,
    first_equal,
    larger,
    largest_of,
    load,
    root_of,
    smaller,
    store,
)
from treeimpute_core.trees.split_search import best_split
from treeimpute_core.trees.streams import next_uniform

_ALL_SUBSETS_UP_TO = 3
_ATTEMPTS_A_NODE = 3
# If one row in so many shows no predictor beyond this normal deviate, all rows are counted.
_SPARSE, _CLEAR = 8, 3.0
# In smaller nodes, a category whose codes fit the lanes is tested by ranges, like a number.
_ROWS_TO_TELL_LEVELS = 128
_LOTS = 2048
# Merits: a little chance breaks ties, which are common in small nodes. Predictors that are no
# candidates rank below all that are, in a random order.
_CHANCE, _NO_CANDIDATE, _NEVER = 0.01, 1e4, 1e30
# Significant bits of a score, and those of a share beyond the bits of the node's size.
_SCORE_BITS, _SHARE_BITS = 4, 2

_STATISTIC, _GROUPS, _DEVIATE, _MERIT = range(4)


class ForestRule(NamedTuple):
    traits: Bytes  # (2, lanes): see `lane_traits`
    barred: Singles  # (1, lanes): _NEVER, or 0 for a predictor
    many_levels: Integers  # the categories that ranges would blur, those with the most levels first
    # (1, _LOTS + lanes) uniform numbers. A node takes a random stretch of them, a lot a predictor.
    lots: Singles
    share: float  # a predictor whose lot is at most this is a candidate
    rows_to_test: int
    random: Hashes
    tests: Singles  # (4, lanes)
    level_buffer: Floats
    thinned_ends: Integers

    def for_job(self, seed: np.uint64) -> "ForestRule":
        """Return the rule with a random stream and buffers of its own."""
        buffers = {name: getattr(self, name).copy() for name in self._fields[-3:]}
        return self._replace(random=np.array([seed]), **buffers)


def forest_rule(
    binned: Binned,
    predictors: Integers,
    n_classes: int,
    share: float,
    rows_to_test: int,
    random: np.random.Generator,
) -> ForestRule:
    traits, n_codes = lane_traits(binned), np.diff(binned.code_starts)
    barred = np.full((1, traits.shape[1]), _NEVER, np.float32)
    barred[0, predictors] = 0
    many = predictors[binned.categorical[predictors] & (traits[FEW_CODES, predictors] == 0)]
    return ForestRule(
        traits=traits,
        barred=barred,
        many_levels=many[np.argsort(-n_codes[many], kind="stable")].astype(np.int64),
        lots=random.random((1, _LOTS + barred.size), np.float32),
        share=math.ceil(share * predictors.size) / max(predictors.size, 1),
        rows_to_test=rows_to_test,
        random=np.zeros(1, np.uint64),
        tests=np.zeros((4, barred.size), np.float32),
        level_buffer=new_level_buffer(n_codes.max()),
        thinned_ends=np.zeros(max(n_classes, 2), np.int64),
    )


@routine
def _rate(rule: ForestRule, lane: int, n_runs: int, lots: Any) -> None:
    """Make X² comparable across degrees of freedom, by Fisher's normal approximation."""
    zero, one, two, tests = as_floats(0), as_floats(1), as_floats(2), rule.tests
    degrees = (load(tests, _GROUPS, lane) - one) * as_floats(n_runs - 1)
    deviate = root_of(two * larger(load(tests, _STATISTIC, lane), zero))
    deviate = deviate - root_of(larger(two * degrees - one, one))
    store(tests, _DEVIATE, lane, deviate)
    merit = deviate + lots * as_floats(_CHANCE)
    is_left_out = smaller(larger(lots - as_floats(rule.share), zero) * as_floats(_NEVER), one)
    merit = merit + is_left_out * ((lots + one) * as_floats(-_NO_CANDIDATE) - merit)
    is_constant = one - smaller(degrees, one)
    bar = larger(load(rule.barred, 0, lane), is_constant * as_floats(_NEVER))
    store(tests, _MERIT, lane, merit - bar)


@routine
def _thin(codes: Indices, run_ends: Integers, step: int, ends: Integers) -> None:
    """Keep the codes of the rows that the lanes count, and set the runs' new `ends`."""
    stop = kept = 0
    for run in range(run_ends.size):
        at, stop, own_step = run_bounds(stop, run_ends[run], step)
        while at < stop:
            codes[np.uint64(kept)] = codes[np.uint64(at)]
            at, kept = at + own_step, kept + 1
        ends[run] = kept


@routine
def _test_predictors(
    rule: ForestRule, binned: Binned, work: Workspace, sample: Records, n_runs: int, step: int
) -> None:
    """Overwrite `rule.tests`."""
    narrow, tests, run_ends = binned.narrow, rule.tests, work.run_ends[:n_runs]
    for lane in range(0, narrow.shape[1], N_LANES):
        cuts = range_cuts(narrow, lane, sample, rule.traits)
        statistics, n_groups = lane_statistics(narrow, lane, sample, run_ends, step, cuts)
        store(tests, _STATISTIC, lane, statistics)
        store(tests, _GROUPS, lane, n_groups)
    first_lot = int(next_uniform(rule.random) * _LOTS)
    for predictor in rule.many_levels:
        n_codes = count_codes(binned, predictor)
        if n_codes <= N_LANES and sample.size < _ROWS_TO_TELL_LEVELS:
            break
        if rule.lots[0, first_lot + predictor] > rule.share:
            # It may yet be the last resort, so an empty lane must not pass for a constant.
            tests[_GROUPS, predictor] += binned.wide_slot[predictor] >= 0
        elif n_codes <= N_LANES:
            test = few_levels_statistic(narrow[:, predictor], sample, run_ends, step)
            tests[_STATISTIC, predictor], tests[_GROUPS, predictor] = test
        else:
            gather_codes(binned, predictor, sample, work.codes)
            ends = rule.thinned_ends[:n_runs]
            _thin(work.codes, run_ends, step, ends)
            statistic, groups = level_statistic(work.codes, n_codes, ends, rule.level_buffer)
            tests[_STATISTIC, predictor], tests[_GROUPS, predictor] = statistic, groups
    for lane in range(0, narrow.shape[1], N_LANES):
        _rate(rule, lane, n_runs, load(rule.lots, 0, first_lot + lane))


@routine
def _best_predictor(tests: Singles) -> int:
    """Return -1 if none is left."""
    best, best_merit = -1, np.float32(-_NEVER / 2)
    for lane in range(0, tests.shape[1], N_LANES):
        merits = load(tests, _MERIT, lane)
        merit = largest_of(merits)
        if merit > best_merit:
            best, best_merit = lane + first_equal(merits, as_floats(merit)), merit
    return best


@routine
def _rows_counted(run_ends: Integers, step: int) -> int:
    stop = count = 0
    for end in run_ends:
        start, stop, own_step = run_bounds(stop, end, step)
        count += len(range(start, stop, own_step))
    return count


@routine
def _short(value: float, bits: int) -> float:
    """Round to so many significant bits, by Veltkamp's splitting, to keep model files small."""
    large = value * ((1 << 53 - bits) + 1)
    return large - (large - value)


@routine
def _try_to_split(
    rule: ForestRule,
    binned: Binned,
    work: Workspace,
    sample: Records,
    growth: Growth,
    tree: int,
    step: int,
) -> bool:
    n_runs, n_slots = find_labels(work, sample, step)
    _test_predictors(rule, binned, work, sample, n_runs, step)
    for _ in range(_ATTEMPTS_A_NODE):
        predictor = _best_predictor(rule.tests)
        if predictor < 0 or (step >= _SPARSE and rule.tests[_DEVIATE, predictor] < _CLEAR):
            break
        n_bins = tally_predictor(binned, predictor, work, sample, n_slots)
        categorical = binned.categorical[predictor]
        gain = best_split(
            work.histogram, 0, n_bins, n_slots, categorical, work.min_leaf, _ALL_SUBSETS_UP_TO
        )
        if gain > 0:
            split = add_split(binned, predictor, work, n_bins, growth, tree)
            # About the X² with one degree of freedom, had every row been counted.
            score = max(rule.tests[_DEVIATE, predictor] + 1, 0) ** 2 / 2
            score *= sample.size / _rows_counted(work.run_ends[:n_runs], step) if step > 1 else 1
            share_bits = _SHARE_BITS + 64 - leading_zeros(sample.size)
            split["score"] = _short(score, _SCORE_BITS)
            split["left_share"] = _short(split["left_share"], share_bits)
            send_rows(work, sample.size)
            return True
        rule.tests[_MERIT, predictor] = -_NEVER
    return False


@implements(choose_split, ForestRule)
def _choose_split(
    rule: ForestRule, binned: Binned, work: Workspace, sample: Records, growth: Growth, tree: int
) -> bool:
    step = max(1, int(math.sqrt(sample.size / rule.rows_to_test)))
    while True:
        is_split = _try_to_split(rule, binned, work, sample, growth, tree, step)
        if is_split or step == 1:
            return is_split
        step = 1  # a weak or rare signal needs every row
