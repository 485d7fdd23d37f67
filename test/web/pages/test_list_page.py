"""The list in a browser."""

import uuid
from contextlib import contextmanager
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from reqmgr.service.core.writes import row_of
from support.browser import (
    axe_findings,
    field,
    follow,
    notice,
    press,
    preview,
    problems,
    row,
    send_button,
    sideways_overflow,
    submit,
    visit,
)
from support.examples import dqm_harvest, rereco
from support.in_process import advanced, created, running_service
from support.server import Server
from support.steps import approved, assigned


def renamed(row, name):
    old = row.summary.name
    return replace(
        row,
        summary=replace(row.summary, name=name, root=name, text=row.summary.text.replace(old.lower(), name)),
        record=row.record.replace(old.encode(), name.encode()),
        document=row.document.replace(old.encode(), name.encode()),
        keys={**row.keys, "name": [name], "family": [name]},
    )


@contextmanager
def crowded(tmp_path, count):
    """A server with many requests, of which every fourth is approved."""
    with running_service(tmp_path) as service:
        new = created(service, dqm_harvest())
        rows = [row_of(plan.after, None) for plan in (advanced(service, new, "assignment-approved"), new, new, new)]
        service.store.commit([renamed(rows[number % 4], f"many_{number:05}") for number in range(count)])
    with Server(tmp_path, "--dev-user", "ops", configs=()) as server:
        yield server


def names(page):
    return page.get_by_role("rowheader")


def test_ten_thousand_requests_are_searched_sorted_and_paged_through_the_url(browser, tmp_path):
    with crowded(tmp_path, 10_000) as server, visit(browser, server) as page:
        page.goto("requests")
        expect(names(page)).to_have_count(50)
        statuses = page.get_by_role("navigation", name="Statuses").get_by_role("link")
        expect(statuses).to_have_text(["All 10,000", "new 7,500", "assignment-approved 2,500"])
        assert (axe_findings(page), sideways_overflow(page)) == ([], [])

        follow(page, "assignment-approved")
        for first in ("many_00000", "many_09996"):
            page.get_by_role("link", name="Request", exact=True).click()
            expect(names(page).first).to_have_text(first)
        field(page, "Search").fill("MANY_01")
        press(page, "Search")
        expect(statuses).to_contain_text(["All 1,000", "new 750", "assignment-approved 250"])
        follow(page, "Next")
        expect(names(page).first).to_have_text("many_01796")
        query = {"text": "MANY_01", "status": "assignment-approved", "sort": "-name", "page": "2"}
        assert dict(parse_qsl(urlsplit(page.url).query, keep_blank_values=True)) == query

        page.goto(page.url.replace("page=2", "page=99"))
        expect(names(page).last).to_have_text("many_01000")
        names(page).last.get_by_role("link").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("many_01000")


@pytest.fixture
def campaign():
    return f"c{uuid.uuid4().hex}"


def act_on_all(page, campaign, verb):
    page.goto(f"?campaign={campaign}")
    field(page, "Select all on this page").check()
    press(page, verb)
    return page.get_by_role("dialog")


def test_several_are_approved_after_a_preview_that_names_the_one_refused(page, client, campaign):
    fresh = [client.create(rereco(Campaign=campaign)).name for _ in range(2)]
    running = assigned(client, rereco(Campaign=campaign))
    act_on_all(page, campaign, "Approve")
    expect(preview(page)).to_contain_text("2 of 3 requests would be accepted")
    expect(preview(page).get_by_role("listitem").first).to_contain_text(f"{running}refused it is assigned")
    assert client.names(campaign=campaign, status="new") == fresh

    submit(page, "Approve")
    expect(notice(page)).to_contain_text("Approved 2 of 3 requests.")
    expect(notice(page)).to_contain_text(running)
    assert client.names(campaign=campaign, status="assignment-approved") == fresh


@pytest.mark.parametrize(
    ("verb", "typed", "expected"),
    [
        ("Assign", {"Team": "red", "SiteWhitelist": "T2_XX_Beta"}, ("assigned", "red", 8000)),
        ("Reprioritise", {"RequestPriority": "99"}, ("assignment-approved", None, 99)),
        ("Reject", {}, ("rejected", None, 8000)),
    ],
)
def test_each_action_reaches_every_selected_request(page, client, campaign, verb, typed, expected):
    chosen = [approved(client, rereco(Campaign=campaign)) for _ in range(2)]
    dialog = act_on_all(page, campaign, verb)
    for label, text in typed.items():
        field(dialog, label).fill(text)
    submit(page, verb)
    expect(notice(page)).to_contain_text("2 of 2 requests")
    assert [(spec["status"], spec["team"], spec["priority"]) for spec in map(client.spec, chosen)] == [expected] * 2


