import pandas as pd
import pytest

from treeimpute_core import Imputer
from treeimpute_core.errors import InputError
from treeimpute_core.jobs import apply_file, fit_file
from treeimpute_expectations import validate_files

METHOD = {"method": "mean-mode"}
PRICES = "kind\tprice\n" + "a\t1.003,50\nb\t2.000,25\n" * 5
DAYS = "kind,start,end\n" + "a,03/25/2024,03/26/2024\n" * 9
SURVEY = "wage,sex,language\n" + "10.5,Male,English\nNA,Female,French\n9.5,Male,NA\n" * 5
COUNTRIES = "size,country\n" + "1.5,DE\n,NA\n2.5,FR\n" * 5


@pytest.fixture
def apply(tmp_path):
    """Fit on text or a frame, fill a batch, and return the path of the output."""

    def apply(training, batch, out="out.parquet", **options):
        model, source = tmp_path / "model", tmp_path / "batch.csv"
        if isinstance(training, str):
            (tmp_path / "train.csv").write_text(training)
            fit_file(tmp_path / "train.csv", model, METHOD)
        else:
            Imputer(**METHOD).fit(training).save(model)
        source.write_text(batch)
        apply_file(model, source, tmp_path / out, options)
        return tmp_path / out

    return apply


def last_cell(path):
    return str(pd.read_parquet(path).iloc[-1, -1])


@pytest.mark.parametrize(
    ("training", "batch", "options", "expected"),
    [
        (PRICES, "kind\tprice\na\t1.250\n", {}, "1250.0"),
        (PRICES, "kind\tprice\na\t1,250\n", {}, "1.25"),
        (PRICES, "kind\tprice\na\t1.250\n", {"decimal": "."}, "1.25"),
        (PRICES, "kind,price\na,1.5\n", {}, "1.5"),
        (DAYS, "kind,start,end\na,,02/03/2024\n", {}, "2024-02-03"),
        (DAYS, "kind,start,end\na,,02/03/2024\n", {"date_format": "%d/%m/%Y"}, "2024-03-02"),
        (DAYS, "kind,start,end\na,,2024-03-02\n", {}, "2024-03-02"),
        (DAYS, "kind,start,end\na,,13/02/2024\n", {}, "2024-02-13"),
        (COUNTRIES, "size,country\nNA,NA\n", {}, "NA"),
        (SURVEY, "wage,sex,language\n1.5,Male,NA\n", {"missing": [""]}, "NA"),
    ],
)
def test_options_then_the_batch_then_training_decide(apply, training, batch, options, expected):
    assert last_cell(apply(training, batch, **options)) == expected


@pytest.mark.parametrize(
    ("training", "batch", "option"),
    [
        (PRICES, "kind,price\na,1.250\n", "decimal"),
        (DAYS, "kind,start,end\na,13/02/2024,02/03/2024\n", "date_format"),
        (COUNTRIES, "size,country\n,DE\n1.5,NULL\n", "missing"),
    ],
)
def test_doubt_that_training_cannot_settle_is_refused(apply, training, batch, option):
    with pytest.raises(InputError, match=f"set {option}"):
        apply(training, batch)


@pytest.mark.parametrize(
    ("separator", "cell"), [(";", "74,25"), (",", "03/25/2024"), (",", "2024-03-25T10:00+02:00")]
)
def test_an_empty_column_is_spelled_as_in_training(apply, separator, cell):
    header, row = f"kind{separator}value\n", f"a{separator}"
    out = apply(header + f"{row}{cell}\n" * 9, f"{header}{row}\n", "out.csv")
    assert out.read_text() == f"{header}{row}{cell}\n"


@pytest.mark.parametrize("rows", ["1.5,Male,NA", ",Male,English\n1.5,Male,NA", "1.5,NA,French"])
def test_a_word_that_was_a_gap_is_filled(apply, rows):
    filled = pd.read_parquet(apply(SURVEY, f"wage,sex,language\n{rows}\n"))
    assert set(filled["language"]) <= {"English", "French"}
    assert set(filled["sex"]) <= {"Male", "Female"}


def test_quoting_as_in_r_outweighs_training(apply):
    training = COUNTRIES + "1.5,DE\n" * 200
    assert last_cell(apply(training, '"size","country"\n1.5,NA\n')) == "DE"


def test_levels_settle_words_for_a_model_fitted_in_python(apply):
    frame = pd.DataFrame({"size": [1.5, 2.5] * 5, "land": ["Chad", "NA"] * 5})
    assert last_cell(apply(frame, "size,land\nNA,NA\n")) == "NA"
    assert last_cell(apply(frame, "size,land\nNULL,NULL\n")) in ("Chad", "NA")
    with pytest.raises(InputError, match="gap or a label"):
        apply(frame, "size,land\n,Chad\n1.5,NULL\n")


@pytest.mark.parametrize("out", ["out.csv", "out.tsv", "out.parquet"])
@pytest.mark.parametrize(
    ("training", "batch"),
    [
        (PRICES, "kind\tprice\na\t1.250\n\t1.500\n"),
        (DAYS, "kind,start,end\na,02/03/2024,02/03/2024\n,02/03/2024,02/03/2024\n"),
        (SURVEY, "wage,sex,language\n,Male,English\n10,Male,NA\n"),
    ],
)
def test_the_check_reads_a_batch_as_it_was_filled(apply, tmp_path, training, batch, out):
    verdict = validate_files(tmp_path / "batch.csv", apply(training, batch, out))
    assert verdict.success, verdict.describe()
