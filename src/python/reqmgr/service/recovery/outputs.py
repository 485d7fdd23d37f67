"""This module lists the files that a family has merged into its datasets."""

from collections.abc import Iterator

from reqmgr.model.attempt import Lumis, OutputFile
from reqmgr.model.replies.progress import OutputRow
from reqmgr.model.spec import Task, TaskType
from reqmgr.recovery.verdicts import Job, Verdict
from reqmgr.service.core.context import Request, Service
from reqmgr.service.ledger.loading import outputs_were_removed
from reqmgr.store.interface import Query


def merged_files(service: Service, name: str) -> Iterator[OutputRow]:
    """Return the merged files of this request's family, which are read as they are asked for."""
    root = service.load(name).record.root
    return _rows_of_family(service, service.store.find(Query({"family": [root]})))


def _rows_of_family(service: Service, names: list[str]) -> Iterator[OutputRow]:
    for request in filter(None, map(service.find, names)):
        for task in request.spec.tasks.values():
            if task.type is TaskType.MERGE:
                yield from _rows_of_task(service, request, task)


def _rows_of_task(service: Service, request: Request, task: Task) -> Iterator[OutputRow]:
    removed = outputs_were_removed(request.record)
    for job in service.attempts.jobs(request.record.name, task.name):
        if job.verdict is not Verdict.SUCCEEDED:
            continue
        files: list[OutputFile | None] = [*job.last.record.output_files] or [None]
        for file in files:
            yield OutputRow(
                request=request.record.name,
                task=task.name,
                job=job.last.record.job,
                dataset=task.outputs[0].dataset,
                lfn=file.lfn if file else None,
                path=file.path if file else None,
                size=file.size if file else None,
                events=file.events if file else None,
                lumis=_lumis_of(file, job),
                removed=removed,
            )


def _lumis_of(file: OutputFile | None, job: Job) -> Lumis:
    if file and file.lumis:
        return file.lumis
    return job.work.lumis if job.work else {}
