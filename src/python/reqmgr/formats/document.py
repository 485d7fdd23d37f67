"""ReqMgr2's flat request document. Every value in it is read from the spec, so the two cannot disagree."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import orjson

from reqmgr.model.links import LINK_PREFIX, wire_path
from reqmgr.model.parameter import Reach, Stage
from reqmgr.model.parameters import PARAMETERS, STATISTICS
from reqmgr.model.record import LayerKind, Record
from reqmgr.model.setting import Scope, Setting, Settings
from reqmgr.model.spec import WORKERS, Link, Spec
from reqmgr.model.totals import input_totals

WORKLOAD_DATABASE = "reqmgr_workload_cache"
CONFIG_DATABASE = "reqmgr_config_cache"

Document = dict[str, Any]

_SHOWN = frozenset(name for name, parameter in PARAMETERS.items() if parameter.reach is not Reach.NOTHING)
_FOR_ASSIGNMENT = [name for name, parameter in PARAMETERS.items() if parameter.for_assignment]
_FOR_RESUBMISSION = [name for name, parameter in PARAMETERS.items() if parameter.stages == {Stage.RESUBMISSION}]
_BY_TASK = [name for name, parameter in PARAMETERS.items() if parameter.by_task]
_IN_LINKS = {prefix: {n for n, p in PARAMETERS.items() if prefix in p.in_links} for prefix in LINK_PREFIX.values()}
_IN_LINKS["Step"].remove("Memory")  # It is accepted there, but only the top level's counts.
_FOLLOW_THE_TOP_TASK = ("SplittingAlgo", "EventsPerJob", "LumisPerJob", "FilesPerJob")


def flat_document(record: Record, spec: Spec) -> Document:
    """All but the fields that name this server, which `with_addresses` adds."""
    fields = parameter_fields(spec)
    first = record.layers[0]
    document = {
        "_id": record.name,
        "RequestName": record.name,
        "RequestType": spec.own_type,
        "RequestStatus": spec.status,
        **fields,
        "Requestor": first.who,
        "RequestorDN": first.dn,
        "RequestDate": list(datetime.fromtimestamp(first.when, UTC).timetuple()[:6]),
        "RequestTransition": [
            {"Status": layer.status, "UpdateTime": int(layer.when), "DN": layer.dn}
            for layer in record.layers
            if layer.status
        ],
        "PriorityTransition": (priorities := list(_priority_history(record))),
        "InitialPriority": priorities[0]["Priority"],
        "CouchDBName": CONFIG_DATABASE,
        "CouchWorkloadDBName": WORKLOAD_DATABASE,
        "OutputDatasets": spec.output_datasets,
        **_totals(record),
    }
    if spec.assigned:
        document["HardTimeout"] = spec.hard_timeout_s
        document["OutputModulesLFNBases"] = _unmerged_bases(spec)
    if spec.type.is_chain:
        document["ChainParentageMap"] = {
            link.key: {
                "ParentDset": parent_dataset(spec, link),
                "ChildDsets": [o.dataset for o in link.outputs if o.is_merged],
            }
            for link in spec.links.values()
        }
    if spec.recovery:
        document["OriginalRequestType"] = spec.request_type
        if spec.recovery.depth > 1:
            document["ResubmissionCount"] = spec.recovery.depth
    return document


def with_addresses(name: str, document: bytes, server_url: str) -> bytes:
    """Added on the way out, so that stored documents stay true when the server moves."""
    couch_url = f"{server_url}/couchdb"
    addresses = {"CouchURL": couch_url, "RequestWorkflow": f"{couch_url}/{WORKLOAD_DATABASE}/{name}/spec"}
    return document[:-1] + b"," + orjson.dumps(addresses)[1:]


def parameter_fields(spec: Spec) -> Document:
    """The fields that callers set, at their values in force."""
    fields = top_level_fields(spec)
    for link in spec.links.values():
        if link.key.startswith("Skim"):
            fields |= {wire_path(link.key, name): value for name, value in link_fields(spec, link, fields).items()}
        elif link.key:
            fields[link.key] = link_fields(spec, link, fields)
    return fields


def top_level_fields(spec: Spec) -> Document:
    fields = {name: setting.value for name, setting in spec.settings.items() if name in _SHOWN}
    # Defaults for a stage that the request has not come to.
    dormant = [*(() if spec.assigned else _FOR_ASSIGNMENT), *(() if spec.recovery else _FOR_RESUBMISSION)]
    for name in dormant if spec.type.task_per_link else (*dormant, "IgnoredOutputModules"):
        if name in fields and _is_default(spec.settings[name]):
            del fields[name]
    first = next(iter(spec.links.values()))
    for name in _BY_TASK:
        if isinstance(fields.get(name), dict):
            # Where the first task has no field of its own, only the map can show its value.
            unnamed = () if name in _IN_LINKS.get(first.key[:4], ()) else (first.name,)
            homes = ((task, settings_of(spec, task)) for task in (*unnamed, *fields[name]))
            fields[name] = {task: home[name].value for task, home in homes if name in home}
    if "SplittingAlgo" in fields:
        top = settings_of(spec, first.name)
        fields |= {name: top[name].value for name in _FOLLOW_THE_TOP_TASK}
    harvests = (task for task in spec.tasks.values() if task.algorithm == "Harvest" and task.name not in spec.links)
    if len(memories := {task.memory_mb for task in harvests}) == 1:
        fields["HarvestingMemory"] = memories.pop()
    return fields


def link_fields(spec: Spec, link: Link, top_level: Document) -> Document:
    """What was said in the link, and whatever else it does not have in common with the top level."""
    known, shown = _IN_LINKS[link.key[:4]], {}
    for name, setting in settings_of(spec, link.name).items():
        if name not in known:
            continue
        if setting.layer is None:
            # Of the derived job sizes, ReqMgr2's clients expect the first link's.
            if link.key in ("Task1", "Step1"):
                shown[name] = setting.value
        elif setting.value != top_level.get(name) or not _is_from_the_top(name, setting):
            shown[name] = setting.value
    return shown


def settings_of(spec: Spec, name: str) -> Settings:
    """A task's values, or those of a link that is no task of this tree."""
    if name in spec.tasks and (name not in spec.links or spec.tasks[name].type in WORKERS):
        return spec.tasks[name].settings
    return spec.links[name].settings if name in spec.links else {}


