"""Any process may write these documents. The head does not list them, so each read goes to CouchDB."""

from collections.abc import Iterator

import orjson

from reqmgr.store.couch.connection import Database
from reqmgr.store.couch.documents import Json
from reqmgr.store.interface import Conflict, Document


class DirectDocuments:
    """This class keeps browser sessions and replicas' passes. Reading one by its key does not lag."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, kind: str, key: str) -> Document | None:
        """Return a document, or None if there is none with this key."""
        stored = self._database.read(_id(kind, key)).body
        return _document(stored) if stored else None

    def with_prefix(self, kind: str, prefix: str) -> Iterator[Document]:
        """Yield the documents whose keys start so. This can lag on a cluster, so it serves only to sweep old ones."""
        first = orjson.dumps(_id(kind, prefix)).decode()
        last = orjson.dumps(_id(kind, prefix) + "\U0010ffff").decode()
        rows = self._database.read("_all_docs", start_key=first, end_key=last, include_docs=True).required()["rows"]
        return (_document(row["doc"]) for row in rows if row["doc"])

    def put(self, document: Document, replaces: int | None) -> None:
        """Store a document. Raise `Conflict` unless the stored version is `replaces`."""
        content = {"version": document.version, "body": document.body.decode()}
        self._replace(_id(document.kind, document.key), replaces, content)

    def delete(self, kind: str, key: str, version: int) -> None:
        """Delete a document. Raise `Conflict` unless it is at this version."""
        self._replace(_id(kind, key), version, {"_deleted": True})

    def _replace(self, document_id: str, version: int | None, content: Json) -> None:
        stored = self._database.read(document_id).body or {}
        if stored.get("version") != version:
            raise Conflict
        revision = {"_rev": stored["_rev"]} if stored else {}
        answer = self._database.write("PUT", document_id, body=content | revision)
        if answer.status == 409:
            raise Conflict
        answer.required()


def _id(kind: str, key: str) -> str:
    return f"direct:{kind}:{key}"


def _document(stored: Json) -> Document:
    _, kind, key = stored["_id"].split(":", 2)
    return Document(kind, key, stored["version"], stored["body"].encode())
