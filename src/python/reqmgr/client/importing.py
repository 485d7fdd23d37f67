"""This module sends a source's requests to the service, family by family."""

from collections.abc import Iterator, Sequence

import orjson

from reqmgr.client.import_sources import Document, Source
from reqmgr.client.transport import Refused, Transport
from reqmgr.model.replies.writes import ImportRow, ProblemRow

_BATCH_REQUESTS = 100
_BATCH_BYTES = 4 * 2**20


def import_from(
    client: Transport,
    source: Source,
    names: Sequence[str],
    documents: dict[str, Document],
    *,
    failed_work_imported: bool,
    dry_run: bool = False,
) -> Iterator[ImportRow]:
    """Import the documents that `with_ancestors` found for these names, and yield what became of each request."""
    for name in names:
        if name not in documents:
            yield _refused(name, "not-found", "the source has no such request")

    sent_configs: set[str] = set()
    batch = _Batch()
    for family in _families(documents):
        for document in family:
            entry = {"document": document, "failed_work_imported": failed_work_imported}
            batch.add_request(entry | source.spec_values(document))
            for config_id in sorted(set(_config_ids(document)) - sent_configs):
                sent_configs.add(config_id)
                if config := source.config(config_id):
                    batch.add_config(config)
            # A dry run stores nothing, so each of its batches must hold whole families and their configurations.
            may_end_here = not dry_run or document is family[-1]
            if batch.is_full and may_end_here:
                yield from batch.send(client, dry_run)
                batch = _Batch()
                if dry_run:
                    sent_configs.clear()
    yield from batch.send(client, dry_run)


class _Batch:
    """These are the requests and configurations that go to the service in one call."""

    def __init__(self) -> None:
        self._requests: list[Document] = []
        self._configs: list[Document] = []
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return len(self._requests) >= _BATCH_REQUESTS or self._bytes >= _BATCH_BYTES

    def add_request(self, entry: Document) -> None:
        self._requests.append(entry)
        self._bytes += len(orjson.dumps(entry))

    def add_config(self, config: Document) -> None:
        self._configs.append({key: value for key, value in config.items() if key != "_rev"})
        self._bytes += len(orjson.dumps(config))

    def send(self, client: Transport, dry_run: bool) -> list[ImportRow]:
        body = {"requests": self._requests, "configs": self._configs}
        try:
            return client.write("POST", "import", body, dry_run=dry_run).result
        except Refused as refusal:
            if refusal.status not in (400, 413):
                raise
            message = f"the service refuses the batch that holds it: {refusal}"
            return [_refused(entry["document"]["RequestName"], "batch", message) for entry in self._requests]


def _refused(name: str, code: str, message: str) -> ImportRow:
    error = ProblemRow(field="", code=code, message=message)
    return ImportRow(request=name, outcome="refused", warnings=[], errors=[error])


def _parent(document: Document) -> str | None:
    parent = document.get("OriginalRequestName")
    if document.get("RequestType") == "Resubmission" and isinstance(parent, str):
        return parent
    return None


def with_ancestors(source: Source, names: Sequence[str]) -> dict[str, Document]:
    """Return the documents of the named requests and of all their ancestors, by name."""
    documents: dict[str, Document] = {}
    while names:
        found = {document["RequestName"]: document for document in source.documents(names)}
        documents.update(found)
        parents = {_parent(document) for document in found.values()}
        names = sorted(parent for parent in parents if parent and parent not in documents)
    return documents


def collections_of(documents: dict[str, Document]) -> set[str]:
    """Return the collections of failed work that these requests have written or read."""
    named = (document.get("CollectionName") for document in documents.values())
    return {*documents, *(name for name in named if name and isinstance(name, str))}


def _families(documents: dict[str, Document]) -> Iterator[list[Document]]:
    """Yield each family's documents, with parents before their resubmissions."""
    originals = []
    children: dict[str, list[str]] = {}
    for name, document in documents.items():
        parent = _parent(document)
        if parent is not None and parent in documents:
            children.setdefault(parent, []).append(name)
        else:
            originals.append(name)

    for original in originals:
        family = [original]
        for name in family:  # The list grows while it is read, one generation after another.
            family += children.pop(name, ())
        yield [documents[name] for name in family]

    # Any that are left claim to be their own ancestors. The service refuses each, and says why.
    for names in children.values():
        for name in names:
            yield [documents[name]]


def _config_ids(document: Document) -> Iterator[str]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _config_ids(value)
        elif key.endswith("ConfigCacheID") and value and isinstance(value, str):
            yield value
