from dataclasses import replace

import pytest

from reqmgr.service.core.writes import row_of
from reqmgr.service.reading import queries
from support.examples import rereco, task_chain
from support.in_process import created, running_service
from support.server import Server
from support.steps import approved, assigned, refusal

PILEUP = "/Noise/Run2030A-v1/PREMIX"


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("queries"), "--dev-user", "ops") as server:
        client = server.client
        inner = {
            "PrepID": "inner-1",
            "Campaign": "Inner",
            "MCPileup": PILEUP,
            "CMSSWVersion": "CMSSW_15_0_0",
            "Memory": 4200,
        }
        names = {
            "chain": assigned(client, task_chain(Task2=inner, ProcessingString="S", RequestPriority=3)),
            "rereco": approved(client, rereco(PrepID="outer-1", RequestPriority=2, Comments="Urgent: 100% of muons")),
            "archived": client.create(rereco(RequestPriority=1)).name,
        }
        client.set_status(names["archived"], "rejected")
        client.set_status(names["archived"], "rejected-archived")
        yield client, names


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, []),
        ({"status": "ACTIVE"}, ["chain", "rereco"]),
        ({"status": ["assigned", "Rejected-Archived"]}, ["chain", "archived"]),
        ({"request_type": "ReReco", "status": "ACTIVE", "requestor": "ops"}, ["rereco"]),
        ({"team": "blue"}, ["chain"]),
        ({"campaign": "Inner"}, ["chain"]),
        ({"campaign": "EraA", "prep_id": ["inner-1", "outer-1"]}, ["chain", "rereco"]),
        ({"mc_pileup": PILEUP}, ["chain"]),
        ({"data_pileup": PILEUP}, []),
        ({"inputdataset": "/Muons/Run2030A-v1/RAW"}, ["rereco", "archived"]),
        ({"outputdataset": "/Tops/EraA-S-v1/AODSIM"}, ["chain"]),
        ({"release": "CMSSW_15_0_0"}, ["chain"]),
        ({"text": "100% OF"}, ["rereco"]),
        ({"requestor": "ops", "sort": "priority", "offset": 1, "limit": 1}, ["rereco"]),
    ],
)
def test_filters_combine_and_look_inside_tasks(stocked, filters, expected):
    client, names = stocked
    assert client.names(**filters) == list(client.documents(**filters)) == [names[key] for key in expected]


def test_a_mask_keeps_fields_and_lists_those_that_links_have(stocked):
    client, names = stocked
    masked = client.documents(status="ACTIVE", mask=["Memory", "Nope"])
    assert masked == {
        names["chain"]: {"Memory": [2300, 4200], "Nope": None},
        names["rereco"]: {"Memory": 2300, "Nope": None},
    }
    assert client.read("request", name=names["rereco"], mask="PrepID", common_dict=1) == [{"PrepID": "outer-1"}]


def test_a_page_counts_all_its_matches(stocked):
    client, names = stocked
    page = client.page(limit=1, request_type="ReReco")
    assert [row["name"] for row in page["result"]] == [names["archived"]]
    assert (page["total"], page["by_status"]) == (2, {"assignment-approved": 1, "rejected-archived": 1})


def test_a_misspelt_filter_is_refused_rather_than_matching_nothing(stocked):
    assert refusal(stocked[0].names, stauts="new") == (400, {"stauts": "unknown"})
    assert refusal(stocked[0].names, status="asigned") == (400, {"status": "invalid"})


def test_one_request_among_thirty_thousand_is_found_at_once(tmp_path):
    with running_service(tmp_path) as service:
        row = row_of(created(service, rereco()).after, None)
        keys = {**row.keys, "status": ["assignment-approved"]}
        others = (f"other{number}" for number in range(30_000))
        service.store.commit(
            [
                replace(
                    row, summary=replace(row.summary, name=n), keys=keys | {"name": [n]}, record=b"{}", document=b"{}"
                )
                for n in others
            ]
        )
        assert len(queries.find_names(service, queries.query_of({"requestor": ["ops"]}))) == 30_000
    with Server(tmp_path, "--dev-user", "ops", configs=None) as server:
        name = approved(server.client, task_chain(Task1={"InputDataset": "/Only/Here-v1/RAW"}))
        filters = {"inputdataset": "/Only/Here-v1/RAW", "requestor": "ops"}
        assert list(server.client.documents(**filters, status="assignment-approved")) == [name]
        assert server.client.documents(**filters, status="new") == {}


def test_a_long_list_is_streamed_whole(tmp_path):
    with Server(tmp_path, "--dev-user", "ops") as server:
        names = [server.client.create(rereco()).name for _ in range(205)]
        assert list(server.client.documents(status="new")) == names
        assert [
            each["RequestName"] for each in server.client.read("request", status="new", common_dict=1, limit=100)
        ] == names[:100]


def test_a_search_finds_every_word_in_any_order_and_case(client):
    name = client.create(rereco(RequestString="plain", Comments="Wombats dig")).name
    assert client.names(text="RERECO  wombats") == [name]
    assert client.names(text="wombats taskchain") == []
    assert refusal(client.names, text="a " * 2000) == (400, {"text": "too-many"})
