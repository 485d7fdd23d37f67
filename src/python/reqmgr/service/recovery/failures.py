"""This module reads what became of jobs: one by one for a request, and summed up for its whole family."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from marshmallow import ValidationError

from reqmgr.model.attempt import Work
from reqmgr.model.portions import sort_in_portions
from reqmgr.model.problems import Invalid, NotFound, Problem, quoted, suggestion
from reqmgr.model.record import Record
from reqmgr.model.replies.generated import WorkJson
from reqmgr.model.replies.jobs import JobReport, JobRow, RecoveryStatus, SampleJob, TaskFailures
from reqmgr.model.spec import Spec, Task
from reqmgr.model.status import LIVE
from reqmgr.recovery import allowance
from reqmgr.recovery.blame import BLAME_FACTS, Blame
from reqmgr.recovery.ledger.family import Ledger
from reqmgr.recovery.packed import Packed
from reqmgr.recovery.suggestions import suggestions
from reqmgr.recovery.summary import job_report, job_verdict, task_summary
from reqmgr.recovery.tally import Tally
from reqmgr.recovery.verdicts import Job, Verdict
from reqmgr.recovery.work import Piece, kept, totals
from reqmgr.schemas.values import choice
from reqmgr.service.core.allowances import limited_memory
from reqmgr.service.core.context import Service
from reqmgr.service.core.holders import Holder, holder_of
from reqmgr.service.ledger.given import read_given
from reqmgr.service.ledger.hand_out import missing_pieces, work_of
from reqmgr.service.ledger.loading import current_stamps, read_family
from reqmgr.service.recovery.exit_codes import ExitCodes, count_jobs_without_cause

SAMPLES = 5
_STAMP_BYTES = 500
_PLACE_BYTES = 180  # A piece takes this much more memory while the work is sorted.

# These are the tallies of one task, by the name of each request that has attempts or exit codes of it.
TalliesByRequest = dict[str, Tally]


def memory_cap_mb(service: Service, task: Task) -> int:
    """Return the most memory that may be proposed for a job of this task."""
    return max(service.settings.memory_cap_mb, service.settings.memory_cap_per_core_mb * task.cores)


def read_tallies(service: Service, ledger: Ledger, exit_codes: ExitCodes) -> defaultdict[str, TalliesByRequest]:
    """Return the tallies of a whole family, by task."""
    by_task: defaultdict[str, TalliesByRequest] = defaultdict(dict)
    for name, member in ledger.members.items():
        if member.attempts:
            for task, tally in service.attempts.tallies(name).items():
                by_task[task][name] = tally
        for task, tally in exit_codes.tallies(member).items():
            by_task[task][name] = tally
    return by_task


def summary(service: Service, name: str, exit_codes: ExitCodes | None = None) -> list[TaskFailures]:
    """Summarise each task that has attempts or has lost work, in any member of this request's family.

    The limits and the suggestions are those of the request that is named, since `tune` applies them to it.
    """
    with read_family(service, service.load(name).record.root) as family:
        return _summarise(service, family.ledger, name, exit_codes or ExitCodes(service.settings))


def summary_as_json(service: Service, name: str) -> bytes:
    """Return the summary in ReqMgr2's envelope. It is kept for as long as the family stays as it is."""
    record = service.load(name).record
    stamps = current_stamps(service, record.root)
    key = (name, stamps, _is_under_lease(service, record))
    encoded = service.failure_summaries.get(key)
    if encoded is None:
        exit_codes = ExitCodes(service.settings)
        with limited_memory(service, record.root):
            encoded = msgspec.json.encode({"result": summary(service, name, exit_codes)})
        # WMStats may learn the exit codes of ACDC documents at any time.
        if not exit_codes.has_asked:
            service.failure_summaries.put(key, encoded, len(encoded) + _STAMP_BYTES * len(stamps))
    return encoded


def _is_under_lease(service: Service, record: Record) -> bool:
    return record.status in LIVE and holder_of(service, record) is Holder.AGENT


def _summarise(service: Service, ledger: Ledger, name: str, exit_codes: ExitCodes) -> list[TaskFailures]:
    tallies = read_tallies(service, ledger, exit_codes)
    documented = {task for member in ledger.members.values() for task in member.documents}
    summaries = []
    for task in ledger.original.spec.tasks:
        chains = ledger.chains.get(task, ())
        if task in tallies or task in documented or any(chain.missing or chain.rerunnable_unknown for chain in chains):
            summaries.append(_summarise_task(service, ledger, name, task, tallies[task]))
    return summaries


