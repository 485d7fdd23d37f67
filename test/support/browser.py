"""Headless Chromium, and short ways to use our pages in it."""

import os
import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from support.server import missing

WIDTHS = (1280, 400)
_TIMEOUT_MS = 60_000
_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextmanager
def chromium():
    """The one on PATH, unless CHROMIUM names another."""
    found = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not found:
        missing("chromium on PATH, or its path in CHROMIUM")
    expect.set_options(timeout=_TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found, args=_FLAGS)
        yield browser
        browser.close()


class Window:
    """Opening one takes longer than most tests do, so tests share it and each opens a tab."""

    def __init__(self, browser, server, **options):
        size = {"width": WIDTHS[0], "height": 800}
        self.context = browser.new_context(base_url=f"{server.url}/reqmgr2/", viewport=size, **options)
        self.context.set_default_timeout(_TIMEOUT_MS)
        self._faults = faults = []
        self.context.on("weberror", lambda error: faults.append(error.error))
        self.context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        self.context.on("request", lambda call: call.url.startswith(server.url) or faults.append(call.url))

    @contextmanager
    def tab(self):
        """With no cookies. A script error, a breach of the policy or a call to another host fails the test."""
        self._faults.clear()
        self.context.clear_cookies()
        earlier = self.context.pages
        page = self.context.new_page()
        for each in earlier:
            each.close()
        yield page
        assert self._faults == []


@contextmanager
def visit(browser, server, **options):
    """A tab in a window of its own."""
    window = Window(browser, server, **options)
    with window.context, window.tab() as page:
        yield page


def field(page, label):
    return page.get_by_label(label, exact=True).filter(visible=True)


def follow(page, name, within=None):
    """A link, until the next page's scripts have run."""
    with page.expect_navigation():
        (within or page).get_by_role("link", name=name).first.click()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def submit(page, name):
    """Press a button, and give the write that it sent, as opposed to the dry runs before it."""
    with page.expect_request(lambda call: call.method != "GET" and "dry_run" not in call.url) as sent:
        press(page, name)
    return sent.value


def notice(page):
    return page.locator("#notice")


def problems(page):
    return page.locator("[data-problems]").filter(visible=True)


def outcome(page):
    return page.locator("[data-outcome]").filter(visible=True)


def preview(page):
    return page.get_by_role("group", name="Preview", exact=True)


def send_button(page):
    return page.locator("[data-send]").filter(visible=True).last


def row(within, task):
    """A task's row in the tables inside a page or a locator."""
    heading = getattr(within, "page", within).get_by_role("rowheader").get_by_text(task, exact=True)
    return within.get_by_role("row").filter(has=heading)


def settle(page):
    """Until no dry run is under way."""
    expect(page.locator('[aria-busy="true"]')).to_have_count(0)


def sideways_overflow(page):
    """The widths at which the page itself scrolls sideways."""
    overflowing = []
    for width in reversed(WIDTHS):
        page.set_viewport_size({"width": width, "height": 800})
        overflowing += [width] if page.evaluate("document.documentElement.scrollWidth") > width else []
    return overflowing


def axe_findings(page, within=None):
    """The serious faults of the page, or of the elements that the selector `within` finds."""
    found = Axe().run(page, context=within).response["violations"]
    return [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")]
