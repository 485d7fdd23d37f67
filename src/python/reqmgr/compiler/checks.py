"""This module finds the reasons to refuse a layer, by looking at the spec that it would give."""

from collections import Counter
from collections.abc import Iterator

from reqmgr.compiler.reach import Targets
from reqmgr.model.cut import work_was_cut
from reqmgr.model.links import wire_path
from reqmgr.model.names import LONGEST_PROCESSED_NAME
from reqmgr.model.parameters import LFN_BASES, NAME_PARTS, PARAMETERS
from reqmgr.model.problems import Problem, quoted, suggestion
from reqmgr.model.record import Layer, Record, Values, moved_to
from reqmgr.model.relative import ListEdit
from reqmgr.model.spec import Link, Spec, Task, TaskType
from reqmgr.model.splitting import cut_by

_MOST_UNKNOWN_NAMES = 50  # Of one map. Finding the nearest name is slow.
_SAME_DATASETS = "a resubmission writes to its parent's datasets"


def map_problems(values: Values, targets: Targets) -> Iterator[Problem]:
    """Yield a problem for each name in a map that the map cannot reach."""
    for field, value in values.items():
        if not (PARAMETERS[field].by_task and isinstance(value, dict)):
            continue
        nameable = targets.nameable_in(field)
        unknown = [name for name in value if name not in nameable]
        for name in unknown[:_MOST_UNKNOWN_NAMES]:
            if name in targets.links and targets.request_type.steps_in_one_job:
                why = f"a StepChain runs as one job, so it has one {field}; give one value, or name {targets.links[0]}"
            elif name in targets.tasks:
                why = f"{name} is a {targets.tasks[name]} task, which has no {field} of its own"
            else:
                why = f"no task is named {quoted(name)}{suggestion(name, nameable)}"
            yield Problem(f"{field}.{name[:200]}", "unknown-task", why)


def result_problems(record: Record, before: Spec | None, after: Spec) -> Iterator[Problem]:
    """Yield every reason to refuse the last layer of a record.

    `before` is the spec without that layer. For a new request it is the parent's or the source's, if there is one.
    """
    layer = record.layers[-1]
    if after.assigned or after.recovery:
        yield from missing_name_parts(after)
    yield from _invalid_dataset_names(after)
    yield from _missing_gpu_parameters(after, layer)
    yield from _site_list_problems(after, layer)
    yield from _needless_trust(after, layer)
    for task in after.tasks.values():
        if task.memory_mb is None:
            continue
        yield from _resources_out_of_bounds(task, layer)
        if before and task.name in before.tasks:
            yield from _job_size_problems(record, before.tasks[task.name], task)
            yield from _changed_unit_of_work(record, before.tasks[task.name], task)
    if before and after.recovery:
        yield from _changed_outputs(record, before, after)
    if layer.status == "assigned":
        yield from _not_ready_to_run(after)
    elif record.was_assigned and layer.values.get("Team") == "":
        yield Problem("Team", "required", "an assigned request needs a team")


def missing_name_parts(spec: Spec) -> Iterator[Problem]:
    """Yield a problem for each link that a map has left without a part of its datasets' names."""
    for link in spec.links.values():
        for part in NAME_PARTS:
            if part not in link.settings:
                yield Problem(part, "required", f"it gives no value for {link.name}")


def has_pileup(spec: Spec) -> bool:
    """Return whether any step of the request mixes in pileup."""
    return any(step.mc_pileup or step.data_pileup for task in spec.tasks.values() for step in task.steps)


def _invalid_dataset_names(spec: Spec) -> Iterator[Problem]:
    for link in spec.links.values():
        for output in link.outputs:
            if len(output.processed) > LONGEST_PROCESSED_NAME:
                message = f"the processed name {output.processed[:40]}... is past {LONGEST_PROCESSED_NAME} characters"
                yield Problem("ProcessingString", "too-long", message)
            if output.processed.startswith("None"):
                path = link.settings["AcquisitionEra"].sent_as
                yield Problem(path, "invalid", "it starts with None, which means that a script lost the real one")


def _missing_gpu_parameters(spec: Spec, layer: Layer) -> Iterator[Problem]:
    for task in spec.tasks.values():
        for step in task.steps:
            if step.gpu != "forbidden" and step.gpu_requirements is None:
                key = spec.links[step.link].key
                asked_in_link = "RequiresGPU" in layer.links.get(key, ())
                path = wire_path(key, "GPUParams") if asked_in_link else "GPUParams"
                yield Problem(path, "required", f"required where RequiresGPU is {step.gpu}")


def _site_list_problems(spec: Spec, layer: Layer) -> Iterator[Problem]:
    whitelist = spec.settings.get("SiteWhitelist")
    if whitelist is None:
        return
    if on_both := sorted(set(whitelist.value) & set(spec.value("SiteBlacklist"))):
        sites = ", ".join(on_both[:10])
        remedy = 'send both lists without overlap, or move sites with {"add": [...]}'
        if "SiteBlacklist" in layer.values:
            yield Problem("SiteBlacklist", "invalid", f"{sites} would also be in SiteWhitelist; {remedy}")
        else:
            yield Problem("SiteWhitelist", "invalid", f"{sites} would also be in SiteBlacklist; {remedy}")
    if added_to_both := sorted(_added(layer, "SiteWhitelist") & _added(layer, "SiteBlacklist")):
        yield Problem("SiteBlacklist", "invalid", f"{', '.join(added_to_both[:10])} would be added to both lists")
    if spec.assigned and whitelist.layer is layer and not whitelist.value:
        yield Problem(whitelist.sent_as, "required", "it would leave no site to run at, and at least one is required")


def _added(layer: Layer, site_list: str) -> set[str]:
    value = layer.values.get(site_list)
    return set(value.added) if isinstance(value, ListEdit) else set()


