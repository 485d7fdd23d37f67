"""The same calls to this service and to the real ReqMgr2, and an import from one into the other."""

import base64
import json
import re
from collections import defaultdict

import pytest
import requests

from support import examples
from support.couch import CouchNode
from support.peer import Peer, launcher
from support.server import Server
from support.steps import tasks
from support.workload import flattened, loaded

PLACEMENT = {"Team": "production", "SiteWhitelist": ["T1_US_FNAL", "T2_CH_CERN"]}
ASSIGNMENT = {"RequestStatus": "assigned", **PLACEMENT}
WORKLOADS = "reqmgr_workload_cache"
STEPS = {"gen": "GEN,SIM", "digi": "DIGI,L1 --pileup_input x", "reco": "RECO,PAT", "rereco": "RECO --data"}


def config_text(config_id):
    return f"#\n#\n#\n#\n# with command line options: -s {STEPS.get(config_id, 'SKIM')}\nprocess = 'é'\n".encode()


CONFIGS = [
    each | {"_attachments": {"configFile": {"data": base64.b64encode(config_text(each["_id"])).decode()}}}
    for each in examples.CONFIGS
]

# Where the two may differ, as patterns of "call: path in the reply". docs/moving-from-reqmgr2.md gives the reasons.
DOCUMENTED = {
    "addresses": r".*[ .](CouchURL|RequestWorkflow|specUrl)|splitting edit: result",
    "defaults in force are shown": r"document .*[ .](HarvestingMemory|RequiresGPU|ACDCDatabase|OutputModulesLFNBases)",
    "only a job size in force is shown": r"document (\w+ DQMHarvest|of a clone): .*\.EventsPerJob",
    "statistics answer OK": r"statistics \d: result\.0\.TaskChain",
    "history names the caller": r"document after work: RequestTransition\.5\.DN",
    "the spec is no stored attachment": r"document after work: _attachments\.spec\..*",
    "assignment fills in names": r"spec assigned .*\.(\w+LFNBase|logBaseLFN|acqEra|procStr|parameters\.\w+) added",
    "a StoreResults has its sites at once": r"spec new StoreResults: .*\.sites\.whitelist",
    "the blow-up factor counts every task": r"spec \w+ TaskChain: policies\.start\.blowupFactor",
    "a resubmission's paths are its own": r"spec resubmission: .*\.input\.inputStep",
    "a skim may have any algorithm": r"web_form: result\.2\.splitParamList\.[1-9]\..*",
    "no failure inside a 200": r"(unknown filter|add again \w+): .*",
    "an unknown request is 404": r"update of an unknown name: status",
    "a deletion answers as other writes do": r"delete \w+: result.*",
    "views count the rows selected": r"view .*: (total_rows|offset)",
}


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    launcher()  # Skips before a CouchDB is started in vain.
    folder = tmp_path_factory.mktemp("peer")
    with CouchNode(folder / "couch") as couch, Peer(couch.url, folder, CONFIGS) as running:
        yield running


@pytest.fixture
def ours(tmp_path):
    with Server(tmp_path, "--dev-user", "ops", configs=CONFIGS) as running:
        yield running