def parent_dataset(spec: Spec, link: Link) -> str | None:
    """The nearest merged dataset up the link's input line, else the request's input."""
    while link.input_link:
        source = spec.links[link.input_link]
        read = next(output for output in source.outputs if output.module == link.input_module)
        if read.is_merged:
            return read.dataset
        link = source
    return link.settings["InputDataset"].value if "InputDataset" in link.settings else None


def _is_default(setting: Setting) -> bool:
    return setting.layer is not None and setting.layer.kind is LayerKind.DEFAULTS


def _is_from_the_top(name: str, setting: Setting) -> bool:
    """It is a value that links inherit, and this one has never had its own."""
    if any(each.scope is Scope.LINK for each in setting.history()):
        return False
    return setting.scope is Scope.SINGLE or name in _BY_TASK


def _priority_history(record: Record) -> Iterator[Document]:
    """From the priority that the request started with."""
    current, shown, started = None, None, False
    for layer in (*record.inherited, *record.layers):
        if layer.kind is not LayerKind.STATISTICS:
            current = layer.values.get("RequestPriority", current)
        started = started or (layer.request == record.name and layer.status is not None)
        if started and current != shown:
            yield {"Priority": (shown := current), "UpdateTime": int(layer.when), "DN": layer.dn}


def _totals(record: Record) -> Document:
    return {STATISTICS[name]: amount for name, amount in input_totals(record).items()}


def _unmerged_bases(spec: Spec) -> list[str]:
    bases = (output.lfn_base for task in spec.tasks.values() if task.type in WORKERS for output in task.outputs)
    return [base for base in dict.fromkeys(bases) if base.startswith("/store/unmerged")]
