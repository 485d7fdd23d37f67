"""Two properties of values that equal a request's document, over every request type and every stage."""

import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from reqmgr.compiler.in_force import settings_of
from reqmgr.formats.document import flat_document, with_addresses
from reqmgr.formats.spec_json import spec_json
from reqmgr.formats.splitting import splitting_parameters
from reqmgr.model.links import wire_path
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Invalid
from reqmgr.model.setting import value_of
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, TaskType
from reqmgr.model.status import route
from reqmgr.service.core.writes import Plan
from reqmgr.service.requests.cloning import plan_clone
from reqmgr.service.requests.splitting import plan_splitting
from support.examples import BY_TYPE, HARVESTED, PLACEMENT, rereco
from support.in_process import EXACT, WRITE, advanced, created, resubmitted, running_service, updated

# There are few values, so that what is sent often equals what the document has.
VALUES = {
    "Memory": [2300, 4000, 8000],
    "TimePerEvent": [12, 36],
    "SizePerEvent": [512, 100],
    "Multicore": [1, 4],
    "EventStreams": [0, 2],
    "HarvestingMemory": [3072, 5000],
    "GlobalTag": ["tag_v1", "tag_v2"],
    "MaxMergeEvents": [100_000_000, 5000],
}
STATUSES = ["assignment-approved", "assigned", "running-open", "completed"]


def resubmittable(spec):
    return [task.name for task in spec.tasks.values() if task.type not in HOUSEKEEPING]


@st.composite
def overrides(draw, spec):
    """Draw a few values, each as a single value, as a map, or inside a link."""
    fields = {}
    for name in draw(st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=3, unique=True)):
        value = draw(st.sampled_from(VALUES[name]))
        places = [""]
        if PARAMETERS[name].by_task:
            places.append("map")
        places += [link.key for link in spec.links.values() if link.key[:4] in PARAMETERS[name].in_links]
        place = draw(st.sampled_from(places))
        if place == "map":
            fields[name] = {draw(st.sampled_from(resubmittable(spec))): value}
        elif place.startswith(("Task", "Step")):
            fields.setdefault(place, {})[name] = value
        else:
            fields[wire_path(place, name)] = value
    return fields


def after_some_writes(service, data):
    """Return the plan of a request of any type, after any run of edits, moves, clones and resubmissions."""
    request_type = data.draw(st.sampled_from(list(BY_TYPE)))
    harvesting = {} if request_type in ("DQMHarvest", "StoreResults") else HARVESTED
    plan = created(service, BY_TYPE[request_type](**harvesting))
    for step in data.draw(
        st.lists(st.sampled_from(["edit", "edit", "split", "move", "clone", "resubmit"]), max_size=6)
    ):
        try:
            plan = one_write(service, data, plan, step)
        except Invalid:
            continue  # The request's stage does not allow what was drawn.
    return plan


def one_write(service, data, plan, step):
    spec = plan.after.spec
    if step == "move":
        return advanced(service, plan, data.draw(st.sampled_from(STATUSES)))
    if step == "split":
        task = spec.tasks[data.draw(st.sampled_from(resubmittable(spec)))]
        key = "max_merge_events" if task.type is TaskType.MERGE else "events_per_job"
        return plan_splitting(service, WRITE, plan, [{"taskName": task.name, "splitParams": {key: 600}}])
    fields = data.draw(overrides(spec))
    if step == "clone":
        return plan_clone(service, EXACT, plan.after, fields)
    if step == "resubmit":
        return resubmitted(service, plan, data.draw(st.sampled_from(resubmittable(spec))), fields, EXACT)
    return updated(service, plan, fields, EXACT)


def document_of(service, plan):
    stored = orjson.dumps(flat_document(plan.after.record, plan.after.spec))
    return orjson.loads(with_addresses(plan.name, stored, service.settings.url))


def jobs(plan):
    """Return all that agents are told about the tasks, apart from the request's name."""
    return str(spec_json(plan.after.spec)["tasks"]).replace(plan.name, "")


