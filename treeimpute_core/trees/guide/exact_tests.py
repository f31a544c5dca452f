"""GUIDE's choice of a predictor in a single tree, as Loh and Zhou (2021) describe it.

Groups are cut at the node's exact quantiles. If no predictor is significant by itself, pairs are
tested for an interaction.
"""

import functools
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from treeimpute_core.trees.arrays import Floats, Indices, Integers, Records
from treeimpute_core.trees.binning import Binned, count_codes, gather_codes
from treeimpute_core.trees.grower import Workspace, tally_predictor
from treeimpute_core.trees.guide.chi_squared import exact_score, level_statistic, new_level_buffer
from treeimpute_core.trees.histogram import COUNT, count_gap_bins
from treeimpute_core.trees.jit import routine
from treeimpute_core.trees.layout import GAP_CODES

# The number of pairs grows too fast beyond this.
MAX_PREDICTORS_FOR_PAIRS = 40
_MAX_CELLS_OF_A_PAIR = 4096
_LEAST_SCORE = 1e-9
_MOST_VALUES = 4  # that each get a group
_NO_CODE = np.uint32(2**32 - 1)


class Tests(NamedTuple):
    """Per-predictor arrays follow the order of `predictors`."""

    predictors: Integers
    boosts: Floats  # what each X² is multiplied by
    scores: Floats  # the result: X², or 0 for a constant predictor
    degrees: Integers  # of freedom, of each score
    cutoffs: Floats  # (2, predictors + 1): by the number that vary, for one predictor and a pair
    groups: Indices  # (predictors, rows), for pairs; one row if there are no such tests
    n_groups: Integers
    cuts: Indices  # scratch
    group_of_code: Indices
    level_buffer: Floats


@functools.lru_cache(maxsize=8)
def _cutoffs(n_predictors: int) -> Floats:
    varying = np.maximum(np.arange(n_predictors + 1.0), 2)
    levels = np.array([0.1 / varying, 0.2 / (varying * (varying - 1))])
    return np.vectorize(NormalDist().inv_cdf)(levels / 2) ** 2


