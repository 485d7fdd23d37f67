"""This module warns of each field of a layer that no job gets, or that jobs get only after an adjustment.

These are pure functions of a spec and of the resolver's report on one layer, which need not be the latest.
"""

from collections.abc import Iterator
from typing import Any

from reqmgr.compiler.conditions import CONDITIONS
from reqmgr.compiler.distribution import LayerReport, Offer
from reqmgr.compiler.reach import is_used, runs_link
from reqmgr.model.links import wire_path
from reqmgr.model.parameter import NO_DEFAULT, Parameter, Reach
from reqmgr.model.parameters import NAME_PARTS, PARAMETERS, SITE_LISTS
from reqmgr.model.problems import MinorWarning, Problem
from reqmgr.model.record import CREATION_KINDS, Layer
from reqmgr.model.relative import ListEdit
from reqmgr.model.setting import FieldPath, Scope, Setting
from reqmgr.model.spec import WORKERS, Spec, Task
from reqmgr.model.splitting import EDITABLE, job_size

# These count for the request as a whole, or for the shape of its tree, whichever tasks take them.
_ALWAYS_COUNT = ("Campaign", "PrepID", "TransientOutputModules")
# These decide what is read or written, so it always matters if one of them is unused.
_NEVER_ROUTINE = (
    *("InputDataset", "RunWhitelist", "RunBlacklist", "BlockWhitelist", "BlockBlacklist", "LumiList", "IncludeParents"),
    *("MCPileup", "DataPileup", "EnableHarvesting", "IgnoredOutputModules"),
)
_NOT_RUN = "it is for tasks that this request does not run"


def unreached(spec: Spec, report: LayerReport) -> Iterator[Problem]:
    """Yield a warning for each field of the layer that does not reach the jobs as it was given."""
    layer = report.layer
    for field, value in layer.values.items():
        if PARAMETERS[field].by_task and isinstance(value, dict):
            yield from _unreached_map(spec, report, field)
        else:
            yield from _unreached_field(spec, report, FieldPath(field), value, link=None)
    for link in spec.links.values():
        for field, value in layer.links.get(link.key, {}).items():
            yield from _unreached_field(spec, report, FieldPath(field, Scope.LINK, link.key), value, link.name)
    for task in spec.tasks.values():
        if task.type in WORKERS:
            yield from _adjusted_splitting(task, layer)


def lost_in_clone(spec: Spec, copy: LayerReport) -> Iterator[Problem]:
    """Yield a warning for each value that a clone copied from its source for a task which the clone does not have."""
    for path in copy.offers:
        is_by_name = path.scope in (Scope.MAP_ENTRY, Scope.TASK)
        if is_by_name and path.target not in spec.tasks and path.target not in spec.links:
            why = f"the source had it for {path.target}, and the clone has no such task"
            yield _no_effect(FieldPath(path.field, Scope.MAP_ENTRY, path.target), why)


def too_early(name: str, *, exact: bool) -> Problem:
    """Return the warning for a field that a new request has, and that counts only at a later stage."""
    parameter = PARAMETERS[name]
    when = "at assignment" if parameter.for_assignment else "in a Resubmission"
    kind = Problem if exact or name in SITE_LISTS else MinorWarning
    return kind(name, "no-effect", f"it reaches no task: it counts only {when}")


def _no_effect(path: FieldPath, why: str) -> Problem:
    return Problem(str(path), "no-effect", f"it reaches no task: {why}")


def _unreached_field(
    spec: Spec, report: LayerReport, path: FieldPath, value: Any, link: str | None
) -> Iterator[Problem]:
    why = _why_unused(spec, report, path, value, link)
    parameter = PARAMETERS[path.field]
    if why and path == FieldPath("GlobalTag") and spec.type.steps_in_one_job:
        message = f"it reaches only merges and harvests, and no step: {why}"
    # Scripts send whole templates, in which a field at its default asks for nothing.
    elif why and (report.layer.exact or parameter.is_resource or not _is_as_good_as_absent(parameter, value)):
        message = f"it reaches no task: {why}"
    else:
        return
    kind = Problem if _was_probably_meant(spec, report.layer, parameter, value) else MinorWarning
    yield kind(str(path), "no-effect", message)


def _was_probably_meant(spec: Spec, layer: Layer, parameter: Parameter, value: Any) -> bool:
    """Return whether an unused value looks like somebody's choice, rather than a part of a tool's template."""
    if layer.exact or isinstance(value, ListEdit) or parameter.name in _NEVER_ROUTINE:
        return True
    if layer.kind not in CREATION_KINDS:
        return parameter.is_resource or parameter.is_splitting
    workers = [task for task in spec.tasks.values() if task.type in WORKERS]
    if parameter.name == "Memory":
        in_force = [task.memory_limit_mb for task in workers]
    elif parameter.name == "Multicore":
        in_force = [step.cores for task in workers for step in task.steps]
    else:
        return False
    # Producers repeat one task's figure at the top level. Any other figure that jobs fall short of was meant.
    return any(each < int(value) for each in in_force) and int(value) not in in_force


def _is_as_good_as_absent(parameter: Parameter, value: Any) -> bool:
    if parameter.default is NO_DEFAULT:
        return not value
    return bool(value == parameter.default)


