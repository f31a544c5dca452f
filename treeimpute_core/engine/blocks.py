"""Predictors that go missing together with a column, as when a whole section is skipped.

The donors have them and the recipients do not. A model that leans on them would know little
about those recipients, so they get a second model, fitted without the block.
"""

import numpy as np

from treeimpute_core.trees.arrays import Booleans, Floats, Indices, Integers

_MIN_RECIPIENTS = 10
# How much more often than the donors the recipients must lack a predictor.
_MIN_EXCESS, _MIN_STANDARD_ERRORS = 0.3, 4
_SAMPLE_ROWS = 2000


def _sample(gaps: Booleans, rows: Indices) -> Booleans:
    return gaps.take(rows[:: rows.size // _SAMPLE_ROWS + 1], axis=0)


def _shares(sample: Booleans) -> Floats:
    return np.asarray(sample.view(np.uint8).sum(axis=0, dtype=np.uint16) / len(sample))


def lost_block(
    gaps: Booleans, recipients: Indices, donors: Indices, candidates: Integers
) -> Integers:
    """Return the commonest set of `candidates` that recipients lack far more often than donors."""
    if recipients.size < _MIN_RECIPIENTS:
        return candidates[:0]
    lacking = _sample(gaps, recipients)
    own, usual = _shares(lacking)[candidates], _shares(_sample(gaps, donors))[candidates]
    noise = np.sqrt(usual * (1 - usual) * (1 / len(lacking) + 1 / donors.size))
    suspects = candidates[own - usual >= np.maximum(_MIN_EXCESS, _MIN_STANDARD_ERRORS * noise)]
    patterns = lacking[:, suspects][lacking[:, suspects].any(axis=1)]
    if not patterns.size:
        return candidates[:0]
    patterns, counts = np.unique(patterns, axis=0, return_counts=True)
    block = suspects[patterns[counts.argmax()]]
    return block if counts.max() >= _MIN_RECIPIENTS else candidates[:0]
