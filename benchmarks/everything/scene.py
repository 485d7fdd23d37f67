"""The requests that every route and command is measured on, at a given size."""

import itertools
import json
import uuid
from dataclasses import dataclass

from benchmarks import workload
from benchmarks.timing import DATA
from support.attempts import acdc_document, failed, succeeded

TOP = "GEN"
MERGE = "GENMergeRAWSIMoutput"
FAILING_JOB = "10"
_BATCH = 1000


@dataclass(frozen=True)
class Size:
    """The size of a scene in each dimension. The defaults are a usual one."""

    requests: int = 100
    links: int = 5  # Each link has five tasks.
    generations: int = 1
    jobs: int = 200
    files: int = 2  # This and the runs are for each job.
    runs: int = 2
    lumi_ranges: int = 3  # These are for each run of a job. The request's LumiList has all of them.
    comment_bytes: int = 20_000


def unique_name():
    """Return a name that nothing has yet."""
    return f"n{uuid.uuid4().hex[:12]}"


class Scene:
    """A family that has lost work in every generation, a request that is running, and small ones in a campaign.

    The small ones are `others`, which are new, and as many again that one team is running.
    """

    def __init__(self, caller, size, folder):
        self.caller = caller
        self.size = size
        self.folder = folder
        self.campaign = unique_name()
        self._job_numbers = itertools.count(size.jobs + 1)
        self.others = [caller.create(workload.chain(size.links, Campaign=self.campaign)) for _ in range(size.requests)]
        self.call("PUT", f"campaignconfig/{self.campaign}", {"go": True})
        self.busy_team = unique_name()
        for _ in range(size.requests):
            self._start(self.ready_for_busy_team())

        self.original = self.assigned()
        self.run(self.original, range(1, size.jobs + 1))
        self.newest = self.original
        for _ in range(size.generations):
            self.newest = self.submit(self.resubmission(self.newest))
            self.run(self.newest, range(10, size.jobs + 1, 10))
        self.running = self.assigned()
        self.lease = self.claim(self.running)
        self._report(self.running, range(1, size.jobs + 1))

    def call(self, method, path, body=None):
        """Make a call that is not measured, and return its reply."""
        return json.loads(self.caller.call(method, path if path.startswith("/") else f"{DATA}/{path}", body))

    def body(self):
        """Return a new request of this size."""
        body = workload.chain(self.size.links, Campaign=self.campaign, Comments="x" * self.size.comment_bytes)
        mask = {}
        for job in range(1, self.size.jobs + 1):
            for run, ranges in self._lumis(job).items():
                mask.setdefault(run, []).extend(ranges)
        for generator_field in ("PrimaryDataset", "RequestNumEvents", "EventsPerLumi"):
            del body["Task1"][generator_field]
        body["Task1"] |= {"InputDataset": "/Muons/Run2030A-v1/RAW", "SplittingAlgo": "LumiBased", "LumiList": mask}
        for number in range(2, self.size.links + 1):  # The stages repeat, and each needs a dataset of its own.
            body[f"Task{number}"]["ProcessingString"] = f"{body['ProcessingString']}_{number}"
        return body

    def assignment(self):
        """Return an assignment to a team that has no other request."""
        return {"Team": unique_name(), "SiteWhitelist": ["T2_XX_Alpha", "T2_XX_Beta"]}

    def new(self):
        """Create a request, and return its name."""
        return self.caller.create(self.body())

    def approved(self):
        """Create and approve a request, and return its name."""
        return self.call("POST", "submit", {"createRequest": self.body(), "approve": True})["result"][0]["request"]

    def assigned(self):
        """Create and assign a request, and return its name."""
        return self.submit(self.body())

    def ready_for_busy_team(self):
        """Create a small request, assign it to the team that runs many, and return its name."""
        assignment = self.assignment() | {"Team": self.busy_team}
        body = {"createRequest": workload.chain(1, Campaign=self.campaign), "assignRequest": assignment}
        return self.call("POST", "submit", body)["result"][0]["request"]

    def _start(self, name):
        self.claim(name)
        self.call("POST", f"attempts/{name}", [succeeded(1, task=TOP)])

    def team_of(self, name):
        """Return the team that a request is assigned to."""
        return self.call("GET", f"request/{name}")["result"][0][name]["Team"]

    def claim(self, name):
        """Claim an assigned request, and return the lease."""
        lease = self.call("POST", "claim", {"team": self.team_of(name), "agent": "a1"})["result"][0]["lease"]
        self.call("PUT", f"lease/{name}", {"lease": lease, "status": "running-open"})
        return lease

    def attempts(self, jobs=None):
        """Return the attempts of these jobs and of their merges, or of jobs that have not run yet. A tenth fail."""
        records = []
        for job in jobs or itertools.islice(self._job_numbers, self.size.jobs):
            files = [f"/store/data/Run2030A/Muons/RAW/v1/{job}-{number}.root" for number in range(self.size.files)]
            work = {"files": files, "lumis": self._lumis(job), "events": 100}
            if job % 10 == 0:
                records.append(failed(job, 50660, task=TOP, work=work, peak_rss_mb=2400))
            else:
                records.append(succeeded(job, task=TOP, work=work))
                records.append(succeeded(job, task=MERGE, work=work, outputs=[{"lfn": f"/store/mc/{job}.root"}]))
        return records

    def acdc_documents(self):
        """Return what WMCore's agents would upload for the failed jobs of some other request."""
        collection = unique_name()
        lumis = list(range(1, self.size.runs * self.size.lumi_ranges + 1))
        return [acdc_document(collection, lumis, lfn=f"/store/data/{job}.root") for job in range(self.size.jobs // 10)]

    def file_with(self, content):
        """Write JSON to a new file, and return its path."""
        path = self.folder / f"{unique_name()}.json"
        path.write_text(json.dumps(content))
        return path

    def _lumis(self, job):
        first = 3 * self.size.lumi_ranges * job
        ranges = [[first + 3 * number, first + 3 * number + 1] for number in range(self.size.lumi_ranges)]
        return {str(380_000 + run): ranges for run in range(self.size.runs)}

    def resubmission(self, parent):
        """Return a request that runs again what the parent has lost."""
        return workload.resubmission(parent) | {"InitialTaskPath": f"/{parent}/{TOP}"}

    def submit(self, body):
        """Create and assign a request, and return its name."""
        reply = self.call("POST", "submit", {"createRequest": body, "assignRequest": self.assignment()})
        return reply["result"][0]["request"]

    def _report(self, name, jobs):
        for start in range(0, len(jobs), _BATCH):
            self.call("POST", f"attempts/{name}", self.attempts(jobs[start : start + _BATCH]))

    def run(self, name, jobs):
        """Run these jobs of an assigned request, and complete it."""
        lease = self.claim(name)
        self._report(name, jobs)
        self.call("PUT", f"lease/{name}", {"lease": lease, "status": "completed"})
