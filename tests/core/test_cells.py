import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from treeimpute_core import Imputer
from treeimpute_core.summary import Reason
from treeimpute_core.tables.cells import coded, gaps_in, plain


def dictionary(indices, levels, index_type="int8"):
    return pa.DictionaryArray.from_arrays(pa.array(indices, index_type), pa.array(levels))


COLUMNS = {
    "text": pa.array(["b", None, "a", "b"]),
    "unused level": dictionary([2, None, 0], ["a", "b", "c"]),
    "unsigned": dictionary([255, None, 0] * 100, list(map(str, range(256))), "uint8"),
    "slice": dictionary([1, None, 0, 1], ["a", "b"])[1:],
    "repeated level": dictionary([0, 1, 2], ["a", "b", "a"]),
    "null level": dictionary([0, 1], ["a", None]),
    "NaN level": dictionary([0, 1], [1.5, float("nan")]),
    "like chunks": pa.chunked_array([dictionary([0, None], ["a", "b"])] * 2),
    "unlike chunks": pa.chunked_array([dictionary([0, 1], [*x]) for x in ("ab", "ca")]),
    "no chunks": pa.chunked_array([], pa.dictionary(pa.int8(), pa.string())),
}


@pytest.mark.parametrize("cells", COLUMNS.values(), ids=COLUMNS)
def test_codes_and_distinct_levels_give_the_cells_back(cells):
    codes, levels = coded(cells)
    values = [None, *levels.to_pylist()]
    assert len(set(values)) == len(values)
    assert [values[code] for code in codes] == plain(cells).to_pylist()
    assert (gaps_in(cells) == (codes == 0)).all()


def test_integers_that_are_one_float_are_still_an_identifier():
    frame = pd.DataFrame({"serial": 2**62 + np.arange(50), "x": np.arange(50) % 3 / 2})
    assert Imputer(method="mean-mode").fit(frame).fitted.schema.unfilled == {
        "serial": Reason.IDENTIFIER
    }
