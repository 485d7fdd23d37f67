"""What one job of each task gets, and where each value came from."""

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
    text: str
    origin: str
    is_override: bool = False


def cells(spec: Spec, task: Task) -> list[Cell | None]:
    """One for each of COLUMNS, or None where the task has no such value."""
    settings, time = task.settings, task.time_per_event_s
    memory = f"{number(task.memory_mb or job_needs(task, 0).memory_mb)} MB"
    return [
        _cell(spec, memory, settings.get("Memory")),
        _cell(spec, str(task.cores), _cores(spec, task)),
        _cell(spec, f"{number(time)} s", settings["TimePerEvent"]) if time else None,
        _size(spec, task) if task.type in WORKERS else None,
        _length(task) if task.type in WORKERS else None,
    ]


def _cell(spec: Spec, text: str, setting: Setting | None) -> Cell:
    if setting is None:
        return Cell(text, "default")
    layer, origin = setting.layer, origin_text(setting)
    if layer and layer.request != spec.name:
        return Cell(text, f"inherited: {origin}")
    return Cell(text, origin, is_override=setting.origin in (Origin.CAMPAIGN, Origin.EDIT))


def _cores(spec: Spec, task: Task) -> Setting | None:
    """A StepChain's job has the cores of its widest step."""
    if len(task.steps) > 1:
        return settings_of(spec, max(task.steps, key=lambda step: step.cores).link)["Multicore"]
    return task.settings.get("Multicore")


def _size(spec: Spec, task: Task) -> Cell:
    count, unit = job_size(task).split()
    return _cell(spec, f"{number(int(count))} {unit}", task.settings.get(size_parameter(task.algorithm)[1]))


def _length(task: Task) -> Cell:
    events = job_needs(task, 0).events
    if events and task.time_per_event_s:
        return Cell(duration(events * task.time_per_event_s), "job size \N{MULTIPLICATION SIGN} time")
    return Cell("varies", "with the input")
