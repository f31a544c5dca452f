import pandas as pd
import pytest

from benchmarks import imputers, kept, tables
from benchmarks.compare import main
from benchmarks.runs import Cost, Run
from treeimpute_core.stats.holes import mcar


def compare(folder, *arguments):
    """Run on the smallest table, with an Rscript that does not exist."""
    fixed = ["--tables", "penguins", "--rscript", folder / "no-R", "--csv", folder / "rows.csv"]
    return main([*map(str, [*fixed, *arguments])]), pd.read_csv(folder / "rows.csv")


def test_names_carry_settings():
    ours = imputers.parse("guide-forest/node-mean:trees=100,key=id")
    assert ours.settings == {
        "method": "guide-forest",
        "fill": "node-mean",
        "trees": 100,
        "key": "id",
    }
    assert imputers.parse("treeimpute").settings == {}
    assert imputers.parse("mice-cart").settings == {"sweeps": 5}
    assert imputers.parse("mice-cart:sweeps=3").settings == {"sweeps": 3}


def test_treeimpute_is_measured_although_a_peer_fails(tmp_path, capsys):
    status, rows = compare(tmp_path, "--imputers", "missforest", "mean-mode/node-mean")
    peer, ours = rows.to_dict("records")
    assert status == 0
    assert "no-R" in peer["failure"]
    assert ours["error"] == pytest.approx(1, abs=0.02)
    assert ours["variance"] == pytest.approx(0)
    assert ours["peak_mb"] > 0
    assert "failed 1 of 1" in capsys.readouterr().out


def test_a_failure_of_treeimpute_fails_the_command(tmp_path):
    status, rows = compare(tmp_path, "--imputers", "guide-forrest/node-mean")
    assert status == 1
    assert "guide-forrest" in rows["failure"][0]


def test_a_kept_run_is_reused_only_for_the_same_settings_and_holes(tmp_path):
    truth = tables.load("penguins")
    contender = imputers.parse("mice-cart:sweeps=5")
    path = kept.path_for(tmp_path, "penguins", contender, truth.mask(mcar(truth)), seed=0)
    kept.save(Run(truth, Cost(seconds=7.0, cpu_seconds=6.0, peak_mb=5.0, threads=1)), path)

    arguments = ["--keep", tmp_path, "--imputers", "mice-cart"]
    _, rows = compare(tmp_path, *arguments, "mice-cart:sweeps=3", "--seeds", 0, 1)
    assert rows["reused"].tolist() == [True, False, False, False]
    assert rows.loc[0, ["seconds", "error", "variance"]].tolist() == [7, 0, 1]
    _, rows = compare(tmp_path, *arguments, "--holes", "mar")
    assert not rows["reused"].any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--imputers", "miceforrest"], "did you mean 'miceforest'"),
        (["--imputers", "mice-cart:sweep=3"], "did you mean 'sweeps'"),
        (["--imputers", "mice-cart:sweeps=many"], "whole number"),
        (["--imputers", "treeimpute:trees"], "name=value"),
        (["--tables", "pinguins"], "did you mean 'penguins'"),
        (["--tables", "survey", "--survey", "absent.parquet"], "cannot read the survey"),
        (["--tables", "penguins", "--csv", "absent/rows.csv"], "there is no folder"),
        (["--tables", "penguins", "--rate", "2"], "rate of holes"),
        (["--threads", "0"], "--threads"),
    ],
)
def test_bad_input_gives_one_line(arguments, message, capsys):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
