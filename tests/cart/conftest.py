import pytest

from tests.tables import related, with_gaps
from treeimpute_core.engine.registry import installed
from treeimpute_core.plugin_api import hookimpl


@pytest.fixture
def frame():
    return with_gaps(related(300))


@pytest.fixture
def register():
    """Register a stranger's plugin class through the named hook, for one test."""

    def register(hook, plugin):
        hooks = type("Hooks", (), {hook: hookimpl(lambda self: [plugin])})
        installed().register(hooks(), "a-stranger")

    yield register
    installed.cache_clear()
