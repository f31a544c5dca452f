import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def truth():
    rng = np.random.default_rng(0)
    age = rng.normal(size=1500)
    return pd.DataFrame(
        {
            "age": age,
            "income": np.exp(0.6 * age + 0.8 * rng.normal(size=age.size)),
            "tenure": np.where(age + 2 * rng.normal(size=age.size) > -1, "own", "rent"),
        }
    )


@pytest.fixture(scope="session")
def holed(truth):
    """The old refuse more often, so the right fills are richer than the observed cells."""
    rng = np.random.default_rng(1)
    chance = np.where(truth["age"] > 0.3, 0.55, 0.08)
    return truth.assign(
        income=truth["income"].mask(rng.random(len(truth)) < chance),
        tenure=truth["tenure"].mask(rng.random(len(truth)) < chance),
    )
