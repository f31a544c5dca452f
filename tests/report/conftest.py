import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")  # or else Playwright's own
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Open a report. The test fails if the page asks for anything, or the browser complains."""
    incidents, contexts = [], []

    def visit(path, width=1200, **options):
        size = {"width": width, "height": 720}
        contexts.append(browser.new_context(viewport=size, offline=True, **options))
        page = contexts[-1].new_page()
        page.on("request", lambda r: r.url == path.as_uri() or incidents.append(r.url))
        page.on("console", lambda message: incidents.append(message.text))
        page.goto(path.as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert incidents == []
