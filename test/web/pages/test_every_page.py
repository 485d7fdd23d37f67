"""Every page can be drawn for every kind of request, fits both widths, and passes axe-core."""

import html
import re
import uuid
from itertools import combinations

import pytest
import requests
from playwright.sync_api import expect

from reqmgr.web.pages.graph import HEIGHT, graph
from support.browser import axe_findings, field, press, preview, settle, sideways_overflow, visit
from support.examples import BY_TYPE, HARVESTED, task_chain
from support.in_process import created
from support.pages import pages_missing_from
from support.server import Server
from support.steps import advance, approved, assigned, tasks


def long_chain(links=12):
    """Every fourth task starts a new branch below Digi."""
    body = task_chain(TaskChain=links, RequestString="a-request-with-a-name-as-long-as-real-ones-have-" + "x" * 25)
    for number in range(4, links + 1):
        source = {"InputTask": f"ReconstructionOfEverything{number - 1}", "InputFromOutputModule": "RAWout"}
        if number % 4 == 0:
            source["InputTask"] = "Digi"
        own = {
            "TaskName": f"ReconstructionOfEverything{number}",
            "ProcessingString": f"{body['ProcessingString']}{number}",
        }
        body[f"Task{number}"] = {"ConfigCacheID": "digi", **source, **own}
    return body


def check(page):
    settle(page)
    assert (page.url, axe_findings(page), sideways_overflow(page)) == (page.url, [], [])


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("demo"), "--dev-user", "ops", "--demo", configs=()) as running:
        yield running


@pytest.fixture(scope="module")
def failing(demo):
    (name,) = demo.client.names(text="top-pairs-running")
    return name


def refuse_an_assignment(page, demo):
    page.goto(f"requests/{demo.client.names(status='assignment-approved')[0]}/assign")
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    field(page, "RequestPriority").fill("high")


def pages_of_campaigns(demo):
    """The demo has a campaign with a policy and one without a document, and a family that ends in each way."""

    def request(text):
        return f"requests/{demo.client.names(text=text)[0]}"

    of_many = ["", "attention?code=missing-work", "campaigns/Reprocess2030", "campaigns/Example2030"]
    failures = [f"{request(text)}/failures" for text in ("jets", "cosmics", "more-memory")]
    return [*of_many, *failures, request("timing"), request("alignment")]


def every_page(demo, failing):
    approved_one = demo.client.names(status="assignment-approved")[0]
    below = ("failures", "edit", "clone", "tasks/Reco", "tasks/GenSim/resubmit", "tasks/GenSim/job?id=16")
    of_one = [f"fetch?rid={failing}", f"requests/{approved_one}/assign", *(f"requests/{failing}/{it}" for it in below)]
    return [*pages_of_campaigns(demo), *of_one, "requests", "?text=nothing", "create"]


@pytest.mark.parametrize("color_scheme", ["light", "dark"])
def test_every_page_passes_axe_and_fits_a_phone(browser, demo, failing, color_scheme):
    addresses = every_page(demo, failing)
    assert pages_missing_from(addresses) == []
    with visit(browser, demo, color_scheme=color_scheme) as page:
        for address in addresses:
            assert page.goto(address).ok
            check(page)
        for refused in ("no-such-page", "signin?token=wrong"):
            page.goto(refused)
            check(page)


def test_pages_pass_axe_and_fit_a_phone_while_they_show_a_preview(browser, demo):
    with visit(browser, demo) as page:
        page.goto("create")
        field(page, "Start from an example").select_option(label="stepchain")
        check(page)
        page.goto("campaigns/Calibration2030")
        press(page, "Switch on recover")
        expect(preview(page)).to_contain_text("The policy would then take 1 step")
        check(page)
        refuse_an_assignment(page, demo)
        check(page)


def test_every_link_on_the_pages_of_campaigns_leads_somewhere(demo):
    links = set()
    for path in pages_of_campaigns(demo):
        text = requests.get(f"{demo.url}/reqmgr2/{path}").text
        ids = re.findall(r' id="([^"]+)"', text)
        assert len(ids) == len(set(ids))
        assert set(re.findall(r'href="#([^"]+)"', text)) <= set(ids)
        links.update(re.findall(r'href="(/[^"]+)"', text))
    assert [link for link in links if not requests.get(demo.url + html.unescape(link)).ok] == []


def test_a_narrow_dark_screen_has_enough_contrast_and_keeps_its_labels(browser, demo, failing):
    with visit(browser, demo, color_scheme="dark") as page:
        page.set_viewport_size({"width": 400, "height": 800})
        for path in ("requests", f"requests/{failing}", f"requests/{failing}/failures"):
            page.goto(path)
            settle(page)
            assert axe_findings(page) == []
        refuse_an_assignment(page, demo)
        check(page)


def test_a_request_with_sixty_tasks_is_usable(page, client):
    name = approved(client, long_chain())
    count = len(tasks(client, name))
    assert count >= 60
    page.goto(f"requests/{name}?housekeeping=true")
    expect(page.get_by_role("group", name="The task tree").get_by_role("link")).to_have_count(count)
    expect(page.get_by_role("rowheader")).to_have_count(count)
    check(page)
    page.get_by_role("navigation", name="On this page").get_by_role("link", name="Details").press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#details :focus")).to_be_in_viewport()

    page.goto(f"requests/{name}/assign")
    field(page, "Memory of ReconstructionOfEverything12").fill("7000")
    expect(preview(page).locator("ins")).to_have_text("7,000 MB")
    expect(preview(page).locator("ins")).to_be_in_viewport()
    expect(page.get_by_role("button", name="Assign")).to_be_in_viewport()
    check(page)


