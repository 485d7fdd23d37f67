"""Signing in, what each role is offered, and what keeps other people's text and pages harmless."""

import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from support.browser import field, notice, press, preview, problems, settle, submit, visit
from support.campaigns import complete, incomplete, new_campaign, waiting
from support.credentials import configured_server, frontend_key_file, signed
from support.examples import CONFIGS, PLACEMENT, task_chain
from support.pages import pages_missing_from
from support.steps import advance, approved, assigned

MARKUP = """'"></textarea></pre></title><marquee>loud</marquee><script>document.title='ran'</script>"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One that asks for credentials."""
    folder = tmp_path_factory.mktemp("guarded")
    with configured_server(folder, configs=CONFIGS, frontend_key_file=str(frontend_key_file(folder))) as running:
        yield running


def sign_in(page, client, role, login):
    page.goto(f"signin?token={client.create_token(login, role)}")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def test_a_link_to_a_request_leads_through_the_sign_in_form_and_signing_out_ends_it(page, client):
    name, token = approved(client, task_chain()), client.create_token("pat", "reader")
    assert page.goto(f"fetch?rid={name}").status == 401
    field(page, "Token").fill("mistyped")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("not known here")
    field(page, "Token").fill(f" {token} ")
    press(page, "Sign in")
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    assert page.evaluate("document.cookie") == ""

    press(page, "Sign out")
    expect(field(page, "Token")).to_be_visible()
    assert page.goto(f"requests/{name}").status == 401


def test_a_caller_whom_the_front_end_vouches_for_needs_no_sign_in(browser, server):
    headers = signed(authn_login="sam", authn_dn="/CN=sam", authn_name="sam", authn_method="X509Cert")
    as_text = {name: value.decode() if isinstance(value, bytes) else value for name, value in headers.items()}
    with visit(browser, server, extra_http_headers=as_text) as page:
        assert page.goto("").status == 200
        expect(page.get_by_role("banner")).to_contain_text("sam")
        expect(page.get_by_role("button", name="Sign out")).to_have_count(0)


@pytest.mark.parametrize(
    ("role", "on_request", "on_list", "assignment_form"),
    [
        ("reader", [], [], 403),
        ("ppd", ["Edit", "Clone", "Reject"], ["Approve", "Reprioritise", "Reject"], 403),
        ("ops", ["Assign", "Edit", "Clone", "Hold", "Reject"], ["Approve", "Assign", "Reprioritise", "Reject"], 200),
    ],
)
def test_a_role_is_offered_only_what_it_may_do(page, client, role, on_request, on_list, assignment_form):
    name = approved(client, task_chain())
    sign_in(page, client, role, f"a-{role}")
    page.goto("requests")
    assert page.locator("[data-selection] [data-opens]").all_text_contents() == on_list
    page.goto(f"requests/{name}")
    assert page.locator(".heading .buttons > *").all_text_contents() == on_request
    assert page.get_by_role("link", name="Resubmit Gen", exact=True).count() == (role != "reader")
    assert page.goto(f"requests/{name}/assign").status == assignment_form


@pytest.mark.parametrize(
    ("role", "offered"),
    [
        ("reader", set()),
        ("ppd", {"Recover", "Undo"}),
        ("ops", {"Recover", "Undo", "Close out", "Hold", "Put a hold", "Release", "Switch on"}),
    ],
)
def test_a_role_is_offered_only_its_own_ways_to_run_a_campaign(page, client, role, offered):
    campaign = new_campaign(client)
    complete(client, campaign)
    incomplete(client, campaign)
    held = waiting(client, campaign)
    client.update(held, {"Memory": 3000})
    client.hold("request", held, "not yet")
    sign_in(page, client, role, f"another-{role}")
    found = set()
    for path in ("", f"campaigns/{campaign}", f"requests/{held}"):
        page.goto(path)
        found.update(page.locator("[data-opens]:not(.ends), .attention a.button").all_text_contents())
    assert found == offered