@settings(max_examples=150)
@given(st.data())
def test_sending_a_document_back_changes_no_job(service, data):
    plan = after_some_writes(service, data)
    spec = plan.after.spec
    document = document_of(service, plan) | {"RequestStatus": None}
    sent_back = updated(service, plan, document)
    assert jobs(sent_back) == jobs(plan)
    if spec.status == "new":
        # Nor does it turn a derived size into a chosen one, which would stop following the time.
        slower = {"TimePerEvent": 90}
        assert jobs(updated(service, sent_back, slower)) == jobs(updated(service, plan, slower))

    if "assigned" in route(spec.status, "assigned") and spec.status != "completed":
        ready = plan if spec.status == "assignment-approved" else advanced(service, plan, "assignment-approved")
        assignment = {"RequestStatus": "assigned", **PLACEMENT}
        assert jobs(updated(service, ready, document | assignment)) == jobs(updated(service, ready, assignment))

    rows = [
        {"taskName": task.path, "taskType": task.type, "splitParams": splitting_parameters(spec, task)}
        for task in spec.tasks.values()
    ]
    assert jobs(plan_splitting(service, WRITE, Plan.unchanged(plan.after), rows)) == jobs(plan)

    top = data.draw(st.sampled_from(resubmittable(spec)))
    identity = {"RequestType": "Resubmission", "OriginalRequestName": plan.name, "InitialTaskPath": top}
    assert jobs(resubmitted(service, plan, top, document | identity)) == jobs(resubmitted(service, plan, top, {}))

    version = {} if spec.recovery else {"ProcessingVersion": document["ProcessingVersion"]}
    assert jobs(plan_clone(service, WRITE, plan.after, document)) == jobs(
        plan_clone(service, WRITE, plan.after, version)
    )


def test_a_document_can_be_sent_back_after_the_server_has_moved(service, tmp_path):
    plan = resubmitted(service, created(service, rereco()), "DataProcessing", {})
    with running_service(tmp_path, port=service.settings.port + 1) as moved:
        document = document_of(moved, plan) | {"RequestStatus": None}
        assert document["ConfigCacheUrl"] != plan.after.spec.value("ConfigCacheUrl")
        assert jobs(updated(moved, plan, document)) == jobs(plan)


def values_sent(spec, fields):
    """Yield the path, the parameter, the value and the task or link that it is for, if it names one."""
    for link in spec.links.values():
        for name in VALUES:
            path = wire_path(link.key, name)
            if name in fields.get(link.key, ()):
                yield path, name, fields[link.key][name], link.name
            elif link.key and path in fields:
                yield path, name, fields[path], link.name
    for name in VALUES.keys() & fields.keys():
        if isinstance(fields[name], dict):
            for task, value in fields[name].items():
                yield f"{name}.{task}", name, value, task
        else:
            yield name, name, fields[name], None


def shown_values(spec, name, target):
    """Return the values that jobs get for a parameter: those of one task or step, or of all that must take it."""
    kinds = {"HarvestingMemory": {TaskType.HARVESTING}, "MaxMergeEvents": {TaskType.MERGE}}.get(name, WORKERS)
    held_as = "Memory" if name == "HarvestingMemory" else name
    if target:
        is_run = target in spec.tasks or any(step.link == target for step in spec.top.steps)
        return {value_of(settings_of(spec, target), held_as)} if is_run else set()
    tasks = [task for task in spec.tasks.values() if task.type in kinds]
    if name == "TimePerEvent" and not tasks:
        tasks += [task for task in spec.tasks.values() if task.type is TaskType.HARVESTING]
    tasks = tasks or [spec.top]
    if name == "GlobalTag":
        return {value_of(settings_of(spec, step.link), name) for task in tasks for step in task.steps}
    return {value_of(task.settings, held_as) for task in tasks}


@settings(max_examples=300)
@given(st.data())
def test_with_exact_every_value_shows_in_the_spec_or_is_named(service, data):
    plan = after_some_writes(service, data)
    spec = plan.after.spec
    fields = data.draw(overrides(spec))
    try:
        result = one_exact_write(service, data, plan, fields)
    except Invalid as refusal:
        sent = {path for path, *_ in values_sent(spec, fields)}
        assert {problem.field for problem in refusal.problems} <= sent | fields.keys()
        return
    named = {warning.field for warning in result.warnings if warning.code == "no-effect"}
    for path, name, value, target in values_sent(spec, fields):
        if path not in named and name not in named:
            assert shown_values(result.after.spec, name, target) == {value}, path


def one_exact_write(service, data, plan, fields):
    spec = plan.after.spec
    call = data.draw(st.sampled_from(["edit", "assign", "resubmit", "clone"]))
    if call == "resubmit":
        return resubmitted(service, plan, data.draw(st.sampled_from(resubmittable(spec))), fields, EXACT)
    if call == "clone":
        return plan_clone(service, EXACT, plan.after, fields)
    if call == "assign" and spec.status in ("new", "assignment-approved"):
        ready = plan if spec.status == "assignment-approved" else advanced(service, plan, "assignment-approved")
        return updated(service, ready, {"RequestStatus": "assigned", **PLACEMENT, **fields}, EXACT)
    return updated(service, plan, fields, EXACT)
