"""One column's linear prediction from whichever of the others a row has."""

import math
import threading
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from treeimpute_core.gaussian.conditioning import condition, new_scratch, score_rows
from treeimpute_core.gaussian.estimation import FOLDS, WHOLE, Gaussian, fit_gaussian
from treeimpute_core.gaussian.features import check_features, features_of
from treeimpute_core.trees.arrays import Bytes, Floats, Indices, Integers, Records
from treeimpute_core.trees.binning import Mapper, even_parts
from treeimpute_core.trees.soundness import require

# Up to this many features share one model. Beyond it, each column gets a small one of its own.
_SHARED_FEATURES = 128
_SCREENED_FEATURES = 24
_ROWS_TO_SCREEN = 4000
_ROWS_A_JOB = 4096


class LinearGuide(NamedTuple):
    features: Records  # the column's own come last
    n_given: int
    gaussian: Gaussian
    folds: Bytes | None = None  # of the training matrix, until `for_new_rows`

    @property
    def own(self) -> Records:
        return self.features[self.n_given :]

    @property
    def scale(self) -> Records:
        """A numeric column's standardised value."""
        return self.features[-1]

    @property
    def columns(self) -> Integers:
        """Those that it predicts from."""
        return np.unique(self.features["column"][: self.n_given]).astype(np.int64)

    def predict(self, values: Floats, rows: Indices, mapper: Mapper) -> Floats:
        """Return the means of the column's features, and the last one's standard deviation.

        A training row is predicted by a model that did not see it.
        """
        models = np.zeros(rows.size, np.uint8) if self.folds is None else self.folds[rows]
        out = np.empty((rows.size, self.own.size + 1))

        def predict_some(part: slice) -> None:
            work = new_scratch(self.features.size)
            model = (self.features, self.n_given, *self.gaussian)
            condition(*model, models[part], values, rows[part], work, out[part])

        list(mapper(predict_some, even_parts(rows.size, _ROWS_A_JOB)))
        return out

    def for_new_rows(self) -> "LinearGuide":
        whole = Gaussian(*(part[-1:].copy() for part in self.gaussian))
        return LinearGuide(self.features, self.n_given, whole)

    def arrays(self) -> dict[str, Any]:
        return {"features": self.features, **self.gaussian._asdict()}

    @classmethod
    def restore(cls, arrays: Mapping[str, Any], position: int, n_columns: int) -> "LinearGuide":
        features, gaussian = arrays["features"], Gaussian(arrays["means"], arrays["precisions"])
        check_features(features, n_columns)
        size, n_given = features.size, int(np.count_nonzero(features["column"] != position))
        require(n_given < size and (features["column"][n_given:] == position).all(), "features")
        require([part.shape for part in gaussian] == [(1, size), (1, size, size)], "array shape")
        require([p.dtype == np.float64 and np.isfinite(p).all() for p in gaussian], "covariance")
        return cls(features, n_given, gaussian)


class LinearGuides:
    """Makes the guides of one matrix. Columns that need the same model share it."""

    def __init__(
        self,
        values: Floats,
        n_levels: Integers,
        weights: Floats,
        random: np.random.Generator,
        mapper: Mapper,
    ) -> None:
        self._values, self._weights, self._mapper = values, weights, mapper
        self._rows = random.permutation(np.flatnonzero(weights)).astype(np.uint32)
        self._folds = np.full(len(values), WHOLE, np.uint8)
        self._folds[self._rows] = np.arange(self._rows.size) % FOLDS
        has_weight = weights > 0
        self._features = list(
            mapper(
                lambda j: features_of(j, values[:, j][has_weight], int(n_levels[j])),
                range(n_levels.size),
            )
        )
        self._sizes = np.array([features.size for features in self._features])
        self._models: dict[bytes, Gaussian] = {}
        self._locks: defaultdict[bytes, threading.Lock] = defaultdict(threading.Lock)

    def _model(self, features: Records) -> Gaussian:
        key = features.tobytes()
        with self._locks[key]:
            if key not in self._models:
                data = (self._values, self._rows, self._weights)
                self._models[key] = fit_gaussian(features, *data, self._mapper)
            return self._models[key]

    @cached_property
    def _sample(self) -> tuple[Records, Floats]:
        """Every feature, and some rows' scores on it, with the mean in their gaps."""
        features, rows = np.concatenate(self._features), self._rows[:_ROWS_TO_SCREEN]
        scores = np.empty((rows.size, features.size))
        score_rows(features, self._values, rows, scores)
        return features, np.nan_to_num(scores.T.astype(np.float32, order="C"), copy=False)

    @cached_property
    def _squares(self) -> Floats:
        return np.square(self._sample[1])

    def _screened(self, position: int, predictors: Integers) -> Records:
        """Return the features that are most correlated with the column's, beyond chance."""
        features, scores = self._sample
        own = features["column"] == position
        # The variance is that of the products themselves, so outliers pass for no relation.
        variances = np.einsum("an,bn->ab", self._squares, self._squares[own])
        tests = np.einsum("an,bn->ab", scores, scores[own]) ** 2 / np.maximum(variances, 1e-9)
        strengths = tests.max(axis=1) * np.isin(features["column"], predictors)
        best = np.argsort(-strengths, kind="stable")[:_SCREENED_FEATURES]
        by_chance = 2 * math.log(self._sizes[predictors].sum() * own.sum() + 1)
        return features[np.sort(best[strengths[best] > by_chance])]

    def cover(self, position: int) -> bool:
        """Whether a column has features, and so a guide."""
        return bool(self._sizes[position])

    def of(self, position: int, predictors: Integers) -> LinearGuide:
        own = self._features[position]
        if own.size + self._sizes[predictors].sum() <= _SHARED_FEATURES:
            features = np.concatenate([self._features[j] for j in sorted([position, *predictors])])
            means, precisions = self._model(features)
        else:
            features = np.concatenate([self._screened(position, predictors), own])
            data = (self._values, self._rows, self._weights)
            means, precisions = fit_gaussian(features, *data, self._mapper)
        order = np.argsort(features["column"] == position, kind="stable")
        gaussian = Gaussian(means.take(order, 1), precisions.take(order, 1).take(order, 2))
        return LinearGuide(features[order], features.size - own.size, gaussian, self._folds)
