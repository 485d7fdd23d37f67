"""This module reads all that is recorded of a family, to make its ledger. Nothing here takes the write lock."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import msgspec
import orjson

from reqmgr.model.attempt import Attempt, Work
from reqmgr.model.cut import cuts_work, since_assignment
from reqmgr.model.imports import before_import, lacks_failed_work
from reqmgr.model.lumis import LumiSet
from reqmgr.model.record import Layer, LayerKind, Record, moved_to
from reqmgr.model.spec import Spec
from reqmgr.model.status import ABORTED, ARCHIVED, CANCELLED, COMPLETED, ENDING, FORCED
from reqmgr.model.totals import input_totals
from reqmgr.recovery import allowance
from reqmgr.recovery.allowance import FamilyTooLarge
from reqmgr.recovery.ledger.family import Ledger
from reqmgr.recovery.ledger.members import Member, OutputFile, Phase, ReportedJob, ReportedJobs
from reqmgr.recovery.usage import COST_FACTS, usage_of
from reqmgr.recovery.verdicts import Job, Verdict
from reqmgr.schemas.attempts import RUN_NUMBER
from reqmgr.service.core.allowances import limited_memory
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.digests import Stamp
from reqmgr.service.core.holders import LEASE_KIND, Holder, holder_of, queue_outcome
from reqmgr.service.ledger import acdc_documents
from reqmgr.service.ledger.given import read_given
from reqmgr.store.interface import Query

_VALUE_BYTES = 60
_OUTPUT_BYTES = 600


@dataclass(frozen=True)
class Family:
    """This is an original request and its resubmissions, as they were read, in their ledger.

    Their records are not kept, since each takes as much memory as the whole of the original.
    """

    ledger: Ledger
    stamps: tuple[Stamp, ...]

    @property
    def active(self) -> frozenset[str]:
        """Return the names of the members that are assigned and have not ended."""
        return frozenset(name for name, member in self.ledger.members.items() if member.phase.is_active)


@contextmanager
def read_family(service: Service, root: str) -> Iterator[Family]:
    """Read the family of this original request. Its ledger reads more when asked, so use it only inside the block."""
    with limited_memory(service, root):
        yield load_family(service, root)


def load_family(service: Service, root: str) -> Family:
    """Read the family of this original request, inside a block of `limited_memory` that lasts while it is used."""
    kept = service.digests.by_root.get(root)
    if kept and kept.progress.too_large and kept.stamps == current_stamps(service, root):
        raise FamilyTooLarge(kept.progress.too_large)
    layers: dict[int, Layer] = {}  # By their identity, since large records share theirs.
    members = []
    stamps = []
    for request in filter(None, map(service.find, _names(service, root))):
        for layer in (*request.record.inherited, *request.record.layers):
            if id(layer) not in layers:
                layers[id(layer)] = layer
                allowance.spend(_size_of_layer(layer))
        allowance.spend(size_of_spec(request.spec, len(request.spec.tasks)))
        # The stamp is taken before the evidence is read, so evidence that arrives meanwhile makes it out of date.
        stamps.append(_stamp(service, request.record.name, request.record.revision))
        members.append(_read_member(service, request))
    layers.clear()
    return Family(Ledger(_parents_first(members)), tuple(sorted(stamps)))


def size_of_spec(spec: Spec, tasks: int) -> int:
    """Return about how many bytes of memory a member takes that has this spec's links, and runs so many tasks."""
    outputs = sum(len(link.outputs) for link in spec.links.values())
    return allowance.TASK_BYTES * tasks + _OUTPUT_BYTES * outputs


def _size_of_layer(layer: Layer) -> int:
    encoded = msgspec.json.encode(layer, enc_hook=repr)
    return len(encoded) + _VALUE_BYTES * encoded.count(b",")


def current_stamps(service: Service, root: str) -> tuple[Stamp, ...]:
    """Return the stamps that the family would have if it were read now."""
    summaries = service.store.summaries(_names(service, root))
    return tuple(sorted(_stamp(service, summary.name, summary.revision) for summary in summaries))