class Conversation:
    """Calls to one server, with each reply kept under a label and free of that server's names and times."""

    def __init__(self, url, couch_url):
        self.data, self.couch_url = f"{url}/reqmgr2/data", couch_url
        self.aliases, self.replies = {}, {}

    def send(self, method, path, body=None):
        url = f"{self.couch_url}{path}" if path.startswith("/") else f"{self.data}/{path}"
        return requests.request(method, url, json=body, headers={"Accept": "application/json"}, timeout=120)

    def result(self, method, path, body=None):
        reply = self.send(method, path, body)
        assert reply.status_code == 200, reply.headers.get("X-Error-Detail")
        return reply.json()["result"]

    def create(self, alias, body, path="request"):
        name = self.result("POST", path, body)[0]["request"]
        self.aliases[name] = alias
        return name

    def say(self, label, method, path, body=None):
        reply = self.send(method, path, body)
        content = reply.json() if reply.ok and reply.text[0] in "{[" else {"text": reply.text} if reply.ok else {}
        beside = ("warnings", "changes", "jobs", "write_id", "moved", "skipped")
        self.keep(label, {"status": reply.status_code, **{k: v for k, v in content.items() if k not in beside}})

    def look_at(self, label, name):
        self.say(f"document {label}", "GET", f"request/{name}")
        self.say(f"splitting {label}", "GET", f"splitting/{name}")
        spec = flattened(loaded(self.send("GET", f"/{WORKLOADS}/{name}/spec").content))
        self.keep(f"spec {label}", {unnumbered(path, spec): value for path, value in spec.items()})

    def keep(self, label, content):
        text = json.dumps(content, default=repr)
        for name, alias in self.aliases.items():
            text = text.replace(name, alias)
        self.replies[label] = dict(leaves(json.loads(text)))


def unnumbered(path, spec):
    """ReqMgr2 numbers a task's subscriptions in the order of a set, so they are compared by dataset."""
    return re.sub(r".*\.subscriptions\.output\d+", lambda m: m[0].rstrip("0123456789") + spec[f"{m[0]}.dataset"], path)


def leaves(value, path=""):
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = sorted(value)  # ReqMgr2 takes many of these from sets.
    elif isinstance(value, list):
        value = dict(enumerate(sorted(value, key=lambda row: str(row.get("id", "")) if isinstance(row, dict) else "")))
    if isinstance(value, dict) and value:
        for key, member in value.items():
            if key not in ("UpdateTime", "RequestDate", "_rev", "rev"):
                yield from leaves(member, f"{path}.{key}".lstrip("."))
    else:
        yield path, value


def request_of(request_type, **changes):
    """ReqMgr2 needs a priority, and keeps its configurations at the address that it has by default."""
    given = {"RequestPriority": 1000, "ConfigCacheUrl": "https://cache.example.org/couchdb", "PrepID": "PREP-1"}
    return examples.BY_TYPE[request_type](**given | changes)


def lives_of_requests(talk, bodies):
    names = {}
    for kind, body in bodies.items():
        name = names[kind] = talk.create(kind, body)
        talk.look_at(f"new {kind}", name)
        talk.say(f"approve {kind}", "PUT", f"request/{name}", {"RequestStatus": "assignment-approved"})
        overrides = {"Memory": 5000, "Multicore": 4, "EventStreams": 2, "CustodialSites": ["T1_DE_KIT"]}
        talk.say(f"assign {kind}", "PUT", f"request/{name}", ASSIGNMENT | overrides)
        talk.look_at(f"assigned {kind}", name)
    return names


def daily_work(talk, names):
    chain, rereco = names["TaskChain"], names["ReReco"]
    talk.say("priority", "PUT", f"request/{chain}", {"RequestPriority": 2000})
    totals = {"total_jobs": 3, "input_events": 40, "input_lumis": 5, "input_num_files": 6}
    for number in (1, 2):
        talk.say(f"statistics {number}", "PUT", f"request/{chain}", {"RequestName": chain, **totals})
    talk.say("name in the body", "PUT", "request", {"RequestName": chain, "RequestStatus": "staging"})
    talk.say("several", "POST", "request/multi_update", {"ids": [f"request-{chain}"], "new_status": "staged"})
    talk.say("handler", "PUT", f"/{WORKLOADS}/_design/ReqMgr/_update/updaterequest/{chain}?RequestStatus=acquired")
    talk.say("document after work", "GET", f"/{WORKLOADS}/{chain}")
    clone = talk.create("Clone", {"RequestString": "again"}, f"request/clone/{rereco}")
    row = {"taskName": f"/{clone}/DataProcessing", "splitAlgo": "EventAwareLumiBased"}
    talk.say("splitting edit", "POST", f"splitting/{clone}", [row | {"splitParams": {"events_per_job": 77}}])
    for listing in ("update_only", "web_form"):
        talk.say(listing, "GET", f"splitting/{listing}/{clone}")
    talk.say("document of a clone", "GET", f"request/{clone}")
    again = {"RequestType": "Resubmission", "RequestString": "again", "OriginalRequestName": rereco}
    again |= {"InitialTaskPath": f"/{rereco}/DataProcessing", "ACDCServer": "https://acdc.example.org/couchdb"}
    talk.look_at("resubmission", talk.create("Resubmission", again | {"RequestPriority": 3000, "Memory": 7000}))


