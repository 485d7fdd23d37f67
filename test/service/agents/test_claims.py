import multiprocessing
import time
import uuid

import pytest

from reqmgr.client import Client
from reqmgr.model.problems import Unavailable
from reqmgr.schemas.leases import ClaimBody, RenewalBody
from reqmgr.service.agents import claims, leases
from reqmgr.service.core import sightings, timers
from reqmgr.service.requests import use_cases
from support.couch import eventually
from support.examples import PLACEMENT, rereco
from support.in_process import WRITE, running_service
from support.steps import advance, approved, assigned, refusal, standing, warned

STALE = (409, {"lease": "stale-lease"})


@pytest.fixture
def team():
    return f"team{uuid.uuid4().hex[:8]}"


@pytest.fixture
def service(tmp_path):
    with running_service(tmp_path) as service:
        yield service


def attempt(agent, job="1"):
    return [{"agent": agent, "task": "DataProcessing", "job": job, "attempt": 1, "end": "lost"}]


def stored(service, *statuses):
    name = use_cases.create(service, WRITE, rereco())["result"][0]["request"]
    move(service, name, "assignment-approved", "assigned", *statuses)
    return name


def move(service, name, *statuses):
    for status in statuses:
        use_cases.update(service, WRITE, name, {"RequestStatus": status, **(PLACEMENT if status == "assigned" else {})})


def claimed(service, agent="a", **more):
    body = ClaimBody(PLACEMENT["Team"], agent, **more)
    return [grant["request"] for grant in claims.claim(service, WRITE, body)["result"]]


def test_sixteen_agents_racing_for_six_requests_take_each_exactly_once(either_server, team):
    names = [assigned(either_server.client, rereco(), Team=team) for _ in range(6)]
    forking = multiprocessing.get_context("fork")
    together, results = forking.Barrier(16), forking.Queue()

    def race(number):
        client = Client(either_server.url)
        together.wait(100)
        results.put(list(iter(lambda: client.claim(team, f"agent{number}"), None)))

    agents = [forking.Process(target=race, args=[number], daemon=True) for number in range(16)]
    for agent in agents:
        agent.start()
    grants = [grant for _ in agents for grant in results.get(timeout=200)]
    assert sorted(grant["request"] for grant in grants) == sorted(names)
    assert all(either_server.client.lease(grant["request"])["agent"] == grant["agent"] for grant in grants)


def test_ready_requests_of_the_team_go_by_priority_and_each_status_is_recorded(client, team):
    low, high, also_low = (assigned(client, rereco(RequestPriority=priority), Team=team) for priority in (1, 9, 1))
    advance(client, high, "staged")
    approved(client, rereco(RequestPriority=99))
    assigned(client, rereco(RequestPriority=99), Team=f"{team}x")
    assert client.claim(team, "a", dry_run=True)["request"] == high
    assert client.lease(high) is None
    assert [grant["request"] for grant in iter(lambda: client.claim(team, "a"), None)] == [high, low, also_low]
    passed = [each["Status"] for each in client.document(low)["RequestTransition"]]
    assert passed[2:] == ["assigned", "staging", "staged", "acquired"]


def test_a_repeated_claim_with_its_key_takes_nothing_more(client, team):
    for _ in range(2):
        assigned(client, rereco(), Team=team)
    assert client.claim(team, "a", idempotency_key=team) == client.claim(team, "a", idempotency_key=team)


def test_renewing_does_not_rewrite_the_request(either_server, team):
    client = either_server.client
    name, grant = assigned(client, rereco(), Team=team), client.claim(team, "a")
    _, cursor = client.changes("now")
    assert client.renew(name, grant["lease"])["expires"] > grant["expires"]
    assert (client.spec(name)["revision"], client.changes(cursor)[0]) == (grant["revision"], [])
    assert grant["lease"] not in str(client.leases())


def test_the_list_of_leases_says_of_each_what_its_own_call_does(client, team):
    held, unrunnable, acquired_by_hand = names = [assigned(client, rereco(), Team=team) for _ in range(3)]
    grants = [client.claim(team, "a") for _ in names]
    client.hold("request", held, "a pause")
    client.renew(unrunnable, grants[1]["lease"], unrunnable="no input")
    client.renew(acquired_by_hand, grants[2]["lease"], status="failed")
    advance(client, acquired_by_hand, "acquired")
    listed = {row["request"]: row for row in client.leases() if row["request"] in names}
    assert listed == {name: client.lease(name) for name in (held, unrunnable)}
    assert (listed[held]["hold"], len(listed[unrunnable]["unrunnable"])) == ("a pause", 1)
    client.release("request", held)


