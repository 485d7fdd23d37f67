"""This module renders ReqMgr2's flat request document.

Every value in it is read from the spec, so the two cannot disagree.
"""

from datetime import UTC, datetime
from typing import Any

import orjson

from reqmgr.compiler.in_force import link_fields, top_level_fields
from reqmgr.model.addresses import ADDRESS_PARAMETERS, own_couch_url
from reqmgr.model.links import link_kind, wire_path
from reqmgr.model.parameters import STATISTICS
from reqmgr.model.record import LayerKind, Record
from reqmgr.model.setting import value_of
from reqmgr.model.spec import WORKERS, Link, Spec
from reqmgr.model.totals import input_totals

WORKLOAD_DATABASE = "reqmgr_workload_cache"
CONFIG_DATABASE = "reqmgr_config_cache"

# A stored document has this in place of the server's own address. It is a random name, so no caller's text equals it.
_THIS_SERVER = "urn:uuid:7d1c3f0e-5b8a-4c39-9e62-a41f08d2b7c5"
_THIS_SERVER_AS_JSON = orjson.dumps(_THIS_SERVER)

Document = dict[str, Any]


def flat_document(record: Record, spec: Spec) -> Document:
    """Return a request's document, without the fields that name this server, which `with_addresses` adds."""
    first_layer = record.layers[0]
    priorities = _priority_transitions(record)
    document = {
        "_id": record.name,
        "RequestName": record.name,
        "RequestType": spec.own_type,
        "RequestStatus": spec.status,
        **parameter_fields(spec),
        "Requestor": first_layer.who,
        "RequestorDN": first_layer.dn,
        "RequestDate": list(datetime.fromtimestamp(first_layer.when, UTC).timetuple()[:6]),
        "RequestTransition": _status_transitions(record),
        "PriorityTransition": priorities,
        "InitialPriority": priorities[0]["Priority"],
        "CouchDBName": CONFIG_DATABASE,
        "CouchWorkloadDBName": WORKLOAD_DATABASE,
        "OutputDatasets": spec.output_datasets,
        **_totals(record),
    }
    for name in ADDRESS_PARAMETERS:
        if name in document and document[name] == own_couch_url(record):
            document[name] = _THIS_SERVER
    if spec.assigned:
        document["HardTimeout"] = spec.hard_timeout_s
        document["OutputModulesLFNBases"] = _unmerged_bases(spec)
    if spec.type.is_chain:
        document["ChainParentageMap"] = {link.key: _parentage(spec, link) for link in spec.links.values()}
    if spec.recovery:
        document["OriginalRequestType"] = spec.request_type
        if spec.recovery.depth > 1:
            document["ResubmissionCount"] = spec.recovery.depth
    return document


def with_addresses(name: str, document: bytes, server_url: str) -> bytes:
    """Return a stored document with this server's addresses. They are not stored, so that the server can move."""
    couch_url = f"{server_url}/couchdb"
    addresses = {"CouchURL": couch_url, "RequestWorkflow": f"{couch_url}/{WORKLOAD_DATABASE}/{name}/spec"}
    document = document.replace(_THIS_SERVER_AS_JSON, orjson.dumps(couch_url))
    return document[:-1] + b"," + orjson.dumps(addresses)[1:]


def parameter_fields(spec: Spec) -> Document:
    """Return the fields that callers set, at their values in force."""
    fields = top_level_fields(spec)
    for link in spec.links.values():
        if not link.key:
            continue
        own = link_fields(spec, link, fields)
        if link_kind(link.key).is_dict:
            fields[link.key] = own
        else:
            fields |= {wire_path(link.key, name): value for name, value in own.items()}
    return fields


def parent_dataset(spec: Spec, link: Link) -> str | None:
    """Return the nearest merged dataset that the link's input comes from, or else the request's input dataset."""
    while link.input_link:
        source = spec.links[link.input_link]
        read = next(output for output in source.outputs if output.module == link.input_module)
        if read.is_merged:
            return read.dataset
        link = source
    input_dataset: str | None = value_of(link.settings, "InputDataset")
    return input_dataset


def chain_links(document: Document) -> list[Document]:
    """Return the TaskN or StepN dicts of a document, in order. Only chains have any."""
    prefix = "Task" if "TaskChain" in document else "Step"
    count = document.get(f"{prefix}Chain", 0)
    return [document[f"{prefix}{number}"] for number in range(1, count + 1)]


def _parentage(spec: Spec, link: Link) -> Document:
    merged = [output.dataset for output in link.outputs if output.is_merged]
    return {"ParentDset": parent_dataset(spec, link), "ChildDsets": merged}


def _status_transitions(record: Record) -> list[Document]:
    moves = [layer for layer in record.layers if layer.status]
    return [{"Status": layer.status, "UpdateTime": int(layer.when), "DN": layer.dn} for layer in moves]


def _priority_transitions(record: Record) -> list[Document]:
    """Return the priority that the request was created with, and each change of it since."""
    transitions: list[Document] = []
    priority = None
    is_created = False
    for layer in (*record.inherited, *record.layers):
        if layer.kind is not LayerKind.STATISTICS:
            priority = layer.values.get("RequestPriority", priority)
        if layer.request == record.name and layer.status:
            is_created = True
        if is_created and (not transitions or transitions[-1]["Priority"] != priority):
            transitions.append({"Priority": priority, "UpdateTime": int(layer.when), "DN": layer.dn})
    return transitions


def _totals(record: Record) -> Document:
    return {STATISTICS[name]: amount for name, amount in input_totals(record).items()}


def _unmerged_bases(spec: Spec) -> list[str]:
    bases = []
    for task in spec.tasks.values():
        if task.type in WORKERS:
            bases += [output.lfn_base for output in task.outputs if output.lfn_base.startswith("/store/unmerged")]
    return list(dict.fromkeys(bases))