def test_ticks_last_across_pages_and_all_matches_can_be_acted_on_by_keyboard(page, client, campaign):
    for _ in range(52):
        client.create(dqm_harvest(Campaign=campaign))
    page.goto(f"requests?campaign={campaign.upper()}")
    page.get_by_role("checkbox").nth(30).check()
    follow(page, "Next")
    page.get_by_role("checkbox").last.check()
    expect(page.get_by_text("2 selected, 1 not on this page")).to_be_visible()
    press(page, "Select all 52 matches")
    expect(page.get_by_text("52 selected, 50 not on this page")).to_be_visible()

    page.get_by_role("checkbox").last.uncheck()
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    submit(page, "Approve")
    expect(notice(page)).to_contain_text("Approved 51 of 51 requests.")
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(0)
    assert len(client.names(campaign=campaign, status="new")) == 1


def test_a_dialog_that_is_opened_again_never_offers_its_old_preview(page, client, campaign):
    for _ in range(2):
        client.create(rereco(Campaign=campaign))
    page.set_viewport_size({"width": 844, "height": 390})
    act_on_all(page, campaign, "Reject")
    expect(preview(page)).to_contain_text("2 of 2")
    expect(send_button(page)).to_be_in_viewport(ratio=1)
    assert page.get_by_role("group", name="Problems and preview").evaluate("it => it.scrollHeight <= it.clientHeight")
    press(page, "Cancel")
    page.get_by_role("checkbox").last.uncheck()
    page.route("**/bulk?*", lambda route: None)
    press(page, "Reject")
    expect(preview(page)).to_be_empty()
    expect(send_button(page)).to_be_disabled()


def test_a_status_without_matches_stays_in_sight_and_a_warning_keeps_its_request(page, client, campaign):
    name = approved(client, rereco(Campaign=campaign))
    page.goto(f"requests?campaign={campaign}&status=failed")
    expect(page.get_by_role("link", name="failed 0")).to_have_attribute("aria-current", "true")
    dialog = act_on_all(page, campaign, "Reprioritise")
    field(dialog, "RequestPriority").fill("100.5")
    submit(page, "Reprioritise")
    expect(notice(page)).to_contain_text(f"{name}: RequestPriority")


def test_more_changes_than_a_reply_lists_are_previewed_as_a_digest(browser, tmp_path):
    with crowded(tmp_path, 1002) as server, visit(browser, server) as page:
        server.client.set_status("many_00001", "rejected")
        page.goto("requests")
        field(page, "Select all on this page").check()
        press(page, "Select all 1,002 matches")
        expect(page.get_by_text("1,002 selected")).to_be_visible()
        press(page, "Reprioritise")
        field(page, "RequestPriority").fill("99.5")
        expect(preview(page)).to_contain_text("1,001 of 1,002 requests would be accepted")
        expect(row(preview(page), "RequestPriority").get_by_role("cell")).to_have_text(["1,001", "8,000", "99"])
        expect(preview(page).get_by_role("listitem")).to_contain_text(["many_00001"])
        expect(problems(page).locator("li")).to_contain_text(["1,001 requests, such as many_"])
        assert axe_findings(page, "dialog[open]") == []


def test_the_undo_of_a_bulk_change_names_the_request_in_which_it_is_refused(page, client, campaign):
    kept, ended = (approved(client, rereco(Campaign=campaign)) for _ in range(2))
    field(act_on_all(page, campaign, "Reprioritise"), "RequestPriority").fill("99")
    submit(page, "Reprioritise")
    expect(notice(page)).to_contain_text("RequestPriority in 2 requests: 8,000 → 99")
    client.set_status(ended, "rejected")
    notice(page).get_by_role("button", name="Undo").click()
    expect(preview(page).get_by_role("listitem").first).to_contain_text(f"{ended}refused")
    page.get_by_role("dialog").get_by_role("button", name="Undo").click()
    expect(notice(page)).to_contain_text("Undone 1 of 2 requests.")
    expect(notice(page)).to_contain_text(ended)
    assert [client.spec(name)["priority"] for name in (kept, ended)] == [8000, 99]
