"""What users stored with a released version still opens, and gives what it gave then."""

from pathlib import Path

import pandas as pd
import pytest

from treeimpute_core import Imputer
from treeimpute_core.jobs import apply_file
from treeimpute_core.summary import manifest_path, read_manifest

MODELS = sorted(Path(__file__).parent.glob("format[23]/*.treeimpute"))


def read(path):
    """Dates become numbers, since the last digits of a mean hang on the order of its sum."""
    table = pd.read_parquet(path)
    return table.assign(since=(table["since"] - pd.Timestamp("2020")) / pd.Timedelta(days=1))


@pytest.mark.parametrize("name", ["forest", "stepwise", "cart"])
def test_format_1(name, tmp_path):
    folder = Path(__file__).parent / "format1"
    model, expected = folder / f"{name}.treeimpute", folder / f"{name}.csv"
    summary, _ = apply_file(model, folder / "table.csv", tmp_path / "out.csv", {})
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), pd.read_csv(expected))
    assert summary.filled == read_manifest(manifest_path(expected)).filled > 0
    assert Imputer.load(model).fitted.profile is None


@pytest.mark.parametrize("model", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_later_formats(model, tmp_path):
    expected, target = model.with_suffix(".parquet"), tmp_path / "out.parquet"
    summary, _ = apply_file(model, model.parent / "table.parquet", target, {})
    pd.testing.assert_frame_equal(read(target), read(expected), rtol=1e-9)
    stored = read_manifest(manifest_path(expected))
    assert summary.rules == stored.rules != {}
    for field in ("filled", "redrawn", "no_valid_value", "out_of_bag_error"):
        assert getattr(summary["rent"], field) == getattr(stored["rent"], field)
    assert Imputer.load(model).fitted.profile.rows == stored.rows
