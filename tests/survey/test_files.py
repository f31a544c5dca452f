import numpy as np
import pandas as pd
import pytest

from tests.survey.people import people, with_flags
from treeimpute_core.cli.main import main

TOML = """
key = "id"
weight = "w"
outcome = "spent"
donor_keys = true
reason_pattern = "{}_"
not_applicable = ["A"]
missing_codes = { hours = [-9, 999] }
applies = { hours = "earner == 'Y' and age < 70" }
predictors = { hours = ["age", "salary"] }
priors = { region = "equal" }
"""
OPTIONS = [
    *("--key", "id", "--weight", "w", "--outcome", "spent", "--donor-keys"),
    *("--reason", "salary=salary_", "--not-applicable", "A", "--priors", "region=equal"),
    *("--missing-code", "hours=-9", "--missing-code", "hours=999"),
    *("--applies", "hours=earner == 'Y' and age < 70"),
    *("--predictor", "hours=age", "--predictor", "hours=salary"),
]


def interviews(n_rows, seed):
    table, rng = with_flags(people(n_rows, seed)), np.random.default_rng(seed + 10)
    works = (table["earner"] == "Y") & (table["age"] < 70)
    return table.assign(
        id=np.arange(n_rows) + 1000 * seed,
        w=rng.integers(1, 9, n_rows),
        spent=rng.random(n_rows).round(2),
        hours=np.where(works, rng.choice([20, 30, 40, 999], n_rows), -9),
        region=table["region"].mask(rng.random(n_rows) < 0.1),
    )


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_options_and_toml_agree_and_a_model_keeps_them(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    read, write = getattr(pd, f"read_{kind}"), getattr(pd.DataFrame, f"to_{kind}")
    source, batch = f"in.{kind}", f"batch.{kind}"
    tonight = interviews(80, 1).drop(columns=["w", "spent"])
    write(interviews(400, 0), source, index=False)
    write(tonight, batch, index=False)
    (tmp_path / "job.toml").write_text(TOML)

    assert main(["impute", source, f"typed.{kind}", *OPTIONS]) == 0
    assert main(["fit", source, "model", "--config", "job.toml"]) == 0
    assert main(["apply", "model", source, f"applied.{kind}"]) == 0
    pd.testing.assert_frame_equal(read(f"typed.{kind}"), read(f"applied.{kind}"))

    assert main(["apply", "model", batch, f"out.{kind}"]) == 0
    filled = read(f"out.{kind}")
    assert filled["salary"].isna().equals(tonight["salary_"] == "A")
    assert (filled["hours"] == -9).equals(tonight["hours"] == -9)
    assert filled["hours"].max() == 40
    assert filled["hours_donor"].notna().equals(tonight["hours"] == 999)