def refusals(talk, names):
    chain = names["TaskChain"]
    talk.say("illegal move", "PUT", f"request/{chain}", {"RequestStatus": "announced"})
    talk.say("unknown field", "POST", "request", request_of("ReReco", Memroy=1))
    talk.say("unknown configuration", "POST", "request", request_of("ReReco", ConfigCacheID="absent"))
    talk.say("unknown name", "GET", "request/nobody")
    talk.say("update of an unknown name", "PUT", "request/nobody", {"RequestStatus": "rejected"})
    talk.say("unknown filter", "GET", "request?colour=red")


def queries(talk, names, dataset):
    chain, view = names["TaskChain"], f"/{WORKLOADS}/_design/ReqMgr/_view"
    talk.send("GET", f"{view}/bystatus")  # ReqMgr2 reads stale views; this refreshes them.
    for query in (
        "status=assigned&detail=false",
        "status=ACTIVE&detail=False",
        "status=assigned&team=production&mask=Team&mask=Nothing",
        "prep_id=PREP-1&request_type=TaskChain&mask=Memory&mask=TaskName&mask=ChainParentageMap&mask=OutputDatasets",
        "status=acquired&common_dict=1&mask=RequestName&mask=TotalInputEvents",
        "campaign=EraA&status=new&detail=false",
        f"outputdataset={dataset}&detail=false",
        "inputdataset=/Muons/Run2030A-v1/DQMIO&detail=false",
        "status=failed",
    ):
        talk.say(f"query {query}", "GET", f"request?{query}")
    talk.say("document by names", "POST", "request/bynames", [names["StoreResults"], "nobody"])
    for path in ("status", "status?transition=true", "type"):
        talk.say(path, "GET", path)
    for query in (
        'byprepid?key="PREP-1"',
        f'byoutputdataset?key="{dataset}"',
        'byteamandstatus?startkey=["production"]&endkey=["production",{}]',
        'requestsbystatusandtype?startkey=["assigned","S"]&endkey=["assigned","Z"]',
        'byparentageflag?key=[false,"assigned"]',
        "bytype?descending=true&skip=1&limit=2",
        "childresubmissionrequests",
        "bycampaign",
        "byinputdataset",
    ):
        talk.say(f"view {query}", "GET", f"{view}/{query}")
    talk.say("view byrequest", "POST", f"{view}/byrequest", {"keys": [chain, "nobody"]})
    talk.say("view of all", "POST", f"/{WORKLOADS}/_all_docs", {"keys": [chain, "nobody"]})


def auxiliary_documents(talk):
    for kind in ("campaignconfig", "wmagentconfig", "transferinfo"):
        talk.say(f"add {kind}", "POST", f"{kind}/one", {"MaxCopies": 1})
        talk.say(f"add again {kind}", "POST", f"{kind}/one", {"MaxCopies": 2})
        talk.say(f"replace {kind}", "PUT", f"{kind}/one", {"Copies": 3})
        talk.say(f"read {kind}", "GET", f"{kind}/one")
        talk.send("GET", "/reqmgr_auxiliary/_design/ReqMgrAux/_view/byconfig")
        talk.say(f"list {kind}", "GET", f"{kind}/ALL_DOCS")
        talk.say(f"delete {kind}", "DELETE", f"{kind}/one")
        talk.say(f"read deleted {kind}", "GET", f"{kind}/one")
    talk.say("locks", "PUT", "parentlocks", {"parentlocks": ["/A/B-v1/RAW"]})
    talk.say("read locks", "GET", "parentlocks")
    talk.say("bad unifiedconfig", "POST", "unifiedconfig/config", {"tiers": []})


