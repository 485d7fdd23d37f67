"""From how an attempt ended and what it left in its folder, to its record and its files in storage."""

import shutil
from pathlib import Path
from typing import Any

import msgspec

from reqmgr.agent import disk
from reqmgr.agent.backend import Ending
from reqmgr.agent.description import Description
from reqmgr.agent.documents import LUMIS, WHOLE, closed_object, read
from reqmgr.agent.inputs import Output
from reqmgr.agent.settings import AgentSettings
from reqmgr.agent.work import united, within
from reqmgr.model.attempt import Attempt, Entry
from reqmgr.model.problems import Invalid
from reqmgr.recovery.exit_codes import Cause
from reqmgr.recovery.verdicts import judge
from reqmgr.schemas.json_input import parse_json

Record = dict[str, Any]

BAD_REPORT = 50115
_REPORT = closed_object(
    exit_code={**WHOLE, "maximum": 2**31 - 1},
    events=WHOLE,
    outputs={"type": "object", "additionalProperties": closed_object(events=WHOLE, lumis=LUMIS)},
)


def record_of(folder: Path, description: Description, ending: Ending, settings: AgentSettings) -> Record:
    """Stages out what a clean exit left. Doing it again after a crash gives the same record. `final` is still open."""
    record = {
        "agent": settings.name,
        **{name: description[name] for name in ("task", "job", "attempt", "work")},
        "memory_limit_mb": description["needs"]["memory_limit_mb"],
        "log": str(folder),
        **ending,
        "site": ending.get("site") or settings.site,
    }
    if record["end"] == "exited":
        record |= _after_exit(folder, description, record["exit_code"], settings.storage)
    return {name: value for name, value in record.items() if value is not None}


def cause_of(record: Record) -> Cause | None:
    """As the service will judge it. None for a success."""
    attempt = msgspec.convert({**record, "final": True}, Attempt)
    return judge(Entry(attempt, 0, True, record["memory_limit_mb"])).cause


def remove_outputs(outputs: list[Output], storage: Path) -> None:
    """Only ever from this agent's own storage, whatever a record says."""
    for output in outputs:
        if path := _place_of(output["lfn"], storage):
            path.unlink(missing_ok=True)


def _after_exit(folder: Path, description: Description, exit_code: int, storage: Path) -> Record:
    try:
        report = parse_json((folder / disk.REPORT).read_bytes()) if (folder / disk.REPORT).exists() else {}
        report = read(report, _REPORT, "")
    except (Invalid, OSError) as error:
        return {"exit_code": exit_code or BAD_REPORT, "reason": f"{disk.REPORT} is not valid: {error}"}
    # An exit status has only 8 bits, so a code in the report is the better one.
    if exit_code := report.get("exit_code", 0) or exit_code:
        return {"exit_code": exit_code}
    try:
        outputs = _stage_out(folder, description, report.get("outputs", {}), storage)
    except OSError as error:
        remove_outputs(description["outputs"], storage)
        return {"staged_out": False, "phase": "stage-out", "reason": str(error)}
    return {"staged_out": True, "outputs": outputs, "events": report.get("events")}


def _stage_out(folder: Path, description: Description, reported: dict[str, Any], storage: Path) -> list[Output]:
    outputs, work = [], description["work"]
    for output in description["outputs"]:
        written, target = folder / output["file"], _place_of(output["lfn"], storage)
        if target is None:
            raise OSError(f"{output['lfn']} would be outside the storage folder")
        if written.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(written, target)
        elif not target.exists():
            raise OSError(f"the job did not write {output['file']}")
        said = reported.get(output["file"], {})
        outputs.append(
            {
                **{name: output[name] for name in ("step", "module", "lfn")},
                "path": str(target),
                "size": target.stat().st_size,
                "events": said.get("events", work["events"]),
                "lumis": within(work["lumis"], united([said.get("lumis", {})])) or work["lumis"],
            }
        )
    return outputs


def _place_of(lfn: str, storage: Path) -> Path | None:
    parts = lfn.split("/")
    return None if ".." in parts else storage.joinpath(*parts)
