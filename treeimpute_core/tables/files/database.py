"""DuckDB, which finds separators and handles date formats. It is imported on first use."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect() -> "DuckDBPyConnection":
    """Open a connection, for one thread, to an empty database that never fetches an extension."""
    return _database().cursor()


@cache
def _database() -> "DuckDBPyConnection":
    import duckdb

    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "threads": 1,
        }
    )
