"""This module makes a task's tree of steps, with the steps that stage out, upload, archive and clean up."""

from typing import Any, NamedTuple

from reqmgr.formats.workload.physics import PhysicsTypes, step_physics
from reqmgr.formats.workload.section import EMPTY, Section, StepSection, UserSection, place, share, shared
from reqmgr.formats.workload.software import setup_section, software_members
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType

_RETRIES = {"retryCount": 3, "retryDelay": 300}
_APPLICATION = share(Section(configuration=EMPTY, controls=EMPTY))
_ENVIRONMENT = share(Section(paths=EMPTY, variables=EMPTY))
_INPUT = share(Section(links=EMPTY))
_LOG_ARCHIVE_OUTPUT = share(Section(modules=Section(logArchive=EMPTY)))


class _MergeLimits(NamedTuple):
    """A file past either of these limits goes straight to the merged area, and skips its merge task."""

    size: int
    events: int


def steps_section(spec: Spec, task: Task, physics: PhysicsTypes) -> Section:
    """Return the section that holds a task's tree of steps."""
    if task.type is TaskType.CLEANUP:
        return _cleanup_steps(f"cleanupUnmerged{task.input_module}")
    first = task.steps[0]
    if task.type is TaskType.LOG_COLLECT:
        return _log_collect_steps(first.name, first.release, first.architectures, spec.value("EnableNewStageout"))
    return _with_top_step(first.name, _software_steps(spec, task, physics))


def overrides_section(spec: Spec) -> Section:
    """Return the settings that are passed to the agents' log steps. Their default applies from assignment on."""
    if spec.assigned or spec.settings["Override"].was_set:
        return UserSection(spec.value("Override"))
    return EMPTY


def _with_top_step(name: str, step: Section) -> Section:
    return Section({"topStepName": name, name: step})


def _step(name: str, step_type: str, **members: Any) -> StepSection:
    """Return a step with the members that all steps have, and its own laid over them."""
    step = StepSection(
        objectType="WMStep",
        stepType=step_type,
        application=_APPLICATION,
        build=_build(name),
        environment=_ENVIRONMENT,
        input=_INPUT,
        emulator=EMPTY,
        output=EMPTY,
        override=EMPTY,
        sandbox=EMPTY,
    )
    step.update(members)
    return step


@shared
def _build(step_name: str) -> Section:
    return Section(directories=Section({step_name: EMPTY}))


@shared
def _cleanup_steps(name: str) -> Section:
    step = _step(name, "DeleteFiles", logcount=0, logs=EMPTY, **_RETRIES)
    return _with_top_step(name, place(step, None, {}))


@shared
def _log_collect_steps(name: str, release: str, architectures: tuple[str, ...], new_stage_out: bool) -> Section:
    application = Section(_APPLICATION, setup=setup_section(release, architectures))
    step = _step(
        name, "LogCollect", application=application, logcount=0, logs=EMPTY, newStageout=new_stage_out, **_RETRIES
    )
    return _with_top_step(name, place(step, None, {}))


def _software_steps(spec: Spec, task: Task, physics: PhysicsTypes) -> Section:
    """Return the first run of the experiment's software, with all the task's other steps below it."""
    sections: dict[str, Section] = {}
    for step in task.steps:
        sections[step.name] = _step(step.name, "CMSSW", **software_members(spec, task, step))
        if task.type in WORKERS:
            sections[step.name]["stepPhysicsType"] = step_physics(step, physics)

    # Agents run a tree depth first, so later steps go before staging out, each under the one that it reads.
    first = task.steps[0].name
    children: dict[str, dict[str, Section]] = {name: {} for name in sections}
    for step in task.steps[1:]:
        children[step.input_step or first][step.name] = sections[step.name]
    if task.type is TaskType.HARVESTING:
        children[first]["upload1"] = _upload(spec, first)
    else:
        children[first]["stageOut1"] = _stage_out(spec, task, first)
    children[first]["logArch1"] = _log_archive(spec, task, first)

    for step in task.steps:
        place(sections[step.name], step.input_step, children[step.name])
    return sections[first]


def _upload(spec: Spec, parent_step: str) -> Section:
    upload = Section(URL=spec.value("DQMUploadUrl"), proxy=spec.value("DQMUploadProxy"))
    return place(_step("upload1", "DQMUpload", upload=upload), parent_step, {})


def _stage_out(spec: Spec, task: Task, parent_step: str) -> Section:
    limits = None
    if task.type in WORKERS:
        limits = _direct_merge_limits(spec, task)
    elif not spec.type.only_merges:
        limits = _MergeLimits(size=0, events=0)
    return _stage_out_step(parent_step, task.type in WORKERS, limits, _uses_new_stage_out(spec, task))


@shared
def _stage_out_step(
    parent_step: str, is_worker: bool, limits: _MergeLimits | None, new_stage_out: bool | None
) -> Section:
    step = _step("stageOut1", "StageOut", filecount=0, files=EMPTY, **_RETRIES)
    if new_stage_out is not None:
        step["newStageout"] = new_stage_out
    if is_worker:
        step.update(userDN=None, asyncDest=None, owner_vogroup="DEFAULT", owner_vorole="DEFAULT")
    if limits:
        step["output"] = Section(minMergeSize=limits.size, maxMergeEvents=limits.events)
    return place(step, parent_step, {})


def _direct_merge_limits(spec: Spec, task: Task) -> _MergeLimits | None:
    """Return a worker's limits, or None if it has files that only feed a later task and so must never be merged."""
    if not spec.type.steps_in_one_job and not all(output.is_merged for output in task.outputs):
        return None
    children = (spec.tasks[name] for name in task.children)
    merges = [child.splitting for child in children if child.type is TaskType.MERGE]
    return _MergeLimits(
        size=max((merge["min_merge_size"] for merge in merges), default=spec.value("MinMergeSize")),
        events=max((merge["max_merge_events"] for merge in merges), default=spec.value("MaxMergeEvents")),
    )


def _uses_new_stage_out(spec: Spec, task: Task) -> bool | None:
    """Return EnableNewStageout, or None in harvests and StoreResults, where ReqMgr2 leaves out a False."""
    is_enabled: bool = spec.value("EnableNewStageout")
    if not is_enabled and (task.type is TaskType.HARVESTING or spec.type.only_merges):
        return None
    return is_enabled


def _log_archive(spec: Spec, task: Task, parent_step: str) -> Section:
    overrides = overrides_section(spec)
    new_stage_out = _uses_new_stage_out(spec, task)
    if spec.settings["Override"].was_set:  # A user's may be of any size, so no cache keeps it.
        return _log_archive_step(parent_step, overrides, new_stage_out)
    return _usual_log_archive_step(parent_step, tuple(overrides.items()), new_stage_out)


@shared
def _usual_log_archive_step(
    parent_step: str, overrides: tuple[tuple[str, str], ...], new_stage_out: bool | None
) -> Section:
    return _log_archive_step(parent_step, Section(overrides), new_stage_out)


def _log_archive_step(parent_step: str, overrides: Section, new_stage_out: bool | None) -> Section:
    step = _step(
        "logArch1", "LogArchive", logcount=0, logs=EMPTY, output=_LOG_ARCHIVE_OUTPUT, override=overrides, **_RETRIES
    )
    if new_stage_out is not None:
        step["newStageout"] = new_stage_out
    return place(step, parent_step, {})
