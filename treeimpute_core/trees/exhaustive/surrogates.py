"""Splits on other predictors that mimic a node's split, for the rows that lack its predictor.

The definitions are rpart's (Therneau and Atkinson): agreement is the share of the decided rows'
weight that a surrogate sends the same way, so a row that lacks the surrogate counts against it.
"""

from typing import Any

from treeimpute_core.trees.arrays import Floats, Integers, Records
from treeimpute_core.trees.binning import Binned
from treeimpute_core.trees.grower import Growth, Workspace, add_split, tally_predictor
from treeimpute_core.trees.histogram import COUNT, SUMS, UNDECIDED, Histogram, count_gap_bins
from treeimpute_core.trees.jit import routine
from treeimpute_core.trees.layout import AS_LEFT, AS_RIGHT, SPLITS
from treeimpute_core.trees.split_search import TIE_MARGIN

# A row's slot is the side that the node's own split sends it to.
_RIGHT, _LEFT = SUMS, SUMS + 1
_MIN_ROWS_A_SIDE = 2


@routine
def _mimic(histogram: Histogram, n_bins: int, categorical: Any) -> tuple[float, bool]:
    """Set `goes_left`. Return the weight agreed on, and whether the sides must be swapped."""
    totals, first = histogram.totals, count_gap_bins(histogram, n_bins)
    left = right = count = 0.0
    for b in range(first):
        histogram.goes_left[b] = UNDECIDED
    for b in range(first, n_bins):
        left, right = left + totals[b, _LEFT], right + totals[b, _RIGHT]
        count += totals[b, COUNT]
    best = 0.0
    if categorical:
        for b in range(first, n_bins):
            lead = totals[b, _LEFT] - totals[b, _RIGHT]
            side = lead > 0 or (lead == 0 and left > right)
            histogram.goes_left[b] = side if totals[b, _LEFT] + totals[b, _RIGHT] else UNDECIDED
            best += max(totals[b, _LEFT], totals[b, _RIGHT])
        return best, False
    last_left, swapped, lead, below = 0, False, 0.0, 0.0
    for b in range(first, n_bins - 1):
        lead += totals[b, _LEFT] - totals[b, _RIGHT]
        below += totals[b, COUNT]
        agreed = max(right + lead, left - lead)
        if agreed > best * TIE_MARGIN and min(below, count - below) >= _MIN_ROWS_A_SIDE:
            best, last_left, swapped = agreed, b, left - lead > right + lead
    for b in range(first, n_bins):
        histogram.goes_left[b] = b <= last_left
    return best, swapped


@routine
def _parts_left(histogram: Histogram, n_bins: int, side: int) -> int:
    """Return how much of one side of a surrogate the node's own split sends left."""
    left = right = 0.0
    for b in range(n_bins):
        if histogram.goes_left[b] == side:
            left, right = left + histogram.totals[b, _LEFT], right + histogram.totals[b, _RIGHT]
    return int(AS_LEFT * (left / (left + right)))


@routine
def add_surrogates(
    predictors: Integers,
    agreements: Floats,
    most: int,
    binned: Binned,
    work: Workspace,
    sample: Records,
    growth: Growth,
    tree: int,
) -> None:
    """Add up to `most` surrogates to the split last added, and decide every row.

    Only a surrogate that beats sending all rows the commoner way is kept. That way is the last
    resort. `agreements` is scratch, one for each predictor.
    """
    split = growth.splits[growth.starts[tree + 1, SPLITS] - 1]
    own_predictor, majority = split["predictor"], split["left_share"] >= 0.5
    rows, left, decided, has_gaps = work.spare[: sample.size], 0.0, 0.0, False
    for i in range(sample.size):
        rows[i], work.slots[i] = sample[i], work.goes_left[i]
        weight = abs(sample[i]["weight"])
        if work.slots[i] == UNDECIDED:
            rows[i]["weight"], has_gaps = -weight, True
        else:
            left, decided = left + weight * work.slots[i], decided + weight

    # The first pass scores every predictor, and the second records the best ones.
    n_scored = predictors.size if most else 0
    for step in range(n_scored + min(most, predictors.size)):
        chosen = step
        if step >= n_scored:
            chosen = 0
            for i in range(predictors.size):
                chosen = i if agreements[i] > agreements[chosen] * TIE_MARGIN else chosen
            if agreements[chosen] <= max(left, decided - left) * TIE_MARGIN:
                break
        predictor, agreements[chosen] = predictors[chosen], 0.0
        if predictor == own_predictor:
            continue
        n_bins = tally_predictor(binned, predictor, work, rows, UNDECIDED + 1)
        agreed, swapped = _mimic(work.histogram, n_bins, binned.categorical[predictor])
        if step < n_scored:
            agreements[chosen] = agreed
            continue
        split["surrogate"] = growth.starts[tree + 1, SPLITS] - growth.starts[tree, SPLITS]
        split = add_split(binned, predictor, work, n_bins, growth, tree)
        split["score"] = agreed / decided
        split["left"], split["right"] = (AS_RIGHT, AS_LEFT) if swapped else (AS_LEFT, AS_RIGHT)
        if not has_gaps:
            # No child learnt from rows that a surrogate sent, so obeying a weak one would bias.
            split["left"] = _parts_left(work.histogram, n_bins, 1)
            split["right"] = _parts_left(work.histogram, n_bins, 0)
        for i in range(sample.size):
            if work.goes_left[i] == UNDECIDED and work.side_of_code[work.codes[i]] != UNDECIDED:
                work.goes_left[i] = work.side_of_code[work.codes[i]] != swapped
    for i in range(sample.size):
        work.goes_left[i] = majority if work.goes_left[i] == UNDECIDED else work.goes_left[i]
