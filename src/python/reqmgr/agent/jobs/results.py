"""This module turns the end of an attempt into its record, and moves what the job wrote into storage."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from reqmgr.agent import disk
from reqmgr.agent.backends.interface import Ending
from reqmgr.agent.documents import LUMIS, WHOLE, closed_object, read_document
from reqmgr.agent.jobs.description import Description, JobOutput
from reqmgr.agent.settings import AgentSettings
from reqmgr.model.attempt import Attempt, Entry, Lumis, OutputFile, Work
from reqmgr.model.lumis import LumiSet
from reqmgr.model.problems import Invalid, Problem
from reqmgr.recovery.exit_codes import Cause
from reqmgr.recovery.verdicts import judge

BAD_REPORT = 50115

_REPORT_SCHEMA = closed_object(
    exit_code={**WHOLE, "maximum": 2**31 - 1},
    events=WHOLE,
    outputs={"type": "object", "additionalProperties": closed_object(events=WHOLE, lumis=LUMIS)},
)


class _FileReport(Struct):
    """This is what a job says about one file that it wrote."""

    events: int | None = None
    lumis: Lumis = {}


class _Report(Struct):
    """This is what a job says in report.json."""

    exit_code: int = 0
    events: int | None = None
    outputs: dict[str, _FileReport] = {}


def make_record(folder: Path, description: Description, ending: Ending, settings: AgentSettings) -> Attempt:
    """Return an attempt's record, and stage out what a clean exit left. The caller decides whether it is `final`.

    Calling this again after a crash gives the same record.
    """
    record = Attempt(
        agent=settings.name,
        task=description.task,
        job=description.job,
        attempt=description.attempt,
        work=description.work,
        cores=description.needs.cores,
        memory_limit_mb=description.needs.memory_limit_mb,
        log=str(folder),
        **asdict(replace(ending, site=ending.site or settings.site)),
    )
    if record.end != "exited":
        return record

    try:
        report = _read_report(folder)
    except (Invalid, OSError) as error:
        return replace(record, exit_code=record.exit_code or BAD_REPORT, reason=f"{disk.REPORT} is not valid: {error}")
    # A process's exit status has only 8 bits, so a code in the report is the better one.
    if exit_code := report.exit_code or record.exit_code:
        return replace(record, exit_code=exit_code)

    outputs = []
    try:
        for output in description.outputs:
            path = _stage_out(folder, output, settings.storage)
            outputs.append(_describe_output(output, path, description.work, report))
    except OSError as error:
        remove_from_storage((output.lfn for output in description.outputs), settings.storage)
        return replace(record, staged_out=False, phase="stage-out", reason=str(error))
    return replace(record, staged_out=True, outputs=msgspec.to_builtins(outputs), events=report.events)


def cause_of(record: Attempt) -> Cause | None:
    """Return the cause that the service will give an attempt, or None if it succeeded."""
    entry = Entry(replace(record, final=True), received=0, has_output=True, task_limit_mb=record.memory_limit_mb or 0)
    return judge(entry).cause


def remove_from_storage(lfns: Iterable[str], storage: Path) -> None:
    """Delete files, but only ever from this agent's own storage, whatever path a record gives for them."""
    for lfn in lfns:
        if path := _path_in_storage(lfn, storage):
            path.unlink(missing_ok=True)


def _read_report(folder: Path) -> _Report:
    path = folder / disk.REPORT
    if not path.exists():
        return _Report()
    report = read_document(path.read_bytes(), _REPORT_SCHEMA, _Report)
    for file, file_report in report.outputs.items():
        for ranges in file_report.lumis.values():
            if any(first > last for first, last in ranges):
                raise Invalid(Problem(file, "invalid", "a lumi range ends before it begins"))
    return report


def _stage_out(folder: Path, output: JobOutput, storage: Path) -> Path:
    written = folder / output.file
    target = _path_in_storage(output.lfn, storage)
    if target is None:
        raise OSError(f"{output.lfn} would be outside the storage folder")
    if written.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(written, target)
    elif not target.exists():
        raise OSError(f"the job did not write {output.file}")
    return target


def _describe_output(output: JobOutput, path: Path, work: Work, report: _Report) -> OutputFile:
    """Describe a staged-out file. Where the job's report is silent, the file holds all of the job's work."""
    reported = report.outputs.get(output.file, _FileReport())
    lumis = LumiSet.of(work.lumis) & LumiSet.of(reported.lumis)
    return OutputFile(
        lfn=output.lfn,
        step=output.step,
        module=output.module,
        path=str(path),
        size=path.stat().st_size,
        events=work.events if reported.events is None else reported.events,
        lumis=lumis.mask() or work.lumis,
    )


def _path_in_storage(lfn: str, storage: Path) -> Path | None:
    parts = lfn.split("/")
    if ".." in parts:
        return None
    return storage.joinpath(*parts)
