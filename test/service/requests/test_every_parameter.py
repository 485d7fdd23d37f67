"""Every declared parameter is set at every stage of every request type.

A value has to be refused for a reason that is listed here, or reach exactly the tasks that the manual promises and show
in what agents get, or change nothing and be named in a warning.
"""

import re
from typing import NamedTuple

import pytest

from reqmgr.compiler.in_force import settings_of
from reqmgr.formats.document import flat_document
from reqmgr.formats.spec_json import spec_json
from reqmgr.formats.workload.root import workload_tree
from reqmgr.formats.workload.section import dotted_lines
from reqmgr.model.links import wire_path
from reqmgr.model.parameter import Kind, Parameter, Reach, Stage
from reqmgr.model.parameters import LFN_BASES, NAME_PARTS, PARAMETERS, stages_of
from reqmgr.model.problems import Invalid
from reqmgr.model.request_types import TYPES
from reqmgr.model.setting import value_of
from reqmgr.model.spec import WORKERS, TaskType
from reqmgr.model.splitting import size_parameter
from reqmgr.schemas.values import normalised
from reqmgr.service.requests.cloning import plan_clone
from support.examples import BY_TYPE, GPU, HARVESTED, PLACEMENT, merged
from support.in_process import WRITE, advanced, created, resubmitted, updated

STAGES = {
    "creation": Stage.CREATION,
    "clone": Stage.CREATION,
    "resubmission": Stage.RESUBMISSION,
    "assignment": Stage.ASSIGNMENT,
    "waiting": Stage.WAITING,
    "live": Stage.LIVE,
}
TEXTS = ("Other", "OTHER", "CMSSW_15_1_2", "el8_amd64_gcc11", "T2_XX_Omega", "/store/other", "/A/B-v1/RAW")
TEXTS += ("/A/B-v1/RAW#1", "https://other.example.org/couchdb")
BY_KIND = {
    Kind.RUNS: [7],
    Kind.LUMI_MASK: {"7": [[1, 2]]},
    Kind.GPU: GPU,
    Kind.OBJECT: {"other": "value"},
    Kind.NOTE: "x",
    Kind.SIZES: [7100, 9100],
}
BY_NAME = {
    "ConfigCacheID": "skim",
    "DQMConfigCacheID": "gen",
    "IgnoredOutputModules": ["DQMout"],
    "Memory": 5300,
    "EventsPerJob": 1200,
    "SplitFactor": 3,
}
# Agents get something that follows from these, rather than the value itself.
SHOWN_AS = {
    "GracePeriod": "129650",  # The hard time-out.
    "FilterEfficiency": "200000",  # The events to generate.
    "RunNumber": "000/000/050",
}
# Agents get these as a task or a setting that is there or is not.
SHOWN_BY_SHAPE = ("IgnoredOutputModules", "RobustMerge", "Seeding", "KeepOutput", "EnableHarvesting")
# As in ReqMgr2, the spec carries these even for a task whose jobs do not read them.
CARRIED_ANYWAY = ("LumiList", "LheInputFiles", "MergedLFNBase", "RequestNumEvents")


class Case(NamedTuple):
    parameter: Parameter
    key: str  # The link that the value is set in, or empty for the top level.
    sent: object

    @property
    def path(self):
        return wire_path(self.key, self.parameter.name)

    @property
    def fields(self):
        if self.key.startswith(("Task", "Step")):
            return {self.key: {self.parameter.name: self.sent}}
        return {self.path: self.sent}

    @property
    def value(self):
        return normalised(self.sent, self.parameter)


def new_value(parameter):
    """Return a valid value that is unlike the default and the examples."""
    if parameter.name in BY_NAME:
        return BY_NAME[parameter.name]
    if parameter.kind in BY_KIND:
        return BY_KIND[parameter.kind]
    if parameter.kind is Kind.FLAG:
        return parameter.default is not True and parameter.name != "KeepOutput"
    if parameter.choices:
        return parameter.choices[2 if len(parameter.choices) > 2 else 1]
    if parameter.form:
        return normalised(next(text for text in TEXTS if parameter.form.matches(text)), parameter)
    return 0.5 if parameter.maximum == 1 else 50


def cases(request_type):
    kind = TYPES[request_type].link_kind
    for parameter in PARAMETERS.values():
        if request_type in parameter.types:
            yield Case(parameter, "", new_value(parameter))
        if kind and kind.prefix in parameter.in_links:
            for number in (1, 2) if kind.is_dict else (1,):
                yield Case(parameter, kind.key(number), new_value(parameter))


