"""Releases, sites and datasets, against a stand-in DBS on loopback."""

import json
import ssl
import threading
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
import trustme

from reqmgr.client import Refused
from reqmgr.model.problems import Unavailable
from reqmgr.service.external.dbs import Dbs, Question
from reqmgr.settings import Settings
from support.credentials import configured_server
from support.examples import CONFIGS, PLACEMENT, rereco, step_chain, store_results, task_chain
from support.steps import approved, assigned, refusal

READER = "/dbs/prod/global/DBSReader"


class StandIn(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.parents, self.asked, self.fault, self.closing = {}, [], None, threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def dataset(self, *parents):
        self.parents[name := unknown_dataset()] = parents
        return name

    def rows(self, path, query):
        name = query["dataset"]
        if path == f"{READER}/datasetparents":
            parents = self.parents.get(name, ())
            return [{"this_dataset": name, "parent_dataset": each, "parent_dataset_id": 7} for each in parents]
        # These datasets are still in production, so the default of valid ones only would miss them.
        is_listed = path == f"{READER}/datasets" and name in self.parents and query.get("dataset_access_type") == "*"
        return [{"dataset": name}] if is_listed else []

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        dbs, address = self.server, urlsplit(self.path)
        dbs.asked.append(address.path)
        if dbs.fault == "hang":
            dbs.closing.wait(60)
        if dbs.fault in ("hang", "drop"):
            return
        status, body = dbs.fault or (200, json.dumps(dbs.rows(address.path, dict(parse_qsl(address.query)))))
        self.send_response(status)
        self.send_header("Location", f"{dbs.url}/elsewhere")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def reader_of(dbs, **settings):
    return Dbs(Settings(dbs_url=dbs.url + READER, **settings))


def unknown_dataset():
    return f"/Muons/Run{uuid.uuid4().hex[:8]}-v1/RAW"


@pytest.fixture(scope="module")
def running_dbs():
    with StandIn() as dbs:
        yield dbs


@pytest.fixture
def dbs(running_dbs):
    running_dbs.fault, running_dbs.asked = None, []
    return running_dbs


@pytest.fixture(scope="module")
def server(tmp_path_factory, running_dbs):
    catalogues = {
        "dbs_url": f"{running_dbs.url}{READER}/",
        "dbs_timeout_s": 60,
        "releases": ["CMSSW_14_0_1", "CMSSW_14_0_2"],
        "sites": [*PLACEMENT["SiteWhitelist"], "T1_XX_Gamma"],
    }
    with configured_server(tmp_path_factory.mktemp("catalogues"), configs=CONFIGS, **catalogues) as running:
        yield running


def test_a_dataset_counts_once_it_is_registered_and_is_then_remembered(client, dbs):
    name = unknown_dataset()
    assert refusal(client.create, rereco(InputDataset=name)) == (400, {"InputDataset": "not-found"})
    dbs.parents[name] = ()
    client.create(rereco(InputDataset=name))
    client.create(rereco(InputDataset=name))
    assert len(dbs.asked) == 2


@pytest.mark.parametrize(("chain", "link"), [(task_chain, "Task"), (step_chain, "Step")])
def test_one_reply_names_every_unknown_name_in_a_chain(client, dbs, chain, link):
    second = {"MCPileup": unknown_dataset(), "DataPileup": dbs.dataset(), "CMSSWVersion": "CMSSW_14_0_9"}
    body = chain(**{f"{link}2": second, f"{link}3": {"DataPileup": unknown_dataset()}})
    fields = (f"{link}2.MCPileup", f"{link}2.CMSSWVersion", f"{link}3.DataPileup")
    assert refusal(client.create, body) == (400, dict.fromkeys(fields, "not-found"))


def test_reading_parents_needs_a_dataset_that_has_some(client, dbs):
    orphan, child = dbs.dataset(), dbs.dataset(unknown_dataset())
    with_parents = client.create(rereco(InputDataset=child, IncludeParents=True)).name
    without = client.create(rereco(InputDataset=orphan)).name
    expected = (400, {"IncludeParents": "invalid"})
    assert refusal(client.create, rereco(InputDataset=orphan, IncludeParents=True)) == expected
    assert refusal(client.clone, with_parents, {"InputDataset": orphan}) == expected
    assert refusal(client.clone, without, {"IncludeParents": True}) == expected


def test_a_name_that_the_lexicon_of_dbs_refuses_is_bad_input_and_no_outage(client, dbs):
    dbs.fault = (400, '[{"error": {"reason": "invalid parameter(s)"}}]')
    assert refusal(client.create, rereco(InputDataset=dbs.dataset())) == (400, {"InputDataset": "not-found"})
    dbs.fault = None


@pytest.mark.parametrize(
    "fault",
    ["drop", (500, "[]"), (403, ""), (302, "[]"), (200, "<html>"), (200, "{}"), (200, '[{"error": 1}]')],
)
def test_an_outage_is_503_and_stores_nothing(client, dbs, fault):
    dbs.fault, body = fault, rereco(InputDataset=dbs.dataset())
    assert refusal(client.create, body) == (503, {"": "catalogue-unavailable"})
    assert (client.names(inputdataset=body["InputDataset"]), dbs.asked) == ([], [f"{READER}/datasets"])
    dbs.fault = None
    client.create(body)


def test_a_hanging_dbs_is_given_up_on_and_then_left_alone():
    with StandIn() as dbs, closing(reader_of(dbs, dbs_timeout_s=1)) as reader:
        dbs.fault = "hang"
        for expected in ("did not answer within 1 s", "a moment ago"):
            with pytest.raises(Unavailable, match=expected):
                reader.denied([Question("datasets", unknown_dataset())])


def test_dbs_is_verified_and_is_shown_our_certificate(tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    files = {"dbs_ca": tmp_path / "authority.pem", "dbs_certificate": tmp_path / "ours.pem"}
    authority.cert_pem.write_to_path(files["dbs_ca"])
    authority.issue_cert("reqmgr.example.org").private_key_and_cert_chain_pem.write_to_path(files["dbs_certificate"])
    with StandIn(tls) as dbs:
        questions = [Question("datasets", dbs.dataset()), Question("datasets", unknown_dataset())]
        with closing(reader_of(dbs, **files)) as reader:
            assert reader.denied(questions) == {questions[1]}
        for name, path in files.items():
            with closing(reader_of(dbs, **{name: path})) as reader, pytest.raises(Unavailable):
                reader.denied(questions)


def test_an_address_in_a_request_is_never_contacted(client, dbs):
    with StandIn() as other:
        client.create(rereco(InputDataset=dbs.dataset(), DbsUrl=other.url + READER))
        # Our reader cannot speak for another instance's datasets.
        client.create(store_results(DbsUrl=f"{other.url}/dbs/prod/phys03/DBSReader"))
        assert (other.asked, len(dbs.asked)) == ([], 1)


def test_compute_sites_are_checked_and_storage_is_not(client):
    name = approved(client, task_chain())
    wrong = {"SiteWhitelist": ["T1_XX_Gamma_Disk"], "SiteBlacklist": ["T2_XX_Alpah"]}
    with pytest.raises(Refused, match=r"names storage.* is T1_XX_Gamma.*did you mean T2_XX_Alpha"):
        client.assign(name, PLACEMENT | wrong)
    client.assign(name, PLACEMENT | {"NonCustodialSites": ["T1_XX_Gamma_Disk"]})
    assert refusal(client.update, name, {"SiteWhitelist": ["T2_XX_Nowhere"]}) == (400, {"SiteWhitelist": "not-found"})


def test_a_campaigns_sites_are_checked_where_they_count(client):
    client.save_campaign("Stale", {"parameters": {"SiteWhitelist": ["T2_XX_Closed"]}})
    name = approved(client, task_chain(Campaign="Stale"))
    assert refusal(client.assign, name, {"Team": "blue"}) == (400, {"SiteWhitelist": "not-found"})
    client.assign(name, PLACEMENT)


def test_what_has_left_a_catalogue_blocks_a_clone_but_no_edit_or_recovery(tmp_path, dbs):
    body = rereco(InputDataset=unknown_dataset(), CMSSWVersion="CMSSW_9_0_0")
    with configured_server(tmp_path, configs=CONFIGS) as before:
        name = assigned(before.client, body, SiteWhitelist=["T2_XX_Closed", "T2_XX_Alpha"])
    catalogues = {"dbs_url": dbs.url + READER, "releases": ["CMSSW_14_0_1"], "sites": PLACEMENT["SiteWhitelist"]}
    with configured_server(tmp_path, **catalogues) as after:
        after.client.update(name, {"Memory": 3000, "SiteWhitelist": ["T2_XX_Closed", "T2_XX_Beta"]})
        after.client.resubmit(name, "DataProcessing", {"CMSSWVersion": "CMSSW_9_0_0"})
        assert dbs.asked == []
        assert refusal(after.client.clone, name) == (400, {"CMSSWVersion": "not-found", "InputDataset": "not-found"})


def test_parent_locks_come_from_dbs_and_are_never_served_with_a_parent_missing(client, dbs, tmp_path):
    parents = [unknown_dataset(), unknown_dataset()]
    name = approved(client, rereco(InputDataset=dbs.dataset(*parents), IncludeParents=True))

    def locks(client):
        return set(client.read("parentlocks")[0]["parentlocks"])

    assert locks(client) >= set(parents)
    client.set_status(name, "rejected")
    assert locks(client).isdisjoint(parents)

    with configured_server(tmp_path, configs=CONFIGS, dbs_url=dbs.url + READER) as server:
        approved(server.client, rereco(InputDataset=dbs.dataset(*parents), IncludeParents=True))
        server.stop()
        server.start()
        dbs.fault = "drop"
        assert refusal(locks, server.client) == (503, {"": "catalogue-unavailable"})
        dbs.fault = None
        assert locks(server.client) == set(parents)
