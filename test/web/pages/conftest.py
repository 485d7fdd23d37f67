import pytest

from support.browser import chromium, visit


# Playwright holds the thread's event loop while it runs, so it is not kept for other modules' tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser, server):
    with visit(browser, server) as opened:
        yield opened
