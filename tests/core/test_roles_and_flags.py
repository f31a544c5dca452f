"""Which columns are filled, what is said about the others, and flags."""

import numpy as np
import pandas as pd
import pytest

from tests.tables import assert_same, related
from treeimpute_core import GapsLeftWarning, Imputer, InputError, impute

ROWS = np.arange(200)
SCATTERED = pd.Series(np.random.default_rng(0).permutation(10**5)[:200], dtype="Int64")
IDENTIFIERS = {
    "comment": pd.Series([f"note {i}" for i in ROWS]),
    "line": pd.Series(ROWS + 1000.0),
    "serial": pd.Series(ROWS + 2**62, dtype="Int64"),
    **dict.fromkeys(["customer_id", "NEWID", "orderNo", "ID number", "uuid"], SCATTERED),
    "account_code": SCATTERED + 10**16,
}


@pytest.mark.parametrize("name", IDENTIFIERS)
def test_an_identifier_is_left_and_reported(name, frame):
    frame[name] = IDENTIFIERS[name].reindex(ROWS[5:])
    with pytest.warns(GapsLeftWarning, match=rf"5 in '{name}' \(an identifier"):
        filled = impute(frame, trees=3)
    assert filled[name].equals(frame[name])
    assert_same(filled.drop(columns=name), impute(frame.drop(columns=name), trees=3))


@pytest.mark.parametrize("name", ["income", "amount_paid", "bid", "highBid", "covid", "uric acid"])
def test_distinct_amounts_are_no_identifiers(name):
    assert impute(pd.DataFrame({name: SCATTERED.mask(ROWS < 5)}), trees=3)[name].notna().all()


def test_the_user_decides_kinds_and_roles(frame):
    frame["line"] = pd.Series(ROWS).mask(ROWS < 5)
    frame["code"] = frame.group.map({"north": 1, "south": 10, "west": 100})
    kinds = {"line": "numeric", "code": "categorical", "z": "identifier"}
    result = Imputer(kinds=kinds, exclude="group", fill="node-mean").run_once(frame)
    assert set(result.table.code) == {1, 10, 100}
    left = {c.name: (c.left, c.reason) for c in result.summary.columns if c.left}
    assert left == {
        "group": (frame.group.isna().sum(), "excluded"),
        "z": (frame.z.isna().sum(), "an identifier or free text"),
    }


def test_only_the_named_columns_are_filled(frame):
    filled = impute(frame, columns="y")
    assert filled.y.notna().all()
    assert_same(filled.drop(columns="y"), frame.drop(columns="y"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "guide-forrest"}, "did you mean 'guide-forest'"),
        ({"fill": "hotdeck"}, "did you mean 'hot-deck'"),
        ({"sed": 1}, "did you mean 'seed'"),
        ({"exclude": "grup"}, "did you mean 'group'"),
        ({"trees": 0}, "option trees = 0"),
        ({"kinds": {"group": "numeric"}}, "'group' cannot be numeric"),
    ],
)
def test_a_wrong_option_is_named(options, cause, frame):
    with pytest.raises(InputError, match=cause):
        impute(frame, **options)


def test_every_fillable_column_gets_a_flag(recipe, frame):
    frame = frame.assign(complete=1.5).rename_axis(columns="item")
    result = Imputer(flags=True, key="who", **recipe).run_once(frame.assign(who=ROWS))
    expected = [name + end for name in frame for end in ("", "_imputed")]
    pd.testing.assert_index_equal(result.table.columns, pd.Index([*expected, "who"], name="item"))
    for name, cells in frame.items():
        assert result.table[f"{name}_imputed"].equals(cells.isna())
        assert result.flags[name].equals(cells.isna())
        assert result.summary[name].filled == cells.isna().sum()


def test_fills_of_an_earlier_run_are_kept_but_never_donated(recipe):
    earlier, lost = ROWS < 100, ROWS >= 180
    frame = related(200).assign(y=lambda f: f.y.mask(earlier, 1000).mask(lost), y_imputed=earlier)
    filled = impute(frame, **recipe)
    assert (filled.y[earlier] == 1000).all()
    assert filled.y[lost].max() < 20
    assert filled.y_imputed.tolist() == list(earlier | lost)


def test_a_second_run_changes_nothing(frame):
    first = impute(frame, flags=True)
    assert_same(impute(first, flags=True), first)


def test_a_flag_never_replaces_data(frame):
    with pytest.raises(InputError, match="'y_imputed' exists"):
        impute(frame.assign(y_imputed=2.5), flags=True)


def test_a_nearly_empty_column_of_whole_amounts_is_no_identifier():
    amounts = pd.Series(np.random.default_rng(0).permutation(900)[:40], dtype="Int64")
    assert impute(pd.DataFrame({"amount": amounts.reindex(range(1000))})).amount.notna().all()
