import pytest

from benchmarks import applying, breadth, scaling


def test_applying_fills_every_gap_from_the_saved_file(capsys):
    applying.main(["--imputers", "mean-mode/random-draw", "--fit-rows", "300", "--rows", "50"])
    label, _, megabytes, *_, gaps_left = capsys.readouterr().out.splitlines()[2].split()
    assert (label, gaps_left) == ("mean-mode/random-draw", "0.00")
    assert float(megabytes) > 0


def test_applying_refuses_an_imputer_without_a_model(capsys):
    with pytest.raises(SystemExit, match="2"):
        applying.main(["--imputers", "lightgbm"])
    assert "lightgbm saves no model" in capsys.readouterr().err


def test_both_forests_grow_trees_of_about_one_size():
    pytest.importorskip("sklearn")
    from benchmarks.per_tree import per_column

    for column in per_column(scaling.generate(scaling.Size(rows=1000, columns=4)), 2, 2):
        assert column["guide-forest leaves"] == pytest.approx(column["scikit-learn leaves"], 0.2)


def test_breadth_runs_what_the_options_select_once(capsys):
    ways = ["impute", "one-row"]
    breadth.main(["--tables", "small", "--imputers", "mean-mode/node-mean", "--ways", *ways])
    title, *lines = capsys.readouterr().out.strip().splitlines()
    assert title.startswith("small (300 x 10)")
    assert [line.split()[:2] for line in lines] == [["mean-mode/node-mean", way] for way in ways]


def test_a_generated_table_has_gaps_only_where_asked():
    gaps = scaling.generate(scaling.Size(columns=4, rate=0.6, gappy_columns=1)).isna().mean()
    assert gaps.tolist() == pytest.approx([0.6, 0, 0, 0], abs=0.03)