def documented(place):
    return next((kind for kind, pattern in DOCUMENTED.items() if re.fullmatch(f"({pattern})( added)?", place)), None)


def test_only_the_documented_differences(peer, ours):
    """It lists whole views, so it goes before any other test that makes requests there."""
    bodies = {kind: request_of(kind) for kind in examples.BY_TYPE}
    bodies["TaskChain"] |= examples.HARVESTED
    bodies["StoreResults"]["SiteWhitelist"] = PLACEMENT["SiteWhitelist"]
    dataset = f"/Tops/EraA-{bodies['TaskChain']['ProcessingString']}-v1/AODSIM"
    theirs, mine = talks = Conversation(peer.url, peer.couch_url), Conversation(ours.url, f"{ours.url}/couchdb")
    for talk in talks:
        names = lives_of_requests(talk, bodies)
        daily_work(talk, names)
        refusals(talk, names)
        queries(talk, names, dataset)
        auxiliary_documents(talk)

    found = defaultdict(list)
    for label, expected in theirs.replies.items():
        for path in sorted(expected.keys() | mine.replies[label].keys()):
            values = [reply.get(path, "(absent)") for reply in (expected, mine.replies[label])]
            if values[0] != values[1]:
                place = f"{label}: {path}"
                found[documented(place + " added" * (path not in expected))].append(
                    f"{place} is {values[1]!r}, and in ReqMgr2 {values[0]!r}"
                )
    undocumented = found.pop(None, ())
    assert not undocumented, "\n".join(undocumented)
    assert found.keys() == DOCUMENTED.keys()
    assert sum(map(len, theirs.replies.values())) > 10_000  # Nothing was skipped unnoticed.


