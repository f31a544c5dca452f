import numpy as np
import pytest

from treeimpute_core import impute

TREE_METHODS = ["guide-forest", "guide-tree", "guide-stepwise", "iterative-cart"]


@pytest.fixture(params=TREE_METHODS)
def tree_method(request):
    return request.param


@pytest.fixture(params=[*TREE_METHODS, "mean-mode"])
def method(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def refill():
    """Blank `y` in every second row. Return the donors' rows, and the others' as filled."""

    def refill(truth, method, fill, **options):
        lost = np.arange(len(truth)) % 2 == 1
        filled = impute(truth.assign(y=truth.y.mask(lost)), method=method, fill=fill, **options)
        return filled[~lost], filled[lost]

    return refill