def attempt_at(service, stage, body):
    """Return a function that sets fields at this stage of a request, and gives the plan."""
    if stage == "creation":
        return lambda fields: created(service, merged(body, fields))
    ready = advanced(service, created(service, body), "assignment-approved")
    if stage == "assignment":
        return lambda fields: updated(service, ready, {"RequestStatus": "assigned", **PLACEMENT, **fields})
    waiting = advanced(service, ready, "assigned")
    if stage == "waiting":
        return lambda fields: updated(service, waiting, fields)
    running = advanced(service, waiting, "running-open")
    if stage == "live":
        return lambda fields: updated(service, running, fields)
    if stage == "clone":
        return lambda fields: plan_clone(service, WRITE, running.after, fields)
    return lambda fields: resubmitted(service, running, running.after.spec.top.name, fields)


def agents_view(service, plan):
    """Return the lines of the JSON spec and of the WMWorkload. Many values count only once it is assigned."""
    published = spec_json(plan.after.spec) | {"revision": 0, "generation": 0}
    if not plan.after.spec.assigned:
        plan = advanced(service, updated(service, plan, {"NonCustodialSites": {"add": ["T2_XX_Alpha"]}}), "assigned")
    exported = dotted_lines("", workload_tree(plan.after.record, plan.after.spec, "http://127.0.0.1"))
    text = "\n".join([*json_lines("", published), *exported])
    return set(re.sub(r"_\d{6}_\d{6}_\d+", "", text).splitlines())


def json_lines(path, value):
    if isinstance(value, dict):
        for key, member in value.items():
            yield from json_lines(f"{path}.{key}", member)
    elif isinstance(value, list | tuple):
        for position, member in enumerate(value):
            yield from json_lines(f"{path}.{position}", member)
    else:
        yield f"{path} = {value}"


def expected_refusal(case, spec, stage):
    """Return the problems, as codes by field, with which this case has to be refused. `spec` is without the value."""
    if STAGES[stage] is Stage.CREATION:
        return refusal_of_new_request(case, spec, stage) or refusal_at_any_stage(case, spec)
    name = case.parameter.name
    if STAGES[stage] not in stages_of(case.parameter, spec.request_type):
        return {case.path: "immutable"}
    if stage == "resubmission" and name in (*NAME_PARTS, *LFN_BASES):
        return {case.path: "immutable"}
    if name == "InitialTaskPath":
        return {name: "not-found"}
    is_for_generator = spec.top.generation and (case.key in ("Task1", "Step1") or name == "SplitFactor")
    if is_for_generator and stage == "live" and name in ("EventsPerJob", "EventsPerLumi", "SplitFactor"):
        return {case.path: "immutable"}
    if is_for_generator and stage == "resubmission" and name == "EventsPerLumi":
        return {case.path: "immutable"}
    if stage == "live" and case.path == "SkimSplittingAlgo1":  # It would go from files to lumis.
        return {case.path: "immutable"}
    has_nothing_to_trust = name == "TrustPUSitelists" or (name == "TrustSitelists" and spec.top.generation)
    if has_nothing_to_trust and stage != "resubmission":
        return {name: "invalid"}
    return refusal_at_any_stage(case, spec)


def refusal_at_any_stage(case, spec):
    if case.parameter.name == "BlockWhitelist" and spec.top.dataset:  # The block is of another dataset.
        return {case.path: "selects-nothing"}
    if case.parameter.name == "RequiresGPU" and spec.type.has_workers:
        return {wire_path(case.key, "GPUParams"): "required"}
    return {}


def refusal_of_new_request(case, spec, stage):
    """Return the problems of a value that breaks the example's tree of tasks."""
    name = case.parameter.name
    kind = spec.type.link_kind
    if name == spec.request_type:
        return {name: "required"}
    if name == "EnableHarvesting" and not spec.value("DQMConfigCacheID"):
        return {"DQMConfigCacheID": "required"}
    if name == "TransientOutputModules":
        return {case.path: "invalid"}
    if name == "IncludeParents" and spec.top.generation and case.key in ("", kind.key(1)):
        return {case.path: "invalid"}
    if name in ("InputTask", "InputStep", "InputFromOutputModule") and case.key not in ("Task1", "Step1"):
        return {case.path: "not-found"}
    link = next((link.name for link in spec.links.values() if link.key == case.key), None)
    reader = next((each.key for each in spec.links.values() if link and each.input_link == link), None)
    if reader and name == "ConfigCacheID":
        return {wire_path(reader, "InputFromOutputModule"): "not-found"}
    if reader and name == kind.name_field and stage == "creation":
        return {wire_path(reader, kind.input_field): "not-found"}
    return {}


