"""This module makes the root of the tree, which has what holds for the request as a whole."""

from typing import Any

from reqmgr.compiler.in_force import top_level_fields
from reqmgr.formats.document import WORKLOAD_DATABASE, parent_dataset
from reqmgr.formats.splitting import LFN_COUNTER_STEP
from reqmgr.formats.workload.physics import PhysicsTypes
from reqmgr.formats.workload.section import Section, WorkloadSection
from reqmgr.formats.workload.start_policy import start_policy
from reqmgr.formats.workload.steps import overrides_section
from reqmgr.formats.workload.tasks import link_value, tasks_section
from reqmgr.model.links import link_number
from reqmgr.model.record import Record, moved_to
from reqmgr.model.spec import Link, Spec

_BLOCK_EVENTS_UNTIL_ASSIGNED = 250_000_000
_SET_AT_ASSIGNMENT = {
    "dashboardActivity": "Dashboard",
    "blockCloseMaxEvents": "BlockCloseMaxEvents",
    "allowOpportunistic": "AllowOpportunistic",
}


def workload_tree(record: Record, spec: Spec, server_url: str, physics: PhysicsTypes | None = None) -> Section:
    """Return a request as the tree of a WMWorkload, which has the owner of its family's original request."""
    first_layer = (*record.inherited, *record.layers)[0]
    return WorkloadSection(
        objectType="WMWorkload",
        requestType=spec.request_type,
        dbsUrl=spec.value("DbsUrl"),
        initialJobCount=LFN_COUNTER_STEP * spec.recovery.depth if spec.recovery else 0,
        sandbox=None,
        overrides=overrides_section(spec),
        owner=Section(
            name=first_layer.who,
            dn=first_layer.dn,
            group=spec.value("Group"),
            vogroup=spec.value("VoGroup"),
            vorole=spec.value("VoRole"),
        ),
        persistency=Section(specUrl=f"{server_url}/couchdb/{WORKLOAD_DATABASE}/{spec.name}/spec"),
        policies=Section(
            start=start_policy(spec, moved_to("staged", record.layers)), end=Section(policyName="SingleShot")
        ),
        properties=Section(_properties(spec), **_assignment(spec), **_parentage(spec)),
        request=Section(priority=spec.value("RequestPriority"), status=None),
        tasks=tasks_section(spec, physics or {}),
    )


def _properties(spec: Spec) -> dict[str, Any]:
    shown = top_level_fields(spec)
    return {
        "acquisitionEra": shown["AcquisitionEra"],
        "processingString": shown["ProcessingString"],
        "processingVersion": shown["ProcessingVersion"],
        "campaign": shown["Campaign"],
        "prepID": shown["PrepID"],
        "lumiList": shown["LumiList"],
        "mergedLFNBase": shown["MergedLFNBase"],
        "unmergedLFNBase": shown["UnmergedLFNBase"],
        "validStatus": shown["ValidStatus"],
        "blockCloseMaxWaitTime": spec.value("BlockCloseMaxWaitTime"),
        "blockCloseMaxFiles": spec.value("BlockCloseMaxFiles"),
        "blockCloseMaxSize": spec.value("BlockCloseMaxSize"),
    }


def _assignment(spec: Spec) -> dict[str, Any]:
    """Return the properties for which ReqMgr2 has other defaults before assignment. A value that was set counts."""
    activity = spec.type.dashboard_activity
    if activity is None:
        reads_a_dataset = link_value(spec, next(iter(spec.links)), "InputDataset") is not None
        activity = "processing" if reads_a_dataset else "production"
    members = {"dashboardActivity": activity, "blockCloseMaxEvents": _BLOCK_EVENTS_UNTIL_ASSIGNED}
    for name, parameter in _SET_AT_ASSIGNMENT.items():
        if spec.assigned or spec.settings[parameter].was_set:
            members[name] = spec.value(parameter)
    return members


def _parentage(spec: Spec) -> dict[str, Any]:
    if spec.type.task_per_link:
        return {"taskParentageMapping": {name: _lineage(spec, link, "Task") for name, link in spec.links.items()}}
    if not spec.type.steps_in_one_job:
        return {}
    cms_runs = {name: f"cmsRun{link_number(link.key)}" for name, link in spec.links.items()}
    steps = {}
    parentage = {}
    for name, link in spec.links.items():
        steps[name] = (link.key, cms_runs[name])
        parentage[name] = {
            **_lineage(spec, link, "Step"),
            "StepCmsRun": cms_runs[name],
            "ParentStepCmsRun": cms_runs.get(link.input_link or ""),
        }
    return {"stepMapping": steps, "stepParentageMapping": parentage}


def _lineage(spec: Spec, link: Link, kind: str) -> dict[str, Any]:
    return {
        f"{kind}Number": link.key,
        f"Parent{kind}Name": link.input_link,
        f"Parent{kind}Number": spec.links[link.input_link].key if link.input_link else None,
        "ParentDataset": parent_dataset(spec, link),
        "OutputDatasetMap": {output.module: output.dataset for output in link.outputs if output.is_merged},
    }
