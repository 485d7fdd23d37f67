import pytest

from support.browser import Window, chromium


# Playwright holds the thread's event loop while it runs, so it is not kept for other modules' tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def window(browser, server):
    return Window(browser, server)


@pytest.fixture
def page(window):
    with window.tab() as opened:
        yield opened
