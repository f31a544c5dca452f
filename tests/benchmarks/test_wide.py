import numpy as np

from benchmarks import wide
from benchmarks.runs import Cost, Run
from treeimpute_core import impute


def test_the_table_has_the_papers_shape():
    survey = wide.generate()
    gappy = survey.gappy
    missing = gappy.isna().mean()
    assert gappy.shape == (4609, 600)
    assert ((missing > 0).sum(), (missing > 0.95).sum()) == (120, 67)
    for name in gappy.columns[missing > 0]:
        flags = gappy[f"{name}_"]
        assert flags.isin(["A", "C"]).equals(gappy[name].isna())
        assert (flags == "A").equals(survey.truth[name].isna())
        assert gappy[name][flags == "T"].nunique() <= 1
    numbers = gappy.loc[:, missing == 0].select_dtypes("number").to_numpy()
    assert np.linalg.matrix_rank(numbers) == numbers.shape[1] - 18


def test_runs_are_scored_on_the_refusals_that_all_of_them_filled():
    survey = wide.generate(600, 40)
    filled = impute(survey.gappy, fill="node-mean", fill_anyway="*", **wide.FLAG_SETTINGS)
    careless = survey.truth.assign(Q006=survey.gappy["Q006"], Q000=survey.truth["Q000"].fillna(1))
    runs = {"ours": Run(filled, Cost(1, 1, 1, 1)), "careless": Run(careless, Cost(3, 1, 1, 1))}

    table = wide.compare(survey, runs)

    assert list(table["time_ratio"]) == [1, 3]
    assert list(table["refusals_left"]) == [0, (survey.truth["Q006_"] == "C").sum()]
    assert list(table["inapplicable_filled"]) == [0, (survey.truth["Q000_"] == "A").sum()]
    assert table["error"]["careless"] == 0 < table["error"]["ours"]