def test_once_another_agent_has_claimed_the_old_lease_is_good_for_nothing(either_server, team):
    client = either_server.client
    name, old = assigned(client, rereco(), Team=team), client.claim(team, "old")["lease"]
    client.renew(name, old, status="running-open", release=True)
    assert client.lease(name)["expired"]
    assert client.report_attempts(name, attempt("old"), old) == 1
    new = client.claim(team, "new")
    assert (new["request"], new["status"], client.lease(name)["expired"]) == (name, "running-open", False)
    assert refusal(client.report_attempts, name, attempt("old", "2"), old) == STALE
    assert refusal(client.report_attempts, name, attempt("old", "2")) == STALE
    assert refusal(client.renew, name, old) == refusal(client.renew, name, old, status="completed") == STALE
    assert client.report_attempts(name, attempt("new", "2"), new["lease"]) == 1
    assert client.renew(name, new["lease"], status="completed", release=True)["status"] == "completed"
    assert (client.claim(team, "late"), client.lease(name)["expired"]) == (None, False)


def test_an_agent_cannot_undo_an_abort(client, team):
    name, lease = assigned(client, rereco(), Team=team), client.claim(team, "a")["lease"]
    client.set_status(name, "aborted")
    assert refusal(client.renew, name, lease, status="completed") == (400, {"status": "transition"})


@pytest.mark.parametrize(
    ("body", "problems"),
    [
        ({}, {"team": "required", "agent": "required"}),
        ({"team": 3, "agent": "a\nb", "Team": "x"}, {"team": "invalid", "agent": "invalid", "Team": "unknown"}),
        ({"team": "t", "agent": "a", "sites": ["CERN"]}, {"sites": "invalid"}),
    ],
)
def test_a_bad_claim_is_refused_with_every_problem(client, body, problems):
    assert refusal(client.write, "POST", "claim", body) == (400, problems)


def test_with_a_staging_service_only_staged_requests_are_ready(tmp_path):
    with running_service(tmp_path, staging_service="transferor") as service:
        name = stored(service, "staging")
        stored(service)
        assert claimed(service) == []
        move(service, name, "staged")
        assert claimed(service) + claimed(service) == [name]


def test_a_claim_that_cannot_be_stored_leaves_neither_a_lease_nor_a_status(tmp_path, monkeypatch):
    def crash(*_, **__):
        raise Unavailable

    with running_service(tmp_path, lease_s=0) as service:
        first, second = stored(service), stored(service)
        for name in (first, second):
            with monkeypatch.context() as patch, pytest.raises(Unavailable):
                patch.setattr(service.store, "commit", crash)
                claimed(service)
            assert service.store.document("lease", name) is None
            assert leases.shown_lease(service, service.load(name)) is None
            if name == first:
                move(service, first, "staging", "staged", "acquired")  # By an agent that takes no leases.
        assert claimed(service) == [second]


def test_after_an_outage_the_holder_of_an_expired_lease_has_time_to_renew(tmp_path):
    with running_service(tmp_path, lease_s=0.001) as service:
        name = stored(service)
        claimed(service)
        lease = leases.lease_of(service, service.load(name))
    eventually(lambda: time.time() > lease.expires)
    with running_service(tmp_path) as service:
        assert claimed(service, "other") == []
        claims.renew(service, WRITE, name, RenewalBody(lease.id, release=True))
        assert claimed(service, "other") == [name]


def test_a_claim_passes_over_any_number_of_requests_that_rule_out_its_sites(service, monkeypatch):
    def placed(**lists):
        name = stored(service)
        use_cases.update(service, WRITE, name, lists)
        return name

    monkeypatch.setattr(claims, "_PAGE", 2)
    at_alpha = [placed(SiteWhitelist=["T2_XX_Alpha"]) for _ in range(3)]
    at_beta = placed(SiteWhitelist=["T2_XX_Beta"])
    assert claimed(service, sites=("T2_XX_Gamma",)) == []
    assert claimed(service, sites=("T2_XX_Beta", "T2_XX_Gamma")) == [at_beta]
    claims.renew(service, WRITE, at_beta, RenewalBody(leases.lease_of(service, service.load(at_beta)).id, release=True))
    assert [claimed(service, sites=("T2_XX_Alpha",)) for _ in range(4)] == [*([name] for name in at_alpha), []]
    assert claimed(service) == [at_beta]


