import numpy as np
import pandas as pd
import pytest

from benchmarks import tables
from treeimpute_core.errors import InputError


def test_small_tables_keep_the_shapes_that_published_figures_rest_on():
    assert [tables.load(name).shape for name in tables.SMALL] == [
        *((333, 8), (1030, 9), (4039, 14), (4406, 19)),
        *((5000, 20), (1470, 31), (5000, 10), (5000, 20)),
    ]


@pytest.mark.parametrize("name", tables.HELD_OUT)
def test_held_out_tables_are_complete_and_of_mixed_types(name):
    frame = tables.load(name)
    assert 500 <= len(frame) <= 5000
    assert frame.notna().all(axis=None)
    assert set(frame.dtypes.astype(str)) == {"float64", "category"}


def test_without_a_file_the_survey_is_all_of_tv16():
    frame = tables.load("survey")
    assert frame.shape == (37_591, 20)
    assert [*frame.dtypes[["state", "female", "age"]]] == ["category", "category", "float64"]


def test_the_survey_file_is_cut_to_its_columns_and_rows(tmp_path):
    columns = [*tables.SURVEY_COLUMNS, "OTHER"]
    survey = pd.DataFrame(np.random.default_rng(0).random((35_100, 26)), columns=columns)
    survey.loc[:49, "AGE"] = survey["OTHER"] = np.nan
    survey.to_parquet(tmp_path / "survey.parquet")
    expected = survey.iloc[50:, :25].sample(35_000, random_state=0)
    assert np.array_equal(tables.load("survey", tmp_path / "survey.parquet"), expected)

    survey.drop(columns="AGE").to_parquet(tmp_path / "other.parquet")
    with pytest.raises(InputError, match="no column 'AGE'"):
        tables.load("survey", tmp_path / "other.parquet")


def test_groups_and_short_names_expand_without_repeats():
    assert tables.expand(["penguins", "small", "survey"]) == [*tables.SMALL, "survey"]