def new_tests(binned: Binned, predictors: Integers, n_rows: int, interactions: bool) -> Tests:
    n_codes = int(np.diff(binned.code_starts).max())
    pairs = interactions and predictors.size <= MAX_PREDICTORS_FOR_PAIRS
    return Tests(
        predictors=predictors,
        boosts=np.ones(predictors.size),
        scores=np.empty(predictors.size),
        degrees=np.empty(predictors.size, np.int64),
        cutoffs=_cutoffs(predictors.size),
        groups=np.empty((max(1, predictors.size * pairs), n_rows), np.uint32),
        n_groups=np.empty(predictors.size, np.int64),
        cuts=np.empty(_MOST_VALUES, np.uint32),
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
def _count_up_to(codes: Indices, limit: Any) -> Any:
    count, most = np.uint32(0), np.uint32(limit)
    for i in range(codes.size):
        count = np.uint32(count + np.uint32(codes[i] <= most))
    return np.int64(count)


@routine
def _next_code(codes: Indices, first: Any) -> Any:
    """Return the least code from `first` on; if there is none, a number above them all."""
    step, start = _NO_CODE, np.uint32(first)
    for i in range(codes.size):
        step = min(step, np.uint32(codes[i] - start))  # lower codes wrap around
    return first + np.int64(step)


@routine
def _cut_after(codes: Indices, rank: int, low: Any, high: Any) -> Any:
    """Return a limit for the codes up to the one at `rank`, which is from `low` to `high`."""
    while low < high:
        middle = (low + high) // 2
        count = _count_up_to(codes, middle)
        if count == rank + 1:
            return middle
        low, high = (low, middle) if count > rank else (middle + 1, high)
    return low


@routine
def _group_numbers(codes: Indices, for_pairs: bool, cuts: Indices, groups: Indices) -> Any:
    """Group as `group_bins` does, or by value if there are few; return a bound on the groups.

    Passes that only compare and count are vectorised, and so cost less than one histogram.
    """
    highest = gap_groups = np.uint32(0)
    for i in range(codes.size):
        highest = max(highest, codes[i])
        gap_groups = max(gap_groups, np.uint32((codes[i] + 1) * (codes[i] < GAP_CODES)))
    top, n_cuts, most_values = np.int64(highest), 0, 2 if for_pairs else _MOST_VALUES
    code = least = _next_code(codes, GAP_CODES)
    while n_cuts < most_values and code < top:
        cuts[n_cuts] = code
        code, n_cuts = _next_code(codes, code + 1), n_cuts + 1
    if n_cuts == most_values:
        n_gaps = _count_up_to(codes, GAP_CODES - 1)
        n_cuts = (2 if for_pairs or codes.size < 60 else 3) - (n_gaps > 0)
        for k in range(n_cuts):
            rank = n_gaps + (k + 1) * (codes.size - n_gaps - 1) // (n_cuts + 1)
            least = _cut_after(codes, rank, least, top)
            cuts[k] = least if k else min(least, top - 1)
    for k in range(n_cuts, 3):
        cuts[k] = top
    first, second, third = cuts[0], cuts[1], cuts[2]
    for i in range(codes.size):
        own = codes[i]
        above = np.int64(own > first) + np.int64(own > second) + np.int64(own > third)
        groups[i] = np.int64(min(own, gap_groups)) + above
    return np.int64(gap_groups) + n_cuts + 1


@routine
def _group_rows(
    tests: Tests, binned: Binned, work: Workspace, rows: Records, i: int, for_pairs: bool
) -> int:
    """Overwrite a row of `tests.groups` with the groups of predictor `i`; return their bound."""
    predictor, groups = tests.predictors[i], tests.groups[i if for_pairs else 0]
    categorical = binned.categorical[predictor]
    if categorical and for_pairs:
        # Only the levels in the node are numbered, or a pair would have too many cells.
        n_bins = tally_predictor(binned, predictor, work, rows, 1)
        for b in range(n_bins):
            tests.group_of_code[work.histogram.codes[b]] = b
        for j in range(rows.size):
            groups[j] = tests.group_of_code[work.codes[j]]
        return n_bins
    gather_codes(binned, predictor, rows, groups if categorical else work.codes)
    if categorical:
        return count_codes(binned, predictor)
    return _group_numbers(work.codes[: rows.size], for_pairs, tests.cuts, groups)


@routine
def _test(tests: Tests, groups: Indices, n_groups: int, run_ends: Integers) -> tuple[Any, Any]:
    """Return X² and its degrees of freedom."""
    statistic, n_filled = level_statistic(groups, n_groups, run_ends, tests.level_buffer)
    return max(statistic, 0.0), (n_filled - 1) * (run_ends.size - 1)


@routine
def most_significant(tests: Tests) -> tuple[int, float]:
    """Return the position with the best positive score at one degree of freedom, or -1."""
    best, best_score = -1, 0.0
    for i in range(tests.scores.size):
        # Converting never raises a score, so few predictors need it.
        if tests.scores[i] > best_score:
            score = max(exact_score(tests.scores[i], tests.degrees[i]), _LEAST_SCORE)
            tests.scores[i], tests.degrees[i] = score, 1
            if score > best_score:
                best, best_score = i, score
    return best, best_score


@routine
def score_predictors(
    tests: Tests, binned: Binned, work: Workspace, rows: Records, run_ends: Integers
) -> tuple[int, int, float]:
    """Overwrite `scores` for `rows`, whose labels are runs.

    Return the positions of a pair that interacts and its score, or -1 twice.
    """
    n_predictors, n_varying = tests.predictors.size, 0
    first, second, pair_score = -1, -1, 0.0
    for for_pairs in (False, True):
        for i in range(n_predictors):
            is_constant = for_pairs and not tests.scores[i]
            n_groups = 1 if is_constant else _group_rows(tests, binned, work, rows, i, for_pairs)
            tests.n_groups[i] = n_groups
            if not for_pairs:
                statistic, degrees = _test(tests, tests.groups[0], n_groups, run_ends)
                tests.scores[i] = max(statistic * tests.boosts[i], _LEAST_SCORE) * (degrees > 0)
                tests.degrees[i], n_varying = degrees, n_varying + (degrees > 0)
        pair_score = tests.cutoffs[1, n_varying]
        out_of_reach = rows.size * (run_ends.size - 1) <= pair_score
        if len(tests.groups) == 1 or out_of_reach:
            return first, second, pair_score
        if most_significant(tests)[1] > tests.cutoffs[0, n_varying]:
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
