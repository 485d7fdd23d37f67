"""Reading what became of a request's jobs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from marshmallow import ValidationError

from reqmgr.model.attempt import Work
from reqmgr.model.problems import Invalid, NotFound, Problem, quoted, suggestion
from reqmgr.model.replies.jobs import JobReport
from reqmgr.model.spec import Spec, Task
from reqmgr.recovery.blame import Blame
from reqmgr.recovery.suggestions import suggestions
from reqmgr.recovery.summary import job_report, task_summary
from reqmgr.recovery.tally import Tally
from reqmgr.recovery.verdicts import Job, Verdict
from reqmgr.recovery.work import totals
from reqmgr.schemas.values import choice
from reqmgr.service.agents.attempts import attempts_of
from reqmgr.service.core.context import Service
from reqmgr.service.recovery.missing import Losses

SAMPLES = 5


def memory_cap_mb(service: Service, task: Task) -> int:
    return max(service.settings.memory_cap_mb, service.settings.memory_cap_per_core_mb * task.cores)


def summary(service: Service, name: str) -> list[dict[str, Any]]:
    """For each task that has attempts or has lost work."""
    spec, losses = service.load(name).spec, Losses(service)
    tallies = attempts_of(service).tallies(name)
    summaries = []
    for task in spec.tasks.values():
        if task.name in tallies or task.name in losses.documents(name):
            summaries.append(_task_summary(service, spec, task, tallies.get(task.name, Tally()), losses))
    return summaries


def _task_summary(service: Service, spec: Spec, task: Task, tally: Tally, losses: Losses) -> dict[str, Any]:
    blame = Blame.of(tally)
    samples = sample_reports(service, spec, task, blame)
    return {
        **task_summary(spec, task, tally, blame, losses.unreported_documents(spec, task)),
        "acdc_documents": len(losses.documents(spec.name).get(task.name, ())),
        "samples": [{key: report[key] for key in ("job", "verdict", "cause")} for report in samples],
        "missing": totals(losses.missing(spec, task), task),
        "recoveries": [
            {"request": c.spec.name, "status": c.spec.status} for c in losses.lineage.recoveries(spec, task)
        ],
        "suggestions": suggestions(task, tally, memory_cap_mb(service, task)),
    }


def sample_reports(service: Service, spec: Spec, task: Task, blame: Blame) -> list[JobReport]:
    """A few jobs for each cause, failed ones before those that are retrying."""
    by_cause = defaultdict(list)
    for sample in attempts_of(service).samples(spec.name, task.name, SAMPLES):
        report = job_report(sample, blame)
        by_cause[report["cause"]].append(report)
    return [report for reports in by_cause.values() for report in reports[:SAMPLES]]


def job(service: Service, name: str, task: str, job_name: str) -> list[JobReport]:
    """One, unless agents gave the same name to different work."""
    store = attempts_of(service)
    found = store.job(name, _known_task(service.load(name).spec, task), job_name)
    if not found:
        raise NotFound(Problem("job", "not-found", f"{task} has no attempt of a job {quoted(job_name)}"))
    blame = Blame.of(store.tallies(name)[task])
    return [job_report(each, blame) for each in found]


def jobs(service: Service, name: str, task: str | None, verdict: str | None) -> Iterator[dict[str, Any]]:
    spec, store = service.load(name).spec, attempts_of(service)
    try:
        verdicts = (choice(verdict, tuple(Verdict)),) if verdict else tuple(Verdict)
    except ValidationError as error:
        raise Invalid(Problem("verdict", "invalid", str(error))) from None
    tallies = store.tallies(name)
    tasks = [each for each in ([_known_task(spec, task)] if task else spec.tasks) if each in tallies]
    return (line for each in tasks for line in _lines(store.jobs(name, each), Blame.of(tallies[each]), verdicts))


def _lines(found: Iterable[Job], blame: Blame, verdicts: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    for each in found:
        if each.verdict in verdicts:
            report = dict(job_report(each, blame))
            del report["attempts"]
            yield report | {"attempt_count": len(each.entries), "last_attempt": each.last.record}


def _known_task(spec: Spec, task: str) -> str:
    if task not in spec.tasks:
        message = f"{spec.name} has no task {quoted(task)}{suggestion(task, spec.tasks)}"
        raise NotFound(Problem("task", "not-found", message))
    return task


def work_to_run(service: Service, name: str) -> list[dict[str, Any]]:
    pieces = sorted(Losses(service).to_run(service.load(name).spec), key=_place_in_input)
    return [msgspec.structs.asdict(piece) for piece in pieces]


def _place_in_input(work: Work) -> tuple[Any, ...]:
    return work.files, sorted((int(run), ranges) for run, ranges in work.lumis.items()), work.first_event or 0
