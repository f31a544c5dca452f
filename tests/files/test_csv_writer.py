from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from treeimpute_core.errors import InputError
from treeimpute_core.tables.files.formats import write_table


@pytest.mark.parametrize(
    ("observed", "fill", "written"),
    [
        ("007", "012", "012"),
        ("1.50", 2.0, "2.00"),
        ("1.50", 2.125, "2.125"),
        ("1.50", 1e-9, "1e-9"),
        ("1.50", 1.5e-9, "1.5e-9"),
        ("3.0", 40, "40.0"),
        ("1,5", -0.25, "-0,25"),
        ("1.234,50", 7654321.5, "7.654.321,50"),
        ("$1.50", -3.0, "-$3.00"),
        ("12 %", 7, "7 %"),
        ("TRUE", False, "FALSE"),
        ("True", False, "False"),
        ("2024-01-31", date(2025, 3, 4), "2025-03-04"),
        ("31.01.2024", date(2025, 3, 4), "04.03.2025"),
        ("1/31/2024", date(2025, 3, 4), "3/4/2025"),
        ("31 Jan 2024", date(2025, 3, 4), "04 Mar 2025"),
        ("1/31/2024 1:05 PM", datetime(2025, 3, 4, 9, 7), "3/4/2025 9:07 AM"),
        ("2024-01-31 10:00:00.5", datetime(2025, 3, 4, 9, 0, 0, 250000), "2025-03-04 09:00:00.250"),
        ("2024-01-31T10:00+02:00", datetime(2025, 3, 4, 9, tzinfo=UTC), "2025-03-04T11:00+02:00"),
        ('"red"', "blue", '"blue"'),
        ("red", 'a;"b"', '"a;""b"""'),
        ("red", "NA", '"NA"'),
    ],
)
def test_a_fill_is_spelled_like_its_column(rewrite, observed, fill, written):
    before = f"x;k\n{observed};a\n;b\n"
    assert rewrite(before, {"x": fill}) == f"x;k\n{observed};a\n{written};b\n"


def test_an_empty_column_takes_any_type_in_the_files_style(rewrite):
    written = rewrite("a;b;c\n1,5;;\n", {"b": 2.5, "c": date(2024, 1, 2)})
    assert written == "a;b;c\n1,5;2,5;2024-01-02\n"


def test_a_gap_that_is_left_keeps_its_spelling(rewrite):
    assert rewrite("a,b\nNA,n/a\n1,2\n", {"a": 5}) == "a,b\n5,n/a\n1,2\n"


def test_flags_and_changed_cells_are_written(load, tmp_path):
    source = load('"n","ok"\n"1",NA,\n"2",2,TRUE\n')
    table = pa.table({"": [1, 2], "n": [7, 2], "n_imputed": [True, False], "ok": [None, False]})
    write_table(tmp_path / "out.csv", table, source)
    written = (tmp_path / "out.csv").read_text()
    assert written == '"n","n_imputed","ok"\n"1",7,TRUE,\n"2",2,FALSE,FALSE\n'


def test_another_separator_quotes_the_cells_that_hold_it(rewrite):
    written = rewrite("a, b\tn\nx, y\t1,5\nz\t\n", {"n": 2.5}, name="in.tsv")
    assert written == '"a, b",n\n"x, y","1,5"\nz,"2,5"\n'


def test_a_fill_that_the_encoding_lacks_leaves_no_file(rewrite, tmp_path):
    with pytest.raises(InputError, match="cp1252"):
        rewrite("a,b\nx,1\n,2\n", {"a": "Łódź"}, encoding="cp1252")
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
