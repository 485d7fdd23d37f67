"""The version of the renderings changes whenever one of them does."""

import hashlib

import orjson

from reqmgr.formats.record_json import load_record
from reqmgr.formats.spec_json import spec_json
from reqmgr.formats.version import RENDERING_VERSION
from reqmgr.formats.workload.pickling import pickled
from reqmgr.formats.workload.root import workload_tree
from reqmgr.service.core.context import Request
from reqmgr.service.core.writes import row_of
from support.frozen import RECORDS


def test_a_changed_rendering_has_a_new_version():
    digest = hashlib.sha256()
    for stored in RECORDS:
        request = Request.of(load_record(stored))
        row = row_of(request, None)
        digest.update(row.document)
        digest.update(orjson.dumps([row.summary, row.keys, spec_json(request.spec)]))
        digest.update(pickled(request.record.name, workload_tree(request.record, request.spec, "http://localhost")))
    number = RENDERING_VERSION.partition(".")[0]
    expected = f"{number}.{digest.hexdigest()[:8]}"
    assert expected == RENDERING_VERSION, f'in formats/version.py, set RENDERING_VERSION = "{expected}"'
