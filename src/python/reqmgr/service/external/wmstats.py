"""This module reads how jobs ended from WMStats, the CouchDB database that WMCore's agents feed.

An agent replicates a `jobsummary` there for each job that has failed at least once, and writes an `agent_request` with
its counts of jobs by task and site.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from reqmgr.model.links import task_name
from reqmgr.recovery.tally import ExitCodeCount
from reqmgr.service.external.wmcore_service import WMCoreService
from reqmgr.settings import Settings

S = TypeVar("S", bound=Struct)

_PAGE = 2000
_MOST_PAGES = 10  # This many jobs show the causes as well as all would. The others count as having no known cause.
# A job in any other state has succeeded on a retry, or will be tried again.
_FAILED_FOR_GOOD = ["jobfailed", "submitfailed", "createfailed", "retrydone", "exhausted"]


class _FailedJob(Struct):
    task: str
    exitcode: int | None = None
    site: str | None = None


class _SiteCounts(Struct):
    success: int = 0


class _TaskCounts(Struct):
    sites: dict[str, _SiteCounts] = {}


class _AgentCounts(Struct):
    tasks: dict[str, _TaskCounts] = {}


def read_exit_codes(url: str, settings: Settings, request: str) -> dict[str, list[ExitCodeCount]]:
    """Return how the jobs of each task ended, for the tasks in which any failed. An outage is `Unavailable`."""
    database = WMCoreService("WMStats", url, settings)
    counts: defaultdict[str, Counter[tuple[int, str | None]]] = defaultdict(Counter)
    failed = {"workflow": request, "type": "jobsummary", "state": {"$in": _FAILED_FOR_GOOD}}
    for job in _find(database, failed, _FailedJob):
        if job.exitcode:
            counts[task_name(job.task)][job.exitcode, _known_site(job.site)] += 1
    if not counts:
        return {}

    for agent in _find(database, {"workflow": request, "type": "agent_request"}, _AgentCounts):
        for path, task in agent.tasks.items():
            if task_name(path) in counts:
                for site, jobs in task.sites.items():
                    counts[task_name(path)][0, _known_site(site)] += jobs.success
    return {
        task: [ExitCodeCount(code, site, jobs) for (code, site), jobs in endings.items()]
        for task, endings in counts.items()
    }


def _known_site(site: str | None) -> str | None:
    return None if site in ("Unknown", "Agent", "") else site


def _find(database: WMCoreService, selector: dict[str, Any], shape: type[S]) -> Iterator[S]:
    """Yield the matching documents. One that is not of the expected shape is passed over."""
    query = {"selector": selector, "fields": [field.name for field in msgspec.structs.fields(shape)], "limit": _PAGE}
    for _ in range(_MOST_PAGES):
        page = database.call("POST", "_find", body=query)
        for document in page.get("docs", ()):
            with suppress(msgspec.ValidationError):
                yield msgspec.convert(document, shape, strict=False)
        if len(page.get("docs", ())) < _PAGE:
            return
        query["bookmark"] = page["bookmark"]