def still_holds(service: Service, root: str, stamps: Sequence[Stamp], active: frozenset[str]) -> bool:
    """Return whether a decision that was made on a family as it was read can still be carried out.

    New reports on an active member are no obstacle, or a busy family could never be recovered. They only settle work
    that was counted as running, which no decision touches.
    """
    return differ_only_in_active_reports(stamps, current_stamps(service, root), active)


def differ_only_in_active_reports(stamps: Sequence[Stamp], now: Sequence[Stamp], active: frozenset[str]) -> bool:
    """Return whether nothing has happened to a family between two sets of stamps, but for reports on active members."""
    if len(now) != len(stamps):
        return False
    for before, after in zip(stamps, now, strict=True):
        if (before.request, before.revision) != (after.request, after.revision):
            return False
        if before != after and before.request not in active:
            return False
    return True


def has_ended(record: Record) -> bool:
    """Return whether the request's status says that no agent or work queue will report on it any more."""
    return _is_an_end(record.status)


def time_of_assignment(record: Record) -> float | None:
    """Return when the request was first assigned, if it has been."""
    return next((layer.when for layer in record.layers if layer.status == "assigned"), None)


def time_of_end(record: Record) -> float | None:
    """Return when the request ended, if it has."""
    return next((layer.when for layer in record.layers if _is_an_end(layer.status)), None)


def _is_an_end(status: str | None) -> bool:
    return (status in COMPLETED or status in CANCELLED) and status not in ENDING


def outputs_were_removed(record: Record) -> bool:
    """Return whether an operator has said that the request's files were invalidated."""
    return any(layer.kind is LayerKind.OUTPUTS_REMOVED for layer in record.layers)


def _names(service: Service, root: str) -> list[str]:
    return service.store.find(Query({"family": [root]}))


def _parents_first(members: list[Member]) -> list[Member]:
    """Return the requests with each parent before its resubmissions.

    The order of creation is not enough, since clocks can go back and requests can be imported.
    """
    return sorted(members, key=lambda member: member.spec.recovery.depth if member.spec.recovery else 0)


def _stamp(service: Service, name: str, revision: int) -> Stamp:
    document_changes = service.store.document_version(acdc_documents.CHANGES_KIND, name) or 0
    return Stamp(name, revision, service.attempts.count(name), document_changes)


def _read_member(service: Service, request: Request) -> Member:
    record = request.record
    name = record.name
    attempts = _read_attempts(service, name)
    documents = acdc_documents.by_task(service, name)
    holder = holder_of(service, record)
    lease = service.store.document(LEASE_KIND, name) if holder is Holder.AGENT else None
    lease_fields = orjson.loads(lease.body) if lease else {}
    layers = since_assignment(record.layers)
    totals = input_totals(record)
    cost = usage_of(request.spec, service.attempts.tallies(name, COST_FACTS) if attempts else {}).total
    return Member(
        spec=request.spec,
        phase=_phase_of(service, record, holder, has_reports=bool(attempts or documents)),
        attempts=attempts,
        documents=documents,
        documents_are_unseen=_has_unseen_documents(service, record, is_reported_here=bool(documents or lease)),
        given=read_given(service, name) if request.spec.recovery else None,
        input_lumis=totals.get("input_lumis") or None,
        input_files=totals.get("input_num_files") or None,
        agent=lease_fields.get("agent"),
        reports_every_task=lease_fields.get("reports_every_task", False),
        outputs_removed=outputs_were_removed(record),
        assigned_at=time_of_assignment(record),
        cut_at=next((layer.when for layer in layers if cuts_work(layer)), None),
        ended_at=time_of_end(record),
        last_report_at=service.attempts.last_received(name) if attempts else None,
        core_hours=cost.used,
        wasted_core_hours=cost.wasted,
    )


def _has_unseen_documents(service: Service, record: Record, is_reported_here: bool) -> bool:
    """Return whether a request may have ACDC documents that this server has never seen."""
    if lacks_failed_work(record.layers):
        return True
    if is_reported_here:
        return False
    # ReqMgr2 deletes a request's ACDC documents once it is announced or archived.
    was_cleaned_up = any(
        layer.status == "announced" or layer.status in ARCHIVED for layer in before_import(record.layers)
    )
    return was_cleaned_up or bool(service.settings.acdc_server)


