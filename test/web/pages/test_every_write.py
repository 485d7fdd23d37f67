"""Every write that a page can make stores what it showed or nothing, whatever the colleagues and the network do."""

import json
import re
from importlib.resources import files

import pytest
from playwright.sync_api import expect

from reqmgr.web.pages.actions import MOVES
from reqmgr.web.pages.listing import BULK_MOVES
from support.browser import axe_findings, notice, outcome, send_button, settle
from support.page_writes import PAGE_WRITES, Stage

PAGES = files("reqmgr.web.pages")
PREVIEW = re.compile(r"[?&]dry_run=")
WRITE = re.compile(r"[?&]plan=")
SENDERS = ("write.js", "unanswered.js", "create.js")

# Most templates name a write with a literal. These are the writes behind each other expression, by its template.
COMPUTED_NAMES = {
    ("writes.html", "write"): [],  # These are the macros themselves.
    ("form.html", "purpose"): ["assign", "edit", "clone", "resubmit"],
    ("list.html", "write"): ["bulk-priority", *(f"bulk-{status}" for status in BULK_MOVES)],
    ("request_base.html", "write"): [f"move-{status}" for status in MOVES if status != "assigned"],
}


def test_the_table_has_every_write_of_the_templates():
    found = set()
    for template in (PAGES / "templates").iterdir():
        text = template.read_text()
        assert template.name == "writes.html" or "data-write" not in text
        for name in re.findall(r"write_(?:dialog|form)\(\s*([^,]+),", text):
            literal = re.fullmatch(r'"([\w-]+)"', name)
            found.update([literal[1]] if literal else COMPUTED_NAMES[template.name, name])
    assert found == PAGE_WRITES.keys()


def test_no_script_writes_but_through_the_controller():
    scripts = {each.name: each.read_text() for each in (PAGES / "static").iterdir() if each.name.endswith(".js")}
    assert {name for name, text in scripts.items() if re.search(r"\bfetch\(", text)} == {"api.js"}
    # The controller sends dry runs itself, and writes through unanswered.js.
    # The page for a new request also uploads the examples' configurations, which can only add what is missing.
    senders = {name: len(re.findall(r"\bsend\(", text)) for name, text in scripts.items() if name != "api.js"}
    assert {name: count for name, count in senders.items() if count} == dict.fromkeys(SENDERS, 1)


def changes_in(reply):
    """Return a reply's changes, without the moment and the random number that end a request's name."""
    return re.sub(r"_\d{6}_\d{6}_\d+", "", json.dumps(reply["changes"]))


def prepare(page, client, write):
    stage = Stage(page, client)
    scene = PAGE_WRITES[write](stage)
    settle(page)
    expect(send_button(page)).to_be_enabled()
    assert send_button(page).evaluate("button => button.form.dataset.write") == write
    return stage, scene


def hold_next(page, pattern, act):
    """Act, and return the first call that matches, which stays on its way until the test lets it go on."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)
    with page.expect_request(pattern):
        act()
    while not held:
        page.wait_for_timeout(10)
    return held[0]


def check_a_slow_preview(page):
    """Return the reply of a fresh preview. Until it is on screen, the button is not live."""
    button = send_button(page)
    preview = hold_next(page, PREVIEW, lambda: button.evaluate("each => each.form.dispatchEvent(new Event('input'))"))
    expect(button).to_be_disabled()
    response = preview.fetch()
    preview.fulfill(response=response)
    expect(button).to_be_enabled()
    return response.json()


def check_a_slow_and_lost_reply(page, stage, scene):
    shown = check_a_slow_preview(page)
    button = send_button(page)
    form = button.locator("xpath=ancestor::form")
    sent = []
    page.on("request", lambda call: WRITE.search(call.url) and sent.append(call))

    write = hold_next(page, WRITE, button.click)
    assert shown["plan"] in write.request.url
    expect(form.get_by_role("status")).to_have_text("Saving…")
    expect(form.locator(":is(input, select, textarea):enabled")).to_have_count(0)
    # Neither pressing again nor cancelling does anything while the write is under way.
    button.dispatch_event("click")
    page.keyboard.press("Escape")
    for cancel in form.locator("[data-cancel]").all():
        cancel.dispatch_event("click")
    expect(button).to_be_visible()

    reply = write.fetch().json()
    write.abort()
    assert changes_in(reply) == changes_in(shown)
    assert scene.is_done()
    stored = stage.stored()
    expect(outcome(page)).to_contain_text("It may have been saved")
    expect(form.locator(":is(input, select, textarea):enabled")).to_have_count(0)

    # The reply to the repeat is lost too, and its reader loads the page again.
    repeat = hold_next(page, WRITE, button.click)
    assert repeat.fetch().json() == reply
    repeat.abort()
    expect(outcome(page)).to_contain_text("It may have been saved")
    page.once("dialog", lambda question: question.accept())
    page.reload()
    with page.expect_navigation():
        page.locator("#unanswered").get_by_role("button", name="Send it again").click()
    expect(notice(page)).not_to_be_empty()
    expect(page.locator("#unanswered")).to_be_hidden()
    assert (len(sent), stage.stored()) == (3, stored)


def check_its_dialog_on_small_screens(page):
    dialog = page.locator("dialog[open]")
    if not dialog.count():
        return
    assert axe_findings(page, "dialog[open]") == []
    for width, height in ((844, 390), (400, 800)):
        page.set_viewport_size({"width": width, "height": height})
        expect(send_button(page)).to_be_in_viewport(ratio=1)
        assert dialog.evaluate("it => it.scrollWidth <= it.clientWidth")


def check_a_change_after_the_preview(page, stage, scene):
    scene.interfere()
    stored = stage.stored()
    with page.expect_response(WRITE) as refused:
        send_button(page).click()
    assert refused.value.status == 412
    expect(outcome(page)).to_contain_text("Nothing was saved")
    assert stage.stored() == stored


@pytest.mark.parametrize("write", sorted(PAGE_WRITES))
def test_what_is_stored_is_what_was_shown_or_nothing(page, client, write):
    check_a_slow_and_lost_reply(page, *prepare(page, client, write))
    check_a_change_after_the_preview(page, *prepare(page, client, write))
    check_its_dialog_on_small_screens(page)