def _summarise_task(
    service: Service, ledger: Ledger, name: str, task_name: str, tallies: TalliesByRequest
) -> TaskFailures:
    spec = ledger.members[name].spec
    if task_name not in spec.tasks:
        spec = ledger.original.spec
    task = spec.tasks[task_name]
    chains = ledger.chains.get(task_name, ())
    all_reports = [account.reports for chain in chains for account in chain.accounts]
    tally = Tally.sum(tallies.values())
    blame = Blame.of(tally)
    samples = [
        SampleJob(request=request, job=report["job"], verdict=report["verdict"], cause=report["cause"])
        for request, report in sample_reports(service, list(reversed(tallies)), task_name, blame)
    ]
    missing = [piece for chain in chains for piece in missing_pieces(chain, force=True)]
    resubmissions = [member for chain in chains for member in chain.resubmissions]
    under_lease = _is_under_lease(service, service.load(name).record)
    cap_mb = memory_cap_mb(service, task)
    without_cause = sum(
        count_jobs_without_cause(reports, task_name, tallies.get(reports.member.name)) for reports in all_reports
    )
    return {
        **task_summary(spec, task, tally, blame, without_cause),
        "acdc_documents": sum(len(reports.member.documents.get(task_name, ())) for reports in all_reports),
        "samples": samples,
        "missing": totals(missing, task),
        "recoveries": [RecoveryStatus(request=member.name, status=member.spec.status) for member in resubmissions],
        "suggestions": suggestions(task, tallies.get(name, Tally()), cap_mb, under_lease=under_lease),
    }


def sample_reports(service: Service, requests: Sequence[str], task: str, blame: Blame) -> list[tuple[str, JobReport]]:
    """Return a few jobs for each cause, each with its request. The first requests are drawn on first.

    A report has only its last attempt, and neither its work nor its outputs, which can take megabytes.
    """
    by_cause: defaultdict[str | None, list[tuple[str, JobReport]]] = defaultdict(list)
    for request in requests:
        for sample in service.attempts.samples(request, task, SAMPLES):
            report = job_report(sample, blame)
            last = report["attempts"][-1]
            report["work"] = last["work"] = last["outputs"] = None
            report["attempts"] = [last]
            if len(by_cause[report["cause"]]) < SAMPLES:
                by_cause[report["cause"]].append((request, report))
    return [each for samples in by_cause.values() for each in samples]


def job(service: Service, name: str, task: str, job_name: str) -> list[JobReport]:
    """Return the job of this name. There are several only where agents gave one name to different work."""
    _check_task(service.load(name).spec, task)
    found = service.attempts.job(name, task, job_name)
    if not found:
        raise NotFound(Problem("job", "not-found", f"{task} has no attempt of a job {quoted(job_name)}"))
    blame = _blame_by_task(service, name)[task]
    return [job_report(each, blame) for each in found]


def _blame_by_task(service: Service, name: str) -> dict[str, Blame]:
    with limited_memory(service, name):
        return {task: Blame.of(tally) for task, tally in service.attempts.tallies(name, BLAME_FACTS).items()}


def jobs(service: Service, name: str, task: str | None, verdict: str | None) -> Iterator[JobRow]:
    """Return a request's jobs, which are read as they are asked for. A bad task or verdict is refused at once."""
    spec = service.load(name).spec
    verdicts: Sequence[str] = tuple(Verdict)
    if verdict:
        try:
            verdicts = [choice(verdict, tuple(Verdict))]
        except ValidationError as error:
            raise Invalid(Problem("verdict", "invalid", str(error))) from None
    if task:
        _check_task(spec, task)
    return _job_rows(service, name, [task] if task else spec.tasks, verdicts)


def _job_rows(service: Service, name: str, tasks: Iterable[str], verdicts: Sequence[str]) -> Iterator[JobRow]:
    blames = _blame_by_task(service, name)
    for task in tasks:
        if task not in blames:
            continue
        for each in service.attempts.jobs(name, task):
            if each.verdict in verdicts:
                yield _job_row(each, blames[task])


def _job_row(found: Job, blame: Blame) -> JobRow:
    last_attempt = msgspec.to_builtins(found.last.record)
    return {**job_verdict(found, blame), "attempt_count": len(found.entries), "last_attempt": last_attempt}


def _check_task(spec: Spec, task: str) -> None:
    if task not in spec.tasks:
        message = f"{spec.name} has no task {quoted(task)}{suggestion(task, spec.tasks)}"
        raise NotFound(Problem("task", "not-found", message))


def work_to_run(service: Service, name: str) -> Iterator[WorkJson]:
    """Return the files, lumis and events that the first task of a resubmission has to run, in the input's order."""
    request = service.load(name)
    with limited_memory(service, request.record.root):
        # Work that is recorded needs no ledger, so it can be run however large the family has grown since.
        if (given := read_given(service, name)) is not None:
            pieces = kept(Piece.of(job.work or Work(), request.spec.top) for job in given)
        else:
            with read_family(service, request.record.root) as family:
                pieces = work_of(service, family, family.ledger.members[name].spec)
        allowance.borrow(_PLACE_BYTES * len(pieces))
        places = [(*_place_in_input(piece), position) for position, piece in enumerate(pieces)]
        sort_in_portions(places)
        # A slow client may still be reading it when the next large call begins.
        ordered: Packed[WorkJson] = Packed(msgspec.json.decode)
        for *_, position in places:
            ordered.append(msgspec.json.encode(msgspec.structs.asdict(pieces[position].work)))
    return iter(ordered)


def _place_in_input(piece: Piece) -> tuple[tuple[str, ...], int, int]:
    return piece.listed_files, piece.lumis.lowest(), piece.first_event or 0
