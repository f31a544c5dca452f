"""Runs `treeimpute compile` and then varied work on in.parquet, and says what each compiled."""

import gc
import json
import sys

import numpy as np
import pandas as pd
from numba.core.registry import CPUDispatcher

from treeimpute_core import Imputer, estimate_mean, evaluate, impute, impute_multiple
from treeimpute_core.cli.main import main
from treeimpute_core.explain import explain
from treeimpute_core.trees.kernel_cache import KernelCache
from treeimpute_expectations import monitor, validate


def count_signatures():
    dispatchers = (thing for thing in gc.get_objects() if type(thing) is CPUDispatcher)
    kernels = (each for each in dispatchers if isinstance(each._cache, KernelCache))
    return {f"{each.__module__}.{each.__name__}": len(each.signatures) for each in kernels}


def work(small, recipes):
    random = np.random.default_rng(0)
    for options in recipes:
        impute(small.assign(w=random.uniform(1, 3, len(small))), weight="w", **options)
    impute(small, fill="hot-deck", nearest_by="x")
    impute(small[["x", "y"]].to_numpy(), method="iterative-cart", criteria=["error", "structure"])
    impute_multiple(small, m=2, trees=3)
    evaluate(small, trees=3)
    estimate_mean(small, "y", bootstrap=0)
    frame = small.sample(1200, replace=True, random_state=0, ignore_index=True)
    frame["town"] = pd.Series(random.integers(400, size=1200).astype(str)).mask(frame.x > 1)
    Imputer(rules="x <= 5", trees=3).fit(frame).save("model")
    imputer = Imputer.load("model")
    validate(frame, imputer.transform(frame))
    monitor(imputer, frame)
    explain(imputer, "x")


assert main(["compile"]) == 0
compiled = count_signatures()
work(pd.read_parquet("in.parquet"), json.loads(sys.argv[1]))
print(json.dumps([compiled, count_signatures()]))
