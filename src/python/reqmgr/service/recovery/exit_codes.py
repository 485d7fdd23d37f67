"""This module finds causes for the failures of WMCore's agents.

Their ACDC documents give none, but WMStats has the exit codes.
"""

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.recovery.facts import UnsuccessfulJob
from reqmgr.recovery.ledger.members import Member
from reqmgr.recovery.ledger.reports import TaskReports
from reqmgr.recovery.tally import ExitCodeCount, Tally, tally_of_exit_codes
from reqmgr.service.external.wmstats import read_exit_codes
from reqmgr.settings import Settings


class ExitCodes:
    """This class reads WMStats for one call.

    It asks once for each request, however often the call's write is decided.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._read: dict[str, dict[str, list[ExitCodeCount]]] = {}
        self.warnings: list[Problem] = []

    def tallies(self, member: Member) -> dict[str, Tally]:
        """Return a tally from WMStats for each task that has ACDC documents and no attempts."""
        tasks = [task for name, task in member.spec.tasks.items() if name in member.documents]
        tasks = [task for task in tasks if task.name not in member.attempts]
        counts = self._counts(member.name) if tasks else {}
        return {
            task.name: tally_of_exit_codes(counts[task.name], task.memory_limit_mb)
            for task in tasks
            if task.name in counts
        }

    def _counts(self, request: str) -> dict[str, list[ExitCodeCount]]:
        url = self._settings.wmstats_url
        if url and request not in self._read and not self.warnings:
            try:
                self._read[request] = read_exit_codes(url, self._settings, request)
            except Unavailable as outage:
                message = f"{outage}, so the causes of the failures are not known, and no size was changed for them"
                self.warnings.append(Problem("", "causes-unread", message))
        return self._read.get(request, {})


def count_jobs_without_cause(reports: TaskReports, task: str, tally: Tally | None) -> int:
    """Return how many of a request's failed jobs are known from ACDC documents, and are not in the task's tally."""
    documented = reports.count_documented_only()
    if tally is None or task in reports.member.attempts:
        return documented
    return max(0, documented - tally.total(UnsuccessfulJob))
