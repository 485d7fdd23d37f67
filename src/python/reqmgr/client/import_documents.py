"""This module brings over what ReqMgr2 keeps beside its requests: the ACDC documents and the auxiliary documents."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import orjson

from reqmgr.client.import_sources import Document, NotThere, Source
from reqmgr.client.transport import Refused, Transport, segment
from reqmgr.model.auxiliary import CONFIG_TYPES
from reqmgr.model.replies.writes import ProblemRow

_BATCH_BYTES = 4 * 2**20
_BAD_INPUT = (400, 413)
_EXISTS = 409


@dataclass
class DocumentReport:
    """This says what became of the documents of one sort.

    The `field` of a problem is the document's id in the source.
    """

    imported: int = 0
    present: int = 0
    warnings: list[ProblemRow] = field(default_factory=list)
    errors: list[ProblemRow] = field(default_factory=list)

    def note_refusal(self, document: Document, refusal: Refused) -> None:
        """Record that the service refused a document."""
        self.errors.append(ProblemRow(field=str(document.get("_id", "")), code="refused", message=str(refusal)))


def import_acdc(client: Transport, source: Source, collections: Collection[str], dry_run: bool) -> DocumentReport:
    """Import these collections of failed work. A document that is here already is kept once, and counts as imported."""
    report = DocumentReport()
    try:
        for batch in _batches(source.acdc_documents(collections)):
            _send_acdc(client, batch, dry_run, report)
    except NotThere as error:
        message = f"failed work was not read, so it cannot be recovered here: {error}; name its database in --acdc-url"
        report.warnings.append(ProblemRow(field="", code="not-read", message=message))
    return report


def import_auxiliary(client: Transport, source: Source, dry_run: bool) -> DocumentReport:
    """Import every auxiliary document. One that is here already is left as it is."""
    report = DocumentReport()
    for kind, config_type in CONFIG_TYPES.items():
        try:
            documents = source.auxiliary_documents(kind)
        except NotThere as error:
            report.warnings.append(ProblemRow(field=kind, code="not-read", message=str(error)))
            continue
        for document in documents:
            name = document["_id"].removeprefix(config_type).removeprefix("_")
            path = f"{kind}/{segment(name)}" if name else kind
            try:
                client.write("POST", path, document, dry_run=dry_run)
                report.imported += 1
            except Refused as refusal:
                if refusal.status == _EXISTS:
                    report.present += 1
                elif refusal.status in _BAD_INPUT:
                    report.note_refusal(document, refusal)
                else:
                    raise
    return report


def _batches(documents: Iterator[Document]) -> Iterator[list[Document]]:
    batch: list[Document] = []
    size = 0
    for document in documents:
        batch.append(document)
        size += len(orjson.dumps(document))
        if size >= _BATCH_BYTES:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _send_acdc(client: Transport, batch: list[Document], dry_run: bool, report: DocumentReport) -> None:
    """One bad document refuses its whole batch, so a refused batch is halved until that one stands alone."""
    query = {"dry_run": "true"} if dry_run else None
    try:
        client.send("POST", "/couchdb/acdcserver/_bulk_docs", {"docs": batch}, query)
        report.imported += len(batch)
    except Refused as refusal:
        if refusal.status not in _BAD_INPUT:
            raise
        if len(batch) == 1:
            report.note_refusal(batch[0], refusal)
            return
        middle = len(batch) // 2
        _send_acdc(client, batch[:middle], dry_run, report)
        _send_acdc(client, batch[middle:], dry_run, report)
