"""Sends a source's requests to the service, family by family."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from reqmgr.client.import_sources import Document, Source
from reqmgr.client.transport import Refused, Transport

_BATCH_REQUESTS = 100
_BATCH_BYTES = 4 * 2**20


def import_from(
    client: Transport, source: Source, names: Sequence[str], *, dry_run: bool = False
) -> Iterator[dict[str, Any]]:
    """A row for each request and each of its ancestors: `request`, `outcome`, `warnings` and `errors`."""
    documents = _with_ancestors(source, names)
    for name in (name for name in names if name not in documents):
        yield _refused(name, "not-found", "the source has no such request")
    sent_configs: set[str] = set()
    batch = _Batch()
    for family in _families(documents):
        for document in family:
            batch.add("requests", {"document": document, **source.spec_values(document)})
            for config_id in sorted(set(_config_ids(document)) - sent_configs):
                sent_configs.add(config_id)
                if config := source.config(config_id):
                    batch.add("configs", {key: value for key, value in config.items() if key != "_rev"})
            # A dry run stores nothing, so each of its batches holds whole families and their configurations.
            if batch.is_full and (not dry_run or document is family[-1]):
                yield from batch.send(client, dry_run)
                batch, sent_configs = _Batch(), set() if dry_run else sent_configs
    yield from batch.send(client, dry_run)


class _Batch:
    def __init__(self) -> None:
        self._body: dict[str, list[Document]] = {"requests": [], "configs": []}
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return len(self._body["requests"]) >= _BATCH_REQUESTS or self._bytes >= _BATCH_BYTES

    def add(self, member: str, item: Document) -> None:
        self._body[member].append(item)
        self._bytes += len(orjson.dumps(item))

    def send(self, client: Transport, dry_run: bool) -> list[dict[str, Any]]:
        try:
            return client.write("POST", "import", self._body, dry_run=dry_run).result
        except Refused as refusal:
            if refusal.status not in (400, 413):
                raise
            names = (entry["document"]["RequestName"] for entry in self._body["requests"])
            return [_refused(name, "batch", f"the batch that held it was refused: {refusal}") for name in names]


def _refused(name: str, code: str, message: str) -> dict[str, Any]:
    error = {"field": "", "code": code, "message": message}
    return {"request": name, "outcome": "refused", "warnings": [], "errors": [error]}


def _parent(document: Document) -> str | None:
    parent = document.get("OriginalRequestName")
    return parent if document.get("RequestType") == "Resubmission" and isinstance(parent, str) else None


def _with_ancestors(source: Source, names: Sequence[str]) -> dict[str, Document]:
    documents: dict[str, Document] = {}
    while names:
        found = {each["RequestName"]: each for each in source.documents(names)}
        documents |= found
        names = sorted({parent for each in found.values() if (parent := _parent(each))} - documents.keys())
    return documents


def _families(documents: dict[str, Document]) -> Iterator[list[Document]]:
    """Each with parents before their resubmissions."""
    children: dict[str | None, list[str]] = {}
    for name, document in documents.items():
        children.setdefault(parent if (parent := _parent(document)) in documents else None, []).append(name)
    for root in children.pop(None, ()):
        family = [root]
        for name in family:
            family += children.pop(name, ())
        yield [documents[name] for name in family]
    # Any that are left claim to be their own ancestors. The service refuses each, and says why.
    yield from ([documents[name]] for names in children.values() for name in names)


def _config_ids(document: Document) -> Iterator[str]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _config_ids(value)
        elif key.endswith("ConfigCacheID") and value and isinstance(value, str):
            yield value
