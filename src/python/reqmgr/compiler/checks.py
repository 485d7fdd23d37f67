"""Reasons to refuse a layer, found in the spec that it would give."""

from collections import Counter
from collections.abc import Iterator

from reqmgr.compiler.shape import Shape
from reqmgr.model.links import wire_path
from reqmgr.model.names import LONGEST_PROCESSED_NAME
from reqmgr.model.parameter import STEP_CHAIN
from reqmgr.model.parameters import HARDWARE, LFN_BASES, NAME_PARTS, PARAMETERS
from reqmgr.model.problems import Problem, quoted, suggestion
from reqmgr.model.record import Layer, Record, Values, moved_to
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task, TaskType
from reqmgr.model.splitting import cut_by


def map_problems(values: Values, shape: Shape) -> Iterator[Problem]:
    """Names in a map that it cannot reach."""
    for field, value in values.items():
        if not (isinstance(value, dict) and PARAMETERS[field].by_task):
            continue
        reachable = _reachable(field, shape)
        for name in [name for name in value if name not in reachable][:50]:
            if name in shape.links and shape.request_type == STEP_CHAIN:
                why = f"a StepChain runs as one job, so it has one {field}; give one value, or name {shape.first.name}"
            elif name in shape.nodes:
                why = f"{name} is a {shape.nodes[name].type} task, which has no {field} of its own"
            else:
                why = f"no task is named {quoted(name)}{suggestion(name, reachable)}"
            yield Problem(f"{field}.{name[:200]}", "unknown-task", why)


def _reachable(field: str, shape: Shape) -> set[str]:
    if field in NAME_PARTS:
        return set(shape.links)
    if field in HARDWARE:
        return {*shape.links, *(name for name, node in shape.nodes.items() if node.type not in HOUSEKEEPING)}
    return {name for name, node in shape.nodes.items() if field != "SplitFactor" or node.type in WORKERS}


def result_problems(record: Record, before: Spec | None, after: Spec) -> Iterator[Problem]:
    """`record` ends in the layer being checked. A resubmission's `before` is its parent."""
    layer = record.layers[-1]
    yield from _names(after)
    yield from _gpus(after, layer)
    yield from _sites(after, layer)
    for task in after.tasks.values():
        if task.memory_mb is not None:
            yield from _computed_resources(task, layer)
            yield from _job_size(record, before, after, task)
            yield from _same_cut(record, before, task) if before else ()
    if before and after.recovery:
        yield from _same_outputs(record, before, after)
    if layer.status == "assigned":
        yield from _ready_to_run(after)


def _names(spec: Spec) -> Iterator[Problem]:
    for link in spec.links.values():
        for part in NAME_PARTS:
            if part not in link.settings:
                yield Problem(part, "required", f"it gives no value for {link.name}")
        for output in link.outputs:
            if len(output.processed) > LONGEST_PROCESSED_NAME:
                message = f"the processed name {output.processed[:40]}... is past {LONGEST_PROCESSED_NAME} characters"
                yield Problem("ProcessingString", "too-long", message)
            if output.processed.startswith("None"):
                path = link.settings["AcquisitionEra"].sent_as
                yield Problem(path, "invalid", "it starts with None, which means that a script lost the real one")


def _gpus(spec: Spec, layer: Layer) -> Iterator[Problem]:
    for task in spec.tasks.values():
        for step in task.steps:
            if step.gpu != "forbidden" and step.gpu_requirements is None:
                key = spec.links[step.link].key
                path = wire_path(key if "RequiresGPU" in layer.links.get(key, ()) else "", "GPUParams")
                yield Problem(path, "required", f"required where RequiresGPU is {step.gpu}")


def _sites(spec: Spec, layer: Layer) -> Iterator[Problem]:
    if both := sorted(set(spec.value("SiteWhitelist", ())) & set(spec.value("SiteBlacklist"))):
        said, other = ("SiteBlacklist", "SiteWhitelist")[:: 1 if "SiteBlacklist" in layer.values else -1]
        yield Problem(
            said, "invalid", f"{', '.join(both[:10])} would also be in {other}; send both lists without overlap"
        )
    if layer.values.get("SiteWhitelist") == [] and spec.assigned:
        yield Problem("SiteWhitelist", "required", "at least one site is required")
    if spec.recovery:  # Its input is the parent's failed files, wherever they are.
        return
    if layer.values.get("TrustSitelists") and not spec.top.dataset:
        yield Problem("TrustSitelists", "invalid", "the request has no input dataset")
    steps = (step for task in spec.tasks.values() for step in task.steps)
    if layer.values.get("TrustPUSitelists") and not any(step.mc_pileup or step.data_pileup for step in steps):
        yield Problem("TrustPUSitelists", "invalid", "the request has no pileup")


