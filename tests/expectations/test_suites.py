"""The classes in a user's own project, and their pages."""

from html.parser import HTMLParser

import great_expectations as gx
import pytest

import treeimpute_expectations as te
from treeimpute_core import InputError

MARKUP = '<blink onclick="x">$column & co</blink>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_stored_checkpoint_judges_each_batch_afresh(holed, truth, tmp_path):
    holed, truth = (table.rename(columns={"income": MARKUP}) for table in (holed, truth))
    expectations = [
        te.ExpectImputedVarianceToBeKept(column=MARKUP, min_ratio=0.7),
        te.ExpectImputedDistributionToMatchComparableRows(column=MARKUP, tolerance=0.3),
        te.ExpectImputedCategorySharesToMatchComparableRows(column="tenure", exclude=[MARKUP]),
        te.ExpectObservedCellsToBeUnchanged(column="age"),
        te.ExpectGapsToBeFilledOrExplained(column="age"),
    ]
    context = gx.get_context(mode="file", project_root_dir=tmp_path)
    asset = context.data_sources.add_pandas("source").add_dataframe_asset("asset")
    definition = gx.ValidationDefinition(
        name="definition",
        data=asset.add_batch_definition_whole_dataframe("batch"),
        suite=context.suites.add(gx.ExpectationSuite("suite", expectations)),
    )
    definitions = [context.validation_definitions.add(definition)]
    context.checkpoints.add(gx.Checkpoint(name="nightly", validation_definitions=definitions))

    reloaded = gx.get_context(mode="file", project_root_dir=tmp_path)
    assert reloaded.suites.get("suite").expectations == expectations
    bad = holed.fillna({MARKUP: 1.0, "tenure": "own"}).assign(age=holed["age"][1:])
    for imputed, n_passed in [(truth, 5), (bad, 0)]:
        batch = {"dataframe": te.batch_of(holed, imputed)}
        (run,) = reloaded.checkpoints.get("nightly").run(batch).run_results.values()
        assert run.statistics["evaluated_expectations"] == 5
        assert run.statistics["successful_expectations"] == n_passed
        assert all("observed_value" in result.result for result in run.results)


def test_data_docs_explain_a_failure_and_keep_markup_as_text(holed, tmp_path):
    level = "<marquee>rent</marquee>"
    holed = holed.rename(columns={"income": MARKUP}).replace({"rent": level})
    filled = holed.fillna({MARKUP: 1.0, "tenure": "own"})
    verdict = te.validate(holed, filled, docs_dir=tmp_path / "docs")

    assert verdict.failed_columns == [MARKUP, "tenure"]
    assert verdict.docs_index.is_file()
    for path in tmp_path.rglob("*.html"):
        assert not {"blink", "marquee"} & Page(path).tags
    (results,) = (tmp_path / "docs" / "validations").rglob("*.html")
    text = Page(results).text
    for words in (f"The fills of {MARKUP} must", level, "The variance was suppressed", "0.8"):
        assert words in text
    assert "&lt;" not in text
    assert "$$column" not in text


def test_data_docs_replace_their_own_site_and_no_other(holed, truth, tmp_path):
    for _ in range(2):
        te.validate(holed[:20], truth[:20], docs_dir=tmp_path / "ours")
    (results,) = (tmp_path / "ours" / "validations").rglob("*.html")
    assert "inconclusive" in Page(results).text

    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="holds another site"):
        te.validate(holed, truth, docs_dir=tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"
