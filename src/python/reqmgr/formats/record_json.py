"""This module writes and reads a record as the versioned JSON that stores and backups keep."""

import hashlib
import threading
from typing import Any
from weakref import WeakValueDictionary

import msgspec
import orjson
from msgspec.structs import asdict

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.model.record import FORMAT, Layer, LayerKind, OutputModule, Record
from reqmgr.model.relative import with_relative_values

# These are stored only when they are set, so a layer that has none of them reads the same in every release.
_OPTIONAL = ("reason", "replaces_totals", "exact", "undoes")
_KINDS_SINCE_FORMAT_2 = (LayerKind.OUTPUTS_REMOVED, LayerKind.UNDO)

# A lumi mask may take 70 MB. Every member of a family inherits it, and several threads may read one member at once.
# So large records share their layers.
_LARGE_RECORD_BYTES = 2**17
_layers_in_use: WeakValueDictionary[bytes, Layer] = WeakValueDictionary()
_parsing = threading.Lock()


def dump_record(record: Record) -> bytes:
    """Return a record as the JSON that is stored."""
    return orjson.dumps(
        {
            "format": _format_of(record),
            "name": record.name,
            "request_type": record.request_type,
            "cloned_from": record.cloned_from,
            "configs": {key: [tuple(module) for module in modules] for key, modules in record.configs.items()},
            "inherited": [_dump_layer(layer) for layer in record.inherited],
            "layers": [_dump_layer(layer) for layer in record.layers],
        }
    )


def load_record(stored: bytes) -> Record:
    """Return the record in stored JSON, and refuse one that a later release wrote."""
    is_large = len(stored) > _LARGE_RECORD_BYTES
    data = _parse_all_but_layers(stored) if is_large else orjson.loads(stored)
    read_layer = _shared_layer if is_large else _load_layer
    if data["format"] > FORMAT:
        message = (
            f"{data['name']} is stored in format {data['format']}, and this reqmgr reads up to {FORMAT}: upgrade it"
        )
        raise Unavailable(Problem("", "newer-format", message))
    return Record(
        name=data["name"],
        request_type=data["request_type"],
        cloned_from=data["cloned_from"],
        configs={key: tuple(OutputModule(*module) for module in modules) for key, modules in data["configs"].items()},
        inherited=tuple(map(read_layer, data["inherited"])),
        layers=tuple(map(read_layer, data["layers"])),
    )


def _parse_all_but_layers(stored: bytes) -> dict[str, Any]:
    """Return the members of a record, with each layer still as JSON."""
    members: dict[str, Any] = {}
    for name, value in msgspec.json.decode(stored, type=dict[str, msgspec.Raw]).items():
        if name in ("inherited", "layers"):
            members[name] = msgspec.json.decode(value, type=list[msgspec.Raw])
        else:
            members[name] = orjson.loads(memoryview(value))
    return members


def _shared_layer(stored: msgspec.Raw) -> Layer:
    """Return the layer in this JSON, which is parsed only if no other record has it in memory."""
    digest = hashlib.sha256(stored).digest()
    with _parsing:
        layer = _layers_in_use.get(digest) or _load_layer(orjson.loads(memoryview(stored)))
        _layers_in_use[digest] = layer
    return layer


def _format_of(record: Record) -> int:
    """Return the oldest format that can hold the record, so that a restored backup gives the same bytes again."""
    for layer in (*record.inherited, *record.layers):
        if layer.kind in _KINDS_SINCE_FORMAT_2 or any(getattr(layer, name) for name in _OPTIONAL):
            return 2
    return 1


def _dump_layer(layer: Layer) -> dict[str, Any]:
    members = asdict(layer)
    for name in _OPTIONAL:
        if not members[name]:
            del members[name]
    return members


def _load_layer(data: dict[str, Any]) -> Layer:
    typed: dict[str, Any] = {
        "kind": LayerKind(data["kind"]),
        "values": with_relative_values(data["values"]),
        "links": {key: with_relative_values(values) for key, values in data["links"].items()},
        "undoes": tuple(data.get("undoes", ())),
    }
    return Layer(**(data | typed))
