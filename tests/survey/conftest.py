import pytest

from tests.survey.people import people
from treeimpute_core import Imputer


@pytest.fixture
def survey():
    return people(600)


@pytest.fixture
def reloaded(tmp_path):
    """Fit an imputer, save it, and return what loads."""

    def fit(table, **options):
        Imputer(**options).fit(table).save(tmp_path / "model.treeimpute")
        return Imputer.load(tmp_path / "model.treeimpute")

    return fit
