"""The commands, run in this process."""

import io
import os
import stat
from pathlib import Path

import pandas as pd
import pytest

from tests.tables import FILLS, METHODS, assert_same
from treeimpute_core import impute
from treeimpute_core.summary import manifest_path, read_manifest


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_impute_equals_the_python_call(command, frame):
    code, output, errors = command("impute in.parquet out.parquet --seed 3 --flags --set trees=4")
    assert (code, errors) == (0, "")
    assert_same(pd.read_parquet("out.parquet"), impute(frame, seed=3, flags=True, trees=4))
    gaps = frame.isna().sum()
    assert f"Filled {gaps.sum()} gaps in 200 rows" in output
    assert ["y", "numeric", str(gaps.y), f"{gaps.y / 200:.1%}", "0"] in [
        line.split() for line in output.splitlines()
    ]
    assert read_manifest(manifest_path(Path("out.parquet")))["y"].filled == gaps.y


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_fit_and_apply_equal_impute(command, ending):
    assert command(f"impute in.{ending} once.{ending}")[0] == 0
    assert command(f"fit in.{ending} model")[0] == 0
    assert command(f"apply model in.{ending} applied.{ending}")[0] == 0
    assert Path(f"applied.{ending}").read_bytes() == Path(f"once.{ending}").read_bytes()


def test_the_command_line_overrides_the_config(command, frame):
    Path("job.toml").write_text('seed = 7\nflags = true\nexclude = ["z"]\ntrees = 2\nmin_leaf = 9')
    command("impute in.parquet out.parquet --config job.toml --seed 0 --no-flags --set trees=4")
    assert_same(pd.read_parquet("out.parquet"), impute(frame, exclude="z", trees=4, min_leaf=9))


BAD_INPUT = {
    "impute absent.csv out.csv": "absent.csv",
    "impute header.csv out.csv": "no rows",
    "impute no-rows.parquet out.csv": "no rows",
    "impute junk.parquet out.csv": "junk.parquet",
    "impute in.csv out.csv --exclude grup": "unknown column 'grup'; did you mean 'group'",
    "impute in.csv out.csv --sed 1": "--seed",
    "impute in.csv out.csv --seed many": "many",
    "impute in.csv out.csv --threads 0": "threads",
    "impute in.csv out.csv --set tres=3": "did you mean 'trees'",
    "impute in.csv out.csv --set trees": "NAME=VALUE",
    "impute in.csv out.csv --kind x=text": "kinds.x",
    "impute in.csv out.csv --method guide-forrest": "did you mean 'guide-forest'",
    "impute in.csv out.csv --fill hotdeck": "did you mean 'hot-deck'",
    "impute in.csv out.csv --config absent.toml": "absent.toml",
    "impute in.csv out.csv --config junk.parquet": "not valid TOML",
    "impute in.csv out.csv --config typo.toml": "did you mean 'seed'",
    "impute in.csv": "OUT",
    "impute in.csv out.docx": "docx",
    "impute in.csv ./in.csv": "also an input",
    "impute in.csv absent/out.csv": "no folder absent",
    "imput in.csv out.csv": "imput",
    "fit in.csv .": "is a folder",
    "fit header.csv model": "no rows",
    "apply absent in.csv out.csv": "no such model file",
    "apply junk.parquet in.csv out.csv": "damaged",
}


@pytest.mark.parametrize("line", BAD_INPUT)
def test_bad_input_gives_one_line_and_changes_no_file(line, command, folder, frame):
    frame[:0].to_csv("header.csv", index=False)
    frame[:0].to_parquet("no-rows.parquet")
    Path("junk.parquet").write_text("neither a table nor a model")
    Path("typo.toml").write_text("sed = 1")
    Path("out.csv").write_text("an earlier result")
    before = contents(folder)
    code, output, errors = command(line)
    assert (code, output, errors.count("\n")) == (2, "", 1)
    assert BAD_INPUT[line] in errors
    assert contents(folder) == before


def test_a_replaced_file_stays_private(command):
    Path("out.csv").touch(0o600)
    assert command("impute in.csv out.csv")[0] == 0
    assert stat.S_IMODE(Path("out.csv").stat().st_mode) == 0o600


def test_only_a_regular_file_is_replaced(command):
    os.mkfifo("pipe")
    assert command("fit in.csv pipe")[0] == 2
    assert Path("pipe").is_fifo()


def test_column_names_stay_text(command, frame):
    frame.rename(columns={"x": "[red]x[/b]", "y": "\x1b[2J:cat:"}).to_parquet("in.parquet")
    output = command("impute in.parquet out.parquet")[1]
    assert "[red]x[/b]" in output
    assert r"\x1b[2J:cat:" in output


def test_plugins_lists_all_with_their_options(command):
    output = command("plugins")[1]
    for name, plugin in (METHODS | FILLS).items():
        assert all(word in output for word in [name, *plugin.model_fields])


def test_a_batch_of_whole_numbers_keeps_fractional_fills(command):
    Path("train.csv").write_text("x,y\n1,2.5\n2,2.5\n3,2.5\n")
    Path("batch.csv").write_text("x,y\n1,3\n2,\n")
    assert command("fit train.csv model")[0] == command("apply model batch.csv out.csv")[0] == 0
    assert Path("out.csv").read_text() == "x,y\n1,3\n2,2.5\n"


def test_a_warning_is_one_line(command):
    Path("cases.csv").write_text("x,answer\n1,Yes\n2,yes\n3,\n")
    code, _, errors = command("impute cases.csv out.csv")
    assert code == 0
    assert [line.startswith("treeimpute: warning: ") for line in errors.splitlines()] == [True]


def test_a_name_that_the_terminal_cannot_show_is_escaped(command, monkeypatch):
    Path("names.csv").write_text("zoë,x\n1,2\n,3\n2,4\n", encoding="utf-8")
    screen = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", screen)
        assert command("impute names.csv out.csv")[0] == 0
    assert rb"zo\xeb" in screen.buffer.getvalue()
