"""A small survey in which only earners have a salary."""

import numpy as np
import pandas as pd

EARNERS = {"salary": "earner == 'Y'"}


def people(n_rows, seed=0, filter_gaps=0.0):
    """Three in ten earners do not tell their salary."""
    rng = np.random.default_rng(seed)
    age = rng.integers(16, 80, n_rows)
    earns = rng.random(n_rows) < 0.65
    salary = (20_000 + 500 * age + rng.normal(scale=5000, size=n_rows)).round(1)
    return pd.DataFrame(
        {
            "age": age,
            "region": rng.choice(["north", "south", "west"], n_rows),
            "earner": pd.Series(np.where(earns, "Y", "N")).mask(rng.random(n_rows) < filter_gaps),
            "salary": np.where(earns & (rng.random(n_rows) > 0.3), salary, np.nan),
        }
    )


def with_flags(table):
    """Add the flag `salary_`: A not applicable, C refused, D told, T top-coded."""
    salary = table["salary"]
    cases = [table["earner"] == "N", salary.isna(), salary > 55_000]
    return table.assign(salary=salary.clip(upper=55_000), salary_=np.select(cases, [*"ACT"], "D"))
