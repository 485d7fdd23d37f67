"""Two revisions of one request, as a CouchDB cluster can leave them."""

from itertools import pairwise

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from reqmgr.model.status import CANCELLED, TRANSITIONS
from reqmgr.service.core.conflicts import merge
from reqmgr.service.core.context import Request
from reqmgr.service.core.writes import row_of
from reqmgr.service.requests.use_cases import create, update
from reqmgr.store.couch.connection import Database
from reqmgr.store.couch.documents import to_document
from reqmgr.store.entries import request_entry
from reqmgr.store.interface import Query
from support.couch import eventually
from support.examples import PLACEMENT, rereco
from support.in_process import WRITE, advanced, created, running_service, updated

ASSIGN = {"RequestStatus": "assigned", **PLACEMENT, "Memory": 5000}
REJECT = {"RequestStatus": "rejected"}


@pytest.fixture(scope="module")
def approved(service):
    return advanced(service, created(service, rereco()), "assignment-approved")


def ids(record):
    return [layer.id for layer in record.layers]


def test_of_two_edits_both_hold_and_the_later_wins_where_they_differ(service, approved):
    first = updated(service, approved, {"RequestPriority": 5, "Memory": 3000}).after.record
    second = updated(service, approved, {"RequestPriority": 6}).after.record
    spec = Request.of(merge([second, first])).spec
    assert (spec.value("RequestPriority"), spec.top.memory_mb) == (6, 3000)


@settings(max_examples=60)
@given(st.data())
def test_any_revisions_merge_into_a_legal_history_that_has_every_layer(service, approved, data):
    def branch():
        plan = approved
        for _ in range(data.draw(st.integers(0, 4))):
            status = data.draw(st.sampled_from([None, *TRANSITIONS[plan.after.spec.status]]))
            if status:
                plan = updated(service, plan, ASSIGN if status == "assigned" else {"RequestStatus": status})
            elif plan.after.spec.status not in CANCELLED:
                plan = updated(service, plan, {"total_jobs": data.draw(st.integers(1, 9))})
        return plan.after.record

    revisions = [branch() for _ in range(data.draw(st.integers(2, 3)))]
    merged = merge(revisions)
    statuses = [layer.status for layer in merged.layers if layer.status]
    assert all(after in TRANSITIONS[before] for before, after in pairwise(statuses))
    assert sorted(ids(merged)) == sorted({each for rival in revisions for each in ids(rival)})
    assert all([each for each in ids(merged) if each in ids(rival)] == ids(rival) for rival in revisions)
    assert (merged.status in CANCELLED) == any(rival.status in CANCELLED for rival in revisions)
    assert merge(revisions[::-1]) == merge([merged, *revisions]) == merged
    assert Request.of(merged).spec.status == merged.status


def replicate(couch, source, target):
    body = {"source": source, "target": target, "create_target": True}
    requests.post(f"{couch.url}/_replicate", json=body, timeout=120).raise_for_status()


def with_conflicts(url):
    view = Database(url).read("_design", "store", "_view", "conflicts", reduce=False, patient=True)
    return [row["id"] for row in view.body["rows"]]


def test_writers_on_the_two_sides_of_a_split_lose_nothing_when_it_heals(couch, tmp_path):
    here, there = couch.new_url(), couch.new_url()
    with running_service(tmp_path / "here", couch_url=here) as near:
        name = create(near, WRITE, rereco())["result"][0]["request"]
        update(near, WRITE, name, {"RequestStatus": "assignment-approved"})
        replicate(couch, here, there)
        with running_service(tmp_path / "there", couch_url=there) as far:
            update(far, WRITE, name, REJECT)
            made_there = create(far, WRITE, rereco())["result"][0]["request"]
        update(near, WRITE, name, ASSIGN)
        replicate(couch, there, here)
        assert "head" in with_conflicts(here)
        eventually(lambda: near.store.find(Query({"status": ["rejected"]})) == [name])
        assert not near.is_writer  # The other side has written more, so its head has won.
    with running_service(tmp_path / "here", couch_url=here) as near:
        eventually(lambda: near.store.find(Query({"status": ["rejected"]})) == [name])
        assert near.load(name).spec.top.memory_mb == 5000
        update(near, WRITE, made_there, {"RequestPriority": 9})
        assert near.load(made_there).spec.value("RequestPriority") == 9
        assert with_conflicts(here) == []
        for key in ("head", f"request:{name}"):
            assert "_conflicts" not in Database(here).read(key, conflicts=True).body


@pytest.mark.parametrize(("ours", "theirs"), [(ASSIGN, REJECT), (REJECT, ASSIGN)])
def test_conflicting_revisions_in_couchdb_become_one_in_which_the_rejection_wins(couch, tmp_path, ours, theirs):
    database = Database(url := couch.new_url())
    with running_service(tmp_path, couch_url=url) as service:
        plan = advanced(service, created(service, rereco()), "assignment-approved")
        key, store = f"request:{plan.name}", service.store
        store.commit([row_of(plan.after, None)])
        forked = eventually(lambda: database.read(key).body)
        revisions = [updated(service, plan, body).after for body in (ours, theirs)]
        store.commit([row_of(revisions[0], plan.after.record.revision)])
        _, cursor = store.changes("now", 1)
        rival = replace(
            request_entry(row_of(revisions[1], None)), sequence=forked["sequence"] + 1, leaves=(forked["_rev"],)
        )
        database.write("POST", "_bulk_docs", body={"new_edits": False, "docs": [to_document(rival)]})

        assert [change.name for change in eventually(lambda: store.changes(cursor, 10)[0])] == [plan.name]
        merged = service.load(plan.name).record
        assert set(ids(merged)) == {*ids(revisions[0].record), *ids(revisions[1].record)}
        assert store.find(Query({"status": ["rejected"]})) == [plan.name]
        assert store.find(Query({"owns": revisions[0].spec.output_datasets})) == []
        stored = database.read(key, conflicts=True).body
        assert (stored["version"], stored.get("_conflicts")) == (merged.revision, None)
