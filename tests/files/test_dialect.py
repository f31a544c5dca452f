import csv
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from treeimpute_core.errors import InputError
from treeimpute_core.tables.files.options import MAX_COLUMNS, FileOptions
from treeimpute_core.tables.files.rows import MAX_ROW_BYTES

CLEAN = 'town,size,rain\n"Bonn, Rhein",3,1.5\nKöln,,2.25\nUlm,5,\n'
EXPECTED = {"town": ["Bonn, Rhein", "Köln", "Ulm"], "size": [3, None, 5], "rain": [1.5, 2.25, None]}
GERMAN = "town;size;rain\nBonn, Rhein;3;1,5\nKöln;;2,25\nUlm;5;\n"
SAME_WHEN_WRITTEN = {
    "clean": CLEAN,
    "semicolons": GERMAN,
    "tabs": GERMAN.replace(";", "\t"),
    "pipes": GERMAN.replace(";", "|"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Rainfall\n\n" + CLEAN,
    "spreadsheet title": "Rainfall, by town;;\n;;\n" + GERMAN,
    "title over semicolons": "Rainfall, by town\n\n" + GERMAN,
    "excel hint": "sep=;\n" + GERMAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("rain,", "rain"),
    "padded": 'town , size,rain\n"Bonn, Rhein" , 3 ,1.5\n Köln, , 2.25\nUlm ,5, \n',
    "all quoted": '"town","size","rain"\n"Bonn, Rhein","3","1.5"\n"Köln","","2.25"\n"Ulm","5",""\n',
}
TIDIED_WHEN_WRITTEN = {
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "blank lines": CLEAN.replace("Ulm", "\n  \nUlm") + "\n\n",
    "space before a quote": CLEAN.replace("3,1.5", '3, "1.5"'),
}
SAVED = SAME_WHEN_WRITTEN | TIDIED_WHEN_WRITTEN


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, form):
    assert read(SAVED[form]) == EXPECTED


@pytest.mark.parametrize("form", SAME_WHEN_WRITTEN)
def test_an_unchanged_table_comes_back_byte_for_byte(rewrite, form):
    assert rewrite(SAVED[form], {}) == SAVED[form]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for_and_then_kept(read, rewrite, encoding):
    content = CLEAN.encode(encoding)
    with pytest.raises(InputError, match="set encoding"):
        read(content)
    assert read(content, encoding=encoding) == EXPECTED
    assert rewrite(content, {}, encoding=encoding) == CLEAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\ufeff\n \n", "is empty"),
        ("a,b,a\n1,2,3\n", "2 columns are named 'a'"),
        ("a,b\n1,2\n3\n", "data row 2 has 1 cell"),
        ("a,b\n1,2\n \n3,4,5\n", "data row 2 has 3 cell"),
        ("a,b\n1,2,3\n4,5,6\n", "data row 1 has 3 cell"),
        ('a,b\n1,"x\n2,y\n3,z\n', "data row 1 has a stray quote"),
        ("a,,c\n1,2,3\n", "column 2 has no name"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "looks like a row of data"),
        ("Exported by,Jo\n" + CLEAN, "skip_rows"),
        ("Exported by,Jo,\n" + CLEAN, "skip_rows"),
        ("town,size\nBonn,3\nUlm,5\nTotal,8\n", "holds totals"),
        ("id,size\n1,3\n2,5\nTotal,8\n", "row of totals"),
        ("price, net;count\n1,5;2\n2,5;3\n", "set separator"),
    ],
)
def test_a_broken_file_is_refused_in_one_line(read, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(content)
    assert "in.csv" in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_options_settle_the_header_and_the_separator(read):
    assert read("Exported by,Jo\n" + CLEAN, skip_rows=1) == EXPECTED
    assert read("400.5,401.5\n1,2\n", skip_rows=0) == {"400.5": [1], "401.5": [2]}
    assert read("a:b\n1:2\n", separator=":") == {"a": [1], "b": [2]}
    assert read("a,b\tc\n1,x\t2\n", separator="tab") == {"a,b": ["1,x"], "c": [2]}


@pytest.mark.parametrize("options", [{"separator": ";;"}, {"encoding": "klingon"}, {"sep": ";"}])
def test_a_wrong_option_is_refused(options):
    with pytest.raises(ValidationError):
        FileOptions(**options)


def test_years_and_positions_are_names(read):
    assert list(read("land,2019,2020\nx,1,2\n")) == ["land", "2019", "2020"]
    assert list(read("0,1,2\n5,6,7\n")) == ["0", "1", "2"]


def test_a_header_alone_is_an_empty_table(read):
    assert read("a,b") == {"a": [], "b": []}


def test_one_column_is_not_a_title_and_is_not_split(read):
    assert read('x\n1\n""\n3\n') == {"x": [1, None, 3]}
    assert read('name\nAnn\n"Lee, Bo"\nCy\n') == {"name": ["Ann", "Lee, Bo", "Cy"]}
    assert read("tags\na|b\nc\nd\n") == {"tags": ["a|b", "c", "d"]}


@pytest.mark.parametrize("content", ["a,b\n1,2\n,\n3,4\n", "a\n1\n\n3\n"])
def test_an_empty_row_amid_the_data_is_neither_invented_nor_lost(read, content):
    with pytest.raises(InputError, match="data row 2 is empty; set empty_rows"):
        read(content)
    assert read(content, empty_rows="keep")["a"] == [1, None, 3]
    assert read(content, empty_rows="drop")["a"] == [1, 3]


def test_empty_rows_below_the_data_are_reported_and_stay_empty(rewrite):
    with pytest.warns(UserWarning, match="2 empty row"):
        assert rewrite("a,b\n1,\n3,4\n,\n,\n", {"b": 9}) == "a,b\n1,9\n3,4\n,\n,\n"


def test_a_row_of_gap_words_is_a_record(read):
    assert read("a,b\n1,2\nNA,NA\n3,4\n")["a"] == [1, None, 3]


def test_quotes_inside_bare_cells_are_text(read, rewrite):
    content = 'part\tn\n5" pipe\t1\n"Big" one\t2\n'
    assert read(content, name="in.tsv")["part"] == ['5" pipe', '"Big" one']
    assert rewrite(content, {}, name="in.tsv", out="out.tsv") == content


def test_limits_are_named(read):
    with pytest.raises(InputError, match="20,000 columns"):
        read(",".join(f"c{index}" for index in range(MAX_COLUMNS + 1)))
    with pytest.raises(InputError, match="longer than 16 MB"):
        read("a,b\n1,2\n3," + "x" * (2 * MAX_ROW_BYTES + 1) + "\n")


@settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    rows=st.lists(
        st.lists(st.text(',;\t|" \r\né\\', max_size=5).map("x{}y".format), min_size=3, max_size=3),
        min_size=1,
        max_size=5,
    ),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_is_read_and_written_back(
    read, rewrite, rows, separator, quoting
):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, quoting=quoting).writerows([["a", "b", "c"], *rows])
    columns = read(buffer.getvalue())
    assert [list(row) for row in zip(*columns.values(), strict=True)] == rows
    assert rewrite(buffer.getvalue(), {}) == buffer.getvalue()


@pytest.mark.parametrize("shift", ["a", "ab"])
@pytest.mark.parametrize("line_break", ["\r\n", "\n"])
def test_quoted_line_breaks_survive_the_end_of_arrows_first_megabyte(read, line_break, shift):
    cells = [shift, *[f"x{line_break * 1000}x"] * 1100]
    assert read("a,b\n" + "".join(f'"{cell}",1\n' for cell in cells))["a"] == cells
