"""The configuration cache, as far as requests need it: which output modules a configuration has."""

import hashlib
import uuid
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import orjson
import requests

from reqmgr.compiler.shape import Configs
from reqmgr.model import names
from reqmgr.model.caller import Role
from reqmgr.model.problems import Invalid, NotFound, Problem, Unavailable, quoted
from reqmgr.model.record import OutputModule
from reqmgr.service.context import Service
from reqmgr.service.writes import Write
from reqmgr.store.interface import Conflict, Document

CONFIGS = "config"


def save_configs(service: Service, write: Write, documents: Any) -> list[dict[str, Any]]:
    """As CouchDB's `_bulk_docs`: a row for each document, and a conflict in one does not stop the others."""
    write.caller.require(Role.PPD, "uploading a configuration")
    if not isinstance(documents, list) or not all(isinstance(document, dict) for document in documents):
        raise Invalid(Problem("docs", "invalid", "expected a list of JSON objects"))
    for position, document in enumerate(documents):
        if "_id" in document and not (isinstance(document["_id"], str) and names.IDENTIFIER.matches(document["_id"])):
            message = f"expected {names.IDENTIFIER.expected}, got {quoted(document['_id'])}"
            raise Invalid(Problem(f"docs[{position}]._id", "invalid", message))
    return [_save(service, write, document) for document in documents]


def _save(service: Service, write: Write, document: dict[str, Any]) -> dict[str, Any]:
    key = document.get("_id") or uuid.uuid4().hex
    conflict = {"id": key, "error": "conflict", "reason": "Document update conflict."}
    stored = service.store.document(CONFIGS, key)
    if document.get("_rev") != (orjson.loads(stored.body)["_rev"] if stored else None):
        return conflict
    version = stored.version + 1 if stored else 1
    revision = f"{version}-{hashlib.sha256(orjson.dumps(document)).hexdigest()[:32]}"
    body = orjson.dumps({**document, "_id": key, "_rev": revision})
    try:
        if not write.dry_run:
            service.store.put_document(Document(CONFIGS, key, version, body), stored.version if stored else None)
    except Conflict:
        return conflict
    return {"ok": True, "id": key, "rev": revision}


def config_document(service: Service, config_id: str) -> bytes:
    stored = service.store.document(CONFIGS, config_id)
    if stored is None:
        raise NotFound(Problem("", "not-found", f"the configuration cache has no document {quoted(config_id)}"))
    return stored.body


def output_modules(service: Service, config_ids: Iterable[str]) -> Configs:
    """Of those that exist, here or in a cache that the settings list."""
    found = {}
    for config_id in config_ids:
        stored = service.store.document(CONFIGS, config_id)
        document = orjson.loads(stored.body) if stored else _from_listed_caches(service, config_id)
        if document is not None:
            found[config_id] = modules_of(document)
    return found


def _from_listed_caches(service: Service, config_id: str) -> Any:
    for position, cache in enumerate(service.settings.config_caches, start=1):
        try:
            reply = requests.get(f"{cache}/reqmgr_config_cache/{quote(config_id)}", timeout=5, allow_redirects=False)
            if reply.status_code != 404:
                reply.raise_for_status()
                return reply.json()
        except requests.RequestException:
            # Its address may hold a password, so it is named by position.
            raise Unavailable(
                Problem(
                    "ConfigCacheID", "unavailable", f"configuration cache {position} in the settings does not answer"
                )
            ) from None
    return None


def modules_of(document: Any) -> tuple[OutputModule, ...]:
    """What is missing or malformed comes out as empty text, which the checks on a new request then name."""
    process = _member(_member(document, "pset_tweak_details"), "process")
    listed = _member(process, "outputModules_")
    modules = []
    for name in dict.fromkeys(map(str, listed if isinstance(listed, list) else ())):
        dataset = _member(_member(process, name), "dataset")
        modules.append(OutputModule(name, *(str(_member(dataset, key) or "") for key in ("dataTier", "filterName"))))
    return tuple(modules)


def _member(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None
