import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from reqmgr.agent.catalogues import Dbs, read_file_list
from reqmgr.agent.description import INPUT_TOO_LARGE, NO_SITE, describe, obstacle
from reqmgr.agent.errors import Outage
from reqmgr.agent.inputs import first_input
from reqmgr.agent.work import InputFile
from reqmgr.formats.spec_json import spec_json
from reqmgr.model.problems import Invalid
from support.agents import DATASET
from support.examples import PLACEMENT, rereco
from support.in_process import advanced, created, updated
from support.steps import advance, assigned

LISTED = {"lfn": "/store/a.root", "events": 30, "lumis": {"5": [[3, 3], [1, 2]]}}


def spec_of(service, body, **assignment):
    plan = advanced(service, created(service, body), "assignment-approved")
    return spec_json(updated(service, plan, {"RequestStatus": "assigned", **PLACEMENT, **assignment}).after.spec)


def test_a_file_list_is_read_as_windows_saves_it(tmp_path):
    text = json.dumps({DATASET: [LISTED | {"events": 30.0, "lumis": {"5": [["1", " 3"]]}, "path": "a.root"}]}, indent=1)
    (tmp_path / "files.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    expected = InputFile("/store/a.root", 30, {"5": [[1, 3]]}, path=str(tmp_path / "a.root"))
    assert read_file_list(tmp_path / "files.json") == {DATASET: [expected]}


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ([LISTED | {"events": "1.000"}], "0.events"),
        ([LISTED | {"lumi": {}}], "'lumi' was unexpected"),
        ([LISTED, LISTED], "listed twice"),
        ([LISTED | {"lumis": {"5": [[2, 1]]}}], "ends before it begins"),
        ([LISTED | {"lumis": {"5": [[1, 10**9]]}}], "past the limit"),
    ],
)
def test_a_bad_file_list_is_refused_naming_the_place(tmp_path, files, said):
    (tmp_path / "files.json").write_text(json.dumps({DATASET: files}))
    with pytest.raises(Invalid, match=said):
        read_file_list(tmp_path / "files.json")


def test_dbs_gives_valid_files_with_their_lumis_in_either_of_its_shapes():
    def row(lfn, **more):
        return {"logical_file_name": lfn, **more}

    answers = {
        ("/files", DATASET): [row(lfn, event_count=20, file_size=9, block_name=f"#{lfn}") for lfn in "ab"],
        ("/filelumis", "#a"): [row("a", run_num=5, lumi_section_num=[2, 1])],
        ("/filelumis", "#b"): [row("b", run_num=run, lumi_section_num=3) for run in (5, 6)],
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            query = dict(parse_qsl((address := urlsplit(self.path)).query))
            answer = answers.get((address.path, query.get("dataset") or query["block_name"]))
            self.send_response(200 if answer and query["validFileOnly"] == "1" else 500)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        dbs = Dbs(f"http://127.0.0.1:{server.server_port}/", None)
        assert dbs.files(DATASET) == [
            InputFile("a", 20, {"5": [[1, 2]]}, 9, block="#a"),
            InputFile("b", 20, {"5": [[3, 3]], "6": [[3, 3]]}, 9, block="#b"),
        ]
        with pytest.raises(Outage):
            dbs.files("/Broken/Today-v1/RAW")
        server.shutdown()


@pytest.mark.parametrize(
    ("fields", "left"),
    [
        ({"RunWhitelist": [6]}, {"b": {"6": [[1, 9]]}}),
        ({"RunBlacklist": [6]}, {"a": {"5": [[1, 4]]}, "b": {"5": [[5, 8]]}}),
        ({"BlockWhitelist": [f"{DATASET}#a"]}, {"a": {"5": [[1, 4]]}}),
        ({"BlockBlacklist": [f"{DATASET}#b"]}, {"a": {"5": [[1, 4]]}}),
        ({"LumiList": {"5": [[2, 2], [4, 6]]}}, {"a": {"5": [[2, 2], [4, 4]]}, "b": {"5": [[5, 6]]}}),
    ],
)
def test_the_requests_lists_choose_the_input(service, fields, left):
    files = [
        InputFile("a", 4, {"5": [[1, 4]]}, block=f"{DATASET}#a"),
        InputFile("b", 13, {"5": [[5, 8]], "6": [[1, 9]]}, block=f"{DATASET}#b"),
    ]
    found = first_input(None, lambda _: files, spec_of(service, rereco(**fields)))
    assert {part.file.lfn: part.lumis for part in found.slices} == left


def test_work_that_a_wmcore_agent_failed_is_run_from_its_acdc_document_alone(client):
    parent = assigned(client, rereco())
    advance(client, parent, "completed")
    file = {"lfn": "/store/x.root", "events": 100, "locations": ["T2_XX_Alpha"], "first_event": 0, "last_event": 0}
    files = {file["lfn"]: file | {"runs": [{"run_number": 1, "lumis": [2, 3]}]}}
    document = {"collection_name": parent, "fileset_name": f"/{parent}/DataProcessing", "files": files}
    client.send("POST", "/couchdb/acdcserver/_bulk_docs", {"docs": [document]})
    spec = client.spec(client.resubmit(parent, "DataProcessing").name)
    (work,) = first_input(client, lambda _: [], spec).split(spec["tasks"][0], [])
    assert (work["files"], work["lumis"], work["locations"]) == (["/store/x.root"], {"1": [[2, 3]]}, ["T2_XX_Alpha"])


@pytest.mark.parametrize(
    ("assignment", "locations", "events", "own_site", "expected"),
    [
        ({}, [], 1, None, ["T2_XX_Alpha", "T2_XX_Beta"]),
        ({}, ["T2_XX_Beta_Disk", "T2_XX_Gamma"], 1, "T2_XX_Beta", ["T2_XX_Beta"]),
        ({"TrustSitelists": True}, ["T2_XX_Gamma"], 1, None, ["T2_XX_Alpha", "T2_XX_Beta"]),
        ({}, ["T2_XX_Gamma"], 1, None, NO_SITE),
        ({}, [], 1, "T2_XX_Gamma", NO_SITE),
        ({"TimePerEvent": 3600}, [], 49, None, INPUT_TOO_LARGE),
    ],
)
def test_a_job_gets_its_sites_or_is_not_started(service, assignment, locations, events, own_site, expected):
    spec, file = spec_of(service, rereco(), **assignment), InputFile("a", events, {"1": [[1, 1]]})
    description = describe(spec, spec["tasks"][0], "1", 1, {"events": events, "locations": locations}, [file])
    found = obstacle(description, own_site)
    assert (found[0] if found else description["needs"]["sites"]) == expected
