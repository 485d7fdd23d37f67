"""One family's life, drawn from a seed: chaos first, and then recovery until nothing is missing."""

import random
import uuid

from support import examples
from support.make_believe.agents import NOT_ENDED, Habits, LeaseHolder, WMAgent
from support.make_believe.grid import Grid
from support.make_believe.judge import Judge
from support.make_believe.operator import ASSIGN, Operator

_GENERATOR = {"RequestNumEvents": 650, "EventsPerLumi": 100, "EventsPerJob": 200}
_READER = {"InputDataset": "/Tops/Run2030A-v1/GEN", "RequestNumEvents": None, "EventsPerLumi": None}
_READER |= {"PrimaryDataset": None}
WORKFLOWS = {
    "ReReco": examples.rereco,
    "ReReco with a skim": examples.with_skim,
    "ReReco with a harvest": lambda: examples.rereco(**examples.HARVESTED),
    "ReReco by files": lambda: examples.with_skim(SplittingAlgo="FileBased"),
    "ReReco by events": lambda: examples.rereco(SplittingAlgo="EventBased"),
    "ReReco with a skim by events": lambda: examples.with_skim(SkimSplittingAlgo1="EventBased"),
    "TaskChain": lambda: examples.task_chain(Task1=_GENERATOR),
    "TaskChain with an unmerged link": lambda: examples.task_chain(Task1=_GENERATOR, Task2={"KeepOutput": False}),
    "TaskChain on a dataset": lambda: examples.task_chain(Task1=_READER | {"KeepOutput": False}),
    "StepChain": lambda: examples.step_chain(Step1=_GENERATOR | {"KeepOutput": False}),
}
_STEPS_OF_CHAOS = 70
_MOST_IDLE_STEPS = 5
_MOST_MEMBERS = 10
_MOST_RECOVERIES = 12


