import numpy as np
import pandas as pd
import pytest

from tests.tables import assert_same
from treeimpute_core import Imputer, InputError, impute

ONE_LEAF = {"method": "mean-mode", "fill": "hot-deck"}
START = pd.Timestamp("2024-03-30")
TIMES = {
    "numbers": lambda k: k / 7,
    "timestamps": lambda k: START + pd.to_timedelta(k, unit="s"),
    "zoned": lambda k: (
        (START + pd.to_timedelta(k, unit="min")).tz_localize("UTC").tz_convert("CET")
    ),
    "dates": lambda k: (START + pd.to_timedelta(k, unit="D")).date,
}


@pytest.fixture
def visits(rng):
    """Two wards that differ in `y`, visited in turn at random. A third of `y` is missing."""
    ward = rng.integers(2, size=600)
    y = pd.Series(100 * ward + rng.random(600)).mask(rng.random(600) < 1 / 3)
    return pd.DataFrame({"visit_id": rng.permutation(600), "ward": ward.astype(str), "y": y})


def test_the_donor_is_the_nearest_in_the_leaf(visits, tree_method):
    """The order column passes for an identifier, so it is read but predicts nothing."""
    options = {"row_share": 1} if tree_method == "guide-forest" else {}
    filled = impute(visits, method=tree_method, fill="hot-deck", nearest_by="visit_id", **options)
    donors = visits.dropna()
    for row in filled[visits.y.isna()].itertuples():
        same_ward = donors[donors.ward == row.ward]
        apart = (same_ward.visit_id - row.visit_id).abs()
        assert row.y in same_ward.y[apart == apart.min()].tolist()


@pytest.mark.parametrize("as_time", TIMES.values(), ids=TIMES)
def test_every_kind_of_time(as_time, rng):
    k = rng.permutation(np.arange(90) ** 2)
    frame = pd.DataFrame({"when": as_time(k), "y": np.where(k % 3 == 1, np.nan, k / 2)})
    seen = k[k % 3 != 1]
    nearest = seen[np.abs(k[:, None] - seen).argmin(axis=1)]
    assert impute(frame, **ONE_LEAF, nearest_by="when").y.tolist() == (nearest / 2).tolist()


@pytest.mark.parametrize("units", [{"east": 1, "north": 1}, {"east": 50, "north": 0.5}])
def test_places_are_compared_in_their_units(units, rng):
    frame = pd.DataFrame(rng.random((900, 3)), columns=["east", "north", "y"])
    frame.loc[600:, "y"] = np.nan
    places = (frame[[*units]] / pd.Series(units)).to_numpy()
    nearest = np.square(places[600:, None] - places[:600]).sum(axis=2).argmin(axis=1)
    filled = impute(frame, **ONE_LEAF, nearest_by=[*units], units=units)
    assert filled.y[600:].tolist() == frame.y[nearest].tolist()


@pytest.mark.parametrize(("day", "expected"), [(86_400, "same place"), (864, "same day")])
def test_the_unit_of_a_date_is_in_seconds(day, expected):
    when = pd.to_datetime(["2024-01-01", "2024-01-03", "2024-01-01"])
    frame = pd.DataFrame({"when": when, "km": [0, 0, 3], "y": [None, "same place", "same day"]})
    filled = impute(frame, **ONE_LEAF, nearest_by=["when", "km"], units={"when": day, "km": 1})
    assert filled.y[0] == expected


def test_ties_are_shared_by_weight_and_repeat_exactly():
    donors = pd.DataFrame({"day": [4, 4, 6, 9], "y": [*"abcd"], "w": [1, 1, 2, 50]})
    imputer = Imputer(**ONE_LEAF, nearest_by="day", weight="w", key="id")
    imputer.fit(donors.assign(id=-1 - donors.index))
    batch = pd.DataFrame({"id": range(3000), "day": 5, "y": None})
    filled = imputer.transform(batch)
    shares = filled.y.value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"a": 0.25, "b": 0.25, "c": 0.5}, abs=0.03)
    assert_same(imputer.transform(batch[::-7]), filled[::-7])


def test_gaps_in_the_order_column():
    """A donor without a time is the last resort, and a recipient without one draws at random."""
    donors = pd.DataFrame({"day": [1, 900, None], "y": ["early", "late", "undated"]})
    imputer = Imputer(**ONE_LEAF, nearest_by="day", exclude="day").fit(donors)
    result = imputer.run(pd.DataFrame({"day": [400, 500, *[None] * 300], "y": None}))
    assert result.table.y[:2].tolist() == ["early", "late"]
    assert result.table.y[2:].value_counts().between(70, 130).tolist() == [True] * 3
    assert result.summary["y"].notes == [
        "300 recipients lack 'day', so it did not choose their donor"
    ]


def test_an_order_column_is_itself_filled(visits, method, rng):
    frame = visits.assign(hour=pd.Series(rng.random(600)).mask(rng.random(600) < 0.2))
    assert impute(frame, method=method, fill="hot-deck", nearest_by="hour").notna().all(axis=None)


@pytest.mark.parametrize("fill", ["hot-deck", "random-draw"])
def test_donor_keys_name_the_row_that_gave_the_value(visits, method, fill, tmp_path):
    Imputer(method=method, fill=fill, key="visit_id", donor_keys=True).fit(visits).save(
        tmp_path / "model"
    )
    filled, lost = Imputer.load(tmp_path / "model").transform(visits), visits.y.isna()
    assert filled.y_donor.notna().tolist() == lost.tolist()
    assert visits.set_index("visit_id").y[filled.y_donor[lost]].tolist() == filled.y[lost].tolist()


def test_the_summary_counts_recipients_outside_the_donors_times(method):
    frame = pd.DataFrame({"when": TIMES["timestamps"](np.arange(60)), "y": np.arange(60) / 7})
    imputer = Imputer(method=method, fill="hot-deck", nearest_by="when").fit(frame[5:53])
    batch = frame.assign(y=np.nan)
    assert imputer.run(batch[5:53]).summary["y"].notes == []
    assert imputer.run(batch).summary["y"].notes == [
        "12 recipients lie outside the donors' range of 'when'"
    ]


def test_a_place_given_as_a_level_is_the_same_or_not():
    frame = pd.DataFrame({"town": [*"ababc"], "y": [1.5, 2.5, None, None, None]})
    result = Imputer(**ONE_LEAF, nearest_by="town").run_once(frame)
    assert result.table.y[2:4].tolist() == [1.5, 2.5]
    assert result.summary["y"].notes == ["1 recipients share their 'town' with no donor"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nearest_by": "wart"}, "ward"),
        ({"nearest_by": "ward", "units": {"y": 1}}, "not in nearest_by"),
        ({"nearest_by": "ward", "units": {"ward": 2}}, "only equal or not"),
        ({"nearest_by": "y", "units": {"y": 0}}, "greater than 0"),
        ({"nearest_by": "y", "units": {"y": np.inf}}, "finite"),
        ({"nearest_by": "stamp"}, "convert it to dates or numbers"),
    ],
)
def test_distances_that_mean_nothing_are_refused(visits, options, message):
    frame = visits.assign(stamp=TIMES["timestamps"](np.arange(600)).astype(str))
    with pytest.raises(InputError, match=message):
        impute(frame, **ONE_LEAF, **options)
