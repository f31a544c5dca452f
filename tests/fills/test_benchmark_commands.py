import pandas as pd
import pytest

from benchmarks import cart_claim, fills, scaling


def test_fills_prints_a_line_for_each_imputer(capsys):
    fills.main(["--tables", "penguins", "--imputers", "mean-mode/node-mean", "mean-mode/hot-deck"])
    header, mean, donor = (line.split() for line in capsys.readouterr().out.splitlines()[:3])
    assert header[:3] == ["variance", "error", "energy"]
    assert mean[:3] == ["mean-mode/node-mean", "0.00", "1.000"]
    assert float(donor[1]) > 0.7
    assert float(donor[3]) < float(mean[3])


def test_seeds_are_averaged_before_tables_are():
    rows = pd.DataFrame({"imputer": "i", "table": [*"aabb"], "error": [1, 3, 7, 9]})
    assert fills.summarise(rows).error["i"] == 4


def test_scaling_makes_the_sweeps_that_it_names(monkeypatch, capsys):
    sweeps = []

    def counted(*arguments, **settings):
        sweeps.append((run := fills.timed_run(*arguments, **settings)).sweeps)
        return run

    monkeypatch.setattr(scaling, "timed_run", counted)
    scaling.main(["--vary", "sweeps", "--shrink", "25", "--repeats", "1"])
    assert sweeps[-4:] == [1, 2, 4, 8]
    assert capsys.readouterr().out.split()[:6] == ["sweeps", "1", "2", "4", "8", "power"]


def test_scalings_table_has_the_size_asked_for():
    frame = scaling.generate(scaling.Size(rows=900, columns=6, levels=16))
    assert frame.shape == (900, 6)
    assert frame.select_dtypes("category").nunique().tolist() == [16] * 3


def test_cart_claim_prints_each_case(capsys):
    cart_claim.main(["--rows", "100", "--trials", "2", "--imputers", "iterative-cart/hot-deck"])
    *blocks, _ = capsys.readouterr().out.split("\n\n")
    assert [block.split()[0] for block in blocks] == [*cart_claim.CASES]
    assert all("hot-deck" in block and "nan" not in block for block in blocks)


@pytest.mark.parametrize("label", ["mice-cart", "iterative-cart/nod-mean"])
def test_an_imputer_that_cannot_run_here_is_bad_input(label, capsys):
    with pytest.raises(SystemExit, match="2"):
        fills.main(["--tables", "penguins", "--imputers", label])
    assert label.rpartition("/")[2] in capsys.readouterr().err
