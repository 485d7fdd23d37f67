"""Gathers the evidence on each task that has lost work, and what it proposes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from reqmgr.model.names import site_of
from reqmgr.model.spec import HOUSEKEEPING, Spec, Task
from reqmgr.model.status import CANCELLED
from reqmgr.recovery.blame import Blame
from reqmgr.recovery.facts import Fact, MemoryKill, TimeOut
from reqmgr.recovery.proposals import Evidence, Obstacle, Proposal, propose
from reqmgr.recovery.tally import Tally
from reqmgr.recovery.work import is_named
from reqmgr.service.agents.attempts import attempts_of
from reqmgr.service.core.context import Service
from reqmgr.service.recovery.failures import memory_cap_mb, sample_reports
from reqmgr.service.recovery.missing import Losses, lost_verdicts


@dataclass(frozen=True, slots=True)
class Diagnosis:
    task: Task
    proposal: Proposal
    attempts: list[dict[str, Any]]  # The last one of a few jobs for each cause.
    jobs_without_work: int


def diagnose(service: Service, spec: Spec) -> Iterator[Diagnosis]:
    store, losses, verdicts = attempts_of(service), Losses(service), lost_verdicts(spec)
    tallies = store.tallies(spec.name)
    for task in spec.tasks.values():
        if task.type in HOUSEKEEPING or not (task.name in tallies or task.name in losses.documents(spec.name)):
            continue
        setbacks = (each for verdict in verdicts for each in store.unfinished_jobs(spec.name, task.name, verdict))
        without_work = sum(not (each.work and is_named(each.work)) for each in setbacks)
        locations = {work.locations for work in losses.to_recover(spec, task)}
        held_by = losses.lineage.still_held_by(spec, task)
        if not (locations or without_work or held_by):
            continue
        tally = tallies.get(task.name, Tally())
        blame = Blame.of(tally)
        holders = {frozenset(filter(None, map(site_of, each))) for each in locations} - {frozenset()}
        from_documents = losses.unreported_documents(spec, task)
        evidence = Evidence(
            spec,
            task,
            tally.with_facts(_late_facts(service, losses, spec, task)),
            blame,
            verdicts,
            from_documents,
            holders,
            memory_cap_mb(service, task),
        )
        proposal = propose(evidence)
        in_the_family = _obstacles_in_the_family(losses, spec, task)
        proposal.obstacles[:0] = (Obstacle(code, message, proposal.failed_jobs) for code, message in in_the_family)
        samples = (report for report in sample_reports(service, spec, task, blame) if report["verdict"] in verdicts)
        yield Diagnosis(task, proposal, [_cited(report["attempts"][-1]) for report in samples], without_work)


def _obstacles_in_the_family(losses: Losses, spec: Spec, task: Task) -> Iterator[tuple[str, str]]:
    if spec.status in CANCELLED:
        yield "cancelled", f"the request is {spec.status}, and has let go of its datasets"
    elif above := losses.lineage.cancelled_above(spec):
        yield "cancelled", f"it goes on with {above}, which was cancelled; recover that one's parent"
    if held_by := losses.lineage.still_held_by(spec, task):
        yield "still-held", f"{held_by[0]} still has some of this work; let it complete, or cancel it"
    if merges := losses.merged_in_vain(spec, task):
        message = (
            f"{', '.join(merges[:3])} wrote some of this work to a dataset before a cancellation, "
            "and it would be there twice unless those files are removed first"
        )
        yield "already-merged", message


def _late_facts(service: Service, losses: Losses, spec: Spec, task: Task) -> Iterator[tuple[Fact, int]]:
    """Work that a resubmission never ran failed in an ancestor, which has the evidence for its size."""
    for source in losses.failed_too_late(spec, task):
        tally = attempts_of(service).tallies(source.name).get(task.name, Tally())
        was_not_split_since = source.tasks[task.name].splitting == task.splitting
        for kind in (MemoryKill, TimeOut) if was_not_split_since else (MemoryKill,):
            yield from tally[kind].items()


def _cited(attempt: dict[str, Any]) -> dict[str, Any]:
    shown = ("job", "attempt", "agent", "site", "cause", "why", "exit_code", "peak_rss_mb", "memory_limit_mb")
    return {key: attempt[key] for key in shown}
