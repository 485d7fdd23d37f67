"""What only the CouchDB store has: a role of writer, a copy, and a database to set up."""

import math
import random
import re
import sqlite3
from contextlib import ExitStack, closing

import couchdb.http
import pytest
import requests
from msgspec.structs import replace

from reqmgr.model.problems import Unavailable
from reqmgr.store.couch import copy, writer
from reqmgr.store.couch.connection import Database
from reqmgr.store.couch.documents import to_document
from reqmgr.store.couch.store import CouchStore
from reqmgr.store.entries import request_entry
from reqmgr.store.interface import Deletion, Document, Query
from support.couch import CouchNode, eventually, free_port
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


def test_a_new_copy_is_built_from_the_feed_a_page_at_a_time(opened, monkeypatch):
    monkeypatch.setattr(copy, "_PAGE", 40)
    store, rows = opened(), [row(f"r{number:03}", team=["blue"]) for number in range(100)]
    store.commit(rows)
    store.commit([row("r000", 2)])
    store.commit([], deletions=[Deletion("r001", 1)])
    store.close()
    new = opened(writer=False)
    assert new.find(Query({"team": ["blue"]})) == [f"r{number:03}" for number in range(2, 100)]
    assert (new.revision("r000"), new.record("r009")) == (2, rows[9].record)


def test_a_replica_that_fetches_a_part_of_a_later_commit_gets_the_rest_before_it_answers(opened, monkeypatch):
    store, replica = opened(), opened(writer=False)
    monkeypatch.setattr(replica._copy, "_feed_due", math.inf)
    store.commit([row("a")])
    store._writer._outbox.flush()
    store.commit([row("b")])
    leaves_in_pages = copy.leaves_in_pages

    def after_a_later_commit(database, keys):
        if "request:a" in keys:
            store.commit([row("a", 2), row("c")])
            store._writer._outbox.flush()
        return leaves_in_pages(database, keys)

    monkeypatch.setattr(copy, "leaves_in_pages", after_a_later_commit)
    revisions = {summary.name: summary.revision for summary in replica.summaries(list("abc"))}
    assert revisions == {"a": 2, "b": 1, "c": 1}


def test_a_write_that_no_head_lists_is_committed_by_the_replica_that_saw_it_and_took_over(opened, url):
    store, replica = opened(), opened(writer=False)
    store.commit([row("a"), row("b")])
    store.close()
    _, cursor = replica.changes("now", 1)
    from_the_other_side = replace(request_entry(row("c")), sequence=1)
    Database(url).write("POST", "_bulk_docs", body={"new_edits": False, "docs": [to_document(from_the_other_side)]})
    eventually(lambda: replica.revision("c"))
    replica.become_writer()
    assert [change.name for change in replica.changes(cursor, 10)[0]] == ["c"]


def test_the_log_in_the_head_has_no_repeating_pattern(opened, url):
    store, replica = opened(), opened(writer=False)
    for length in (10, 100, 1000, 6000):
        text = random.Random(length).randbytes(length).hex() * (30_000 // length)
        document = Document("note", str(length), 1, f'"{text}"'.encode())
        store.put_document(document, None)
        assert not re.search(r"(.{9,15})\1{2}", Database(url).read("head").body["log"])
        assert replica.document("note", document.key) == document


def test_a_copy_is_read_again_only_if_another_release_has_used_it(opened, tmp_path, monkeypatch):
    store, rows = opened(), [row(f"r{number}") for number in range(100)]
    store.commit(rows)
    store.close()
    with monkeypatch.context() as patch:
        patch.setattr(copy.Copy, "_fetch_all_again", lambda _: pytest.fail("the copy is read again"))
        opened().close()

    # Release 0.1.0 leaves bodies out, and knows nothing of the checksum.
    (path,) = tmp_path.glob("*.sqlite3")
    with closing(sqlite3.connect(path)) as file, file:
        file.execute("DELETE FROM bodies")
        file.execute("DELETE FROM notes WHERE name NOT IN ('store', 'sequence', 'feed')")
    again = opened()
    assert [again.record(each.summary.name) for each in rows] == [each.record for each in rows]
    again.commit([row("later")])
    assert len(opened(writer=False).find(Query())) == 101


def test_a_design_document_is_pushed_only_when_it_differs(url):
    database = Database(url)
    database.prepare("attempts")
    first = database.read("_design", "attempts").body
    database.prepare("attempts")
    assert database.read("_design", "attempts").body == first
    database.write("PUT", "_design", "attempts", body=first | {"views": {}})
    database.prepare("attempts")
    assert database.read("_design", "attempts").body["views"] == first["views"]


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


def test_a_couchdb_that_garbles_texts_is_reported_and_a_sound_one_is_not(opened, tmp_path, caplog):
    opened()
    assert "garbles" not in caplog.text

    with CouchNode(tmp_path / "node", compression="snappy") as node:
        url = node.new_url()
        opened(url).close()
        text = f"before {'abc' * 30} and after it some other text"
        requests.put(f"{url}/text", json={"text": text}, timeout=60).raise_for_status()
        garbles = requests.get(f"{url}/text", timeout=60).json()["text"] != text
    assert ("garbles" in caplog.text) == garbles