def _phase_of(service: Service, record: Record, holder: Holder, has_reports: bool) -> Phase:
    if not record.was_assigned:
        return Phase.NEVER_RAN if record.status in CANCELLED else Phase.UNASSIGNED
    layers = since_assignment(record.layers)
    was_taken = holder is not Holder.NOBODY or moved_to("acquired", layers)
    # A request can fail only before it runs.
    may_have_run = has_reports or (was_taken and not moved_to("failed", layers))
    if not may_have_run:
        return Phase.NEVER_RAN if record.status in CANCELLED else Phase.WAITING
    if not has_ended(record):
        return Phase.RUNNING
    outcome = queue_outcome(service, record) if holder is Holder.WORK_QUEUE else None
    if outcome is None:
        return Phase.FINISHED if _ran_to_its_end(layers) else Phase.CUT_SHORT
    if not (outcome.reached_an_agent or has_reports):
        return Phase.NEVER_RAN
    return Phase.FINISHED if outcome.ran_to_its_end else Phase.CUT_SHORT


def _ran_to_its_end(layers: Sequence[Layer]) -> bool:
    statuses = {layer.status for layer in layers}
    return not statuses.isdisjoint(COMPLETED) and statuses.isdisjoint(FORCED | ABORTED)


def _read_attempts(service: Service, name: str) -> dict[str, dict[Verdict, ReportedJobs]]:
    by_task: dict[str, dict[Verdict, ReportedJobs]] = {}
    for task, by_verdict in service.attempts.lumis(name).items():
        for verdict, jobs in by_verdict.items():
            reported = ReportedJobs(jobs.overlay, partial(_read_jobs, service, name, task, verdict))
            if jobs.jobs_without_lumis:
                reported = reported._replace(overlay=None)
            elif verdict is Verdict.SUCCEEDED:
                reported = reported._replace(read_near=partial(_read_successes_near, service, name, task))
            least_bytes = partial(_least_bytes, service, name, task, verdict, jobs.jobs - jobs.jobs_without_lumis)
            by_task.setdefault(task, {})[verdict] = reported._replace(least_bytes=least_bytes)
    return by_task


def _least_bytes(service: Service, name: str, task: str, verdict: Verdict, jobs: int) -> int:
    return allowance.PIECE_BYTES * jobs + service.attempts.unfinished_bytes(name, task, verdict)


def _read_jobs(service: Service, name: str, task: str, verdict: Verdict) -> Iterator[ReportedJob]:
    if verdict is Verdict.SUCCEEDED:
        yield from (_as_reported(job) for job in service.attempts.jobs(name, task) if job.verdict is verdict)
        return
    for unfinished in service.attempts.unfinished_jobs(name, task, verdict):
        yield ReportedJob(unfinished.work, unfinished.received, unfinished.sites)


def _read_successes_near(service: Service, name: str, task: str, lumis: LumiSet) -> Iterator[ReportedJob]:
    allowance.borrow(allowance.RANGE_OF_A_PIECE_BYTES * 2 * lumis.count_ranges())
    return map(_as_reported, service.attempts.successes_near(name, task, lumis.mask()))


def _as_reported(success: Job) -> ReportedJob:
    record = success.last.record
    sites = (record.site,) if record.site else ()
    return ReportedJob(success.work, success.last.received, sites, _outputs_of(record))


def _outputs_of(record: Attempt) -> list[OutputFile] | None:
    """Return the attempt's files, or None unless each one says which module wrote it and which lumis it holds."""
    outputs = []
    for file in record.output_files:
        if not (file.step and file.module and file.lumis and all(map(RUN_NUMBER.fullmatch, file.lumis))):
            return None
        outputs.append(OutputFile(file.step, file.module, Work((file.lfn,), file.lumis, events=file.events)))
    if not outputs or len(outputs) != len(record.outputs or ()):
        return None
    return outputs
