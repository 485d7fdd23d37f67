"""Generated from the declaration: each parameter, at each stage of each type, shows in what agents get, or is
refused, or is warned about."""

import re

import pytest

from reqmgr.formats.document import flat_document
from reqmgr.formats.spec_json import spec_json
from reqmgr.formats.workload.root import workload_tree
from reqmgr.formats.workload.section import dotted_lines
from reqmgr.model.links import wire_path
from reqmgr.model.parameter import Kind, Reach
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Invalid
from reqmgr.model.request_types import TYPES
from reqmgr.schemas.values import normalised
from reqmgr.service.requests.cloning import plan_clone
from support.examples import BY_TYPE, GPU, HARVESTED, PLACEMENT, merged
from support.in_process import WRITE, advanced, created, resubmitted, updated

TEXTS = ("Other", "OTHER", "CMSSW_15_1_2", "el8_amd64_gcc11", "T2_XX_Omega", "/store/other", "/A/B-v1/RAW")
TEXTS += ("/A/B-v1/RAW#1", "https://other.example.org/couchdb")
BY_KIND = {
    Kind.RUNS: [7],
    Kind.SIZES: [30000, 40000],
    Kind.LUMI_MASK: {"7": [[1, 2]]},
    Kind.GPU: GPU,
    Kind.OBJECT: {"other": "value"},
    Kind.NOTE: "x",
}
REFERENCES = {"ConfigCacheID": "skim", "DQMConfigCacheID": "gen", "IgnoredOutputModules": ["DQMout"]}


def new_value(parameter):
    """Valid, and unlike the default and the examples."""
    if parameter.name in REFERENCES or parameter.kind in BY_KIND:
        return REFERENCES.get(parameter.name) or BY_KIND[parameter.kind]
    if parameter.kind is Kind.FLAG:
        return parameter.default is not True and parameter.name != "KeepOutput"
    if parameter.choices:
        return parameter.choices[2 if len(parameter.choices) > 2 else 1]
    if parameter.form:
        return normalised(next(text for text in TEXTS if parameter.form.matches(text)), parameter)
    return 0.5 if parameter.maximum == 1 else 50


def cases(request_type):
    prefix = getattr(TYPES[request_type].link_kind, "prefix", None)
    for parameter in PARAMETERS.values():
        value = new_value(parameter)
        if request_type in parameter.types:
            yield parameter, parameter.name, {parameter.name: value}
        for key in (
            ("Skim1",) if prefix == "Skim" else (f"{prefix}1", f"{prefix}2") if prefix in parameter.in_links else ()
        ):
            if prefix in parameter.in_links:
                path = wire_path(key, parameter.name)
                yield parameter, path, {path: value} if prefix == "Skim" else {key: {parameter.name: value}}


def stage_of(service, stage, body):
    """A function from the fields said to the plan."""
    if stage == "creation":
        return lambda fields: created(service, merged(body, fields))
    ready = advanced(service, created(service, body), "assignment-approved")
    if stage == "assignment":
        return lambda fields: updated(service, ready, {"RequestStatus": "assigned", **PLACEMENT, **fields})
    running = advanced(service, ready, "running-open")
    if stage == "live":
        return lambda fields: updated(service, running, fields)
    if stage == "clone":
        return lambda fields: plan_clone(service, WRITE, running.after, fields)
    return lambda fields: resubmitted(service, running, running.after.spec.top.name, fields)


def without_names(text):
    return re.sub(r"_\d{6}_\d{6}_\d+", "", text)


def as_json(service, plan):
    return without_names(str(spec_json(plan.after.spec) | {"revision": 0, "generation": 0}))


def as_export(service, plan):
    """As agents have it once assigned, since many values count only then."""
    if not plan.after.spec.assigned:
        plan = advanced(service, updated(service, plan, {"NonCustodialSites": ["T2_XX_Alpha"]}), "assigned")
    request = plan.after
    return without_names("\n".join(dotted_lines("", workload_tree(request.record, request.spec, "http://127.0.0.1"))))


@pytest.mark.parametrize("stage", ["creation", "clone", "resubmission", "assignment", "live"])
@pytest.mark.parametrize("request_type", BY_TYPE)
def test_no_key_is_dropped_in_silence(service, request_type, stage):
    has_merged_dqm = request_type not in ("DQMHarvest", "StoreResults")
    attempt = stage_of(service, stage, BY_TYPE[request_type](**(HARVESTED if has_merged_dqm else {})))
    plain = attempt({})
    plain_json, plain_export = as_json(service, plain), as_export(service, plain)
    plain_document = flat_document(plain.after.record, plain.after.spec)
    dropped, applied = [], 0
    for parameter, path, fields in cases(request_type):
        if fields.items() <= {name: plain_document.get(name) for name in fields}.items():
            continue
        try:
            plan = attempt(fields)
        except Invalid:
            continue
        if parameter.reach is Reach.RECORD:
            shows = flat_document(plan.after.record, plan.after.spec)[path] == fields[path]
        else:
            shows = as_json(service, plan) != plain_json or as_export(service, plan) != plain_export
        applied += shows
        if not shows and path not in {warning.field for warning in plan.warnings}:
            dropped.append(path)
    assert not dropped, " ".join(dropped)
    assert applied >= 4