class Life:
    def __init__(self, calls, seed, expire_leases):
        self.calls = calls
        self.chance = chance = random.Random(seed)
        self.story = []
        self._expire_leases = expire_leases
        self.workflow = chance.choice(list(WORKFLOWS))
        self.body = WORKFLOWS[self.workflow]()
        self.assignment = ASSIGN | examples.PLACEMENT | {"Team": f"t{uuid.uuid4().hex[:12]}"}
        self.failure_rate = chance.choice([0.2, 0.3, 0.45])
        self._wmcore_share = chance.choice([0, 0, 0.5, 1])
        self.habits = self._draw_habits()

        self.members = []
        self.agents = {}  # By request, for those that an agent has taken.
        self.cut_short = set()
        self.removed = set()
        self.original = calls.create(self.body)
        self.spec = calls.spec(self.original)
        self.task_names = [task["name"] for task in self.spec["tasks"] if task["type"] not in ("Cleanup", "LogCollect")]
        self.reads_dataset = self.spec["tasks"][0]["input"]["generation"] is None
        self.cuts_by_events = self.workflow.endswith("by events")
        self.splits_lumis = self.reads_dataset and (chance.random() < 0.3 or self.cuts_by_events)
        self.grid = Grid(self.spec, chance, self.splits_lumis)
        self.operator = Operator(self)
        self.judge = Judge(self)
        self.note(None, f"{self.workflow}, {self.habits}, splits_lumis={self.splits_lumis}")

    def _draw_habits(self):
        def often(share):
            return self.chance.random() < share

        # WMCore can only be handed files that somebody has named.
        reports_merges = often(0.8) or self._wmcore_share > 0
        return Habits(
            promises_every_task=reports_merges and often(0.7),
            reports_merges=reports_merges,
            lists_outputs=often(0.7) or self._wmcore_share > 0,
            reports_stopped_jobs=often(0.35),
            sends_totals=often(0.95),
        )

    @property
    def first_agent(self):
        return self.agents.get(self.original)

    def fails(self, job):
        """Draw whether a job fails. An original's merges fail more often, since their recovery is the hardest."""
        is_first_merge = job.task["type"] == "Merge" and job.task["path"].startswith(f"/{self.original}/")
        return self.chance.random() < self.failure_rate * (1.5 if is_first_merge else 1)

    def note(self, name, text):
        self.story.append(text if name is None else f"R{self.members.index(name)} {text}")

    def add_member(self, name):
        if name in self.members:
            return
        self.members.append(name)
        spec = self.calls.spec(name)
        if recovery := spec["recovery"]:
            parent = self.members.index(recovery["parent"])
            self.note(name, f"resubmits {spec['tasks'][0]['name']} of R{parent}, and is {spec['status']}")

    def notice_statuses(self):
        self.cut_short.update(name for name in self.members if self.calls.status(name) in ("aborted", "force-complete"))

    def live(self):
        """Return whether recovery filled the datasets. If not, the service has said why it could not."""
        self.add_member(self.original)
        self.calls.update(self.original, {"RequestStatus": "assignment-approved"})
        self.calls.update(self.original, self.assignment)
        idle_steps = 0
        operator_share = 0.15  # It rises once something is missing.
        for _ in range(_STEPS_OF_CHAOS):
            if len(self.members) > _MOST_MEMBERS or idle_steps > _MOST_IDLE_STEPS:
                break
            if self.chance.random() < 0.08:
                self.note(None, "every lease expires")
                self._expire_leases()
            if self.chance.random() < operator_share or not self.step_an_agent():
                self.operator.act()
            self.notice_statuses()
            progress = self.judge.check()
            idle_steps = 0 if progress["state"] in ("waiting", "running") else idle_steps + 1
            if any(row["missing"] for row in progress["datasets"]):
                operator_share = 0.45
        self.note(None, "from here on no job fails")
        self.failure_rate = 0
        return self._recover_until_nothing_is_missing()

    def step_an_agent(self):
        """Let one agent take a request or go on with one, and return whether any had something to do."""
        self.notice_statuses()
        ready = [name for name in self.members if self.calls.status(name) == "assigned"]
        busy = [agent for agent in self.agents.values() if agent.has_more_to_do]
        if busy and self.chance.random() < (0.5 if ready else 0.8):
            self.chance.choice(busy).step()
        elif ready and self.chance.random() < self._wmcore_share:
            name = self.chance.choice(ready)
            self.note(name, "is cut by WMCore")
            self.agents[name] = WMAgent(self, name)
        elif ready or busy:
            self._claim(among_others=bool(ready))
        return bool(ready or busy)

    def _claim(self, among_others):
        if self._wmcore_share == 1 or not (among_others or self.failure_rate):
            return
        agent = self.chance.choice(["a1", "a1", "a2"])
        promise = self.habits.promises_every_task
        grant = self.calls.claim(team=self.assignment["Team"], agent=agent, reports_every_task=promise)
        if grant is None:
            return
        name = grant["request"]
        self.note(name, f"is claimed by {agent}")
        if name in self.agents:
            self.agents[name].take_over(grant)
        else:
            self.agents[name] = LeaseHolder(self, grant)

    def _let_everything_end(self):
        while self.step_an_agent():
            pass
        for name in self.members:
            if self.calls.status(name) in NOT_ENDED:  # It was aborted before anyone took it.
                self.operator.move(name, "aborted-completed")

    def _recover_until_nothing_is_missing(self):
        for _ in range(_MOST_RECOVERIES):
            self._let_everything_end()
            if self.judge.check()["state"] == "complete":
                assert not self.operator.recover_with(self.original, ASSIGN, may_force=True)["result"]
                self._check_cancelled_family_keeps_its_datasets()
                return True
            reply = self.operator.recover_with(self.original, ASSIGN, may_force=True)
            if not reply["result"] and not self._follow_advice(reply["warnings"]):
                self._check_giving_up(reply["declined"])
                self._check_cancelled_family_keeps_its_datasets()
                return False
        raise AssertionError("recovering never comes to an end")

    def _follow_advice(self, warnings):
        """Remove the outputs of the requests that the warnings name, and return whether there were any."""
        messages = " ".join(row["message"] for row in warnings if "remove" in row["message"])
        named = [name for name in self.members if name in messages and name not in self.removed]
        for name in named:
            self.operator.remove_outputs_of(name)
        return bool(named)

    def _check_giving_up(self, declined):
        """Only the lumis of a dataset can be past recovery, and only if no job has said all that was in them."""
        assert self.reads_dataset, "a generator's events cannot be recovered"
        if self.original in self.agents and not self.habits.sends_totals:
            return
        was_stopped = self.original in self.cut_short | self.removed
        assert was_stopped or (self.splits_lumis and self.cut_short), "work that was reported cannot be recovered"
        assert declined, "work is missing, and recover does not say why it does nothing"

    def _check_cancelled_family_keeps_its_datasets(self):
        self.note(self.original, "is cancelled at the end")
        self.calls.cancel(self.original)
        self.judge.check()
        self.judge.check_datasets_are_kept()