def promised_targets(case, spec, stage):
    """Return the tasks and links that docs/requests.md promises the value to."""
    name = case.parameter.name
    if case.key:
        return {link.name for link in spec.links.values() if link.key == case.key}

    def of_type(*types):
        return {task.name for task in spec.tasks.values() if task.type in types}

    targets = {
        Reach.LINKS: set(spec.links),
        Reach.FIRST: {next(iter(spec.links))},
        Reach.MERGES: of_type(TaskType.MERGE),
        Reach.HARVESTS: of_type(TaskType.HARVESTING),
        Reach.WORKERS: of_type(*WORKERS),
    }[case.parameter.reach]
    if name in ("Memory", "TimePerEvent") and STAGES[stage] is not Stage.CREATION:
        targets |= of_type(TaskType.HARVESTING)
    if name == "Memory" and (stage == "resubmission" or spec.request_type == "DQMHarvest"):
        targets.add(spec.top.name)
    return targets


def check_values_in_force(case, before, after, stage):
    if not case.parameter.goes_to_tasks and not case.key:
        gets_its_group = case.path == "MergedLFNBase" and after.type.only_merges and stage == "creation"
        assert after.value(case.path) == (f"{case.value}/top" if gets_its_group else case.value)
        return
    name = "Memory" if case.parameter.name == "HarvestingMemory" else case.parameter.name
    targets = promised_targets(case, after, stage)
    assert targets
    for target in {*after.tasks, *after.links}:
        in_force = value_of(settings_of(after, target), name)
        if target in targets:
            assert in_force == case.value, f"{target} has {in_force}"
        elif target in before.tasks or target in before.links:
            assert in_force == value_of(settings_of(before, target), name), f"it reached {target} too"


def check_split_finer(before, after, factor):
    for task in after.tasks.values():
        if task.type in WORKERS:
            key = size_parameter(task.algorithm).key
            assert task.splitting[key] == max(1, before.tasks[task.name].splitting[key] // factor)


def words_of(value):
    """Return the numbers and texts that agents have to be shown for this value."""
    if isinstance(value, dict):
        return words_of(list(value.values()))
    if isinstance(value, list):
        return [word for member in value for word in words_of(member)]
    return [value]


def check_shown_to_agents(case, new_lines):
    if case.parameter.name in SHOWN_BY_SHAPE:
        return
    shown = "\n".join(line.partition(" = ")[2] for line in new_lines)
    for word in words_of(SHOWN_AS.get(case.parameter.name, case.sent)):
        assert re.search(rf"(?<![0-9]){re.escape(str(word))}(?![0-9])", shown, re.IGNORECASE), (
            f"agents do not get {word}"
        )


def check(service, case, attempt, plain, plain_view, stage):
    before = plain.after.spec
    try:
        plan = attempt(case.fields)
    except Invalid as refusal:
        problems = {problem.field: problem.code for problem in refusal.problems}
        assert problems == expected_refusal(case, before, stage), f"it was refused with {problems}"
        return "refused"
    assert not expected_refusal(case, before, stage), "it was accepted"
    if case.parameter.reach is Reach.RECORD:
        assert flat_document(plan.after.record, plan.after.spec)[case.path] == case.value
        return "recorded"
    view = agents_view(service, plan)
    if any(warning.field == case.path and warning.code == "no-effect" for warning in plan.warnings):
        is_for_merges = case.path == "GlobalTag" and before.type.steps_in_one_job
        is_unchanged = view == plain_view or case.parameter.name in CARRIED_ANYWAY or is_for_merges
        assert is_unchanged, f"it is said to have no effect, but gives {sorted(view - plain_view)[:2]}"
        return "warned"
    assert view != plain_view, "it was dropped in silence"
    if case.parameter.name == "SplitFactor":
        check_split_finer(before, plan.after.spec, case.value)
    else:
        check_values_in_force(case, before, plan.after.spec, stage)
        check_shown_to_agents(case, view - plain_view)
    return "applied"


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("request_type", BY_TYPE)
def test_every_value_arrives_or_the_caller_is_told(service, request_type, stage):
    harvesting = HARVESTED if TYPES[request_type].has_workers else {}
    attempt = attempt_at(service, stage, BY_TYPE[request_type](**harvesting))
    plain = attempt({})
    plain_view = agents_view(service, plain)
    document = flat_document(plain.after.record, plain.after.spec)
    outcomes = []
    faults = []
    for case in cases(request_type):
        if document.get(case.path) == case.value:
            continue
        try:
            outcomes.append(check(service, case, attempt, plain, plain_view, stage))
        except AssertionError as error:
            faults.append(f"{case.path}: {str(error).splitlines()[0]}")
    assert not faults, "\n".join(faults)
    assert outcomes.count("applied") + outcomes.count("recorded") >= 4
