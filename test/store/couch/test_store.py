"""What only the CouchDB store has: a role of writer, a copy, and a database to set up."""

from contextlib import ExitStack, closing

import couchdb.http
import pytest

from reqmgr.model.problems import Unavailable
from reqmgr.store.couch import copy, writer
from reqmgr.store.couch.connection import Database
from reqmgr.store.couch.store import CouchStore
from reqmgr.store.interface import Deletion, Document, Query
from support.couch import eventually, free_port
from support.rows import as_writer, no_render, row


@pytest.fixture
def url(couch):
    return couch.new_url()


@pytest.fixture
def opened(url, tmp_path):
    with ExitStack() as stack:

        def open_store(at=url, writer=True):
            return as_writer(stack.enter_context(closing(CouchStore(at, tmp_path, no_render))), writer)

        yield open_store


def test_a_replaced_writer_never_answers_from_its_old_copy(opened):
    old = opened()
    old.commit([row("a")])
    new = opened()
    for revision in range(2, 6):
        new.commit([row("a", revision)])
        assert old.revision("a") == revision


def test_a_replaced_writer_stays_a_replica_even_after_its_successor_has_stopped(opened):
    old, new = opened(), opened()
    new.commit([row("a")])
    for _ in range(2):
        with pytest.raises(Unavailable, match="only reads"):
            old.commit([row("b")])
        assert (old.is_writer, old.find(Query())) == (False, ["a"])
        new.close()


def test_a_write_that_was_under_way_during_a_takeover_leaves_nothing(opened, url, monkeypatch):
    old, replica = opened(), opened(writer=False)
    old.commit([row("a")])
    new = opened()
    new.commit([row("a", 2, priority=7)])
    # As if the old writer had been suspended just after it last looked at the clock.
    looks = [True]
    monkeypatch.setattr(writer.Writer, "is_trusted", lambda _: bool(looks) and looks.pop())
    with pytest.raises(Unavailable, match="only reads"):
        old.commit([row("b")])
    assert replica.find(Query()) == new.find(Query()) == old.find(Query()) == ["a"]
    assert Database(url).read("request:b").status == 404
    assert old.summaries(["a"])[0].priority == 7


def test_a_damaged_copy_is_built_again(opened, tmp_path):
    store = opened()
    store.commit([row(f"r{number}") for number in range(200)])
    store.close()
    (path,) = tmp_path.glob("*.sqlite3")
    with path.open("r+b") as file:
        file.seek(path.stat().st_size - 4096)
        file.write(b"\xff" * 4096)
    again = opened()
    assert len(list(again.request_documents(again.find(Query())))) == 200


def test_a_copy_is_checked_unless_it_is_as_a_clean_stop_left_it(opened, tmp_path, monkeypatch):
    checked = []
    monkeypatch.setattr("reqmgr.store.couch.copy_file.is_damaged", checked.append)
    opened().close()
    opened().close()
    assert checked == []

    (path,) = tmp_path.glob("*.sqlite3")
    store = opened()
    store._tables.has_shown_damage = True
    store.close()
    opened().close()
    assert checked == [path]


@pytest.mark.parametrize("left_out", ["request:r7", "document:token:revoked"])
def test_a_feed_that_leaves_out_a_write_is_never_taken_for_the_whole_store(opened, monkeypatch, left_out):
    store = opened()
    store.put_document(Document("token", "revoked", 1, b"{}"), None)
    replica = opened(writer=False)
    store.delete_document("token", "revoked", 1)
    for tens in range(10):
        store.commit([row(f"r{10 * tens + ones}") for ones in range(10)])
    store.close()
    read = Database.read

    def read_from_a_lagging_node(database, *path, **query):
        answer = read(database, *path, **query)
        if path == ("_changes",):
            answer.body["results"] = [row for row in answer.body["results"] if row["id"] != left_out]
            answer.body["last_seq"] = query["since"]
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(copy, "SPREAD_S", 0)
        patch.setattr(Database, "read", read_from_a_lagging_node)
        if left_out.startswith("request"):
            with pytest.raises(Unavailable, match="only a part"):
                replica.find(Query())
        else:
            assert replica.document("token", "revoked") is None
    assert len(replica.find(Query())) == 100


def test_a_user_that_couchdb_has_locked_out_is_told_so(url, monkeypatch):
    def locked_out(*_, **__):
        raise couchdb.http.Forbidden(
            ("forbidden", "Account is temporarily locked due to multiple authentication failures")
        )

    monkeypatch.setattr(couchdb.http.Session, "request", locked_out)
    with pytest.raises(Unavailable, match="has locked this user out"):
        Database(url).read("head")


def test_a_replica_writes_sessions_and_nothing_else(opened):
    store, replica = opened(), opened(writer=False)
    replica.put_document(session := Document("session", "k", 1, b"{}"), None)
    assert store.document("session", "k") == session
    with pytest.raises(Unavailable, match="only reads"):
        replica.commit([row("a")])


def test_the_copy_of_a_database_that_was_made_anew_is_dropped(opened, url):
    store = opened()
    store.commit([row("a")])
    store.close()
    Database(url).write("DELETE")
    assert opened().find(Query()) == []


def test_the_copy_of_a_database_that_was_put_back_is_dropped(opened, url, monkeypatch):
    monkeypatch.setattr(copy, "SPREAD_S", 0)
    store, database = opened(), Database(url)
    earlier = database.read("head").body
    store.commit([row("a")])
    store.close()
    database.write("DELETE")
    database.prepare()
    database.write("PUT", "head", body={key: value for key, value in earlier.items() if key != "_rev"})
    assert opened().find(Query()) == []


def test_a_new_copy_is_built_from_outlines_and_brought_up_to_date(opened, url, monkeypatch):
    monkeypatch.setattr(copy, "_PAGE", 4)
    store, rows = opened(), [row(f"r{number}", team=["blue"]) for number in range(10)]
    store.commit(rows)
    eventually(
        lambda: len(Database(url).read("_design", "store", "_view", "outlines", patient=True).body["rows"]) == 10
    )
    store.commit([row("r0", 2)])
    store.commit([], deletions=[Deletion("r1", 1)])
    fetched, read_leaves = [], copy.read_leaves
    monkeypatch.setattr(copy, "read_leaves", lambda database, keys: fetched.extend(keys) or read_leaves(database, keys))
    new = opened(writer=False)
    assert new.find(Query({"team": ["blue"]})) == [f"r{number}" for number in range(2, 10)]
    assert set(fetched) <= {"request:r0", "request:r1"}
    assert (new.revision("r0"), new.record("r9")) == (2, rows[9].record)


def test_the_design_document_is_pushed_only_when_it_differs(opened, url):
    opened().close()
    first = Database(url).read("_design", "store").body
    opened().close()
    assert Database(url).read("_design", "store").body == first
    Database(url).write("PUT", "_design", "store", body=first | {"views": {}})
    opened()
    assert Database(url).read("_design", "store").body["views"] == first["views"]


def test_a_database_of_a_newer_format_is_refused(opened, url):
    opened().close()
    database = Database(url)
    database.write("PUT", "head", body=database.read("head").body | {"format": 3})
    with pytest.raises(Unavailable, match="format 3, and this reqmgr reads up to 2"):
        opened()


def test_a_node_that_is_down_is_passed_over(opened, url):
    dead = f"http://127.0.0.1:{free_port()}/{url.rpartition('/')[2]}"
    store = opened(f"{dead}, {url}")
    store.commit([row("a")])
    assert opened(writer=False).find(Query()) == ["a"]