def _computed_resources(task: Task, layer: Layer) -> Iterator[Problem]:
    for name in ("Memory", "TimePerEvent"):
        setting, parameter = task.settings.get(name), PARAMETERS[name]
        if setting and setting.layer is layer and not parameter.minimum <= setting.value <= parameter.maximum:
            limits = f"{parameter.minimum:g} to {parameter.maximum:.0f} {parameter.unit}"
            yield Problem(setting.sent_as, "invalid", f"{task.name} would get {setting.value:g}, outside {limits}")


def _job_size(record: Record, before: Spec | None, after: Spec, task: Task) -> Iterator[Problem]:
    if "events_per_lumi" not in task.splitting or before is None:
        return
    job, lumi = task.splitting["events_per_job"], task.splitting["events_per_lumi"]
    job_path, lumi_path = (task.settings[name].sent_as or name for name in ("EventsPerJob", "EventsPerLumi"))
    old = before.tasks[task.name].splitting
    if (job, lumi) == (old.get("events_per_job"), old.get("events_per_lumi")):
        return
    is_generator = task.type is TaskType.PRODUCTION
    if is_generator and moved_to("acquired", record.layers[:-1]):
        message = f"{task.name} has been acquired, and its job size of {old['events_per_job']} fixes its lumi numbers"
        yield Problem(job_path if job != old["events_per_job"] else lumi_path, "immutable", message)
    elif is_generator and after.recovery:
        parent_job = task.settings["ParentEventsPerJob"].value
        if lumi != old["events_per_lumi"]:
            yield Problem(
                lumi_path, "immutable", f"it must stay {old['events_per_lumi']}, as the parent made its lumis"
            )
        elif job != parent_job and (job % lumi or parent_job % job):
            message = f"it must be whole lumis of {lumi} events and divide the parent's {parent_job}, or lumis are lost"
            yield Problem(job_path, "invalid", message)
    elif lumi > job and not after.recovery:
        yield Problem(lumi_path, "invalid", f"a lumi of {lumi} events does not fit in a job of {job}")


def _same_cut(record: Record, before: Spec, task: Task) -> Iterator[Problem]:
    """Done and missing work is counted in what it was cut by, so another cut would lose events or repeat them."""
    old = before.tasks.get(task.name)
    said = task.settings.get("SplittingAlgo")
    if old is None or said is None:
        return
    cut, new_cut = (cut_by(each.algorithm) for each in (old, task))
    if cut == new_cut:
        return
    recovers_cut_work = task.parent is None and moved_to("acquired", record.inherited)
    if moved_to("acquired", record.layers[:-1]):
        yield Problem(said.sent_as, "immutable", f"{task.name} has been acquired, so its jobs stay cut by {cut}")
    elif recovers_cut_work and (cut, new_cut) != ("files", "lumis"):
        message = f"the failed work of {task.name} is listed by {cut}, and cannot be cut by {new_cut}"
        yield Problem(said.sent_as, "immutable", message)


def _same_outputs(record: Record, before: Spec, after: Spec) -> Iterator[Problem]:
    layer, why = record.layers[-1], "a resubmission writes to its parent's datasets"
    writing = [after.links[name] for name in {step.link for task in after.tasks.values() for step in task.steps}]
    for part in NAME_PARTS:
        said = layer.values.get(part)
        for link in sorted(writing, key=lambda link: link.key):
            path, value = wire_path(link.key, part), layer.links.get(link.key, {}).get(part)
            if value is None and said != before.value(part):
                path, value = part, said.get(link.name) if isinstance(said, dict) else said
            if value not in (None, kept := link.settings[part].value):
                yield Problem(path, "immutable", f"{why}, so it stays {kept} for {link.name}")
                break
    # A parent that was never assigned has written nothing, anywhere.
    if moved_to("assigned", record.inherited):
        for base in LFN_BASES:
            if before.value(base) != after.value(base):
                yield Problem(base, "immutable", f"{why}, so it stays {before.value(base)}")


def _ready_to_run(spec: Spec) -> Iterator[Problem]:
    for name in ("Team", "SiteWhitelist"):
        if not spec.value(name):
            yield Problem(name, "required", "required to assign a request")
    for dataset, count in Counter(spec.output_datasets).items():
        if count > 1:
            message = f"{count} outputs would be named {dataset}; give their tasks different values"
            yield Problem("ProcessingString", "duplicate", message)
