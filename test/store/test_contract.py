"""What the service relies on, on both stores."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace
from typing import get_args

import orjson
import pytest

from reqmgr.model.problems import Invalid
from reqmgr.store import base
from reqmgr.store.couch.store import CouchStore
from reqmgr.store.interface import Change, Conflict, Deletion, Document, Query, Receipt, SortKey
from reqmgr.store.sqlite import SqliteStore
from support.couch import STORES
from support.rows import as_writer, no_render, row

AWKWARD = b'{"_deleted":true,"_x":1,"a":2300.0,"b":-0.0,"c":123456789012345678901234567890,"d":"\xc3\xa9\\u0000"}'


@pytest.fixture(params=STORES)
def open_store(request, tmp_path_factory):
    """Each call opens the same store anew. On CouchDB it starts with no copy, as on another machine."""
    path = tmp_path_factory.mktemp("store") / "store.sqlite3"
    url = request.getfixturevalue("couch").new_url() if request.param == "couchdb" else None

    def opened(writer=True):
        folder = tmp_path_factory.mktemp("copy")
        store = CouchStore(url, folder, no_render) if url else SqliteStore(path, no_render)
        return as_writer(stack.enter_context(closing(store)), writer)

    with ExitStack() as stack:
        yield opened


@pytest.fixture
def store(open_store):
    return open_store()


def test_what_was_committed_comes_back_in_the_order_asked(store):
    a, b = row("a", record=AWKWARD), row("_design/b é")
    store.commit([a])
    store.commit([b])
    asked = ["_design/b é", "missing", "", "a"]
    assert (store.revision("a"), store.record("a")) == (1, AWKWARD)
    assert (store.revision("head"), store.record("_all_docs")) == (None, None)
    assert list(store.request_documents(asked)) == [("_design/b é", b.document), ("a", a.document)]
    assert store.summaries(asked) == [b.summary, a.summary]


@pytest.mark.parametrize("stale", [row("a", 1), row("a", 2), row("a", 4), row("absent", 2)])
def test_one_stale_row_stops_the_whole_commit(store, stale):
    store.commit([row("a", 1)])
    store.commit([row("a", 2)])
    _, cursor = store.changes("now", 1)
    for rows in ([stale], [row("b"), stale]):
        with pytest.raises(Conflict):
            store.commit(rows, Receipt("key", "f", b"{}"))
    assert (store.find(Query()), store.revision("a"), store.receipt("key")) == (["a"], 2, None)
    assert store.changes(cursor, 10) == ([], cursor)


def test_a_receipt_is_taken_once(store):
    store.commit([row("a")], receipt := Receipt("key", "f", AWKWARD))
    with pytest.raises(Conflict):
        store.commit([row("b")], Receipt("key", "g", b"{}"))
    assert (store.receipt("key"), store.revision("b")) == (receipt, None)


def test_old_receipts_are_dropped_and_young_ones_stay(store, monkeypatch):
    store.commit([], Receipt("old", "f", b"{}"))
    between = time.time()
    store.commit([], Receipt("young", "f", b"{}"))
    steady = time.monotonic() - time.time() + between + base.RECEIPT_LIFE_S
    clock = SimpleNamespace(time=lambda: between + base.RECEIPT_LIFE_S, monotonic=lambda: steady)
    monkeypatch.setattr(base, "time", clock)
    store.commit([row("a")])
    assert (store.receipt("old"), store.receipt("young").key, store.size()) == (None, "young", 2)


def test_a_forward_step_of_the_clock_drops_no_receipt(store, monkeypatch):
    store.commit([], Receipt("young", "f", b"{}"))
    clock = SimpleNamespace(time=lambda: time.time() + 2 * base.RECEIPT_LIFE_S, monotonic=time.monotonic)
    monkeypatch.setattr(base, "time", clock)
    store.commit([row("a")])
    assert store.receipt("young").key == "young"


def test_bodies_that_are_read_in_several_goes_come_whole_and_in_order(store, monkeypatch):
    monkeypatch.setattr(base, "_BYTES_AT_ONCE", 25)
    for number in range(7):
        store.put_document(Document("kind", str(number), 1, b'"%010d"' % number), None)
    asked = ["5", "gone", "1", "1", "6", "0", "gone", "3", "gone"]
    found = [(each.key, each.body) for each in store.documents_with_keys("kind", asked)]
    assert found == [(key, b'"%010d"' % int(key)) for key in asked if key != "gone"]


def test_a_deleted_request_is_gone_and_its_name_is_free(store):
    store.commit([row("a", team=["blue"])])
    with pytest.raises(Conflict):
        store.commit([], deletions=[Deletion("a", 2)])
    store.commit([], deletions=[Deletion("a", 1)])
    assert (store.record("a"), store.find(Query({"team": ["blue"]})), store.summaries(["a"])) == (None, [], [])
    assert store.changes("0", 10)[0] == [Change("a", deleted=True)]
    store.commit([row("a"), row("b")])
    assert store.changes("0", 10)[0] == [Change("a", deleted=False), Change("b", deleted=False)]


def test_changes_give_each_request_once_and_page_without_gaps(store):
    for name in "abc":
        store.commit([row(name)])
    store.commit([row("a", 2)])
    store.put_document(Document("config", "x", 1, b"{}"), None)
    first, cursor = store.changes("0", 2)
    second, cursor = store.changes(cursor, 2)
    assert [[change.name for change in page] for page in (first, second)] == [["b", "c"], ["a"]]
    assert store.changes(cursor, 2) == store.changes("now", 2) == ([], cursor)
    for foreign in ("7", "", "0badc0de-1", cursor + "x", cursor + "9" * 20):
        with pytest.raises(Invalid):
            store.changes(foreign, 2)


@pytest.mark.parametrize("kind", ["config", "a:b", "session"])
def test_documents_are_replaced_and_deleted_by_version(store, kind):
    store.put_document(Document(kind, "k:1", 1, b"1"), None)
    store.put_document(second := Document(kind, "k:1", 2, AWKWARD), 1)
    for stale in (None, 1, 3):
        with pytest.raises(Conflict):
            store.put_document(Document(kind, "k:1", 9, b"9"), stale)
    with pytest.raises(Conflict):
        store.delete_document(kind, "k:1", 1)
    assert store.document(kind, "k:1") == second
    store.delete_document(kind, "k:1", 2)
    assert (store.document(kind, "k:1"), list(store.documents(kind))) == (None, [])
    store.put_document(again := Document(kind, "k:1", 1, b"0"), None)
    assert list(store.documents(kind, "k:")) == [again]


def test_documents_are_listed_by_kind_and_a_literal_prefix(store):
    for kind, key in [("b", "x%"), ("b", "xy"), ("b", "x\U0001f600"), ("a", "z"), ("b", "y"), ("ba", "x")]:
        store.put_document(Document(kind, key, 1, b"{}"), None)
    assert [document.key for document in store.documents("b", "x")] == ["x%", "xy", "x\U0001f600"]
    assert [document.key for document in store.documents("b", "x%")] == ["x%"]
    assert [document.kind for document in store.documents()] == ["a", "b", "b", "b", "b", "ba"]


def test_bodies_past_the_limit_of_a_couchdb_document(store, open_store):
    large = orjson.dumps("x" * 9 * 2**20)
    store.put_document(Document("config", "large", 1, large), None)
    store.commit([row("a", record=large), row("b")])
    other = open_store(writer=False)
    assert other.document("config", "large").body == other.record("a") == large


def test_another_process_sees_each_write_at_once(store, open_store):
    other = open_store(writer=False)
    for revision in range(1, 21):
        names = ["a", "b"][: 1 + revision % 2]
        store.commit([row(name, (store.revision(name) or 0) + 1, team=[f"t{revision}"]) for name in names])
        assert other.find(Query({"team": [f"t{revision}"]}, sort="name")) == names
        assert other.changes("now", 1) == store.changes("now", 1)
    store.commit([], deletions=[Deletion("a", 20)])
    assert other.find(Query()) == ["b"]


def test_everything_is_there_after_reopening(store, open_store):
    rows = [row(f"r{number:03}", team=["blue"]) for number in range(150)]
    store.commit(rows, receipt := Receipt("key", "f", b"{}"))
    store.put_document(document := Document("config", "x", 1, AWKWARD), None)
    store.commit([], deletions=[Deletion("r000", 1)])
    changes = store.changes("0", 1000)
    store.close()
    again = open_store()
    assert (again.changes("0", 1000), again.count_by_status(Query({"team": ["blue"]}))) == (changes, {"new": 149})
    assert (again.receipt("key"), again.record("r001")) == (receipt, rows[1].record)
    again.commit([last := row("r149", 2)])
    assert Counter(again.snapshot()) == Counter([*(each.record for each in rows[1:-1]), last.record, receipt, document])
    assert again.size() == 151


def test_of_racing_commits_at_one_revision_exactly_one_is_stored(store):
    def try_to_write(contender, revision):
        with suppress(Conflict):
            store.commit([row("a", revision, priority=contender)])
            return [contender]
        return []

    with ThreadPoolExecutor(4) as threads:
        for revision in range(1, 11):
            winners = [each for won in threads.map(try_to_write, range(4), [revision] * 4) for each in won]
            assert winners == [store.summaries(["a"])[0].priority]


def test_queries_agree_with_a_plain_search(store):
    chance, held = random.Random(3), {}
    values = {"team": ["a", "b", "c'%"], "campaign": [f"c{n}" for n in range(50)], "status": ["new", "assigned"]}
    for revision in (1, 2):
        for number in range(200):
            keys = {key: chance.sample(values[key], chance.randint(0, 2)) for key in ("team", "campaign")}
            facts = (chance.choice(values["status"]), chance.randrange(5), float(chance.randrange(50)))
            held[f"r{number}"] = row(f"r{number}", revision, *facts, f"é{chance.randrange(30)}_", **keys)
        store.commit(list(held.values()))
    for _ in range(300):
        chosen = chance.sample(list(values), chance.randint(0, 3))
        keys = {key: chance.sample(values[key], chance.randint(0, len(values[key]))) for key in chosen}
        text, sort, descending = chance.choice(["", "É1", "%", "_"]), chance.choice(get_args(SortKey)), chance.random()
        query = Query(keys, text, sort, descending < 0.5, chance.choice([0, 3]), chance.choice([None, 0, 10]))
        matches = [
            each.summary
            for _, each in sorted(held.items())
            if text.lower() in each.summary.text and all(set(each.keys[key]) & set(keys[key]) for key in keys)
        ]
        matches.sort(key=lambda summary: getattr(summary, query.sort), reverse=query.descending)
        assert store.find(query) == [summary.name for summary in matches[query.offset :][: query.limit]]
        assert store.count_by_status(query) == Counter(summary.status for summary in matches)
