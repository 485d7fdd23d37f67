"""Any edit followed by its undo gives the spec, the origins and the document from before."""

from contextlib import suppress

from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from reqmgr.compiler.standing import standing_warnings
from reqmgr.formats.document import flat_document
from reqmgr.formats.explain import explanation
from reqmgr.formats.record_json import dump_record, load_record
from reqmgr.formats.spec_json import publish
from reqmgr.model.problems import Invalid
from reqmgr.service.core.context import Request
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.requests.cloning import plan_clone
from reqmgr.service.requests.splitting import plan_splitting
from reqmgr.service.requests.undoing import plan_undo
from support.examples import dqm_harvest, step_chain, store_results, task_chain, with_skim
from support.in_process import WRITE, advanced, created, resubmitted, updated

BODIES = [with_skim(), task_chain(Task2={"Memory": 5000}), step_chain(), dqm_harvest(), store_results()]
SITES = st.lists(st.sampled_from(["T2_XX_Alpha", "T2_XX_Beta", "T2_XX_Gamma"]), min_size=1, max_size=2, unique=True)
SITE_LIST = SITES | st.dictionaries(st.sampled_from(["add", "remove"]), SITES, min_size=1, max_size=1)
MEMORY = st.sampled_from([1500, 6000, "+500"])
SIZES = st.sampled_from(
    [
        {"splitParams": {"events_per_job": 300}},
        {"splitParams": {"events_per_job": 50, "events_per_lumi": 25}},
        {"splitAlgo": "LumiBased", "splitParams": {"lumis_per_job": 3}},
        {"splitParams": {"max_merge_events": 5000}},
    ]
)


def edits(spec):
    tasks = st.sampled_from(list(spec.tasks))
    values = {
        "Memory": MEMORY | st.dictionaries(tasks, MEMORY, min_size=1, max_size=2),
        "TimePerEvent": st.sampled_from([2, 400]),
        "SplitFactor": st.integers(2, 3),
        "EventsPerJob": st.sampled_from([200, 1000]),
        "RetryMemory": st.just([9000]),
        "HarvestingMemory": st.just(4000),
        "RequestPriority": st.integers(1, 3),
        "SiteWhitelist": SITE_LIST,
        "SiteBlacklist": SITE_LIST,
        "MaxMergeEvents": st.just(777),
        "ProcessingString": st.just("Other"),
    }
    field = st.one_of(value.map(lambda each, name=name: {name: each}) for name, value in values.items())
    cores = st.fixed_dictionaries({"Multicore": st.integers(2, 8), "ScaleWithCores": st.booleans()})
    fields = st.builds(lambda first, second: first | second, field | cores, field | cores)
    splitting = st.builds(lambda task, row: [{"taskName": task, **row}], tasks, SIZES)
    return st.one_of(field, cores, fields, splitting)


def new_write():
    return Write(WRITE.caller, exact=True)


def edited(service, plan, edit, write):
    if isinstance(edit, list):
        return plan_splitting(service, write, Plan.unchanged(plan.after), edit)
    return updated(service, plan, edit, write)


def all_that_shows(request):
    """Return the spec, the document, the warnings and every origin, after the record is stored and read."""
    request = Request.of(load_record(dump_record(request.record)))
    spec = request.spec
    document = flat_document(request.record, spec)
    del document["PriorityTransition"]
    published = publish(spec)
    shown = {name: getattr(published, name) for name in published.__struct_fields__}
    del shown["revision"], shown["generation"]
    warnings = list(standing_warnings(request.record, spec, request.resolver))
    return shown, document, warnings, spec.settings, [explanation(spec, task) for task in spec.tasks]


def values_of_clone(service, request):
    try:
        clone = plan_clone(service, new_write(), request, {}).after.spec
    except Invalid as refusal:
        return refusal.problems
    return {name: {key: each.value for key, each in task.settings.items()} for name, task in clone.tasks.items()}


@settings(max_examples=120, phases=[Phase.generate])
@given(
    body=st.sampled_from(BODIES),
    status=st.sampled_from(["new", "assigned", "running-open"]),
    is_resubmission=st.booleans(),
    data=st.data(),
)
def test_an_edit_and_its_undo_leave_everything_as_it_was(service, body, status, is_resubmission, data):
    plan = created(service, body)
    if is_resubmission:
        parent = advanced(service, plan, "completed")
        plan = resubmitted(service, parent, parent.after.spec.top.name, {})
    plan = advanced(service, plan, status)
    any_edit = edits(plan.after.spec)
    for earlier in data.draw(st.lists(any_edit, max_size=2)):
        with suppress(Invalid):
            plan = edited(service, plan, earlier, new_write())

    mistake = new_write()
    try:
        after_mistake = edited(service, plan, data.draw(any_edit), mistake)
    except Invalid:
        assume(False)
    undo = new_write()
    undone = plan_undo(service, undo, after_mistake.after, mistake.id)
    assert all_that_shows(undone.after) == all_that_shows(plan.after)
    assert values_of_clone(service, undone.after) == values_of_clone(service, plan.after)

    redone = plan_undo(service, new_write(), undone.after, undo.id)
    assert all_that_shows(redone.after) == all_that_shows(after_mistake.after)
