"""These pages say what went wrong: in the tasks of a request's family, and in one job."""

from reqmgr.model.caller import Role
from reqmgr.model.replies.jobs import TaskFailures
from reqmgr.model.status import LIVE
from reqmgr.schemas.calls import Text
from reqmgr.service.reading import families
from reqmgr.service.recovery import failures
from reqmgr.web.core.routes import Call, Reply
from reqmgr.web.pages import charts
from reqmgr.web.pages.proposal import name_merged_files, proposal
from reqmgr.web.pages.rendering import Pages, render
from reqmgr.web.pages.request import REQUEST, heading_of

routes = Pages()

_MOST_ON_THE_PAGE = 100_000  # This counts files and ranges together.


@routes.page(f"{REQUEST}/failures")
def failures_page(call: Call) -> Reply:
    """Show what the family is missing, why its jobs failed, and the recovery that is proposed."""
    service = call.service
    request = service.load(call.path["name"])
    spec = request.spec
    original = service.load(request.record.root)
    can_write = call.caller.role >= Role.PPD
    # A summary may list a million files, so it comes after all else that reads the family.
    heading = heading_of(call, request)
    proposed = proposal(service, call.caller, original.spec) if can_write else None
    summaries = failures.summary(service, spec.name)
    if proposed:
        name_merged_files(service, original.spec, proposed.offers, summaries)
    return render(
        call,
        "failures.html",
        spec=spec,
        heading=heading,
        summaries=sorted(summaries, key=_troubled_first),
        missing=[summary for summary in summaries if summary["missing"]["jobs"]],
        too_long=_too_long_to_list(summaries),
        resubmissions=families.descendants(service, original),
        histogram=charts.histogram,
        proposal=proposed,
        can_retune=can_write and spec.status in LIVE,
    )


@routes.page(f"{REQUEST}/tasks/{{task}}/job", query={"id": Text(default="")})
def job_page(call: Call) -> Reply:
    """Show one job's verdict, and its attempts on a timeline."""
    name = call.path["name"]
    task = call.path["task"]
    job = call.query["id"]
    reports = failures.job(call.service, name, task, job)
    return render(call, "job.html", name=name, task=task, job=job, reports=reports, timeline=charts.timeline)


def _too_long_to_list(summaries: list[TaskFailures]) -> set[str]:
    """Return the tasks whose missing work the page has no room for."""
    too_long = set()
    listed = 0
    for summary in summaries:
        work = summary["missing"]
        size = len(work["files"]) + len(work["event_ranges"]) + sum(map(len, work["lumis"].values()))
        if listed + size > _MOST_ON_THE_PAGE:
            too_long.add(summary["task"])
        else:
            listed += size
    return too_long


def _troubled_first(summary: TaskFailures) -> list[bool]:
    return [not summary["missing"]["jobs"], not summary["jobs"]["failed"]]
