"""One transaction for requests and documents: what it depends on, and how those that wait are committed together."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import orjson
import pytest

from reqmgr.model.problems import Clash, Unavailable
from reqmgr.service.auth.tokens import create_token, revoke_token
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.writes import Outcome, transact
from reqmgr.service.documents.config_cache import save_configs
from reqmgr.service.recovery import acdc
from reqmgr.service.requests.deletion import delete_request
from reqmgr.service.requests.use_cases import create, update
from reqmgr.store.interface import Query
from support.attempts import acdc_document
from support.couch import eventually
from support.examples import PLACEMENT, rereco
from support.in_process import WRITE, running_service

DRY_RUN = replace(WRITE, dry_run=True)


@pytest.fixture
def service(tmp_path):
    with running_service(tmp_path) as running:
        yield running


def new_request(service, body=None):
    return create(service, WRITE, body or rereco())["result"][0]["request"]


def contents(service):
    return list(service.store.snapshot())


def test_every_kind_of_write_has_a_dry_run_and_is_stored_once_under_a_key(service):
    doomed = new_request(service)
    calls = [
        lambda write: create_token(service, write, "bot", "reader")["result"][0]["name"],
        lambda write: revoke_token(service, write, "bot")["result"],
        lambda write: save_configs(service, write, [{"_id": "a"}, {"_id": "a"}, {"_id": "b"}]),
        lambda write: acdc.save(service, write, [acdc_document(doomed, [1])]),
        lambda write: delete_request(service, write, doomed)["result"],
    ]
    for number, call in enumerate(calls):
        before = contents(service)
        rehearsed = call(DRY_RUN)
        assert contents(service) == before
        keyed = replace(WRITE, idempotency_key=str(number))
        assert call(keyed) == rehearsed
        after = contents(service)
        assert (call(keyed), contents(service)) == (rehearsed, after)
        assert after != before


def test_a_receipt_never_holds_a_tokens_secret(service):
    keyed = replace(WRITE, idempotency_key="once")
    secret = create_token(service, keyed, "bot", "reader")["result"][0]["token"]
    assert create_token(service, keyed, "bot", "reader")["result"][0]["token"] is None
    assert secret not in repr(contents(service))


@pytest.mark.parametrize("changed", ["request", "document", "family", "condition"])
def test_a_write_is_decided_again_if_what_it_only_read_has_changed(service, changed):
    name, answers, decisions = new_request(service), [changed != "condition", True], []

    def put_note():
        draft = Draft(service)
        draft.put("note", "read", b"1")
        return Outcome([], draft=draft)

    interference = {
        "request": lambda: update(service, WRITE, name, {"RequestPriority": 3}),
        "document": lambda: transact(service, WRITE, put_note),
        "family": lambda: delete_request(service, WRITE, name),
        "condition": lambda: None,
    }

    def decide():
        draft = Draft(service)
        if changed == "request":
            draft.load(name)
        draft.document("note", "read")
        draft.family(name)
        draft.require(lambda: answers.pop(0))
        if not decisions:
            interference[changed]()
        decisions.append(draft.put("note", "written", orjson.dumps(len(decisions))))
        return Outcome([], draft=draft)

    transact(service, WRITE, decide)
    assert (len(decisions), service.store.document("note", "written").body) == (2, b"1")


def test_a_hook_adds_a_document_to_the_commit_of_a_request(service):
    service.commit_hooks.append(lambda draft, plans: draft.put("note", plans[0].name, b"{}"))
    assert service.store.document("note", new_request(service))


def test_a_dry_run_does_not_wait_for_the_write_lock(service):
    with service.write_lock, ThreadPoolExecutor(1) as thread:
        assert thread.submit(create, service, DRY_RUN, rereco()).result(timeout=60)["result"]


def queued_together(service, monkeypatch, calls, fail=False):
    """Run the calls so that all wait for the write lock at once. Return their futures and each commit's rows."""
    commits, commit = [], service.store.commit

    def counted(rows, *receipts, **others):
        commits.append(len(rows))
        if fail:
            raise Unavailable
        commit(rows, *receipts, **others)

    monkeypatch.setattr(service.store, "commit", counted)
    with ThreadPoolExecutor(len(calls)) as threads, service.write_lock:
        futures = [threads.submit(call) for call in calls]
        eventually(lambda: len(service.committer._queue) == len(calls))
    return futures, commits


def test_writes_that_wait_together_are_one_commit(service, monkeypatch):
    futures, commits = queued_together(service, monkeypatch, [lambda: new_request(service)] * 8)
    assert commits == [8]
    assert sorted(future.result() for future in futures) == service.store.find(Query(sort="name"))


def test_an_outage_reaches_every_write_of_a_group(service, monkeypatch):
    futures, _ = queued_together(service, monkeypatch, [lambda: new_request(service)] * 4, fail=True)
    assert all(isinstance(future.exception(), Unavailable) for future in futures)


def test_rules_across_requests_hold_within_a_group(service, monkeypatch):
    rivals = [new_request(service, body) for body in [rereco()] * 4]
    for name in rivals:
        update(service, WRITE, name, {"RequestStatus": "assignment-approved"})
    assignment = {"RequestStatus": "assigned", **PLACEMENT}
    calls = [lambda name=name: update(service, WRITE, name, assignment) for name in rivals]
    futures, _ = queued_together(service, monkeypatch, calls)
    assert sum(isinstance(future.exception(), Clash) for future in futures) == 3
    assert len(service.store.find(Query({"status": ["assigned"]}))) == 1


def test_one_key_that_is_sent_twice_at_once_makes_one_request(service, monkeypatch):
    keyed, body = replace(WRITE, idempotency_key="once"), rereco()
    futures, _ = queued_together(service, monkeypatch, [lambda: create(service, keyed, body)["result"]] * 3)
    (name,) = service.store.find(Query())
    assert [future.result() for future in futures] == [[{"request": name}]] * 3
