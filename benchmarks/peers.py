"""The peers written in Python, at their defaults.

Each function imports its library and returns the call to be timed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

Impute = Callable[[pd.DataFrame], pd.DataFrame]


def is_category(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def miceforest_kernel(
    seed: int, threads: int, sweeps: int, mean_match_candidates: int
) -> Callable[[pd.DataFrame], Any]:
    from miceforest import ImputationKernel

    def fit(frame: pd.DataFrame) -> ImputationKernel:
        kernel = ImputationKernel(
            frame, mean_match_candidates=mean_match_candidates, random_state=seed
        )
        kernel.mice(sweeps, num_threads=threads)
        return kernel

    return fit


def miceforest(seed: int, threads: int, sweeps: int, mean_match_candidates: int) -> Impute:
    fit = miceforest_kernel(seed, threads, sweeps, mean_match_candidates)
    return lambda frame: fit(frame).complete_data(iteration=sweeps)


def lightgbm(seed: int, threads: int) -> Impute:
    """One LightGBM model a column, with the gaps left in the predictors."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    def impute(frame: pd.DataFrame) -> pd.DataFrame:
        completed = frame.copy()
        for name in frame.columns[frame.isna().any()]:
            target, predictors = frame[name], frame.drop(columns=name)
            gaps = target.isna()
            learner = LGBMClassifier if is_category(target) else LGBMRegressor
            model = learner(random_state=seed, n_jobs=threads, verbose=-1)
            model.fit(predictors[~gaps], target[~gaps])
            completed.loc[gaps, name] = model.predict(predictors[gaps])
        return completed

    return impute


def iterative_imputer(seed: int, threads: int) -> Impute:
    """scikit-learn's IterativeImputer on one-hot columns; the highest indicator wins."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer
    from threadpoolctl import threadpool_limits

    threadpool_limits(threads)

    def impute(frame: pd.DataFrame) -> pd.DataFrame:
        blocks = [
            pd.get_dummies(column, dtype=float).mask(column.isna(), axis=0)
            if is_category(column)
            else column.to_frame()
            for _, column in frame.items()
        ]
        matrix = IterativeImputer(random_state=seed).fit_transform(np.hstack(blocks))
        filled = np.hsplit(matrix, np.cumsum([block.shape[1] for block in blocks])[:-1])
        completed = frame.copy()
        for (name, column), block in zip(frame.items(), filled, strict=True):
            if is_category(column):
                completed[name] = pd.Categorical.from_codes(block.argmax(1), dtype=column.dtype)
            else:
                completed[name] = block[:, 0]
        return completed

    return impute
