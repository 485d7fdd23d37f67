"""ReqMgr2's flat request document. Every value in it is read from the spec, so the two cannot disagree."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import orjson

from reqmgr.compiler.in_force import link_fields, top_level_fields
from reqmgr.model.links import link_kind, wire_path
from reqmgr.model.parameters import STATISTICS
from reqmgr.model.record import LayerKind, Record
from reqmgr.model.spec import WORKERS, Link, Spec
from reqmgr.model.totals import input_totals

WORKLOAD_DATABASE = "reqmgr_workload_cache"
CONFIG_DATABASE = "reqmgr_config_cache"

Document = dict[str, Any]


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
        if not link.key:
            continue
        own = link_fields(spec, link, fields)
        if link_kind(link.key).is_dict:
            fields[link.key] = own
        else:
            fields |= {wire_path(link.key, name): value for name, value in own.items()}
    return fields


def parent_dataset(spec: Spec, link: Link) -> str | None:
    """The nearest merged dataset up the link's input line, else the request's input."""
    while link.input_link:
        source = spec.links[link.input_link]
        read = next(output for output in source.outputs if output.module == link.input_module)
        if read.is_merged:
            return read.dataset
        link = source
    return link.settings["InputDataset"].value if "InputDataset" in link.settings else None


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
