import pytest

from tests.tables import quick, recipes, related, with_gaps
from treeimpute_core.cli.main import main


@pytest.fixture(params=recipes())
def recipe(request):
    """The options of each method with each fill."""
    return quick(request.param)


@pytest.fixture
def frame():
    return with_gaps(related(200))


@pytest.fixture
def folder(tmp_path, monkeypatch, frame):
    """The current folder, with `frame` as in.parquet and in.csv."""
    monkeypatch.chdir(tmp_path)
    frame.to_parquet("in.parquet")
    frame.to_csv("in.csv", index=False)
    return tmp_path


@pytest.fixture
def command(folder, capsys):
    """Run a command line; return its exit code, output and error output."""
    return lambda line: (main(line.split()), *capsys.readouterr())
