"""This module finds causes for the failures of WMCore's agents.

Their ACDC documents give none, but WMStats has the exit codes.
"""

from reqmgr.model.problems import Unavailable
from reqmgr.recovery.facts import UnsuccessfulJob
from reqmgr.recovery.ledger.chains import AcdcChain
from reqmgr.recovery.ledger.members import Member
from reqmgr.recovery.ledger.reports import TaskReports
from reqmgr.recovery.proposals.evidence import REPLACED_BY, Obstacle
from reqmgr.recovery.tally import ExitCodeCount, Tally, tally_of_exit_codes
from reqmgr.service.external.wmstats import read_exit_codes
from reqmgr.settings import Settings

CAUSES_UNREAD = "causes-unread"
_SIZES = ("Memory", "TimePerEvent", *sorted(REPLACED_BY["SplitFactor"]))


class ExitCodes:
    """This class reads WMStats for one call.

    It asks once for each request, however often the call's write is decided.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._read: dict[str, dict[str, list[ExitCodeCount]]] = {}
        self._outage: str | None = None

    @property
    def has_asked(self) -> bool:
        """Return whether WMStats has been asked for anything, with or without an answer."""
        return bool(self._read) or self._outage is not None

    def obstacles(self, chain: AcdcChain, failed_jobs: int) -> list[Obstacle]:
        """Return an obstacle if WMStats has the causes of the chain's failures, and could not be asked for them."""
        members = (account.member for account in chain.accounts)
        unread = (member for member in members if member.name not in self._read)
        if self._outage is None or not any(chain.task.name in _tasks_without_causes(member) for member in unread):
            return []
        message = f"{self._outage}, so nothing says whether the same sizes would fail again; try later, or give a size"
        return [Obstacle(CAUSES_UNREAD, message, failed_jobs, lifted_by=_SIZES)]

    def tallies(self, member: Member) -> dict[str, Tally]:
        """Return a tally from WMStats for each task that has ACDC documents and no attempts."""
        tasks = [member.spec.tasks[name] for name in _tasks_without_causes(member)]
        counts = self._counts(member.name) if tasks else {}
        return {
            task.name: tally_of_exit_codes(counts[task.name], task.memory_limit_mb)
            for task in tasks
            if task.name in counts
        }

    def _counts(self, request: str) -> dict[str, list[ExitCodeCount]]:
        url = self._settings.wmstats_url
        if url and request not in self._read and self._outage is None:
            try:
                self._read[request] = read_exit_codes(url, self._settings, request)
            except Unavailable as outage:
                self._outage = str(outage)
        return self._read.get(request, {})


def _tasks_without_causes(member: Member) -> list[str]:
    return [name for name in member.spec.tasks if name in member.documents and name not in member.attempts]


def count_jobs_without_cause(reports: TaskReports, task: str, tally: Tally | None) -> int:
    """Return how many of a request's failed jobs are known from ACDC documents, and are not in the task's tally."""
    documented = reports.count_documented_only()
    if tally is None or task in reports.member.attempts:
        return documented
    return max(0, documented - tally.total(UnsuccessfulJob))
