"""Stores that the first release wrote open whole, and what was rendered then is rendered again."""

from contextlib import closing

import orjson
import pytest
import requests

from reqmgr.service.admin.backup import backup_items
from reqmgr.service.core import writes
from reqmgr.service.core.writes import row_of
from reqmgr.service.requests.use_cases import update
from reqmgr.service.startup import open_for_backup, open_service
from reqmgr.settings import Settings
from reqmgr.store import entries, sqlite
from reqmgr.store.couch import copy
from reqmgr.store.interface import Query
from support.couch import STORES
from support.examples import CONFIGS, rereco
from support.frozen import BACKUP_LINES, put_frozen_store
from support.in_process import WRITE


@pytest.fixture(params=STORES)
def couch_url(request, tmp_path):
    url = request.getfixturevalue("couch").new_url() if request.param == "couchdb" else None
    put_frozen_store(tmp_path, url)
    return url


def opened(folder, couch_url, **settings):
    return closing(open_service(Settings(data_dir=folder, couch_url=couch_url, **settings)))


def assert_rendered_by_this_release(service):
    names = service.store.find(Query())
    assert len(names) == 10
    for name, document in service.store.request_documents(names):
        fresh = row_of(service.load(name), None)
        assert (document, service.store.summaries([name])) == (fresh.document, [fresh.summary])
        assert name in service.store.find(Query(fresh.keys))


def test_the_frozen_store_opens_whole_and_can_be_worked_on(tmp_path, couch_url):
    with opened(tmp_path, couch_url) as service:
        assert_rendered_by_this_release(service)
        assert service.store.document("token", "reader") is None
        assert service.store.document("campaignconfig", "Later")
        (last,) = service.store.find(Query(text="ops_last_"))
        update(service, WRITE, last, {"RequestPriority": 7})
    with closing(open_for_backup(Settings(data_dir=tmp_path, couch_url=couch_url))) as service:
        assert service.load(last).spec.value("RequestPriority") == 7
        now = [orjson.loads(orjson.dumps({kind: content})) for kind, content in backup_items(service)]
    assert [item for item in map(orjson.loads, BACKUP_LINES[1:-1]) if item not in now] == []


def test_a_frozen_head_of_format_2_gives_the_commit_that_only_it_holds(couch, tmp_path):
    put_frozen_store(tmp_path, url := couch.new_url(), format_number=2)
    with opened(tmp_path, url) as service:
        assert_rendered_by_this_release(service)
        (last,) = service.store.find(Query(text="ops_last_"))
        assert service.load(last).spec.value("RequestPriority") == 2222


def upgrade(monkeypatch):
    """Stand in for a release with another version, whose documents and search keys differ."""
    flat_document, search_keys = writes.flat_document, writes.search_keys
    monkeypatch.setattr(writes, "flat_document", lambda *request: flat_document(*request) | {"Upgraded": True})
    monkeypatch.setattr(writes, "search_keys", lambda *request: search_keys(*request) | {"upgraded": ["yes"]})
    monkeypatch.setattr(copy, "RENDERING_VERSION", "next")
    for module in (entries, sqlite):
        monkeypatch.setattr(module, "RENDERING_VERSION", "next")
        monkeypatch.setattr(module, "CURRENT_OUTLINE", b'{"rendered":"next"')


def test_an_upgrade_renders_again_and_changes_no_revision_or_cursor(tmp_path, couch_url, monkeypatch):
    with opened(tmp_path, couch_url) as service:
        before = service.store.changes("0", 100)
        revisions = [summary.revision for summary in service.store.summaries(service.store.find(Query()))]
    upgrade(monkeypatch)
    with opened(tmp_path, couch_url) as service:
        assert_rendered_by_this_release(service)
        assert service.store.changes("0", 100) == before
        assert [summary.revision for summary in service.store.summaries(service.store.find(Query()))] == revisions


def test_an_upgraded_replica_renders_again_what_an_older_writer_stores(couch, tmp_path, monkeypatch):
    put_frozen_store(tmp_path, url := couch.new_url())
    with opened(tmp_path / "writer", url) as writer:
        (last,) = writer.store.find(Query(text="ops_last_"))
        with monkeypatch.context() as patch:
            upgrade(patch)
            replica = open_service(
                Settings(data_dir=tmp_path / "replica", couch_url=url, writer_url="http://localhost")
            )
        with closing(replica):
            update(writer, WRITE, last, {"RequestPriority": 7})
            upgrade(monkeypatch)
            assert_rendered_by_this_release(replica)
            assert replica.store.summaries([last])[0].priority == 7


def test_a_specs_etag_has_the_version_and_serves_for_if_match(server):
    name = server.client.create(rereco()).name
    revision = server.client.spec(name)["revision"]
    etag = requests.get(f"{server.data}/spec/{name}", timeout=60).headers["ETag"]
    assert etag == f'"{revision}-{entries.RENDERING_VERSION}"'
    address = f"{server.data}/request/{name}"
    for priority, status in ((5, 200), (6, 412)):
        reply = requests.put(address, json={"RequestPriority": priority}, headers={"If-Match": etag}, timeout=60)
        assert reply.status_code == status


def test_a_pickle_changes_when_a_file_is_attached_to_its_configuration(server):
    config = {**CONFIGS[0], "_id": "attached_later"}
    database = f"{server.url}/couchdb/reqmgr_config_cache"
    revision = requests.post(database, json=config, timeout=60).json()["rev"]
    name = server.client.create(rereco(ConfigCacheID="attached_later")).name
    address = f"{server.url}/couchdb/reqmgr_workload_cache/{name}/spec"
    before = requests.get(address, timeout=60)
    text = "# with command line options: step3 --step RAW2DIGI,RECO --data\n"
    requests.put(f"{database}/attached_later/configFile?rev={revision}", data=text, timeout=60).raise_for_status()
    after = requests.get(address, headers={"If-None-Match": before.headers["ETag"]}, timeout=60)
    assert (after.status_code, after.content != before.content) == (200, True)