def _unreached_map(spec: Spec, report: LayerReport, field: str) -> Iterator[Problem]:
    if field in NAME_PARTS and spec.recovery:
        return  # It can only restate the parent's names, and the checks see to that.
    not_run = []
    entries = report.layer.values[field]
    for name in entries:
        path = FieldPath(field, Scope.MAP_ENTRY, name)
        offer = report.offers[path]
        if not is_used(spec, name, field):
            not_run.append(path)
        elif winner := _other_winner(spec, report, offer):
            yield _no_effect(path, f"{winner.sent_as} counts instead")
    if len(not_run) == len(entries):
        yield _no_effect(FieldPath(field), _NOT_RUN)
    elif report.layer.exact or not spec.recovery:
        # Scripts give a resubmission a map of the whole chain, and mean only the tasks that it runs.
        for path in not_run:
            yield _no_effect(path, f"this request does not run {path.target}")


def _why_unused(spec: Spec, report: LayerReport, path: FieldPath, value: Any, link: str | None) -> str | None:
    """Return why no job gets this value, or None if some job does."""
    field = path.field
    parameter = PARAMETERS[field]
    if parameter.reach is Reach.NOTHING:
        restates_timeout = field == "HardTimeout" and value == spec.hard_timeout_s
        return None if restates_timeout else parameter.help
    condition = CONDITIONS.get(field)
    if condition and not condition.holds(spec, link):
        return condition.otherwise
    if field == "ScaleWithCores":
        return _why_not_scaled(spec, report)
    if field == "IgnoredOutputModules":
        return _why_not_ignored(spec, value)
    if isinstance(value, ListEdit):
        return _why_not_removed(spec, report.layer, field, value)
    if not parameter.goes_to_tasks or field in _ALWAYS_COUNT or (field in NAME_PARTS and spec.recovery):
        return None

    offer = report.offers[path]
    if any(is_used(spec, name, offer.parameter) for name in report.taken_by(offer)):
        return None
    if any(is_used(spec, name, offer.parameter) for name in report.beaten_in(offer)):
        return _why_beaten(spec, report, offer)
    if condition:
        return None
    return _why_no_task_takes(spec, parameter, link)


def _why_not_scaled(spec: Spec, report: LayerReport) -> str | None:
    if any(name in spec.tasks for name in report.scaled):
        return None
    return "no task's cores changed without its Memory and TimePerEvent being given too"


def _why_not_ignored(spec: Spec, modules: list[str]) -> str | None:
    known = {output.module for task in spec.tasks.values() for output in task.outputs}
    reasons = [f"none that it runs has an output module {name}" for name in modules if name not in known]
    return ", ".join(reasons) or None


def _why_not_removed(spec: Spec, layer: Layer, field: str, edit: ListEdit) -> str | None:
    before = next((each for each in spec.settings[field].history() if each.layer is not layer), None)
    listed = set(before.value) if before else set()
    if absent := [site for site in edit.removed if site not in listed]:
        return f"the list did not have {', '.join(absent[:10])}"
    return None


def _other_winner(spec: Spec, report: LayerReport, offer: Offer) -> Setting | None:
    """Return a different value that some job gets in place of this one, or None."""
    for name, winner in report.beaten_in(offer).items():
        if winner.value != offer.setting.value and is_used(spec, name, offer.parameter):
            return winner
    return None


def _why_beaten(spec: Spec, report: LayerReport, offer: Offer) -> str | None:
    winner = _other_winner(spec, report, offer)
    if winner is None:
        return None
    if winner.scope is Scope.LINK and len(offer.targets) > 1:
        return "every link has its own, which counts instead"
    return f"{winner.sent_as} counts instead"


def _why_no_task_takes(spec: Spec, parameter: Parameter, link: str | None) -> str:
    field = parameter.name
    if spec.type.steps_in_one_job and link and field == "Memory":
        return "a StepChain runs as one job, so the top-level Memory counts"
    if spec.type.steps_in_one_job and parameter.is_splitting and link != spec.top.name:
        return f"a StepChain runs as one job, so Step1.{field} counts"
    if link and not runs_link(spec, link):
        return _NOT_RUN
    if parameter.is_splitting:
        return _why_not_split_so(spec, field, link)
    if parameter.reach is Reach.MERGES:
        return "there is no merge task"
    if parameter.reach is Reach.HARVESTS:
        return "no merged output is harvested; a DQMHarvest takes Memory"
    why = "a single value goes to production, processing and skim tasks, and there are none"
    if parameter.by_task and not parameter.instruction:
        return f'{why}; to set it all the same, name the task: {{"{spec.top.name}": ...}}'
    return why


def _why_not_split_so(spec: Spec, field: str, link: str | None) -> str:
    task = spec.tasks[link] if link else spec.top
    key = spec.links[task.link].key
    if link is None and key and task.type in WORKERS and PARAMETERS[field].reach is Reach.FIRST:
        first = next(iter(spec.links))
        return f"it is for {first}, which this resubmission does not run; use {wire_path(key, field)}"
    takes = " and ".join(EDITABLE[task.algorithm].values())
    return f"{task.name} is split by {task.algorithm}, which takes {takes}"


def _adjusted_splitting(task: Task, layer: Layer) -> Iterator[Problem]:
    algorithm = task.settings.get("SplittingAlgo")
    if algorithm and algorithm.layer is layer and algorithm.value != task.algorithm:
        yield Problem(algorithm.sent_as, "no-effect", f"{task.name} generates its events, so it is always EventBased")
    job = task.settings.get("EventsPerJob")
    if job is None:
        return
    if job.adjusted_from and layer.came_with(job.layer):
        yield Problem(job.sent_as, "adjusted", f"{task.name} gets {job_size(task)} a job: {job.formula}")
    lumi = task.settings.get("EventsPerLumi")
    if lumi and lumi.is_derived and lumi.replaced and (lumi.replaced.layer is layer or job.layer is layer):
        yield Problem(lumi.replaced.sent_as, "adjusted", f"{task.name} gets {lumi.value}: a lumi must fit in a job")
