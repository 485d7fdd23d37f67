"""The overview, a campaign's page, and what the top of a request's page says."""

import re
import time

import pytest
import requests
from playwright.sync_api import expect

from reqmgr.service.campaigns.surveys import MOST_TALLIED_AT_ONCE
from support.attempts import BETA, failed, succeeded
from support.browser import field, follow, notice, press, preview, problems, row, submit
from support.campaigns import complete, incomplete, new_campaign, reaches, status, waiting
from support.couch import eventually
from support.examples import CONFIGS, rereco, step_chain
from support.families import AOD, DQM, TOP, call, claimed
from support.server import Server
from support.steps import assigned, tasks


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The overview shows every request, so these tests share a server with no others."""
    with Server(tmp_path_factory.mktemp("overview"), "--dev-user", "ops", configs=CONFIGS) as running:
        yield running


def item(page, name):
    return page.locator(".attention li").filter(has_text=name)


def figure(page, label):
    return page.locator(".figures > div").filter(has=page.get_by_text(label, exact=True)).locator("dd")


def test_each_family_on_the_overview_is_put_right_by_its_action(page, client):
    campaign = new_campaign(client)
    done = complete(client, campaign)
    short = incomplete(client, campaign)
    held = waiting(client, campaign)
    client.hold("request", held, "wait for the conditions")
    page.goto("")
    expect(page.locator(".campaigns li").filter(has_text=campaign)).to_contain_text("58%")
    expect(page.locator("#holds")).to_contain_text("wait for the conditions")

    press(page, f"Close out {done}")
    submit(page, "Close out")
    expect(notice(page)).to_contain_text("Closed out.")
    assert status(client, done) == "closed-out"
    expect(item(page, done)).to_have_count(0)

    press(page, f"Release {held}")
    expect(preview(page)).to_contain_text("wait for the conditions")
    submit(page, "Release")
    expect(notice(page)).to_contain_text("is released")
    expect(item(page, held).locator("code")).to_have_text(f"reqmgr agent --team {client.document(held)['Team']}")

    follow(page, f"Recover {short}")
    submit(page, "Recover and assign")
    expect(page.get_by_role("region", name="Progress")).to_contain_text("1 lumi is being recovered")


def test_the_released_addresses_of_the_list_still_give_it(page, client):
    campaign = new_campaign(client)
    name = waiting(client, campaign)
    page.goto(f"?campaign={campaign}&sort=-priority&page=1")
    expect(page.get_by_role("rowheader")).to_have_text([name])

    page.goto("")
    field(page, "Search").fill(campaign)
    press(page, "Search")
    expect(page.get_by_role("rowheader")).to_have_text([name])


def test_a_campaign_shows_what_its_jobs_have_done_and_cost(page, client):
    campaign = new_campaign(client)
    name = waiting(client, campaign)
    lease = claimed(client, name, lumis=4)
    two_hours = {"started": time.time() - 3 * 3600, "ended": time.time() - 3600, "cores": 1}
    records = [succeeded(1, task=task, **two_hours) for task in (TOP, AOD, DQM)]
    call(client, "POST", f"attempts/{name}?lease={lease}", [*records, failed(2, 50660, site=BETA, **two_hours)])

    page.goto(f"campaigns/{campaign}")
    expect(figure(page, "Done")).to_have_text("25%")
    expect(figure(page, "Core-hours used")).to_have_text("8")
    expect(figure(page, "Core-hours wasted")).to_have_text("2 25%")
    expect(page.get_by_role("img", name=re.compile("Done over time.* to 25% now, with the finish"))).to_be_visible()
    expect(row(page, "memory").get_by_role("cell")).to_have_text(["1", "2"])
    expect(row(page, BETA).get_by_role("cell")).to_have_text(["1", "memory 1", "2 of 2", "Hold"])

    press(page, f"Hold the site {BETA}")
    field(page, "Reason").fill("too little memory")
    submit(page, "Hold")
    expect(row(page, BETA)).to_contain_text("held")
    client.release("site", BETA)


def test_a_policy_is_previewed_and_switched_on_and_then_its_acts_are_listed(page, client):
    campaign = new_campaign(client)
    name = complete(client, campaign)
    page.goto(f"campaigns/{campaign}")
    press(page, "Switch on close out")
    expect(preview(page)).to_contain_text(name)
    submit(page, "Switch")
    expect(notice(page)).to_contain_text("The policy is changed.")
    reaches(client, name, "closed-out")
    page.reload()
    expect(page.locator("#policy .history li")).to_contain_text([f"Close out {name}"])


def test_a_large_campaign_is_counted_in_the_background_and_its_attention_comes_in_pages(server, page, client):
    campaign = new_campaign(client)
    names = [waiting(client, campaign) for _ in range(MOST_TALLIED_AT_ONCE + 1)]
    client.report_attempts(names[0], [failed(1, 50660, site=BETA)])
    eventually(lambda: BETA in requests.get(f"{server.url}/reqmgr2/campaigns/{campaign}").text, 60)

    page.goto(f"campaigns/{campaign}")
    expect(page.get_by_text(re.compile(r"Counted \d+ s ago"))).to_be_visible()
    follow(page, f"All {len(names)}")
    listed = page.locator(".attention .name").all_text_contents()
    while page.get_by_role("link", name="Next").count():
        follow(page, "Next")
        listed += page.locator(".attention .name").all_text_contents()
    assert listed == names


def test_a_change_is_undone_from_the_history(page, client):
    name = assigned(client, rereco(Memory=2000))
    client.update(name, {"Memory": 5000})
    page.goto(f"requests/{name}")
    press(page, f"Undo revision {client.spec(name)['revision']}")
    submit(page, "Undo")
    expect(page.locator(".history li").filter(has_text="undone")).to_contain_text("Edit")
    assert tasks(client, name)[TOP]["memory_mb"] == 2000


def test_a_failed_request_gives_its_reason(page, client):
    name = waiting(client, new_campaign(client))
    lease = client.claim(client.document(name)["Team"], "a1")["lease"]
    client.renew(name, lease, status="failed", note="the release is not installed")
    page.goto(f"requests/{name}")
    expect(page.locator(".message.bad")).to_contain_text("This request has failed: the release is not installed")


def test_the_pages_and_explain_give_the_cores_and_the_memory_that_jobs_get(server, page, client):
    body = step_chain(Multicore=8)
    body["Step1"]["Multicore"] = 2
    name = assigned(client, body)
    merge = next(task for task, each in tasks(client, name).items() if each["type"] == "Merge")

    page.goto(f"requests/{name}/tasks/Gen")
    expect(figure(page, "Cores")).to_contain_text("8")
    expect(row(page, "Multicore").first.get_by_role("cell").first).to_have_text("8")
    assert re.search(r"Multicore = 8\b", server.cli("explain", name, "Gen", "Multicore").stdout)

    asks_and_limit = "1,000 MB default; killed above 2,355.2 MB"
    page.goto(f"requests/{name}")
    expect(row(page, merge)).to_contain_text(asks_and_limit)
    page.goto(f"requests/{name}/tasks/{merge}")
    expect(figure(page, "Memory")).to_have_text(asks_and_limit)
    explained = server.cli("explain", name, merge, "Memory").stdout
    assert re.search(r"Memory = 1000\b.*MemoryLimit = 2355.2", explained, re.DOTALL)


def test_a_refused_close_out_speaks_of_its_own_box_and_a_reason_there_lifts_it(page, client):
    name = incomplete(client, new_campaign(client))
    page.goto(f"requests/{name}")
    press(page, "Close out")
    expect(problems(page)).to_contain_text("give a reason to accept it as it is")
    expect(problems(page)).not_to_contain_text("RequestStatus")
    field(page, "Reason to accept it as it is").fill("the lumi is corrupt")
    submit(page, "Close out")
    expect(notice(page)).to_contain_text("Closed out.")
    assert status(client, name) == "closed-out"
