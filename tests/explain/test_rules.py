import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from tests.tables import related, with_gaps
from treeimpute_core import Imputer, InputError, Predictor
from treeimpute_core.cli.main import main
from treeimpute_core.explain import explain

RANDOM = np.random.default_rng(0)
AGE = RANDOM.integers(20, 60, 600).astype(float)
FLAG = RANDOM.choice(list("ACD"), 600, p=[0.2, 0.2, 0.6])
SEEN = np.where(FLAG == "D", AGE, np.nan)


def tree_for(frame, y, method="guide-tree", **options):
    return explain(Predictor(method, **options).fit(frame.assign(y=y), "y"), "y")


def svg_texts(explanation):
    root = ElementTree.fromstring(explanation.svg())
    assert {e.tag.partition("}")[2] for e in root.iter()} <= {
        *("svg", "g", "rect", "path", "text", "title")
    }
    return [element.text for element in root.iter() if element.text]


@pytest.mark.parametrize(
    ("marked", "flags", "expected"),
    [
        (~(SEEN >= 40), False, {"age <=* 39.5", "age > 39.5"}),
        (SEEN < 40, False, {"age <= 39.5", "age >* 39.5"}),
        (FLAG != "D", False, {"age is missing", "age is not missing"}),
        ((SEEN < 40) | (FLAG == "A"), True, {"age <= 39.5 or age_ = A", "age > 39.5 or age_ = C"}),
        (FLAG == "A", True, {"age_ = A", "age is not missing or age_ = C"}),
    ],
)
def test_gaps_are_worded_as_guide_does(marked, flags, expected):
    frame = pd.DataFrame({"age": SEEN, "age_": FLAG})
    options = {"reason_pattern": "{}_", "not_applicable": "A"} if flags else {"exclude": "age_"}
    rules = tree_for(frame, 10.0 * marked, **options)
    assert {node.condition.full for node in rules.root.children} == expected
    assert {(node.rows, node.prediction.full) for node in rules.root.children} == {
        (marked.sum(), "mean 10"),
        ((~marked).sum(), "mean 0"),
    }
    assert expected <= set(svg_texts(rules))
    assert ("also take the rows" in rules.text()) == any("*" in text for text in expected)


def test_printed_rules_select_the_rows_that_they_count():
    frame = related(500).round(2).drop(columns="size")
    rules = tree_for(frame, frame.y)

    def check(node, rows):
        assert node.rows == len(rows)
        assert float(node.prediction.full.split()[1]) == pytest.approx(rows.y.mean(), rel=1e-3)
        for child in node.children:
            check(child, rows.query(child.condition.full.replace(" = ", " == ")))

    check(rules.root, frame)
    assert len(list(rules.root.descendants())) > 15
    assert f"Cut at depth 4; the whole tree has {rules.root.leaves} leaves." in svg_texts(rules)


def test_printed_equations_give_the_predictions():
    frame = related(400)[["x", "z"]] * [1000, 0.01] + [5000, -3]
    y = 7e4 + 3 * frame.x - 9e4 * frame.z + RANDOM.normal(size=400)
    predictor = Predictor("guide-stepwise").fit(frame.assign(y=y), "y")
    equation = " ".join(term.full for term in explain(predictor, "y").root.equation)
    computed = frame.eval(equation.removeprefix("y = ").replace(" (", " * ("))
    assert np.abs(computed - predictor.predict(frame)).max() < 0.005 * y.std()


def test_surrogates_point_the_way_of_their_split():
    frame = with_gaps(pd.DataFrame({"age": AGE, "born": 2000 - AGE}), 0.1)
    frame["y"] = pd.Series(AGE < 40).where(FLAG != "A").astype("boolean")
    imputer = Imputer(method="iterative-cart", max_sweeps=2).fit(frame)
    left = explain(imputer, "y", sweep=1).root.children[0]
    assert {left.condition.full, re.sub(r" \(\d+%\)", "", left.surrogates[0].full)} in [
        {"age <= 39.5", "born > 1960.5"},
        {"born <= 1960.5", "age > 39.5"},
    ]
    assert "sweep 2 of 2" in explain(imputer, "y").text()


def test_names_and_levels_stay_text_and_long_lists_are_shortened():
    name, codes = "<script>&\x1b[31m", RANDOM.integers(40, size=600)
    frame = pd.DataFrame({name: [f"</text>\x00{code}" for code in codes]})
    rules = tree_for(frame, codes % 2 == 0)
    assert all(line.isprintable() for line in rules.text().splitlines())
    assert rules.text().count("</text>") == 40
    assert re.search(r"<script>&.* and \d+ more\)", " ".join(svg_texts(rules)))


def test_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    imputer = Imputer(method="guide-tree", exclude="z").fit(related(200))
    imputer.save("model")
    assert main(["explain", "model", "y", "--depth", "2", "--svg", "y.svg"]) == 0
    rules = explain(imputer, "y", depth=2)
    assert capsys.readouterr().out == rules.text() + "\n"
    assert (tmp_path / "y.svg").read_text(encoding="utf-8") == rules.svg()
    assert main(["explain", "model", "y", "--svg", "model"]) == 2
    for column, options, message in [
        ("sise", {}, "did you mean 'size'"),
        ("z", {}, "no model: excluded"),
        ("y", {"depth": 0}, "at least 1"),
        ("y", {"sweep": 2}, "not in 2"),
    ]:
        with pytest.raises(InputError, match=message):
            explain(imputer, column, **options)
