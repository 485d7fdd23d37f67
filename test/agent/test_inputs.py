import json

import pytest

from reqmgr.agent.errors import Outage, Unrunnable
from reqmgr.agent.inputs.dbs import Dbs
from reqmgr.agent.inputs.file_list import read_file_list
from reqmgr.agent.inputs.files import InputFile
from reqmgr.agent.inputs.finding import InputFinder
from reqmgr.model.lumis import LumiSet
from reqmgr.model.problems import Invalid
from support.agents import DATASET, spec_of
from support.dbs import DbsReader
from support.examples import rereco
from support.steps import advance, assigned

LISTED = {"lfn": "/store/a.root", "events": 30, "lumis": {"5": [[3, 3], [1, 2]]}}
BLOCK_A, BLOCK_B = f"{DATASET}#a", f"{DATASET}#b"


@pytest.fixture
def dbs():
    blocks = {
        BLOCK_A: {"a": {5: [4, 3, 2, 1]}, "invalid": {5: [9]}},
        BLOCK_B: {"b": {5: [5, 6, 7, 8], 6: list(range(1, 10))}},
    }
    with DbsReader(blocks) as reader:
        yield reader


def found_in(service, *urls, **fields):
    return InputFinder(None, Dbs(urls, None), spec_of(service, rereco(**fields))).find().slices


def test_a_file_list_is_read_as_windows_saves_it(tmp_path):
    text = json.dumps({DATASET: [LISTED | {"events": 30.0, "lumis": {"5": [["1", " 3"]]}, "path": "a.root"}]}, indent=1)
    (tmp_path / "files.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    expected = InputFile("/store/a.root", 30, LumiSet.of({"5": [[1, 3]]}), path=str(tmp_path / "a.root"))
    assert read_file_list(tmp_path / "files.json") == {DATASET: [expected]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([LISTED | {"events": "1.000"}], "0.events"),
        ([LISTED | {"lumi": {}}], "'lumi' was unexpected"),
        ([LISTED, LISTED], "listed twice"),
        ([LISTED | {"lumis": {"5": [[2, 1]]}}], "ends before it begins"),
        ([LISTED | {"lumis": {"5": [[1, 10**9]]}}], "past the limit"),
    ],
)
def test_a_bad_file_list_is_refused_naming_the_place(tmp_path, files, message):
    (tmp_path / "files.json").write_text(json.dumps({DATASET: files}))
    with pytest.raises(Invalid, match=message):
        read_file_list(tmp_path / "files.json")


@pytest.mark.parametrize("has_a_row_for_each_lumi", [True, False])
def test_dbs_gives_valid_files_with_their_lumis_in_either_of_its_shapes(service, dbs, has_a_row_for_each_lumi):
    dbs.has_a_row_for_each_lumi = has_a_row_for_each_lumi
    assert [part.file for part in found_in(service, dbs.url)] == [
        InputFile("a", 40, LumiSet.of({"5": [[1, 4]]}), 9, block=BLOCK_A),
        InputFile("b", 130, LumiSet.of({"5": [[5, 8]], "6": [[1, 9]]}), 9, block=BLOCK_B),
    ]


@pytest.mark.parametrize(
    ("fields", "left", "blocks_read"),
    [
        ({"RunWhitelist": [6]}, {"b": {"6": [(1, 9)]}}, [BLOCK_B]),
        ({"RunBlacklist": [6]}, {"a": {"5": [(1, 4)]}, "b": {"5": [(5, 8)]}}, [BLOCK_A, BLOCK_B]),
        ({"BlockWhitelist": [BLOCK_A]}, {"a": {"5": [(1, 4)]}}, [BLOCK_A]),
        ({"BlockBlacklist": [BLOCK_B]}, {"a": {"5": [(1, 4)]}}, [BLOCK_A]),
        ({"LumiList": {"6": [[2, 2]]}}, {"b": {"6": [(2, 2)]}}, [BLOCK_B]),
        (
            {"LumiList": {"5": [[2, 2], [4, 6]]}},
            {"a": {"5": [(2, 2), (4, 4)]}, "b": {"5": [(5, 6)]}},
            [BLOCK_A, BLOCK_B],
        ),
    ],
)
def test_the_requests_lists_choose_the_input_and_no_other_block_is_read(service, dbs, fields, left, blocks_read):
    assert {part.file.lfn: part.lumis.mask() for part in found_in(service, dbs.url, **fields)} == left
    assert [block for call, block in dbs.calls if call == "filelumis"] == blocks_read


def test_a_requests_dbs_url_chooses_among_the_listed_readers_and_no_other_is_contacted(service, dbs):
    with DbsReader({BLOCK_A: {"private": {1: [1]}}}) as other:
        with pytest.raises(Unrunnable, match=f"DbsUrl is {other.url}, which .* does not list"):
            found_in(service, dbs.url, DbsUrl=other.url)
        assert len(found_in(service, dbs.url, other.url)) == 2
        assert other.calls == []
        assert [part.file.lfn for part in found_in(service, dbs.url, other.url, DbsUrl=f"{other.url}/")] == ["private"]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"status": 500}, Outage, "HTTP 500"),
        ({"status": 400}, Unrunnable, "HTTP 400"),
        ({"status": 403}, Unrunnable, "HTTP 403"),
        ({"access_type": "DEPRECATED"}, Unrunnable, "as DEPRECATED"),
        ({"blocks": {}}, Unrunnable, "has no dataset"),
        ({"blocks": {BLOCK_A: {"a": {5: [1]}, "odd": {}}}}, Unrunnable, "no lumis for the 10 events of odd"),
    ],
)
def test_what_keeps_dbs_from_giving_the_input_is_named(service, dbs, change, error, message):
    vars(dbs).update(change)
    with pytest.raises(error, match=message):
        found_in(service, dbs.url)


def test_work_that_a_wmcore_agent_failed_is_run_from_its_acdc_document_alone(client):
    parent = assigned(client, rereco())
    advance(client, parent, "completed")
    file = {"lfn": "/store/x.root", "events": 100, "locations": ["T2_XX_Alpha"], "first_event": 0, "last_event": 0}
    files = {file["lfn"]: file | {"runs": [{"run_number": 1, "lumis": [2, 3]}]}}
    document = {"collection_name": parent, "fileset_name": f"/{parent}/DataProcessing", "files": files}
    client.send("POST", "/couchdb/acdcserver/_bulk_docs", {"docs": [document]})
    spec = client.published_spec(client.resubmit(parent, "DataProcessing").name)
    (work,) = InputFinder(client, None, spec).find().split(spec.tasks[0].splitting, [])
    assert (work.files, work.lumis, work.locations) == (("/store/x.root",), {"1": [(2, 3)]}, ("T2_XX_Alpha",))
