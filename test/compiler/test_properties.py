"""Properties over generated chains and sequences of layers."""

import jsonschema
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from reqmgr.compiler.compile import compile_record
from reqmgr.compiler.diff import changes, task_facts
from reqmgr.formats.document import flat_document
from reqmgr.formats.record_json import dump_record, load_record
from reqmgr.formats.spec_json import spec_json
from reqmgr.formats.spec_schema import SPEC_SCHEMA
from reqmgr.model.problems import Invalid
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, TaskType
from reqmgr.service.requests.cloning import plan_clone
from support.examples import HARVESTED, task_chain
from support.in_process import WRITE, advanced, created, resubmitted, updated

RESOURCES = {
    "Memory": st.integers(500, 20000),
    "TimePerEvent": st.sampled_from([0.3, 4, 17.5, 110, 50000]),
    "SizePerEvent": st.integers(1, 5000),
    "Multicore": st.integers(1, 16),
    "EventStreams": st.integers(0, 4),
}
IN_A_TASK = {
    "Memory": lambda task: task.memory_mb,
    "TimePerEvent": lambda task: task.time_per_event_s,
    "SizePerEvent": lambda task: task.size_per_event_kb,
    "Multicore": lambda task: task.cores,
    "EventStreams": lambda task: task.steps[0].event_streams,
}
FOLLOWERS = {"Memory": {"MemoryLimit"}, "TimePerEvent": {"events_per_job", "events_per_lumi"}}
some_resources = st.fixed_dictionaries({}, optional=RESOURCES)
VALIDATOR = jsonschema.Draft202012Validator(SPEC_SCHEMA)


@st.composite
def chains(draw):
    """Any tree of one to five tasks, some of them feeding the next unmerged."""
    count = draw(st.integers(1, 5))
    body = {key: value for key, value in task_chain(**HARVESTED).items() if not key.startswith("Task")}
    body |= {"TaskChain": count, **draw(some_resources)}
    for number in range(1, count + 1):
        link = {
            "TaskName": f"T{number}",
            "ConfigCacheID": "reco",
            "ProcessingString": f"s{number}",
            **draw(some_resources),
        }
        link["KeepOutput"] = number == count or draw(st.booleans())
        if number > 1:
            link |= {"InputTask": f"T{draw(st.integers(1, number - 1))}", "InputFromOutputModule": "AODout"}
        elif draw(st.booleans()):
            link |= {"InputDataset": "/Muons/Run2030A-v1/RAW"}
        else:
            link |= {"PrimaryDataset": "Tops", "RequestNumEvents": draw(st.integers(1, 10**6))}
            link |= draw(st.fixed_dictionaries({}, optional={"EventsPerLumi": st.integers(1, 500)}))
        body[f"Task{number}"] = link
    return body


def overrides(spec, relative=True):
    names = st.sampled_from([task.name for task in spec.tasks.values() if task.type not in HOUSEKEEPING])
    single = RESOURCES | ({"Memory": RESOURCES["Memory"] | st.just("+500")} if relative else {})
    return st.fixed_dictionaries(
        {}, optional={k: v | st.dictionaries(names, v, min_size=1, max_size=2) for k, v in single.items()}
    )


def recoverable(spec):
    return st.sampled_from([task.name for task in spec.tasks.values() if task.type not in HOUSEKEEPING])


def lived(service, data):
    """A request after any run of edits, moves, clones and resubmissions."""
    plan = created(service, data.draw(chains()))
    for step in data.draw(st.lists(st.sampled_from(["edit", "scale", "acquire", "clone", "resubmit"]), max_size=5)):
        spec = plan.after.spec
        fields = data.draw(overrides(spec))
        if step == "acquire":
            plan = advanced(service, plan, "acquired")
        elif step == "clone":
            plan = plan_clone(service, WRITE, plan.after, fields)
        elif step == "resubmit":
            plan = resubmitted(service, plan, data.draw(recoverable(spec)), fields)
        else:
            plan = updated(service, plan, fields | {"ScaleWithCores": step == "scale"})
    return plan


