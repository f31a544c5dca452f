"""What users stored with a released version still opens, and gives what it gave then."""

from pathlib import Path

import pandas as pd
import pytest

from treeimpute_core.jobs import apply_file
from treeimpute_core.summary import manifest_path, read_manifest


@pytest.mark.parametrize("name", ["forest", "stepwise", "cart"])
def test_format_1(name, tmp_path):
    folder = Path(__file__).parent / "format1"
    model, expected = folder / f"{name}.treeimpute", folder / f"{name}.csv"
    summary, _ = apply_file(model, folder / "table.csv", tmp_path / "out.csv", {})
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), pd.read_csv(expected))
    assert summary.filled == read_manifest(manifest_path(expected)).filled > 0
