"""The data that the first release wrote, which every later release must open."""

import gzip
from pathlib import Path

import orjson
import requests

FROZEN = Path(__file__).parents[1] / "fixtures/format1"
BACKUP_LINES = (FROZEN / "backup.jsonl").read_bytes().splitlines(keepends=True)
RECORDS = [orjson.dumps(item["request"]) for item in map(orjson.loads, BACKUP_LINES) if "request" in item]


def unzipped(name, format_number=1):
    return gzip.decompress((FROZEN.with_name(f"format{format_number}") / f"{name}.gz").read_bytes())


def put_frozen_store(folder, couch_url, format_number=1):
    """Put the frozen store in a data folder, or in CouchDB if its address is given."""
    if couch_url is None:
        for name in ("reqmgr.sqlite3", "attempts.sqlite3"):
            (folder / name).write_bytes(unzipped(name))
        return
    for suffix, documents in orjson.loads(unzipped("couchdb.json", format_number)).items():
        requests.put(couch_url + suffix, timeout=60).raise_for_status()
        body = {"docs": documents, "new_edits": False}
        assert requests.post(f"{couch_url}{suffix}/_bulk_docs", json=body, timeout=60).json() == []
