import multiprocessing
import time
import uuid

import pytest

from reqmgr.client import Client
from reqmgr.model.problems import Unavailable
from reqmgr.service.agents import claims, leases
from reqmgr.service.requests import use_cases
from support.couch import eventually
from support.examples import PLACEMENT, rereco
from support.in_process import WRITE, running_service
from support.steps import advance, approved, assigned, refusal

STALE = (409, {"lease": "stale-lease"})


@pytest.fixture
def team():
    return f"team{uuid.uuid4().hex[:8]}"


def attempt(agent, job="1"):
    return [{"agent": agent, "task": "DataProcessing", "job": job, "attempt": 1, "end": "lost"}]


def stored(service, *statuses):
    name = use_cases.create(service, WRITE, rereco())["result"][0]["request"]
    move(service, name, "assignment-approved", "assigned", *statuses)
    return name


def move(service, name, *statuses):
    for status in statuses:
        use_cases.update(service, WRITE, name, {"RequestStatus": status, **(PLACEMENT if status == "assigned" else {})})


def claimed(service, agent="a"):
    return [grant["request"] for grant in claims.claim(service, WRITE, PLACEMENT["Team"], agent)["result"]]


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
        claims.renew(service, WRITE, name, lease.id, status=None, note=None, release=True)
        assert claimed(service, "other") == [name]
