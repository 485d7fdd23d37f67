"""An operator who does at random all that can be done to a family, sensible or not."""

from reqmgr.model.problems import Clash, Invalid
from reqmgr.model.status import CANCELLED
from support.make_believe.agents import LeaseHolder

ASSIGN = {"RequestStatus": "assigned"}
_ENDED = ("completed", "closed-out", "rejected", "aborted-completed")
_ENDING = ("aborted", "force-complete")
_RUNNING = ("running-open", "running-closed")


class Operator:
    def __init__(self, life):
        self.life = life
        self.calls = life.calls
        self.chance = life.chance
        self._care_for_original = self.chance.choice([1, 1, 0.95, 0.7])
        self._weights = {
            self.recover: 10,
            self.resubmit_by_hand: 2,
            self.assign: 5,
            self.abort: 8,
            self.force_complete: 14,
            self.reject: 2,
            self.cancel: 1,
            self.end_by_hand: 12,
            self.remove_outputs: 3,
            self.remove_outputs_that_were_read: 8,
            self.stop_half_way: 30,
            self.close_out: 3,
            self.delete_acdc_documents: 4,
            self.submit_again: 1,
            self.race: 8,
        }

    def act(self):
        """Draw actions until one finds something to act on."""
        lines = len(self.life.story)
        while len(self.life.story) == lines:
            (action,) = self.chance.choices(list(self._weights), list(self._weights.values()))
            self._try(action)

    def _try(self, action):
        try:
            action()
        except (Clash, Invalid) as refusal:
            self.life.note(None, f"  which is refused: {refusal.problems[0].code}")

    def _pick(self, *statuses, spares_original=False):
        """Return a member, in one of these statuses if any are given. An original that is stopped ends most stories."""
        names = [name for name in self.life.members if not statuses or self.calls.status(name) in statuses]
        if spares_original and self.chance.random() < self._care_for_original:
            names = [name for name in names if name != self.life.original]
        return self.chance.choice(names) if names else None

    def move(self, name, status, **more):
        if name is None:
            return None
        self.life.note(name, f"is moved to {status} by the operator {more or ''}")
        reply = self.calls.update(name, {"RequestStatus": status, **more})
        self.life.notice_statuses()
        return reply

    def recover(self):
        body = {"RequestStatus": self.chance.choice(["assigned", "assigned", "assigned", "assignment-approved"])}
        if self.chance.random() < 0.15:
            body["tasks"] = [self.chance.choice(self.life.task_names)]
        self.recover_with(self._pick(), body, may_force=self.chance.random() < 0.5)

    def recover_with(self, name, body, may_force):
        """Force is used only where the service does not warn that it could put events in twice."""
        if may_force:
            warnings = self.calls.recover(name, body | {"force": True}, dry_run=True)["warnings"]
            if not any(warning["code"] in ("unknown", "already-merged") for warning in warnings):
                body = body | {"force": True}
        self.life.note(name, f"is recovered with {body}")
        try:
            reply = self.calls.recover(name, body)
        except Clash as refusal:
            raise AssertionError("recover has decided on something that clashes with what is stored") from refusal
        if any(row["created"] for row in reply["result"]) and "force" not in body:
            assert self.calls.status(self.life.original) not in CANCELLED, "a cancelled family was recovered unasked"
        for row in reply["result"]:
            self.life.add_member(row["request"])
        for row in reply["declined"]:
            self.life.note(None, f"  {row['task']} is declined: {row['code']}")
        return reply

    def resubmit_by_hand(self):
        parent = self._pick()
        tasks = [task for task in self.calls.spec(parent)["tasks"] if task["name"] in self.life.task_names]
        path = self.chance.choice(tasks[: self.chance.choice([1, len(tasks)])])["path"]
        self.life.note(parent, "is resubmitted by hand")
        fields = {"RequestType": "Resubmission", "RequestString": "by_hand", "InitialTaskPath": path}
        name = self.calls.create(fields | {"OriginalRequestName": parent})
        self.life.add_member(name)
        self.move(name, "assignment-approved")
        if self.chance.random() < 0.6:
            self.move(name, "assigned")

    def assign(self):
        self.move(self._pick("assignment-approved"), "assigned")

    def abort(self):
        not_yet_taken = ["assigned"] if self.chance.random() < 0.2 else []
        self.move(self._pick(*not_yet_taken, "staged", "acquired", *_RUNNING, spares_original=True), "aborted")

    def force_complete(self):
        self.move(self._pick(*_RUNNING, spares_original=True), "force-complete")

    def reject(self):
        self.move(self._pick("assignment-approved", "completed", "closed-out", spares_original=True), "rejected")

    def cancel(self):
        if name := self._pick(spares_original=True):
            self.life.note(name, "is cancelled")
            self.calls.cancel(name)

    def end_by_hand(self):
        """End a request without waiting for its agent, which may still have reports to send."""
        if name := self._pick(*_ENDING):
            self.move(name, "aborted-completed" if self.calls.status(name) == "aborted" else "completed")

    def remove_outputs(self):
        if name := self._pick(*_ENDED, *_ENDING, spares_original=True):
            self.remove_outputs_of(name, cascade=self.chance.random() < 0.3)

    def remove_outputs_that_were_read(self):
        """Remove the outputs of a request, although a resubmission of one of its later tasks has used them."""
        agents = self.life.agents
        removable = [name for name, agent in agents.items() if agent.has_ended and name not in self.life.removed]
        read = {self.life.grid.files[lfn].request for agent in agents.values() for lfn in agent.lfns}
        if names := [name for name in removable if name in read and name != self.life.original]:
            self.remove_outputs_of(self.chance.choice(names))

    def stop_half_way(self):
        """Abort a resubmission that has run some of the jobs of its first task, and not the others."""
        for name, agent in self.life.agents.items():
            is_half_way = agent.execution.files_read and agent.execution.on_its_way([agent.top["name"]])
            if is_half_way and name != self.life.original and self.calls.status(name) in _RUNNING:
                self.move(name, "aborted")
                if self.chance.random() < 0.5:
                    self.move(name, "aborted-completed")
                return

    def remove_outputs_of(self, name, cascade=False):
        agents = self.life.agents.values()
        # Nobody invalidates files while an agent is still publishing them.
        if any(agent.has_ended and agent.has_more_to_do for agent in agents if isinstance(agent, LeaseHolder)):
            return
        self.life.note(name, f"has its outputs removed, cascade={cascade}")
        reply = self.calls.update(name, {"OutputsRemoved": True, "cascade": cascade})
        for each in {name, *(row["request"] for row in reply.get("moved", ()))}:
            self.life.grid.invalidate(each)
            self.life.removed.add(each)

    def close_out(self):
        name = self._pick("completed")
        if name and self.chance.random() < 0.2:
            self.move(name, "closed-out", AcceptIncomplete="it will do")
        elif name:
            self.life.judge.check_close_out(name)

    def delete_acdc_documents(self):
        if names := [name for name, agent in self.life.agents.items() if agent.has_uploaded]:
            name = self.chance.choice(names)
            self.life.note(name, "has its ACDC documents deleted")
            documents = self.calls.acdc_view("byCollectionName", name)
            deletions = [{"_id": each["_id"], "_rev": each["_rev"], "_deleted": True} for each in documents]
            self.calls.save_acdc_documents(deletions)

    def submit_again(self):
        self.life.judge.check_datasets_are_kept()

    def race(self):
        """One write is decided, and another is stored before it."""
        if not self.calls.recover(self.life.original, {}, dry_run=True)["result"]:
            return
        rival = self.chance.choice([self.recover, self.recover, self.assign, self.cancel, self.life.step_an_agent])
        self.life.note(None, "a race begins")
        call_off = self.calls.before_next_commit(lambda: self._try(rival))
        action = self.chance.choice([self._recover_and_assign, self._recover_and_assign, self.assign, self.cancel])
        self._try(action)
        call_off()
        self.life.note(None, "the race is over")

    def _recover_and_assign(self):
        self.recover_with(self._pick(), ASSIGN, may_force=False)
