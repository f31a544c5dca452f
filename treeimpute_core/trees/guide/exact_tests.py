"""GUIDE's choice of a predictor in a single tree, as Loh and Zhou (2021) describe it.

Groups are cut at the node's exact quantiles. If no predictor is significant by itself, pairs are
tested for an interaction.
"""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Floats, Indices, Integers, Records
from treeimpute_core.trees.binning import Binned
from treeimpute_core.trees.grower import Workspace, tally_predictor
from treeimpute_core.trees.guide.chi_squared import exact_score, level_statistic, new_level_buffer
from treeimpute_core.trees.histogram import COUNT, count_gap_bins
from treeimpute_core.trees.jit import routine

# The number of pairs grows too fast beyond this.
MAX_PREDICTORS_FOR_PAIRS = 40
_MAX_CELLS_OF_A_PAIR = 4096
_LEAST_SCORE = 1e-9


class Tests(NamedTuple):
    """Per-predictor arrays follow the order of `predictors`."""

    predictors: Integers
    boosts: Floats  # what each X² is multiplied by
    scores: Floats  # the result: X² with one degree of freedom, or 0 for a constant predictor
    cutoffs: Floats  # (2, predictors + 1): by the number that vary, for one predictor and a pair
    groups: Indices  # (predictors, rows), for pairs; one row if there are no such tests
    n_groups: Integers
    group_of_code: Indices
    level_buffer: Floats


def new_tests(binned: Binned, predictors: Integers, n_rows: int, interactions: bool) -> Tests:
    n_codes = int(np.diff(binned.code_starts).max())
    varying = np.maximum(np.arange(predictors.size + 1.0), 2)
    levels = np.array([0.1 / varying, 0.2 / (varying * (varying - 1))])
    cutoffs = np.vectorize(NormalDist().inv_cdf)(levels / 2) ** 2
    pairs = interactions and predictors.size <= MAX_PREDICTORS_FOR_PAIRS
    return Tests(
        predictors=predictors,
        boosts=np.ones(predictors.size),
        scores=np.empty(predictors.size),
        cutoffs=cutoffs,
        groups=np.empty((max(1, predictors.size * pairs), n_rows), np.uint32),
        n_groups=np.empty(predictors.size, np.int64),
        group_of_code=np.empty(n_codes, np.uint32),
        level_buffer=new_level_buffer(max(n_codes, _MAX_CELLS_OF_A_PAIR)),
    )


@routine
def group_bins(work: Workspace, n_bins: int, n_ranges: int, group_of_code: Indices) -> int:
    """Give each gap bin a group, and cut the others at quantiles; return the number of groups.

    A value that equals a quantile falls below it. The top value is never in the first range, or a
    predictor that is mostly at its top would go untested.
    """
    histogram = work.histogram
    n_gaps, n_observed = count_gap_bins(histogram, n_bins), 0
    for b in range(n_gaps, n_bins):
        n_observed += int(histogram.totals[b, COUNT])
    group, rank, last_range = -1, 0, -1
    for b in range(n_bins):
        own_range = max(int(b == n_bins - 1), (rank * n_ranges - 1) // max(n_observed - 1, 1))
        group += b < n_gaps or own_range != last_range
        group_of_code[histogram.codes[b]] = group
        if b >= n_gaps:
            rank, last_range = rank + int(histogram.totals[b, COUNT]), own_range
    return group + 1


@routine
def _group_rows(
    tests: Tests, binned: Binned, work: Workspace, rows: Records, i: int, for_pairs: bool
) -> int:
    """Overwrite a row of `tests.groups` with the groups of predictor `i`, and count them."""
    predictor = tests.predictors[i]
    n_bins = tally_predictor(binned, predictor, work, rows, 1)
    n_gaps = count_gap_bins(work.histogram, n_bins)
    if binned.categorical[predictor] or n_bins - n_gaps <= (2 if for_pairs else 4):
        n_groups = n_bins
        for b in range(n_bins):
            tests.group_of_code[work.histogram.codes[b]] = b
    else:
        n_ranges = (3 if for_pairs or rows.size < 60 else 4) - (n_gaps > 0)
        n_groups = group_bins(work, n_bins, n_ranges, tests.group_of_code)
    groups = tests.groups[i if for_pairs else 0]
    for j in range(rows.size):
        groups[j] = tests.group_of_code[work.codes[j]]
    return n_groups


@routine
def _test(tests: Tests, groups: Indices, n_groups: int, run_ends: Integers) -> tuple[Any, Any]:
    """Return X² and its degrees of freedom."""
    statistic, n_filled = level_statistic(groups, n_groups, run_ends, tests.level_buffer)
    return max(statistic, 0.0), max((n_filled - 1) * (run_ends.size - 1), 1)


@routine
def score_predictors(
    tests: Tests, binned: Binned, work: Workspace, rows: Records, run_ends: Integers
) -> tuple[int, int, float]:
    """Overwrite `scores` for `rows`, whose labels are runs.

    Return the positions of a pair that interacts and its score, or -1 twice.
    """
    n_predictors, n_varying, top = tests.predictors.size, 0, 0.0
    first, second, pair_score = -1, -1, 0.0
    for for_pairs in (False, True):
        for i in range(n_predictors):
            tests.n_groups[i] = _group_rows(tests, binned, work, rows, i, for_pairs)
            if not for_pairs:
                statistic, degrees = _test(tests, tests.groups[0], tests.n_groups[i], run_ends)
                score = exact_score(statistic * tests.boosts[i], degrees)
                tests.scores[i] = max(score, _LEAST_SCORE) if tests.n_groups[i] > 1 else 0.0
                n_varying, top = n_varying + (tests.n_groups[i] > 1), max(top, score)
        pair_score = tests.cutoffs[1, n_varying]
        out_of_reach = rows.size * (run_ends.size - 1) <= pair_score
        if len(tests.groups) == 1 or top > tests.cutoffs[0, n_varying] or out_of_reach:
            return first, second, pair_score
    for i in range(n_predictors):
        for j in range(i):
            width, height = tests.n_groups[j], tests.n_groups[i]
            if min(width, height) > 1 and width * height <= _MAX_CELLS_OF_A_PAIR:
                one, other = tests.groups[i], tests.groups[j]
                for row in range(rows.size):
                    work.codes[row] = one[row] * width + other[row]
                statistic, degrees = _test(tests, work.codes, width * height, run_ends)
                # A score is at most its X², so few pairs need theirs.
                score = exact_score(statistic, degrees) if statistic > pair_score else 0.0
                if score > pair_score:
                    first, second, pair_score = j, i, score
    return first, second, pair_score