def value_in_document(document, key, field):
    top_level = document[field]
    return document[key].get(
        field, top_level.get(document[key]["TaskName"]) if isinstance(top_level, dict) else top_level
    )


@settings(max_examples=120)
@given(st.data())
def test_the_document_and_the_spec_agree(service, data):
    request = lived(service, data).after
    document = flat_document(request.record, request.spec)
    for task in request.spec.tasks.values():
        assert task.memory_limit_mb == (int(task.memory_mb) if task.memory_mb else 2355.2)
        for field, read in IN_A_TASK.items() if task.type in WORKERS else ():
            assert value_in_document(document, request.spec.links[task.name].key, field) == read(task)
    assert document["OutputDatasets"] == request.spec.output_datasets


@settings(max_examples=40)
@given(st.data())
def test_a_stored_record_compiles_alike_to_a_spec_within_the_published_schema(service, data):
    request = lived(service, data).after
    published = spec_json(request.spec)
    reloaded = compile_record(load_record(dump_record(request.record)))
    assert spec_json(reloaded) == published
    assert flat_document(request.record, reloaded) == flat_document(request.record, request.spec)
    VALIDATOR.validate(published)


@settings(max_examples=120)
@given(st.data())
def test_an_override_changes_what_it_reaches_and_nothing_else(service, data):
    before = lived(service, data)
    spec, fields = before.after.spec, data.draw(overrides(before.after.spec, relative=False))
    after = updated(service, before, fields).after.spec
    reached = set()
    for field, said in fields.items():
        for task in spec.tasks.values():
            single_reaches = (
                task.type in WORKERS
                or (task.type is TaskType.HARVESTING and field in ("Memory", "TimePerEvent"))
                or (field == "Memory" and task.parent is None)
            )
            if task.name in said if isinstance(said, dict) else single_reaches:
                assert IN_A_TASK[field](after.tasks[task.name]) == (said[task.name] if isinstance(said, dict) else said)
                reached |= {(task.name, each) for each in (field, *FOLLOWERS.get(field, ()))}
    assert {(change.task, change.field) for change in changes(spec, after)} <= reached


@settings(max_examples=120)
@given(st.data())
def test_a_resubmission_with_no_overrides_equals_its_parents_subtree(service, data):
    parent = lived(service, data)
    spec = parent.after.spec
    top = spec.tasks[data.draw(recoverable(spec))]
    child = resubmitted(service, parent, top.name, {}).after.spec
    subtree = [task for task in spec.tasks.values() if (task.path + "/").startswith(top.path + "/")]
    subtree[0] = replace(top, parent=None, input_step=None)
    assert [replace(t, path="", settings={}) for t in child.tasks.values()] == [
        replace(t, path="", settings={}) for t in subtree
    ]


@settings(max_examples=80)
@given(st.data())
def test_a_plain_clone_gives_every_worker_and_merge_the_same_resources(service, data):
    source = lived(service, data).after
    clone = plan_clone(service, WRITE, source, {}).after.spec
    for task in source.spec.tasks.values():
        if task.type is not TaskType.HARVESTING:
            old, new = task_facts(task), task_facts(clone.tasks[task.name])
            assert {field: new.get(field) for field in RESOURCES} == {field: old.get(field) for field in RESOURCES}


@settings(max_examples=120)
@given(st.data())
def test_a_resubmitted_generator_never_loses_lumis(service, data):
    parent = lived(service, data)
    top = parent.after.spec.top
    fields = data.draw(overrides(parent.after.spec)) | data.draw(
        st.fixed_dictionaries({}, optional={"SplitFactor": st.integers(1, 9)})
    )
    if top.generation and data.draw(st.booleans()):
        fields["Task1"] = {"EventsPerJob": data.draw(st.integers(1, 5000))}
    try:
        child = resubmitted(service, parent, top.name, fields).after.spec.top
    except Invalid as refusal:
        assert [problem.field for problem in refusal.problems] == ["Task1.EventsPerJob"]
        return
    if top.generation:
        job, lumi = child.splitting["events_per_job"], child.splitting["events_per_lumi"]
        assert lumi == top.splitting["events_per_lumi"]
        assert job % lumi == 0 and top.splitting["events_per_job"] % job == 0
