"""Every route against every kind of caller, and every status against every role."""

import re

import pytest
import requests

from reqmgr.client import Client, Refused
from reqmgr.model.caller import Role
from reqmgr.model.status import STATUSES, TRANSITIONS
from reqmgr.web.application import ROUTES
from support.credentials import bearer, configured_server, frontend_key_file, signed
from support.examples import CONFIGS, PLACEMENT, rereco
from support.steps import advance, assigned, refusal

# Written out here, so that a route which is given too low a role by mistake fails a test.
OPEN = re.compile(r"/healthz|/readyz|/reqmgr2/(signin|signout|static/.*)")
POSTS_THAT_READ = re.compile(r".*/(bynames|_all_docs|_changes|_view/[^/]+)")
ADMINS_ONLY = re.compile(r"\w+ /reqmgr2/data/token.*|POST /reqmgr2/data/claim|DELETE /reqmgr2/data/request.*")
FOR_AGENTS = re.compile(
    r"(POST /reqmgr2/data/(claim|attempts/.*)|PUT /reqmgr2/data/lease/.*)"
    r"|GET /reqmgr2/data/(whoami|changes|request|schema/\{name\})"
    r"|GET /couchdb/reqmgr_config_cache/\{id\}.*"
)
FOR_HOLDERS = ("request", "spec", "work", "jobs", "family", "lease")
PAGES_FOR = {"assign": Role.OPS} | dict.fromkeys(("create", "edit", "clone", "resubmit"), Role.PPD)
MAY_MOVE_TO = {"agent": set(), "reader": set(), "ppd": {"assignment-approved", "rejected", "aborted"}}
MAY_MOVE_TO["ops"] = MAY_MOVE_TO["ppd"] | {"assigned", "staging", "staged", "force-complete", "closed-out", "announced"}
MAY_MOVE_TO["admin"] = set(STATUSES) - {"new"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    with configured_server(folder, configs=CONFIGS, frontend_key_file=frontend_key_file(folder)) as running:
        running.tokens = {
            role: running.client.create_token(f"a-{role}", role, teams=["own-team"] if role == "agent" else [])
            for role in MAY_MOVE_TO
        }
        running.request = assigned(running.client, rereco())
        yield running


@pytest.fixture(scope="module")
def outsiders(server):
    revoked = server.client.create_token("gone", "admin")
    session = requests.get(f"{server.url}/reqmgr2/signin?token={revoked}", allow_redirects=False).cookies
    server.client.revoke_token("gone")
    admin = {"authn_login": "pat", "authz_admin": "group:reqmgr"}
    return {
        "no credentials": {},
        "unsigned headers": {name: value for name, value in signed(**admin).items() if name != "cms-authn-hmac"},
        "signed with another key": signed(b"guess", **admin),
        "a role added after signing": signed(authn_login="pat") | {"cms-authz-admin": "group:reqmgr"},
        "the front end's anonymous": signed(**admin) | {"cms-auth-status": "NONE"},
        "a pretended replica": {"reqmgr-relay": f"{server.tokens['reader']} login=pat&dn=pat&role=admin"},
        "a pretended certificate": {"SSL_CLIENT_VERIFY": "SUCCESS", "SSL_CLIENT_S_DN": "/CN=admin"},
        "a revoked token": bearer(revoked),
        "a revoked token's session": {"Cookie": f"reqmgr_session={session['reqmgr_session']}"},
    }


def call(server, route, headers):
    address = server.url + re.sub(r"\{[^}]+\}", server.request, route.path)
    body = None if route.method == "GET" else b"{}"
    return requests.request(route.method, address, data=body, headers=headers, allow_redirects=False, timeout=60)


def is_turned_away(response):
    return response.status_code in (401, 403)


def label(route):
    return f"{route.method} {route.path}"


def test_no_route_lets_an_outsider_in(server, outsiders):
    closed = [route for route in ROUTES if not OPEN.fullmatch(route.path) and route.path != "/"]
    tried = ((label(route), who, call(server, route, said)) for route in closed for who, said in outsiders.items())
    assert [(route, who, reply.status_code) for route, who, reply in tried if not is_turned_away(reply)] == []
    assert requests.get(server.url).status_code == 401
    assert [requests.get(f"{server.url}/{check}").status_code for check in ("healthz", "readyz")] == [200, 200]


def test_routes_that_write_ask_for_a_role():
    declared = [route for route in ROUTES if not OPEN.fullmatch(route.path)]
    writes = [route for route in declared if route.method != "GET" and not POSTS_THAT_READ.fullmatch(route.path)]
    assert [label(route) for route in writes if route.role is None or route.role < Role.PPD] == []
    assert {route.role for route in ROUTES if ADMINS_ONLY.fullmatch(label(route))} == {Role.ADMIN}


def may_call(role, route):
    if role == "agent":
        # It may report only under a lease, and these calls give none.
        return bool(FOR_AGENTS.fullmatch(label(route))) and "/attempts/" not in route.path
    if route.path.startswith("/reqmgr2/data") or route.path.startswith("/couchdb"):
        return Role[role.upper()] >= route.role
    return Role[role.upper()] >= PAGES_FOR.get(route.path.rpartition("/")[2], route.role or Role.READER)


@pytest.mark.parametrize("role", MAY_MOVE_TO)
def test_each_role_reaches_its_own_routes_and_no_others(server, role):
    wrong = []
    for route in (route for route in ROUTES if not OPEN.fullmatch(route.path) and route.path != "/"):
        response = call(server, route, bearer(server.tokens[role]))
        if response.status_code >= 500 or is_turned_away(response) == may_call(role, route):
            wrong.append((label(route), response.status_code, response.text[:200]))
    assert wrong == []


@pytest.mark.parametrize("target", sorted(MAY_MOVE_TO["admin"]))
def test_the_target_status_decides_who_may_move_a_request(server, client, target):
    name = client.create(rereco()).name
    advance(client, name, next(status for status in STATUSES if status != target and target in TRANSITIONS[status]))
    body = {"RequestStatus": target, **(PLACEMENT if target == "assigned" else {})}
    for role, token in server.tokens.items():
        try:
            Client(server.url, token).update(name, body, dry_run=True)
            status = 200
        except Refused as refused:
            status = refused.status
        assert status == (200 if target in MAY_MOVE_TO[role] else 403), role


def test_an_agent_runs_the_request_that_it_holds_and_touches_no_other(server, client):
    agent = Client(server.url, server.tokens["agent"])
    held, other = (assigned(client, rereco(), Team="own-team") for _ in range(2))
    lease = agent.claim("own-team", "a")["lease"]
    attempt = [{"agent": "a", "task": "DataProcessing", "job": "1", "attempt": 1, "end": "lost"}]
    assert agent.document(held)["RequestStatus"] == "acquired"
    agent.report_attempts(held, attempt, lease)
    assert agent.renew(held, lease, status="running-open")["status"] == "running-open"
    assert client.document(held)["RequestTransition"][-1]["DN"] == "/CN=a-agent"

    assert refusal(agent.renew, other, lease, status="failed")[0] == 409
    assert refusal(agent.report_attempts, other, attempt, lease)[0] == 409
    assert refusal(agent.write, "POST", f"attempts/{other}", attempt)[0] == 403
    assert refusal(agent.update, held, {"RequestStatus": "completed"})[0] == 403
    assert refusal(agent.names, status="ACTIVE")[0] == 403
    assert client.document(other)["RequestStatus"] == "assigned"


def test_an_agent_reads_only_the_families_in_which_it_has_held_a_lease(server, client):
    def may_read(token, name):
        addresses = [f"{server.url}/reqmgr2/data/{call}/{name}" for call in FOR_HOLDERS]
        (answer,) = {not is_turned_away(requests.get(each, headers=bearer(token), timeout=60)) for each in addresses}
        return answer

    first, second = (client.create_token(name, "agent", teams=["reading-team"]) for name in ("first", "second"))
    name = assigned(client, rereco(), Team="reading-team")
    clone = client.clone(name).name
    assert not may_read(first, name)
    lease = Client(server.url, first).claim("reading-team", "a")["lease"]
    assert (may_read(first, name), may_read(first, clone), may_read(second, name)) == (True, False, False)
    assert refusal(Client(server.url, first).documents, name=f" {clone}", sort="name")[0] == 403

    Client(server.url, first).renew(name, lease, release=True)
    Client(server.url, second).claim("reading-team", "b")
    resubmission = client.resubmit(name, "DataProcessing").name
    assert [may_read(token, each) for token in (first, second) for each in (name, resubmission)] == [True] * 4


def test_an_agent_claims_for_and_hears_of_only_the_teams_of_its_token(server, client):
    assert refusal(client.create_token, "limited", "ops", teams=["red"]) == (400, {"teams": "invalid"})
    agent = Client(server.url, client.create_token("two-teams", "agent", teams=["red", "dark blue"]))
    names = {team: assigned(client, rereco(), Team=team) for team in ("red", "dark blue", "green")}
    assert refusal(agent.claim, "green", "a") == (403, {"team": "forbidden"})
    assert client.document(names.pop("green"))["RequestStatus"] == "assigned"
    assert {team: agent.claim(team, "a")["request"] for team in names} == names
    assert {change["request"] for change in agent.read("changes")} == set(names.values())


def test_a_refused_claim_names_the_role_agent(server):
    with pytest.raises(Refused, match="the role agent"):
        Client(server.url, server.tokens["ops"]).claim("own-team", "a")


def test_ppd_cannot_assign_a_recovery(server, client):
    name = assigned(client, rereco())
    advance(client, name, "running-open")
    failure = {"agent": "a", "task": "DataProcessing", "job": "1", "attempt": 1, "end": "lost", "final": True}
    client.write(
        "POST", f"attempts/{name}", [failure | {"work": {"files": ["/store/a.root"], "lumis": {"1": [[1, 1]]}}}]
    )
    advance(client, name, "completed")
    ppd = Client(server.url, server.tokens["ppd"])
    assert refusal(ppd.write, "POST", f"recover/{name}", {"RequestStatus": "assigned"})[0] == 403
    assert len(ppd.write("POST", f"recover/{name}", {"RequestStatus": "assignment-approved"}).result) == 1


def test_no_other_door_lets_ppd_assign(server, client):
    ppd = Client(server.url, server.tokens["ppd"])
    name = ppd.create(rereco()).name
    ppd.approve(name)
    assignment = {"RequestStatus": "assigned", **PLACEMENT}
    view_update = f"/couchdb/reqmgr_workload_cache/_design/ReqMgr/_update/updaterequest/{name}"
    doors = [
        lambda: ppd.submit({"createRequest": rereco(), "assignRequest": PLACEMENT}),
        lambda: ppd.write("PUT", "request", {"RequestName": name, **assignment}),
        lambda: ppd.write("POST", "request/multi_update", {"ids": [name], "new_status": "assigned", **PLACEMENT}),
        lambda: ppd.send("PUT", view_update, query={"RequestStatus": "assigned"}),
    ]
    assert [refusal(door)[0] for door in doors] == [403] * len(doors)
    assert ppd.bulk(assignment, names=[name]).result[0]["errors"][0]["code"] == "forbidden"
    assert client.document(name)["RequestStatus"] == "assignment-approved"


def test_an_agents_token_without_teams_claims_for_any(server, client):
    agent = Client(server.url, client.create_token("any-team", "agent"))
    name = assigned(client, rereco(), Team="violet")
    assert agent.claim("violet", "a")["request"] == name
