"""A campaign that real agents run with no command: mixed types, memory kills, time-outs and a bad site.

A request's RequestString says which trouble its jobs meet. It strikes the job that holds lumi 3 in one task.
"""

import itertools
import json
import sys
from collections import Counter, defaultdict

from support.agents import DATASET, EVENTS_PER_LUMI, Site, events_of
from support.attempts import ALPHA, BETA
from support.campaigns import ALL_ACTS
from support.couch import eventually
from support.examples import rereco, step_chain, store_results, task_chain, with_skim
from support.steps import approved

CAMPAIGN = "Unattended"
LUMIS = 4

_TROUBLE = """
import json, sys, time
job = json.load(open(sys.argv[1]))
lumis = [lumi for ranges in job["work"]["lumis"].values() for first, last in ranges for lumi in range(first, last + 1)]
if "broken" in job["request"]:
    json.dump({"exit_code": 8001}, open("report.json", "w"))
    sys.exit(65)
if 3 in lumis and f"_in_{job['task']}_" in job["request"]:
    if "hungry" in job["request"]:
        held = b"x" * 120 * 2**20
        time.sleep(1)
    elif len(lumis) > 1:
        time.sleep(60)
"""
_GENERATOR = {"RequestNumEvents": LUMIS * EVENTS_PER_LUMI, "EventsPerLumi": EVENTS_PER_LUMI, "EventsPerJob": 20}
_GENERATED = Counter((1, 1 + (event - 1) // EVENTS_PER_LUMI, event) for event in range(1, LUMIS * EVENTS_PER_LUMI + 1))
_TROUBLES = {"hungry": {"Memory": 100}, "slow": {"SoftTimeout": 5, "GracePeriod": 1}, "healthy": {}}
# Each type of request, with the task that its trouble strikes.
_TYPES = [
    (lambda: rereco(EventsPerJob=20), "DataProcessing"),
    (lambda: task_chain(Task1=_GENERATOR), "Digi"),
    (lambda: step_chain(Step1=_GENERATOR), "Gen"),
    (lambda: with_skim(EventsPerJob=20), "DataProcessing"),
]


class UnattendedCampaign(Site):
    def __init__(self, server, folder):
        script = f"if grep -qE 'hungry|slow|broken' $1; then {sys.executable} -IS {folder}/trouble.py $1 || exit; fi"
        super().__init__(server, folder, script, lumis=LUMIS, slots=4, max_attempts=1)
        (self.folder / "trouble.py").write_text(_TROUBLE)
        files = json.loads((self.folder / "files.json").read_text())[DATASET]
        (self.folder / "files.json").write_text(json.dumps({DATASET: files, store_results()["InputDataset"]: files}))
        parameters = {"Team": self.team, "SiteWhitelist": [ALPHA, BETA]}
        self.client.save_campaign(CAMPAIGN, {"CampaignName": CAMPAIGN, "parameters": parameters, "policy": ALL_ACTS})
        self.troubles = {}
        self.broken = None

    def approve(self, count):
        """Approve so many requests that can succeed, and one whose payload is broken."""
        kinds = zip(itertools.cycle(_TYPES), itertools.cycle(_TROUBLES))
        for (make_body, task), trouble in itertools.islice(kinds, count - 1):
            body = make_body() | {"RequestString": f"{trouble}_in_{task}", "Campaign": CAMPAIGN}
            name = self.client.create(body).name
            self.client.update(name, {"RequestStatus": "assignment-approved", **_TROUBLES[trouble]})
            self.troubles[name] = trouble
        self.troubles[approved(self.client, store_results(Campaign=CAMPAIGN))] = "healthy"
        self.broken = approved(self.client, rereco(RequestString="broken", Campaign=CAMPAIGN))

    def start_agents(self):
        """The agent at the bad site goes first, so that it is sure to get some of the work."""
        no_release = ["/bin/sh", "-c", """echo '{"exit_code": 10034}' > report.json; exit 50"""]
        self.start("bad", site=BETA, command=no_release, rest_s=0.5)
        eventually(lambda: self.client.activity(campaign=CAMPAIGN)["sites"])
        self.start("one", site=ALPHA)
        self.start("two", site=ALPHA)

    def closed_out(self):
        return self.client.names(campaign=CAMPAIGN, status="closed-out")

    def has_come_to_an_end(self):
        if not self.troubles.keys() <= set(self.closed_out()):
            return False
        return bool(self.client.attention(name=self.broken, code="declined"))

    def wrong_datasets(self):
        """The datasets whose files in storage do not hold each event of the input exactly once."""
        stored = defaultdict(Counter)
        for path in self.storage.glob("store/**/*.root"):
            *_, tier, processed, _ = path.parts
            for line in path.read_text().splitlines():
                run, lumi, first, last = map(int, line.split())
                stored[tier, processed].update((run, lumi, event) for event in range(first, last + 1))
        wrong = []
        for name in self.troubles:
            document = self.client.document(name)
            expected = events_of(range(1, LUMIS + 1)) if "InputDataset" in document else _GENERATED
            for dataset in document["OutputDatasets"]:
                _, _, processed, tier = dataset.split("/")
                if stored[tier, processed.partition("-")[2]] != expected:
                    wrong.append(dataset)
        return wrong