@pytest.mark.parametrize("with_housekeeping", [False, True])
@pytest.mark.parametrize("body", [long_chain(50), task_chain(**HARVESTED), *(make() for make in BY_TYPE.values())])
def test_no_two_tasks_overlap_in_the_graph_and_each_follows_its_parent(service, body, with_housekeeping):
    drawn = graph(created(service, body).after.spec, with_housekeeping)
    nodes = {node.task.name: node for node in drawn.nodes}
    assert not [(one, other) for one, other in combinations(drawn.nodes, 2) if (one.x, one.y) == (other.x, other.y)]
    assert all(node.x + node.width <= drawn.width and node.y + HEIGHT <= drawn.height for node in drawn.nodes)
    children = [(nodes[node.task.parent], node) for node in drawn.nodes if node.task.parent]
    assert all(parent.x + parent.width < child.x and parent.y <= child.y for parent, child in children)
    assert len(drawn.edges) == len(children)


@pytest.mark.parametrize("request_type", BY_TYPE)
def test_every_type_has_its_pages_at_every_stage_and_so_do_its_resubmissions(server, client, request_type):
    def statuses(name, *pages):
        return {page: requests.get(f"{server.url}/reqmgr2/requests/{name}/{page}").status_code for page in pages}

    name = approved(client, BY_TYPE[request_type]())
    found = [statuses(name, "assign")]
    for status in ("assignment-approved", "running-open", "announced"):
        advance(client, name, status)
        found.append(statuses(name, "", "?housekeeping=true", "edit", "clone", "failures"))
    for task, each in tasks(client, name).items():
        found.append(statuses(name, f"tasks/{task}"))
        if each["type"] not in ("Cleanup", "LogCollect"):
            found.append(statuses(name, f"tasks/{task}/resubmit"))
            client.approve(child := client.resubmit(name, task).name)
            found.append(statuses(child, "", "assign", "clone", f"tasks/{task}"))
    assert [each for each in found if set(each.values()) != {200}] == []


def restated(form):
    """A body that gives every box the value that it shows. Where tasks have boxes of their own, those count."""
    body = {}
    for name, value, shown in re.findall(r'<input id="field-([^"]+)"[^>]* value="([^"]*)" placeholder="([^"]*)"', form):
        outer, _, inner = name.partition(".")
        text = html.unescape(value or shown) or None
        earlier = body[outer] if isinstance(body.get(outer), dict) else {}
        body[outer] = earlier | {inner: text} if inner else text
    return body


@pytest.mark.parametrize("status", ["assignment-approved", "running-open"])
@pytest.mark.parametrize("request_type", BY_TYPE)
def test_the_api_takes_every_box_of_the_form_and_each_shows_the_value_in_force(server, client, request_type, status):
    name = approved(client, BY_TYPE[request_type](Memory=3100, TimePerEvent=7))
    advance(client, name, status)
    body = restated(requests.get(f"{server.url}/reqmgr2/requests/{name}/edit").text)
    if request_type == "StoreResults":  # Its merge has no waiting time unless someone gives one.
        body.pop("MaxWaitTime", None)
    assert {"Memory", "RequestPriority"} <= body.keys()
    assert client.update(name, body, dry_run=True).changes == []


def test_the_page_names_the_agent_and_repeats_its_note(server, client):
    team = uuid.uuid4().hex
    name = assigned(client, task_chain(), Team=team)
    client.renew(name, client.claim(team, "agent-7")["lease"], note="the scratch disk is full")
    assert "agent-7 says:</b> the scratch disk is full" in requests.get(f"{server.url}/reqmgr2/requests/{name}").text


@pytest.mark.parametrize(
    ("path", "status", "says"),
    [
        ("?status=runing-open", 400, "did you mean running-open?"),
        ("?page=two", 400, "expected a whole number"),
        ("?stauts=new", 400, "did you mean status?"),
        ("fetch", 400, "fetch?rid=NAME"),
        ("requests/nobody/failures", 404, "no request named"),
        ("campaigns/Nothing", 404, "no campaign named"),
        ("attention?code=hled", 400, "did you mean held?"),
        ("reqests", 404, "is served at"),
        ("requests/nobody/failurs", 404, "is served at"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_why(server, path, status, says):
    reply = requests.get(f"{server.url}/reqmgr2/{path}")
    assert (reply.status_code, reply.headers["Content-Type"].partition(";")[0]) == (status, "text/html")
    assert says in reply.text


def test_a_program_still_gets_json_for_a_wrong_address(server):
    as_browser = {"Accept": "text/html"}
    assert requests.get(f"{server.url}/nothing", headers=as_browser).text.startswith("<!doctype html>")
    assert requests.get(f"{server.url}/nothing").json()["status"] == 404
    assert requests.get(f"{server.data}/nothing", headers=as_browser).json()["status"] == 404
