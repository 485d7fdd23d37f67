"""This module says what one job of each task gets, and where each value came from."""

from dataclasses import dataclass

from reqmgr.compiler.in_force import settings_of
from reqmgr.formats.explain import origin_text
from reqmgr.model.job import job_needs
from reqmgr.model.setting import Origin, Setting
from reqmgr.model.spec import WORKERS, Spec, Task
from reqmgr.model.splitting import job_size, size_parameter
from reqmgr.web.pages.words import duration, number

COLUMNS = ("Memory", "Cores", "Time per event", "Job size", "Job length")


@dataclass(frozen=True, slots=True)
class Cell:
    """This is one value with its origin. It is an override if it was set after the request's creation."""

    text: str
    origin: str
    is_override: bool = False


@dataclass(frozen=True, slots=True)
class TaskRow:
    """This is a task with a cell for each of COLUMNS, or None where it has no such value."""

    task: Task
    cells: list[Cell | None]


def task_row(spec: Spec, task: Task) -> TaskRow:
    """Return what one job of a task gets."""
    is_worker = task.type in WORKERS
    cells = [
        _memory(spec, task),
        _cores(spec, task),
        _time_per_event(spec, task),
        _job_size(spec, task) if is_worker else None,
        _job_length(task) if is_worker else None,
    ]
    return TaskRow(task, cells)


def _cell(spec: Spec, text: str, setting: Setting | None, remark: str = "") -> Cell:
    if setting is None:
        return Cell(text, f"default{remark}")
    origin = origin_text(setting) + remark
    if setting.layer and setting.layer.request != spec.name:
        return Cell(text, f"inherited: {origin}")
    return Cell(text, origin, is_override=setting.origin in (Origin.CAMPAIGN, Origin.EDIT))


def _memory(spec: Spec, task: Task) -> Cell:
    """Return what a job asks for. A task without a Memory, such as a merge, has another watchdog limit."""
    memory_mb = job_needs(task, 0).memory_mb
    remark = ""
    if int(task.memory_limit_mb) != memory_mb:
        remark = f"; killed above {number(task.memory_limit_mb)} MB"
    return _cell(spec, f"{number(memory_mb)} MB", task.settings.get("Memory"), remark)


def _cores(spec: Spec, task: Task) -> Cell:
    """Return a job's cores. A StepChain's job has those of its widest step."""
    if len(task.steps) <= 1:
        return _cell(spec, str(task.cores), task.settings.get("Multicore"))
    widest = max(task.steps, key=lambda step: step.cores).link
    return _cell(spec, str(task.cores), settings_of(spec, widest).get("Multicore"), f"; for the step {widest}")


def _time_per_event(spec: Spec, task: Task) -> Cell | None:
    if not task.time_per_event_s:
        return None
    return _cell(spec, f"{number(task.time_per_event_s)} s", task.settings["TimePerEvent"])


def _job_size(spec: Spec, task: Task) -> Cell:
    count, unit = job_size(task).split()
    _, parameter = size_parameter(task.algorithm)
    return _cell(spec, f"{number(int(count))} {unit}", task.settings.get(parameter))


def _job_length(task: Task) -> Cell:
    events = job_needs(task, 0).events
    if events and task.time_per_event_s:
        return Cell(duration(events * task.time_per_event_s), "job size \N{MULTIPLICATION SIGN} time")
    return Cell("varies", "with the input")