def test_an_agent_is_not_given_what_it_found_unrunnable_until_something_changes(either_server, team):
    client = either_server.client
    name = assigned(client, rereco(), Team=team)

    def claims_and_releases(agent, setup="first"):
        grant = client.claim(team, agent, setup=setup)
        if grant:
            client.renew(name, grant["lease"], unrunnable=f"{agent} has no files")
        return bool(grant)

    assert [claims_and_releases(agent) for agent in "aabab"] == [True, False, True, False, False]
    lease = client.lease(name)
    assert (lease["released"], lease["note"]) == (True, "b has no files")
    assert [(each["agent"], each["reason"]) for each in lease["unrunnable"]] == [
        ("a", "a has no files"),
        ("b", "b has no files"),
    ]
    assert client.document(name)["RequestStatus"] == "acquired"
    assert [claims_and_releases("a", "second") for _ in range(2)] == [True, False]
    client.update(name, {"Memory": 4321})
    assert client.lease(name)["unrunnable"] == []
    assert [claims_and_releases("b") for _ in range(2)] == [True, False]


def test_totals_sent_with_a_lease_replace_the_earlier_ones(client, team):
    name, lease = assigned(client, rereco(), Team=team), client.claim(team, "a")["lease"]
    client.renew(name, lease, totals={"input_lumis": 12, "total_jobs": 6})
    revision = client.renew(name, lease, totals={"input_lumis": 10})["revision"]
    assert client.renew(name, lease, totals={"input_lumis": 10})["revision"] == revision
    client.renew(name, lease, totals={"input_events": 1000 / 0.3})
    assert client.document(name)["TotalInputEvents"] == 3333
    document = client.document(name)
    assert (document["TotalInputLumis"], document["TotalEstimatedJobs"]) == (10, 6)
    for bad in ({"lumis": 1}, {"input_lumis": -1}, [1]):
        status, problems = refusal(client.renew, name, lease, totals=bad)
        assert (status, [field.split(".")[0] for field in problems]) == (400, ["totals"])


def test_a_total_that_is_rounded_down_draws_a_warning_until_it_is_replaced(client, team):
    name, lease = assigned(client, rereco(), Team=team), client.claim(team, "a")["lease"]
    for _ in range(2):
        written = client.write("PUT", f"lease/{name}", {"lease": lease, "totals": {"input_events": 1000 / 0.3}})
        assert warned(written) == standing(client, name) == {"input_events": "rounded"}
    client.update(name, {"input_events": 5})
    assert standing(client, name) == {"input_events": "rounded"}
    client.renew(name, lease, totals={"input_events": 3000})
    assert standing(client, name) == {}


def test_agents_are_recorded_by_team_even_if_they_get_nothing_and_not_at_every_call(service):
    team = PLACEMENT["Team"]
    assert sightings.agents_seen(service, team) == []
    claimed(service, "a")
    claimed(service, "b", sites=("T2_XX_Alpha",))
    before = sightings.agents_seen(service, team)
    assert [(each.agent, each.sites) for each in before] == [("b", ("T2_XX_Alpha",)), ("a", ())]
    claimed(service, "a")
    assert sightings.all_agents_seen(service) == before
    claimed(service, "a", sites=("T2_XX_Beta",))
    assert [each.sites for each in sightings.agents_seen(service, team)] == [("T2_XX_Beta",), ("T2_XX_Alpha",)]


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_lease_lasts_its_time_however_the_wall_clock_is_stepped(service, monkeypatch, step_s):
    wall_clock, steady_clock = time.time, timers.steady_time
    monkeypatch.setattr(timers, "steady_time", lambda: steady_clock() + 100)
    name = stored(service)
    claimed(service)
    monkeypatch.setattr(time, "time", lambda: wall_clock() + step_s)
    shown = leases.shown_lease(service, service.load(name))
    assert (claimed(service, "b"), shown["expired"]) == ([], False)
    assert 0 < shown["expires"] - time.time() <= service.settings.lease_s
    monkeypatch.setattr(timers, "steady_time", lambda: steady_clock() + 100 + service.settings.lease_s)
    assert leases.shown_lease(service, service.load(name))["expired"]
    assert claimed(service, "b") == [name]


def test_a_note_lasts_until_the_request_moves_on(client, team):
    name, lease = assigned(client, rereco(), Team=team), client.claim(team, "a")["lease"]
    notes = []
    for fields in ({"note": "waiting for DBS"}, {}, {"status": "running-open"}):
        client.renew(name, lease, **fields)
        notes.append(client.lease(name)["note"])
    assert notes == ["waiting for DBS", "waiting for DBS", None]
