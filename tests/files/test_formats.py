import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from treeimpute_core.errors import InputError
from treeimpute_core.tables.files.formats import check_format, read_table, write_table

ENDINGS = ["parquet", "feather", "csv", "TSV", "csv.gz", "tsv.bz2", "csv.xz", "csv.zst"]
TABLE = pa.table(
    {
        "n": [2**62 + 1, None, -3],
        "x, y": [0.1 + 0.2, 1e300, None],
        "label": ['say "hi",\nthen\tgo', "NA", " padded "],
        "ok": [True, None, False],
        "day": [date(2024, 2, 29), None, date(9999, 12, 31)],
        "seen": pa.array([None, datetime(2024, 1, 2, 3, 4, 5, 6), datetime(2024, 1, 2)]),
    }
)


@pytest.mark.parametrize("first", ENDINGS)
@pytest.mark.parametrize("second", ENDINGS[:4])
def test_any_format_converts_to_any_other(tmp_path, first, second):
    write_table(tmp_path / f"a.{first}", TABLE)
    source = read_table(tmp_path / f"a.{first}")
    write_table(tmp_path / f"b.{second}", source.table, source)
    assert read_table(tmp_path / f"b.{second}").table.equals(TABLE)


@pytest.mark.parametrize("ending", ["parquet", "feather"])
def test_a_pandas_frame_comes_back_exactly(tmp_path, ending):
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical(["b", None, "a"], ["b", "unused", "a"], ordered=True),
            "count": pd.array([1, None, 3], "Int8"),
            "small": np.float32([1.5, np.nan, 2]),
            "seen": pd.date_range("2024-03-30", periods=3, tz="Europe/Berlin"),
            "price": [Decimal("1.50"), None, Decimal("2.25")],
            "blob": [b"\xff", None, b""],
        },
        index=pd.Index(["u", "u", "v"], name="who"),
    )
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=2)
    source = read_table(tmp_path / "in.parquet")
    write_table(tmp_path / f"out.{ending}", source.table.replace_schema_metadata(), source)
    assert read_table(tmp_path / f"out.{ending}").table.schema.equals(source.table.schema, True)
    pd.testing.assert_frame_equal(getattr(pd, f"read_{ending}")(tmp_path / f"out.{ending}"), frame)


@pytest.mark.parametrize("ending", ENDINGS[:3])
def test_text_as_polars_saves_it_is_written_in_any_format(tmp_path, ending):
    labels = pa.array(["a", None, "b, c"], pa.string_view())
    coded = pa.DictionaryArray.from_arrays(pa.array([0, None, 0]), labels[2:])
    table = pa.table({"x": labels, "y": coded, "n": [1, 2, 3]})
    write_table(tmp_path / f"out.{ending}", table)
    assert read_table(tmp_path / f"out.{ending}").table.to_pydict() == table.to_pydict()


def test_far_dates_from_spark_do_not_overflow(tmp_path):
    table = pa.table({"until": [datetime(9999, 12, 31), None]})
    pq.write_table(
        table, tmp_path / "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert read_table(tmp_path / "in.parquet").table.equals(table)


def test_arrow_types_are_written_as_plain_text(tmp_path):
    table = pa.table(
        {
            "level": pa.array(["a", None]).dictionary_encode(),
            "small": pa.array([0.1, float("nan")], pa.float32()),
            "price": [Decimal("1.50"), None],
            "seen": pa.array([datetime(2024, 1, 2), None], pa.timestamp("ns", "Europe/Berlin")),
            "nothing": pa.nulls(2),
        }
    )
    write_table(tmp_path / "out.csv", table)
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[1:] == ["a,0.1,1.50,2024-01-02 01:00:00+0100,", ",,,,"]
    with pytest.raises(InputError, match=r"column 'tags' .* write Parquet"):
        write_table(tmp_path / "out.csv", pa.table({"tags": [[1], [2]]}))
    assert (tmp_path / "out.csv").read_text().splitlines() == lines


@pytest.mark.parametrize("name", ["a*.csv", "a[b].csv", 'it\'s "x".csv', "a?.parquet", "k=1.csv"])
def test_file_names_are_literal(tmp_path, name):
    for decoy in ("ab.csv", "ab.parquet"):
        write_table(tmp_path / decoy, pa.table({"decoy": [1]}))
    write_table(tmp_path / name, TABLE)
    assert read_table(tmp_path / name).table.equals(TABLE)


@pytest.mark.parametrize("ending", ["parquet", "feather", "csv.gz", "csv.bz2", "csv.xz", "csv.zst"])
def test_a_truncated_file_is_refused(tmp_path, ending):
    path = tmp_path / f"in.{ending}"
    write_table(path, TABLE)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="damaged"):
        read_table(path)


def test_what_is_not_a_table_is_refused(tmp_path):
    (tmp_path / "empty.parquet").touch()
    (tmp_path / "folder.csv").mkdir()
    pq.write_table(pa.table([[1], [2]], names=["a", "a"]), tmp_path / "twice.parquet")
    for name, cause in {
        "absent.csv": "no such file",
        "folder.csv": "is a folder",
        "empty.parquet": "is empty",
        "twice.parquet": "2 columns are named 'a'",
    }.items():
        with pytest.raises(InputError, match=cause):
            read_table(tmp_path / name)


@pytest.mark.parametrize("name", ["a.xlsx", "a", "a.gz", "a.parquet.gz"])
def test_an_unknown_ending_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="cannot tell the format"):
        check_format(tmp_path / name)


def test_parquet_needs_no_duckdb(tmp_path):
    write_table(tmp_path / "in.parquet", TABLE)
    script = (
        "import sys, pathlib; from treeimpute_core.tables.files.formats import read_table;"
        "read_table(pathlib.Path(sys.argv[1])); sys.exit('duckdb' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "in.parquet"]).returncode == 0


def test_parquet_keeps_the_order_of_many_long_levels_also_unused_ones(tmp_path):
    levels = [f"a rather long label, number {number}" for number in range(9000, 0, -1)]
    codes = np.random.default_rng(0).integers(8000, size=20_000)
    frame = pd.DataFrame({"level": pd.Categorical.from_codes(codes, levels, ordered=True)})
    write_table(tmp_path / "out.parquet", pa.Table.from_pandas(frame))
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame)