def test_a_form_outlives_its_session(page, client):
    name = approved(client, task_chain())
    sign_in(page, client, "ops", "leaver")
    page.goto(f"requests/{name}/edit")
    settle(page)  # Otherwise the first preview could be the one that is refused.
    client.revoke_token("leaver")
    field(page, "RequestPriority").fill("7")
    expect(problems(page)).to_contain_text("You are signed out")
    sign_in(page.context.new_page(), client, "ops", "returner")
    press(page, "Try again")
    submit(page, "Save changes")
    expect(notice(page)).to_contain_text("Saved.")
    assert client.spec(name)["priority"] == 7


def test_markup_in_any_field_is_shown_as_text(page, client):
    name = assigned(client, task_chain(Comments=MARKUP, PrepID=MARKUP), Team=MARKUP)
    advance(client, name, "running-open")
    texts = dict.fromkeys(("agent", "job", "site", "node", "reason", "log"), MARKUP)
    client.report_attempts(name, [{"task": "Gen", "attempt": 1, "end": "lost", "final": True, **texts}])
    client.hold("request", name, MARKUP)
    unassigned = approved(client, task_chain(Comments=MARKUP))
    placement = PLACEMENT | {"Team": MARKUP}
    campaign = client.document(name)["Campaign"]
    sign_in(page, client, "ops", "author")

    def is_text():
        settle(page)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("marquee, script:not([src])")).to_have_count(0)

    page.goto("fetch?rid=<marquee>loud</marquee>")
    expect(page.locator("main")).to_contain_text("<marquee>loud</marquee>")
    of_many = ["", "requests", "attention?code=held", f"campaigns/{campaign}"]
    below = ("", "tasks/Gen", "failures", f"tasks/Gen/job?id={quote(MARKUP)}", "clone", "tasks/Gen/resubmit", "edit")
    of_one = [f"fetch?rid={name}", f"requests/{unassigned}/assign", *(f"requests/{name}/{page}" for page in below)]
    assert pages_missing_from([*of_many, *of_one, "create"]) == []
    for address in (*of_many, *of_one):
        page.goto(address)
        is_text()

    page.get_by_text("Comments").first.click()
    expect(field(page, "Comments")).to_have_value(MARKUP)
    field(page, "Comments").fill(f"{MARKUP} again")
    expect(preview(page)).to_contain_text(f"{MARKUP} again")
    field(page, "Memory of Gen").fill("<marquee>x</marquee>")
    expect(problems(page)).to_contain_text("<marquee>x</marquee>")
    is_text()

    page.goto(f"requests/{name}")
    press(page, f"Release the request {name}")
    expect(preview(page)).to_contain_text(MARKUP)
    is_text()
    page.goto("create")
    field(page, "The request, as JSON").fill(json.dumps({"createRequest": task_chain(), "assignRequest": placement}))
    expect(preview(page)).to_contain_text(MARKUP)
    is_text()


def test_the_policy_would_stop_an_inline_script(browser, server):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{server.url}/reqmgr2/signin")
        page.evaluate("""() => {
            const script = document.createElement("script");
            script.textContent = "document.title = 'ran'";
            document.body.append(script);
        }""")
        assert page.title().startswith("Sign in")


def test_a_write_from_another_origin_is_refused_though_the_browser_sends_the_cookie(browser, server, client, tmp_path):
    name = approved(client, task_chain())
    form = f'<form method="post" action="{server.data}/cancel/{name}"><button>Go</button></form>'
    (tmp_path / "index.html").write_text(form)
    # Another port is another origin but the same site, so SameSite does not hold the cookie back.
    other = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=other.serve_forever, daemon=True).start()
    with other, browser.new_context(base_url=f"{server.url}/reqmgr2/") as context:
        page = context.new_page()
        sign_in(page, client, "ops", "visitor")
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        sent = submit(page, "Go")
        other.shutdown()
        assert "reqmgr_session" in sent.all_headers()["cookie"]
        assert sent.response().status == 403
    assert client.spec(name)["status"] == "assignment-approved"