def _needless_trust(spec: Spec, layer: Layer) -> Iterator[Problem]:
    if spec.recovery:  # Its input is the parent's failed files, wherever they are.
        return
    if layer.values.get("TrustSitelists") and not spec.top.dataset:
        yield Problem("TrustSitelists", "invalid", "the request has no input dataset")
    if layer.values.get("TrustPUSitelists") and not has_pileup(spec):
        yield Problem("TrustPUSitelists", "invalid", "the request has no pileup")


def _resources_out_of_bounds(task: Task, layer: Layer) -> Iterator[Problem]:
    """Yield a problem where an increase or ScaleWithCores gives a value that could not have been sent."""
    for name in ("Memory", "TimePerEvent"):
        setting = task.settings.get(name)
        parameter = PARAMETERS[name]
        if setting and setting.layer is layer and not parameter.minimum <= setting.value <= parameter.maximum:
            limits = f"{parameter.minimum:g} to {parameter.maximum:.0f} {parameter.unit}"
            yield Problem(setting.sent_as, "invalid", f"{task.name} would get {setting.value:g}, outside {limits}")


def _job_size_problems(record: Record, old: Task, task: Task) -> Iterator[Problem]:
    if "events_per_lumi" not in task.splitting:
        return
    job = task.splitting["events_per_job"]
    lumi = task.splitting["events_per_lumi"]
    old_job = old.splitting.get("events_per_job")
    old_lumi = old.splitting.get("events_per_lumi")
    if job == old_job and lumi == old_lumi:
        return
    job_path = task.settings["EventsPerJob"].sent_as or "EventsPerJob"
    lumi_path = task.settings["EventsPerLumi"].sent_as or "EventsPerLumi"
    is_generator = task.type is TaskType.PRODUCTION
    if is_generator and work_was_cut(record.layers[:-1]):
        message = f"the work of {task.name} has been cut, and its job size of {old_job} fixes its lumi numbers"
        yield Problem(job_path if job != old_job else lumi_path, "immutable", message)
    elif is_generator and record.parent:
        parent_job = task.settings["ParentEventsPerJob"].value
        if lumi != old_lumi:
            yield Problem(lumi_path, "immutable", f"it must stay {old_lumi}, as the parent made its lumis")
        elif job != parent_job and (job % lumi or parent_job % job):
            message = f"it must be whole lumis of {lumi} events and divide the parent's {parent_job}, or lumis are lost"
            yield Problem(job_path, "invalid", message)
    elif lumi > job and not record.parent:
        yield Problem(lumi_path, "invalid", f"a lumi of {lumi} events does not fit in a job of {job}")


def _changed_unit_of_work(record: Record, old: Task, task: Task) -> Iterator[Problem]:
    """Yield a problem if work that was cut by events, lumis or files would now be cut by another of these.

    Done and missing work is counted in that unit, so a change would lose events or repeat them.
    """
    algorithm = task.settings.get("SplittingAlgo")
    unit = cut_by(old.algorithm)
    new_unit = cut_by(task.algorithm)
    if algorithm is None or unit == new_unit:
        return
    recovers_cut_work = task.parent is None and work_was_cut(record.inherited)
    goes_from_files_to_lumis = unit == "files" and new_unit == "lumis"
    if work_was_cut(record.layers[:-1]):
        message = f"the work of {task.name} has been cut, so its jobs stay cut by {unit}"
        yield Problem(algorithm.sent_as, "immutable", message)
    elif recovers_cut_work and not goes_from_files_to_lumis:
        message = f"the failed work of {task.name} is listed by {unit}, and cannot be cut by {new_unit}"
        yield Problem(algorithm.sent_as, "immutable", message)


def _changed_outputs(record: Record, before: Spec, after: Spec) -> Iterator[Problem]:
    """Yield a problem for each attempt to make a resubmission write elsewhere than its parent."""
    layer = record.layers[-1]
    writing = {step.link for task in after.tasks.values() for step in task.steps}
    links = [link for link in after.links.values() if link.name in writing]
    for part in NAME_PARTS:
        for link in links:
            if problem := _changed_name_part(layer, before, link, part):
                yield problem
                break
    # A parent that was never assigned has written nothing, anywhere.
    if moved_to("assigned", record.inherited):
        for base in LFN_BASES:
            if before.value(base) != after.value(base):
                yield Problem(base, "immutable", f"{_SAME_DATASETS}, so it stays {before.value(base)}")


def _changed_name_part(layer: Layer, before: Spec, link: Link, part: str) -> Problem | None:
    top_level = layer.values.get(part)
    if part in layer.links.get(link.key, ()):
        path = wire_path(link.key, part)
        value = layer.links[link.key][part]
    elif top_level == before.value(part) and not layer.exact:
        return None  # It is copied from the top level of the document, whatever each link has.
    else:
        path = part
        value = top_level.get(link.name) if isinstance(top_level, dict) else top_level
    in_force = link.settings.get(part)
    if in_force is None or value in (None, in_force.value):
        return None
    return Problem(path, "immutable", f"{_SAME_DATASETS}, so it stays {in_force.value} for {link.name}")


def _not_ready_to_run(spec: Spec) -> Iterator[Problem]:
    for name in ("Team", "SiteWhitelist"):
        if not spec.value(name):
            yield Problem(name, "required", "required to assign a request")
    yield from repeated_datasets(spec)


def repeated_datasets(spec: Spec) -> Iterator[Problem]:
    """Yield a problem for each dataset that several tasks would write. No request is assigned with one."""
    for dataset, count in Counter(spec.output_datasets).items():
        if count > 1:
            message = f"{count} outputs would be named {dataset}; give their tasks different values"
            yield Problem("ProcessingString", "duplicate", message)
