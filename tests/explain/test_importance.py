from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from treeimpute_core import Predictor
from treeimpute_core.explain import explain


def noise(seed, n_rows=400):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "binary": rng.integers(2, size=n_rows).astype(str),
            "many levels": rng.integers(40, size=n_rows).astype(str),
            "number": rng.normal(size=n_rows),
            "half missing": np.where(rng.random(n_rows) < 0.5, rng.normal(size=n_rows), np.nan),
            "y": rng.normal(size=n_rows),
        }
    )


def importance(frame, **options):
    return explain(Predictor(**options).fit(frame, "y"), "y")


def test_neither_many_levels_nor_gaps_are_favoured():
    forests = [Predictor(trees=10, seed=seed).fit(noise(seed), "y") for seed in range(100)]

    def mean_shares(depth):
        return sum(explain(f, "y", depth=depth).table["share"] for f in forests) / len(forests)

    assert mean_shares(1).to_numpy() == pytest.approx(0.25, abs=0.08)
    shares = mean_shares(4)
    assert shares[["many levels", "half missing"]].max() < 1.15 * shares["number"]


def test_a_weak_binary_signal_outranks_the_noise():
    frame = noise(0, 1000)
    result = importance(frame.assign(y=frame.y + 0.5 * (frame.binary == "1")))
    assert result.table.index[0] == "binary"
    assert result.table["share"].iloc[0] > 0.5
    assert result.text().splitlines()[3].startswith("binary")
    texts = [e.text for e in ElementTree.fromstring(result.svg()).iter()]
    assert f"{result.table['share'].iloc[0]:.1%}" in texts


# Scores are rounded, and in a large node estimated from some of its rows.
@pytest.mark.parametrize(("n_rows", "tolerance"), [(200, 2**-4), (20_000, 0.2)])
def test_the_score_is_root_n_times_chi_squared(n_rows, tolerance):
    frame = noise(1, n_rows)
    frame = frame.assign(y=frame.y + (frame.binary == "1"))[["binary", "y"]]
    counts = pd.crosstab(frame.binary, frame.y > frame.y.mean())
    expected = np.sqrt(len(frame)) * chi2_contingency(counts, correction=False).statistic
    score = importance(frame, row_share=1.0, trees=3).table["score"]["binary"]
    assert score == pytest.approx(expected, rel=tolerance)
