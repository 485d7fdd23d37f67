"""Writes whose request or answer is lost on the way to a real CouchDB."""

from contextlib import closing

import pytest

from reqmgr.model.problems import Unavailable
from reqmgr.store.couch import outbox, writer
from reqmgr.store.couch.connection import Database, Unconfirmed
from reqmgr.store.couch.store import CouchStore
from reqmgr.store.interface import Query, Receipt
from support.couch import eventually
from support.faulty_link import ERRORS, GO_DOWN, LOSE_ANSWER, LOSE_REQUEST, PASS, FaultyLink
from support.rows import as_writer, no_render, row

RECEIPT = Receipt("key", "f", b"{}")


@pytest.fixture
def url(couch):
    return couch.new_url()


@pytest.fixture
def link(url):
    with FaultyLink(url) as faulty:
        yield faulty


@pytest.fixture
def store(link, tmp_path):
    with closing(as_writer(CouchStore(link.url, tmp_path, no_render))) as opened:
        yield opened


@pytest.fixture
def replica(store, url, tmp_path):
    with closing(CouchStore(url, tmp_path, no_render)) as opened:
        yield opened


def test_a_write_waits_for_one_round_trip_and_a_read_after_it_is_none(store, link, monkeypatch):
    store.commit([row("a")])
    monkeypatch.setattr(writer, "TRUST_S", 600)
    eventually(lambda: "_bulk_docs" in link.calls)
    link.calls.clear()
    eventually(lambda: store.revision("a") and link.calls)
    link.calls.clear()
    store.commit([row("a", 2)])
    eventually(lambda: "_bulk_docs" in link.calls)
    assert (store.revision("a"), store.find(Query()), link.calls) == (2, ["a"], ["head", "_bulk_docs"])


@pytest.mark.parametrize(
    "fates", [[LOSE_ANSWER], [LOSE_REQUEST], [LOSE_REQUEST, LOSE_ANSWER], [PASS, LOSE_ANSWER], *([e] for e in ERRORS)]
)
@pytest.mark.parametrize("names", ["a", "ab"])
def test_it_is_settled_by_reading_and_stored_once(store, replica, link, url, names, fates):
    link.fates = list(fates)
    store.commit([row(name) for name in names])
    for late in link.lost:
        late()
    assert store.find(Query()) == replica.find(Query()) == list(names)
    for name in names:
        stored = eventually(lambda name=name: Database(url).read(f"request:{name}", conflicts=True).body)
        assert (stored["_rev"][:2], stored.get("_conflicts")) == ("1-", None)


def test_one_that_cannot_be_settled_says_so_and_shows_if_it_lands_later(store, replica, link, url):
    link.fates = [GO_DOWN]
    with pytest.raises(Unconfirmed, match="may or may not"):
        store.commit([row("a")])
    with pytest.raises(Unavailable):
        store.revision("a")
    link.is_down = False
    _, cursor = store.changes("now", 1)
    link.lost[0]()
    assert [change.name for change in eventually(lambda: store.changes(cursor, 10)[0])] == ["a"]
    store.commit([row("b")])
    assert replica.find(Query()) == ["a", "b"]
    assert Database(url).read("request:a").status == 200


def test_one_that_cannot_be_settled_is_refused_if_it_lands_after_another(store, replica, link):
    link.fates = [GO_DOWN]
    with pytest.raises(Unconfirmed):
        store.commit([row("a")])
    link.is_down = False
    store.commit([row("b")])
    assert link.lost[0]().status_code == 409
    assert store.find(Query()) == replica.find(Query()) == ["b"]


def test_several_rows_are_whole_if_the_writer_dies_between_its_two_steps(store, replica, link, url, tmp_path_factory):
    store.commit([row("a")])
    eventually(lambda: Database(url).read("request:a").body)
    link.fates = [PASS, GO_DOWN]
    store.commit([row("a", 2), row("b")], RECEIPT)
    assert Database(url).read("request:b").status == 404
    assert (replica.revision("a"), replica.revision("b"), replica.receipt("key")) == (2, 1, RECEIPT)
    with closing(as_writer(CouchStore(url, tmp_path_factory.mktemp("successor"), no_render))) as successor:
        successor.commit([row("b", 2)])
    with closing(CouchStore(url, tmp_path_factory.mktemp("later"), no_render)) as later:
        assert (later.revision("a"), later.revision("b"), later.receipt("key")) == (2, 2, RECEIPT)


def test_several_rows_are_all_absent_if_the_first_step_is_lost(store, replica, link):
    link.fates = [GO_DOWN]
    with pytest.raises(Unconfirmed):
        store.commit([row("a"), row("b")], RECEIPT)
    assert (replica.find(Query()), replica.receipt("key")) == ([], None)


def test_many_commits_that_only_the_head_holds_reach_a_replica_and_a_successor(url, tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "_GATHER_S", 600)
    monkeypatch.setattr(outbox, "_GATHER_BYTES", 2**20)
    with closing(as_writer(CouchStore(url, tmp_path, no_render))) as store:
        for number in range(70):
            store.commit([row(f"r{number}"), row("often", number + 1)])
        assert Database(url).read("request:r0").status == 404
        with closing(CouchStore(url, tmp_path, no_render)) as successor:
            assert (len(successor.find(Query())), successor.revision("often")) == (71, 70)
            successor.become_writer()
            stored = Database(url).read("request:often", conflicts=True).body
            assert (stored["version"], stored.get("_conflicts")) == (70, None)
