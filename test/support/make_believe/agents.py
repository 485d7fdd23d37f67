"""An agent that holds a lease and reports attempts, and one that behaves as WMCore's work queue and agent do."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from reqmgr.model.problems import Clash
from support.make_believe.grid import Execution, Job, as_mask, cuts_by, generated, lumis_in_mask, lumis_of

NOT_ENDED = ("assigned", "staging", "staged", "acquired", "running-open", "running-closed", "aborted", "force-complete")
_EXIT_CODES = (50660, 50664, 60307, 8021, 8001)
_RUNS_AFTER_FORCE_COMPLETE = ("Merge", "Harvesting")


@dataclass(frozen=True)
class Habits:
    """The choices that docs/claims.md leaves to an agent that holds a lease."""

    promises_every_task: bool
    reports_merges: bool  # If not, it uploads an ACDC document for each merge that fails.
    lists_outputs: bool
    reports_stopped_jobs: bool
    sends_totals: bool


class Agent:
    """What both kinds of agent do with the one request that each has taken."""

    def __init__(self, life, name):
        self.life = life
        self.calls = life.calls
        self.chance = life.chance
        self.name = name
        self.spec = life.calls.spec(name)
        self.top = self.spec["tasks"][0]
        self.execution = Execution(life.grid, self.spec, [], life.chance)
        self.unsent_failures = []  # The ACDC documents of these jobs are late.
        self.has_uploaded = False
        # The resubmission of a merge has few jobs, and the operator should have a chance to get between them.
        self._most_jobs_in_a_step = 1 if self.top["type"] == "Merge" and self.spec["recovery"] else 5

    @property
    def has_ended(self):
        return self.calls.status(self.name) not in NOT_ENDED

    @property
    def has_more_to_do(self):
        return not self.has_ended or bool(self.unsent_failures)

    def start(self, inputs):
        self.lfns = {each.lfn for each in inputs if each.lfn}
        self.execution = Execution(self.life.grid, self.spec, inputs, self.chance)

    def jobs_that_may_run(self):
        self.execution.cut_jobs()
        status = self.calls.status(self.name)
        if status == "force-complete":
            return [job for job in self.execution.jobs if job.task["type"] in _RUNS_AFTER_FORCE_COMPLETE]
        # It may take the agent a while to hear of an abort.
        if status == "aborted" and self.chance.random() < 0.6:
            return []
        return list(self.execution.jobs)

    def run_unreported(self, job):
        """Run a job of which the service hears only if it fails."""
        if self.life.fails(job):
            self.life.note(self.name, f"fails {_describe(job)}")
            self.execution.give_up(job)
            self.unsent_failures.append(job)
        else:
            self.life.note(self.name, f"runs {_describe(job)}")
            self.execution.succeed(job, self.execution.files_written_by(job))

    def upload_failures(self):
        if self.unsent_failures:
            self.life.note(self.name, f"uploads {len(self.unsent_failures)} ACDC documents")
            documents = [self._document_of(job) for job in self.unsent_failures]
            self.calls.save_acdc_documents(documents + documents[: self.chance.randint(0, 1)])
            self.has_uploaded = True
            self.unsent_failures = []

    def _document_of(self, job):
        files = {}
        for lfn in dict.fromkeys(each.lfn for each in job.inputs):
            events = [each.events for each in job.inputs if each.lfn == lfn]
            first_event = 0
            count = sum(each.count for each in events)
            if lfn is None:
                lfn = f"MCFakeFile-{self.name}"
                first_event = events[0].first
            elif cuts_by(job.task) == "events":
                first_event = self.events_before(job.inputs[0])
            else:
                count = sum(each.count for each in self.life.grid.files[lfn].events)
            runs = [
                {"run_number": int(run), "lumis": [first for first, _ in ranges]}
                for run, ranges in as_mask(events).items()
            ]
            files[lfn] = {"lfn": lfn, "events": count, "first_event": first_event, "runs": runs, "size": 10}
            files[lfn]["locations"] = ["T2_XX_Alpha"]
        return {
            "collection_name": self.name,
            "collection_type": "ACDC.CollectionTypes.DataCollection",
            "fileset_name": job.task["path"],
            "acdc_version": 2,
            "timestamp": time.time(),
            "files": files,
        }

    def events_before(self, start):
        in_file = self.life.grid.read(start.lfn)
        return sum(each.events.count for each in in_file[: in_file.index(start)])

    def select(self, lfn, lumis, skipped, count):
        """Return what a job of the first task reads of a file, given these lumis or this range of events."""
        inputs = self.life.grid.read(lfn)
        if cuts_by(self.top) == "files":
            return inputs
        if cuts_by(self.top) == "events" and count:
            return [each for each in inputs if skipped <= self.events_before(each) < skipped + count]
        return [each for each in inputs if (each.events.run, each.events.lumi) in lumis]

    def generate(self, lumis, first_event, count):
        return generated(min(lumis)[1], first_event, count, self.top["splitting"]["events_per_lumi"])


def _describe(job):
    events = " ".join(f"{each.run}:{each.lumi}.{each.first}" for each in job.events)
    return f"{job.task['name']} job {job.name} [{events}]"


class WMAgent(Agent):
    """It posts statistics and moves the status. Of its jobs it reports only the failures, as ACDC documents."""

    reports_all = False

    def __init__(self, life, name):
        super().__init__(life, name)
        self.calls.update(name, {"RequestStatus": "staging"})
        self.calls.update(name, {"RequestStatus": "staged"})
        inputs = self._read_work()
        lumis = lumis_of(each.events for each in inputs)
        self.calls.update(name, {"total_jobs": len(lumis), "input_lumis": len(lumis)})
        self._work_when_cut = sorted(inputs)
        self._has_pulled = False
        self.start(inputs)

    def _read_work(self):
        recovery = self.spec["recovery"]
        if recovery is None:
            return self.life.grid.input
        documents = self.calls.acdc_view("coll_fileset_docs", [recovery["collection"], recovery["task_path"]])
        files = [file for document in documents for file in document["files"].values()]
        # The lumis of all the documents make one mask, which is applied to each of their files.
        mask = set().union(*map(_lumis_listed, files))
        inputs = []
        for file in files:
            if self.top["type"] == "Production":
                inputs += self.generate(_lumis_listed(file), file["first_event"], file["events"])
            else:
                assert file["lfn"] in self.life.grid.files, f"WMCore is told to read {file['lfn']}, which is no file"
                inputs += self.select(file["lfn"], mask, file["first_event"], file["events"])
        return list(dict.fromkeys(inputs))

    def step(self):
        if self.chance.random() < 0.6:
            self.upload_failures()
        if self.has_ended:
            return
        status = self.calls.status(self.name)
        if not self._has_pulled and status != "aborted":
            # The agent reads the collection again, some time after the queue has.
            assert sorted(self._read_work()) == self._work_when_cut, "the ACDC collection changed after it was cut"
            self._has_pulled = True
        following = {"staged": "acquired", "acquired": "running-open", "running-open": "running-closed"}.get(status)
        jobs = self.jobs_that_may_run()
        for job in self.chance.sample(jobs, min(len(jobs), self.chance.randint(1, self._most_jobs_in_a_step))):
            self.run_unreported(job)
        if following and (not jobs or self.chance.random() < 0.7):
            self._move(following)
        elif not jobs:
            # The jobs that an abort or a force-complete kills get no document.
            self._move("aborted-completed" if status == "aborted" else "completed")

    def _move(self, status):
        self.life.note(self.name, f"is moved to {status} by WMCore")
        self.calls.update(self.name, {"RequestStatus": status})


def _lumis_listed(file):
    return {(run["run_number"], lumi) for run in file["runs"] for lumi in run["lumis"]}


class _Unreported(NamedTuple):
    job: Job
    record: dict
    files: list | None  # It is None unless the job succeeded.


class LeaseHolder(Agent):
    """It publishes a job's files once the service has taken the job's record, and drops them if its lease is stale."""

    def __init__(self, life, grant):
        super().__init__(life, grant["request"])
        self.habits = life.habits
        self.reports_all = self.habits.reports_merges
        self._grant = grant
        self._unreported = []
        self._stale_batches = []
        inputs = self._read_work()
        self.start(inputs)
        totals = {"input_lumis": len(lumis_of(each.events for each in inputs))}
        self._renew(status="running-open", totals=totals if self.habits.sends_totals else None)

    @property
    def has_more_to_do(self):
        return super().has_more_to_do or bool(self._unreported or self._stale_batches)

    def _read_work(self):
        if self.spec["recovery"] is None:
            return self.life.grid.input
        inputs = []
        for work in self.calls.work(self.name):
            lumis = lumis_in_mask(work["lumis"])
            if self.top["type"] == "Production":
                inputs += self.generate(lumis, work["first_event"], work["events"])
                continue
            skipped = (work["first_event"] or 1) - 1
            count = work["events"] if work["first_event"] else None
            if work["files"]:
                for lfn in work["files"]:
                    inputs += self.select(lfn, lumis, skipped, count)
            else:
                inputs += [each for each in self._all_input() if (each.events.run, each.events.lumi) in lumis]
        assert len(set(inputs)) == len(inputs), f"the pieces of work of {self.name} overlap"
        return inputs

    def _all_input(self):
        """Where the work names no files, the agent looks among those that it wrote for this task."""
        agent = self
        while agent.spec["recovery"] and agent.top["name"] == self.top["name"]:
            parent = agent.spec["recovery"]["parent"]
            agent = self.life.agents.get(parent) or Agent(self.life, parent)
        task = next(task for task in agent.spec["tasks"] if task["name"] == self.top["name"])
        if task["parent"] is None:
            return self.life.grid.input
        return [each for file in agent.execution.files_for(task) for each in self.life.grid.read(file.lfn)]

    def take_over(self, grant):
        """Another agent has claimed the request. It runs again what was never reported."""
        if self._unreported:
            self._stale_batches.append((self._grant["lease"], [each.record for each in self._unreported]))
        self._unreported = []
        self._grant = grant

    def step(self):
        while self._stale_batches and self.chance.random() < 0.5:
            lease, records = self._stale_batches.pop()
            assert not self._is_taken(records, lease), "attempts were taken under a stale lease"
        if not self.has_ended:
            self._run_jobs()
        if self.chance.random() < 0.7:
            self._report()
            self.upload_failures()

    def _run_jobs(self):
        if self.chance.random() < 0.2:
            self._renew()
        awaiting_report = [each.job for each in self._unreported]
        jobs = [job for job in self.jobs_that_may_run() if job not in awaiting_report]
        for job in self.chance.sample(jobs, min(len(jobs), self.chance.randint(1, self._most_jobs_in_a_step))):
            if job.task["type"] == "Merge" and not self.habits.reports_merges:
                self.run_unreported(job)
            else:
                self._attempt(job)
        if not jobs and not self._unreported:
            self._finish()

    def _attempt(self, job):
        job.attempts += 1
        if self.life.fails(job):
            is_final = self.chance.random() < 0.7
            self.life.note(self.name, f"fails {_describe(job)}{'' if is_final else ', and will retry'}")
            record = self._record(job, exit_code=self.chance.choice(_EXIT_CODES), staged_out=False, final=is_final)
            self._unreported.append(_Unreported(job, record, None))
            return
        self.life.note(self.name, f"runs {_describe(job)}")
        files = self.execution.files_written_by(job)
        record = self._record(job, exit_code=0, staged_out=True, final=True)
        if self.habits.lists_outputs:
            record["outputs"] = [_output_entry(file) for file in files]
        self._unreported.append(_Unreported(job, record, files))

    def _record(self, job, **ending):
        work = {"files": list(dict.fromkeys(each.lfn for each in job.inputs if each.lfn)), "lumis": as_mask(job.events)}
        work["events"] = sum(each.count for each in job.events)
        if job.task["type"] == "Production":
            work["first_event"] = job.events[0].first
        elif cuts_by(job.task) == "events":
            work["first_event"] = self.events_before(job.inputs[0]) + 1
        key = {"agent": self._grant["agent"], "task": job.task["name"], "job": job.name, "attempt": job.attempts}
        return key | {"end": "exited", "site": "T2_XX_Alpha", "started": 0, "ended": 60, "work": work} | ending

    def _report(self):
        unreported = self._unreported
        self._unreported = []
        if not unreported:
            return
        if not self._is_taken([each.record for each in unreported], self._grant["lease"]):
            assert self.has_ended, "the holder of a running request's lease was refused"
            return
        for job, record, files in unreported:
            if files is not None:
                self.execution.succeed(job, files)
            elif record["final"]:
                self.execution.give_up(job)

    def _is_taken(self, records, lease):
        try:
            self.calls.report(self.name, records, lease)
        except Clash as refusal:
            assert refusal.problems[0].code == "stale-lease"
            self.life.note(self.name, f"reports {len(records)} attempts, which are refused")
            return False
        self.life.note(self.name, f"reports {len(records)} attempts")
        return True

    def _finish(self):
        if self.habits.reports_stopped_jobs:
            for job in self.execution.jobs:
                job.attempts += 1
                if job.task["type"] != "Merge" or self.habits.reports_merges:
                    record = self._record(job, end="not-started", stopped=True, final=True)
                    self._unreported.append(_Unreported(job, record, None))
            self._report()
        self._renew(status="aborted-completed" if self.calls.status(self.name) == "aborted" else "completed")

    def _renew(self, **body):
        if status := body.get("status"):
            self.life.note(self.name, f"is moved to {status} by {self._grant['agent']}")
        self.calls.renew(self.name, lease=self._grant["lease"], **body)


def _output_entry(file):
    entry = {"lfn": file.lfn, "step": file.step, "module": file.module, "lumis": as_mask(file.events)}
    return entry | {"events": sum(each.count for each in file.events)}
