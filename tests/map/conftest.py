import pytest
from playwright.sync_api import expect, sync_playwright

from tests.deploy.tools import tool
from trackmatch.map.page import write_page

PATIENCE_MS = 120_000

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    chromium = tool("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A tab that must raise no script error and break no rule of its policy. It notes every request."""
    with browser.new_context(viewport={"width": 1100, "height": 600}, has_touch=True) as context:
        context.set_default_timeout(PATIENCE_MS)
        tab, errors = context.new_page(), []
        tab.requested = []
        tab.on("request", lambda request: tab.requested.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error.stack))
        tab.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        yield tab
        assert errors == []


@pytest.fixture
def open_file(page, tmp_path):
    def open_view(view):
        write_page(view, tmp_path / "map.html")
        page.goto((tmp_path / "map.html").as_uri())

    return open_view
