"""Compares what the service says of a family with what is really in its datasets."""

from collections import Counter

from reqmgr.model.problems import Clash
from support.make_believe.agents import NOT_ENDED, LeaseHolder, WMAgent
from support.make_believe.grid import cuts_by, lumis_of


class Judge:
    def __init__(self, life):
        self.life = life
        self.calls = life.calls
        self.grid = life.grid
        self.states = Counter()  # How often each was the answer.
        self._given = {}
        self._rival = None
        tasks = {task["name"]: task for task in life.spec["tasks"]}
        self._has_harvest = any(task["type"] == "Harvesting" for task in tasks.values())
        self._tasks_before = {}  # For each dataset, its merge and the tasks above that.
        for task in tasks.values():
            if task["type"] == "Merge":
                names = self._tasks_before[task["steps"][0]["outputs"][0]["dataset"]] = [task["name"]]
                while parent := tasks[names[-1]]["parent"]:
                    names.append(parent)

    def check(self):
        life = self.life
        progress = self.calls.progress(life.chance.choice(life.members))
        life.note(None, f"= {progress['state']} {[list(row.values())[2:] for row in progress['datasets']]}")
        assert progress["request"] == life.original
        assert self.calls.state_in_list(life.original) == progress["state"]
        assert {row["dataset"] for row in progress["datasets"]} == self._tasks_before.keys()
        for row in progress["datasets"]:
            self._check_dataset(row)
        self._check_state(progress["state"])
        if life.chance.random() < 0.08:
            self._check_other_calls()
        return progress

    def _active(self):
        """Return the members that may still deliver. One that was aborted before anyone took it cannot."""
        statuses = {name: self.calls.status(name) for name in self.life.members}
        not_ended = [name for name, status in statuses.items() if status in NOT_ENDED]
        return [name for name in not_ended if name in self.life.agents or statuses[name] != "aborted"]

    def _is_blind(self):
        """Return whether something has happened of which the service cannot know the outcome."""
        life = self.life
        if life.reads_dataset and not life.habits.sends_totals and isinstance(life.first_agent, LeaseHolder):
            return True
        # Nothing names all the parts of a lumi that an original had, if it was stopped or reported no successes.
        hides_parts = life.original in life.cut_short or isinstance(life.first_agent, WMAgent)
        if life.splits_lumis and life.original in life.removed and hides_parts:
            return True
        if life.original in life.cut_short and life.first_agent and cuts_by(life.first_agent.top) == "files":
            return True
        for name in life.cut_short - life.removed:
            agent = life.agents.get(name)
            if agent and not (isinstance(agent, LeaseHolder) and life.habits.promises_every_task):
                return True
            # Nothing shows how many parts a lumi has, so nothing shows that all of them have been run.
            if agent and life.splits_lumis:
                return True
        return False

    def _check_dataset(self, row):
        life = self.life
        tasks = self._tasks_before[row["dataset"]]
        content = self.grid.content_of(row["dataset"])
        assert content.keys() <= self.grid.events, "events that nobody asked for are in the dataset"
        assert max(content.values(), default=1) == 1, f"events are in {row['dataset']} twice"
        assert row["duplicated"] == 0, "a duplicate is reported that does not exist"

        total = self._size(self.grid.lumis, row)
        if row["expected"] is not None:
            assert row["expected"] == row["done"] + row["running"] + row["missing"] == total, "the total is wrong"
        active = self._active()
        running = [life.agents[name] for name in active if name in life.agents]
        on_its_way = set().union(*(agent.execution.on_its_way(tasks) for agent in running))
        done = self._whole_lumis(content.keys())
        not_missing = self._whole_lumis(content.keys() | on_its_way)

        # A failure that has not been reported yet passes for a success.
        unsent = [job for agent in life.agents.values() for job in agent.unsent_failures if job.task["name"] in tasks]
        may_look_done = self._whole_lumis(content.keys() | {events for job in unsent for events in job.events})
        may_look_done |= lumis_of(content) & self._lumis_in_unseen_input_files()
        if life.splits_lumis and unsent:
            may_look_done |= lumis_of(content)
        assert row["done"] <= self._size(may_look_done, row), "work is counted as done that is not"
        if self._is_blind() or row["expected"] is None:
            return
        may_lag = self._may_wait_for_rest_of_job()
        if not (life.removed or may_lag):
            assert row["missing"] <= total - self._size(not_missing, row), "work is counted as missing that is not"
        is_measured = all(agent.reports_all for agent in life.agents.values())
        is_settled = not (active or unsent) or (is_measured and not life.splits_lumis)
        if is_settled and not (may_lag or self._may_hold_parts_of_removed_lumis()):
            assert row["done"] == self._size(done, row), "work that is done is not counted"
        if is_measured and len(running) == len(active) and not (life.splits_lumis or life.removed or may_lag):
            assert row["running"] == self._size(not_missing - done, row), "the running work is miscounted"
        if not active:
            assert row["running"] == 0, "work is running although every member has ended"

    def _lumis_in_unseen_input_files(self):
        """While an original splits by files, a lumi passes for whole until a job names the file that has its rest."""
        agent = self.life.first_agent
        if agent is None or agent.has_ended or cuts_by(agent.top) != "files":
            return set()
        return lumis_of(agent.execution.on_its_way([agent.top["name"]]))

    def _may_wait_for_rest_of_job(self):
        """A job does not say which of its files or events hold which lumi, so a lumi can wait for the others."""
        life = self.life
        if life.cuts_by_events:
            return bool(life.removed)
        top = life.spec["tasks"][0]
        again = [agent for agent in life.agents.values() if agent.spec["recovery"] and agent.top["name"] == top["name"]]
        return cuts_by(top) == "files" and any(
            agent.execution.files_read and agent.lfns - agent.execution.files_read for agent in again
        )

    def _may_hold_parts_of_removed_lumis(self):
        """Return whether a request stands whose input was removed, with nothing to show that its lumis were whole."""
        life = self.life
        may_be_split = life.splits_lumis or cuts_by(life.spec["tasks"][0]) == "files"
        is_exact = all(agent.reports_all for agent in life.agents.values()) and not may_be_split
        read = (self.grid.files[lfn] for name in life.agents.keys() - life.removed for lfn in life.agents[name].lfns)
        return not is_exact and any(not file.is_valid for file in read)

    def _whole_lumis(self, events):
        return self.grid.lumis - lumis_of(self.grid.events - events)

    def _size(self, lumis, row):
        if row["unit"] == "lumis":
            return len(lumis)
        return sum(each.count for each in self.grid.events if (each.run, each.lumi) in lumis)

    def is_complete(self):
        return all(self.grid.content_of(dataset).keys() == self.grid.events for dataset in self._tasks_before)

    def _check_state(self, state):
        self.states[state] += 1
        if self._active():
            assert state in ("waiting", "running"), "the family has ended although a member has not"
            return
        if state == "unknown":
            assert self._is_blind(), "the state is unknown although everything was reported"
        elif state == "incomplete" and self._may_hold_parts_of_removed_lumis():
            return
        elif not any(agent.unsent_failures for agent in self.life.agents.values()):
            is_harvested = not self._has_harvest or set().union(*self.grid.harvested.values()) == self.grid.events
            assert state == ("complete" if self.is_complete() and is_harvested else "incomplete"), "the state is wrong"

    def _check_other_calls(self):
        life = self.life
        name = life.chance.choice(life.members)
        missing = {row["task"]: row["missing"] for row in self.calls.failures(name)}
        assert missing == {row["task"]: row["missing"] for row in self.calls.failures(life.original)}

        if life.habits.lists_outputs:
            reporting = [name for name, agent in life.agents.items() if agent.reports_all]
            listed = [row["lfn"] for row in self.calls.outputs(name) if not row["removed"]]
            assert sorted(listed) == sorted(file.lfn for file in self.grid.merged_files() if file.request in reporting)

        for member, agent in list(life.agents.items())[-2:]:
            if agent.spec["recovery"]:
                work = self.calls.work(member)
                assert self._given.setdefault(member, work) == work, "the work of a resubmission has changed"

    def check_close_out(self, name):
        """A family is closed out without a word only if it is complete."""
        is_ready = self.is_complete() and not self._active()
        try:
            reply = self.life.operator.move(name, "closed-out")
        except Clash:
            assert not is_ready or self._is_blind(), "a complete family cannot be closed out"
            raise
        assert not self._active(), "a family was closed out while a member had not ended"
        if not is_ready and not any(agent.unsent_failures for agent in self.life.agents.values()):
            assert reply["warnings"], "an incomplete family was closed out without a word"
            is_measured = all(agent.reports_all for agent in self.life.agents.values())
            assert self._is_blind() or not is_measured, "a family that is known to be incomplete was closed out"

    def check_datasets_are_kept(self):
        """The same file cannot be assigned again while any of the family's events are in its datasets."""
        if not self.grid.merged_files():
            return
        if self._rival is None:
            self._rival = self.calls.create(self.life.body)
            self.calls.update(self._rival, {"RequestStatus": "assignment-approved"})
        try:
            self.calls.update(self._rival, self.life.assignment, dry_run=True)
        except Clash as refusal:
            assert refusal.problems[0].code == "dataset-taken"
        else:
            raise AssertionError("another request may write to datasets that hold this family's events")
