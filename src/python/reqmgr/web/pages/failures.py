"""The pages that say what went wrong: for a request's tasks, and for one job."""

from reqmgr.model.caller import Role
from reqmgr.model.status import LIVE
from reqmgr.schemas.calls import Text
from reqmgr.service.recovery import failures
from reqmgr.web.core.routes import Call, Reply
from reqmgr.web.pages import charts
from reqmgr.web.pages.proposal import proposal
from reqmgr.web.pages.rendering import Pages, render
from reqmgr.web.pages.request import REQUEST, heading_context

routes = Pages()


@routes.page(f"{REQUEST}/failures")
def failures_page(call: Call) -> Reply:
    """Causes by task and site, peak memory against its limit, and the recovery that is proposed."""
    request = call.service.load(call.path["name"])
    spec, can_write = request.spec, call.caller.role >= Role.PPD
    summaries = failures.summary(call.service, spec.name)
    return render(
        call,
        "failures.html",
        **heading_context(call, request),
        summaries=sorted(summaries, key=lambda summary: not summary["jobs"]["failed"]),
        histogram=charts.histogram,
        proposal=proposal(call.service, call.caller, spec) if can_write else None,
        can_retune=can_write and spec.status in LIVE,
    )


@routes.page(f"{REQUEST}/tasks/{{task}}/job", query={"id": Text(default="")})
def job_page(call: Call) -> Reply:
    """One job's verdict, and its attempts on a timeline."""
    name, task, job = call.path["name"], call.path["task"], call.query["id"]
    reports = failures.job(call.service, name, task, job)
    return render(call, "job.html", name=name, task=task, job=job, reports=reports, timeline=charts.timeline)
