"""These pages say what went wrong: in the tasks of a request's family, and in one job."""

from reqmgr.model.caller import Role
from reqmgr.model.replies.jobs import TaskFailures
from reqmgr.model.status import LIVE
from reqmgr.schemas.calls import Text
from reqmgr.service.reading import families
from reqmgr.service.recovery import failures
from reqmgr.web.core.routes import Call, Reply
from reqmgr.web.pages import charts
from reqmgr.web.pages.proposal import proposal
from reqmgr.web.pages.rendering import Pages, render
from reqmgr.web.pages.request import REQUEST, heading_of

routes = Pages()


@routes.page(f"{REQUEST}/failures")
def failures_page(call: Call) -> Reply:
    """Show what the family is missing, why its jobs failed, and the recovery that is proposed."""
    service = call.service
    request = service.load(call.path["name"])
    spec = request.spec
    original = service.load(request.record.root)
    can_write = call.caller.role >= Role.PPD
    summaries = failures.summary(service, spec.name)
    return render(
        call,
        "failures.html",
        spec=spec,
        heading=heading_of(call, request),
        summaries=sorted(summaries, key=_troubled_first),
        missing=[summary for summary in summaries if summary["missing"]["jobs"]],
        resubmissions=families.descendants(service, original),
        histogram=charts.histogram,
        proposal=proposal(service, call.caller, original.spec, summaries) if can_write else None,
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


def _troubled_first(summary: TaskFailures) -> list[bool]:
    return [not summary["missing"]["jobs"], not summary["jobs"]["failed"]]