def test_requests_made_there_are_imported_and_resubmitted_here(peer, tmp_path):
    talk = Conversation(peer.url, peer.couch_url)
    body = request_of("TaskChain", Task2={"Memory": 3000, "ProcessingString": "own"}, Task3={"Memory": 4000})
    chain = talk.create("chain", body | {"MergedLFNBase": "/store/mc"})
    row = {"taskName": f"/{chain}/Gen", "splitAlgo": "EventBased"}
    talk.result("POST", f"splitting/{chain}", [row | {"splitParams": {"events_per_job": 600, "events_per_lumi": 100}}])
    talk.result("PUT", f"request/{chain}", {"RequestStatus": "assignment-approved"})
    # These reach every task and reset the merged area, but the document keeps its links' values and its base.
    talk.result("PUT", f"request/{chain}", ASSIGNMENT | {"Memory": 8000, "ProcessingString": "renamed"})
    talk.result("PUT", f"request/{chain}", {"RequestPriority": 2000})
    again = {"RequestType": "Resubmission", "RequestString": "again", "OriginalRequestName": chain}
    again |= {
        "InitialTaskPath": f"/{chain}/Gen/GenMergeSIMout/Digi",
        "RequestPriority": 5,
        "Memory": {"Gen": 1, "Digi": 9000, "Reco": 9500},
    }
    child = talk.create("child", again)

    with Server(tmp_path, "--dev-user", "admin", configs=None) as server:
        ran = server.cli("import", peer.url, "--couch-url", peer.couch_url, "--name", child)
        assert ran.returncode == 0, ran.stderr
        assert ran.stdout.splitlines()[:3] == [
            f"imported  {chain}",
            f"imported  {child}",
            "2 imported, 0 already here, 0 refused.",
        ]
        assert "Gen.EventsPerJob: its spec has 600" in ran.stderr
        client = server.client
        for name in (chain, child):
            theirs, mine = talk.result("GET", f"request/{name}")[0][name], client.document(name)
            for field in ("RequestStatus", "Requestor", "RequestDate", "PriorityTransition", "OutputDatasets"):
                assert mine[field] == theirs[field], field
            assert [move["Status"] for move in mine["RequestTransition"]] == [
                move["Status"] for move in theirs["RequestTransition"]
            ]
        assert [member["request"] for member in client.family(chain)] == [chain, child]
        assert client.send("GET", "/couchdb/reqmgr_config_cache/digi/configFile").content == config_text("digi")

        whole = tasks(client, client.resubmit(chain, "Gen", {"Memory": "+500"}).name)
        assert [whole[task]["memory_mb"] for task in ("Gen", "Digi", "Reco")] == [8500] * 3
        assert whole["Gen"]["job"]["events"] == 600
        assert whole["GenMergeSIMout"]["steps"][0]["outputs"][0]["lfn_base"].startswith("/store/data/")
        deeper = client.spec(client.resubmit(child, "Reco").name)
        assert (deeper["tasks"][0]["memory_mb"], deeper["recovery"]["depth"]) == (9500, 2)
        assert deeper["output_datasets"] == ["/Tops/EraA-renamed-v1/AODSIM", "/Tops/EraA-renamed-v1/DQMIO"]

        lost = talk.create("lost", request_of("ReReco"))
        address = f"{peer.couch_url}/{WORKLOADS}/{lost}"
        requests.delete(f"{address}/spec", params={"rev": requests.get(address, timeout=60).json()["_rev"]}, timeout=60)
        everything = server.cli("import", peer.url, "--couch-url", peer.couch_url, "--json")
        rows = {row["request"]: row for row in json.loads(everything.stdout)["result"]}
        assert (everything.returncode, rows[chain]["outcome"], rows[lost]["outcome"]) == (0, "present", "imported")
        assert [warning["code"] for warning in rows[lost]["warnings"]] == ["spec-unread"]


def test_failed_work_and_auxiliary_documents_made_there_are_imported(peer, tmp_path):
    talk = Conversation(peer.url, peer.couch_url)
    name = talk.create("failing", request_of("ReReco"))
    talk.result("POST", "wmagentconfig/agent1.example.org", {"MaxRetries": 3})
    talk.result("POST", f"transferinfo/{name}", {"workflowName": name, "transfers": []})
    talk.result("PUT", "parentlocks", {"parentlocks": ["/A/B-v1/RAW"]})
    view = {"map": "function(doc) { emit(doc.collection_name, null); }", "reduce": "_count"}
    documents = [{"_id": "_design/ACDC", "views": {"byCollectionName": view}}]
    for lumi in range(1, 251):  # These are more than one page.
        file = {"lfn": f"/store/data/{lumi}.root", "events": 1, "runs": [{"run_number": 1, "lumis": [lumi]}]}
        named = {"collection_name": name, "fileset_name": f"/{name}/DataProcessing"}
        documents.append({**named, "files": {file["lfn"]: file}})
    acdc_url = f"{peer.couch_url}/failed_work"
    requests.put(acdc_url, timeout=60).raise_for_status()
    requests.post(f"{acdc_url}/_bulk_docs", json={"docs": documents}, timeout=60).raise_for_status()

    with Server(tmp_path, "--dev-user", "admin", configs=None) as server:
        source = (peer.url, "--couch-url", peer.couch_url, "--status", "new")
        assert "failed work was not read" in server.cli("import", *source, "--dry-run").stderr
        ran = server.cli("import", *source, "--acdc-url", acdc_url)
        assert "ACDC documents: 250 imported" in ran.stdout, ran.stderr
        client = server.client
        assert client.read(f"failures/{name}")[0]["acdc_documents"] == 250
        for path in ("wmagentconfig/agent1.example.org", f"transferinfo/{name}", "parentlocks"):
            assert client.read(path) == talk.result("GET", path)
