import pyarrow as pa
import pytest

from treeimpute_core.tables.files.formats import read_table, write_table
from treeimpute_core.tables.files.options import FileOptions


@pytest.fixture
def load(tmp_path):
    """Save text or bytes as a file and read it."""

    def load(content, name="in.csv", kinds=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, FileOptions(**options), kinds)

    return load


@pytest.fixture
def read(load):
    """Return a file's columns as lists."""
    return lambda content, **options: load(content, **options).table.to_pydict()


@pytest.fixture
def rewrite(load, tmp_path):
    """Fill each named column's gaps with one value, and return the text that is written."""

    def rewrite(content, fills, out="out.csv", **options):
        source = load(content, **options)
        table = source.table
        for name, fill in fills.items():
            values = [fill if value is None else value for value in table[name].to_pylist()]
            kind = None if pa.types.is_null(table[name].type) else table[name].type
            table = table.set_column(table.column_names.index(name), name, pa.array(values, kind))
        write_table(tmp_path / out, table, source)
        return (tmp_path / out).read_bytes().decode(options.get("encoding", "utf-8"))

    return rewrite
