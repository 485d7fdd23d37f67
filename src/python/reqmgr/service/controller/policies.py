"""These duties carry out the policies of campaigns."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from prometheus_client import Counter

from reqmgr.model.auxiliary import CAMPAIGNS
from reqmgr.model.policy import Act
from reqmgr.model.problems import Clash, Invalid, Stale
from reqmgr.model.status import ARCHIVED, CANCELLED, ENDING
from reqmgr.recovery.suggestions import FEWEST_JOBS
from reqmgr.service.campaigns.acting import carry_out, refused
from reqmgr.service.campaigns.campaign import Campaigns
from reqmgr.service.campaigns.families import FamilySummary, family_summary, hold_on_family
from reqmgr.service.campaigns.outlook import find_outlook, has_family_ended, keep_outlook, outlooks_to_follow_up
from reqmgr.service.campaigns.tuning import TUNABLE, due_tuning, seconds_until_next_tuning
from reqmgr.service.controller.duty import Duty
from reqmgr.service.core.context import Service
from reqmgr.service.core.holds import all_holds
from reqmgr.service.core.outlooks import DueAct
from reqmgr.store.interface import Query

_log = logging.getLogger("reqmgr")

_SEARCH_EVERY_S = 1
_TRY_AGAIN_S = 600
_GROWTH_WORTH_A_LOOK = 1.05

_ACTS = Counter("reqmgr_policy_acts", "Acts that campaigns' policies have carried out.", ("act",))


class _PolicyDuty(Duty):
    """This duty looks at a request again when its campaign changes, or when a hold that stopped it is released."""

    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self._last_searched = 0.0
        self._documents: dict[str, bytes] = {}
        self._waiting_by_hold: defaultdict[tuple[str, str], set[str]] = defaultdict(set)

    def changed_elsewhere(self) -> Iterable[str]:
        """Return the requests for which a campaign, a hold or the reports have changed."""
        now = time.monotonic()
        if now - self._last_searched < min(_SEARCH_EVERY_S, self.service.settings.controller_s):
            return []
        self._last_searched = now
        return self._find_outside_changes()

    def _find_outside_changes(self) -> Iterator[str]:
        documents = {document.key: document.body for document in self.service.store.documents(CAMPAIGNS)}
        if changed := {name for name, _ in documents.items() ^ self._documents.items()}:
            yield from self.service.store.find(Query({"campaign": sorted(changed), "status": sorted(self.statuses)}))
        self._documents = documents
        if self._waiting_by_hold:
            standing = {(hold["kind"], hold["name"]) for hold in all_holds(self.service)}
            for released in self._waiting_by_hold.keys() - standing:
                yield from self._waiting_by_hold.pop(released)

    def _waits_for_a_release(self, name: str, family: FamilySummary) -> bool:
        """Return whether the family is held. If so, the request comes up again when that hold is released."""
        hold = hold_on_family(self.service, family)
        if hold:
            self._waiting_by_hold[hold["kind"], hold["name"]].add(name)
        return hold is not None

    def _act(self, due: DueAct, revision: int) -> DueAct:
        """Carry out an act that was decided at this revision. Return it, with an obstacle if it was refused."""
        try:
            carry_out(self.service, due, if_match=revision)
        except Stale:
            return due  # The write that came first brings another look.
        except (Invalid, Clash) as refusal:
            _log.warning("the policy's act %s on %s was refused: %s", due.act, due.request, refusal)
            return refused(due, refusal)
        _ACTS.labels(due.act).inc()
        return due


class FollowPolicies(_PolicyDuty):
    """This duty assigns, recovers and closes out where a policy says so, and keeps the outlooks for `attention`."""

    name = "policies"
    # A family can come to need one of those acts only when a member arrives in one of these.
    statuses = (CANCELLED - ARCHIVED) | {"assignment-approved", "completed"}

    def _find_outside_changes(self) -> Iterator[str]:
        yield from super()._find_outside_changes()
        yield from outlooks_to_follow_up(self.service)

    def select(self, names: Sequence[str]) -> Sequence[str]:
        """Return one request for each family in the batch that may have ended or be due for assignment."""
        store = self.service.store
        campaigns = Campaigns(self.service)
        by_root = {summary.root: summary.name for summary in store.summaries(names)}
        selected = {}
        for original in store.summaries(list(by_root)):
            if original.status == "completed" or Act.ASSIGN in campaigns[original.campaign].policy:
                selected[original.name] = by_root[original.name]
        for root in {*names, *by_root} - selected.keys():
            self.service.outlooks.pop(root, None)
        return list(selected.values())

    def attend(self, name: str) -> float | None:
        """Carry out the next act for this request's family, if its policy has one and nothing stands in the way."""
        family = family_summary(self.service, name)
        if family is None:
            return None
        self.service.outlooks.pop(family.name, None)
        if self._waits_for_a_release(name, family):
            return None
        campaign = Campaigns(self.service)[family.original.campaign]
        outlook = find_outlook(self.service, family, campaign)
        due = outlook.due
        if due and not due.obstacle:
            revision = next(member.revision for member in family.members if member.name == due.request)
            due = self._act(due, revision)
        if due or has_family_ended(family):
            keep_outlook(self.service, family, campaign, replace(outlook, due=due))
        return _TRY_AGAIN_S if due and due.obstacle_may_pass else None


class TuneRequests(_PolicyDuty):
    """This duty applies the sizes that a running request's jobs suggest, where a policy says so."""

    name = "tuning"
    statuses = TUNABLE | ENDING | {"completed", "failed"}  # It has to hear of a request's end, to stop watching it.

    def __init__(self, service: Service) -> None:
        super().__init__(service)
        # This has each request that may be tuned, with the number of its attempts at the last look.
        self._watched: dict[str, int] = {}

    def _find_outside_changes(self) -> Iterator[str]:
        yield from super()._find_outside_changes()
        counts = self.service.digests.attempt_counts
        yield from [name for name, seen in self._watched.items() if counts.get(name, 0) > _GROWTH_WORTH_A_LOOK * seen]

    def select(self, names: Sequence[str]) -> Sequence[str]:
        """Watch the running requests whose family's campaign tunes, and return those that have some evidence."""
        store = self.service.store
        campaigns = Campaigns(self.service)
        running = [summary for summary in store.summaries(names) if summary.status in TUNABLE]
        originals = store.summaries([summary.root for summary in running])
        tuned = {original.name for original in originals if Act.TUNE in campaigns[original.campaign].policy}
        for name in names:
            self._watched.pop(name, None)
        for summary in running:
            if summary.root in tuned:
                self._watched[summary.name] = self.service.digests.attempt_counts.get(summary.name, 0)
        return [name for name in names if self._watched.get(name, 0) >= FEWEST_JOBS]

    def attend(self, name: str) -> float | None:
        """Tune the request, unless it is held or was tuned only lately."""
        request = self.service.load(name)
        (original,) = self.service.store.summaries([request.record.root])
        due = due_tuning(self.service, request, original.campaign)
        if due is None:
            return None
        pause_s = seconds_until_next_tuning(self.service, request.record)
        if pause_s > 0:
            return pause_s
        family = family_summary(self.service, name)
        if family and not self._waits_for_a_release(name, family):
            self._act(due, request.record.revision)
        return None
