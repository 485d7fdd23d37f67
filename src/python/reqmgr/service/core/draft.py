"""A draft collects what a write has read, and the documents that it will change, while the write is decided.

Deciding happens outside the write lock. Just before the commit, under the lock, everything that the draft has read is
compared with the store. If any of it has changed, nothing is stored and the write is decided again.
"""

import hashlib
from collections.abc import Callable, Hashable

from reqmgr.service.core.context import Request, Service
from reqmgr.store.interface import Deletion, Document, DocumentEdit, Query


class Draft:
    """A draft reads through to the store and keeps changes back until the commit.

    Make a new one each time a write decides.
    """

    def __init__(self, service: Service) -> None:
        self.service = service
        self.deletions: list[Deletion] = []
        self.edits_ahead: list[DocumentEdit] = []
        self._revisions: dict[str, int | None] = {}
        self._versions: dict[tuple[str, str], int | None] = {}
        self._families: dict[str, list[str]] = {}
        self._families_left: set[str] = set()
        self._conditions: list[Callable[[], bool]] = []
        self._edits: dict[tuple[str, str], DocumentEdit] = {}

    def load(self, name: str) -> Request:
        """Return a request, and make the commit depend on its staying as it is."""
        request = self.service.load(name)
        self.depend_on(request)
        return request

    def depend_on(self, request: Request) -> None:
        """Make the commit depend on a request's still being stored at the revision that was read."""
        self._revisions.setdefault(request.record.name, request.record.revision)

    def family(self, root: str) -> list[str]:
        """Return the names of a family's requests, oldest first, and make the commit depend on that list."""
        if root not in self._families:
            self._families[root] = self._stored_family(root)
        return self._families[root]

    def require(self, still_holds: Callable[[], bool]) -> None:
        """Make the commit depend on a condition. It is called under the write lock, so it must be quick."""
        self._conditions.append(still_holds)

    def document(self, kind: str, key: str) -> Document | None:
        """Return a document as this draft would leave it, and make the commit depend on its stored version."""
        if edit := self._edits.get((kind, key)):
            return _document_after(edit)
        stored = self.service.store.document(kind, key)
        self._versions.setdefault((kind, key), stored.version if stored else None)
        return stored

    def put(self, kind: str, key: str, body: bytes) -> Document:
        """Store a JSON document with the commit, in place of any that exists, and return it with its new version."""
        replaces = self._version_read(kind, key)
        self._edits[kind, key] = DocumentEdit(kind, key, body, replaces)
        return Document(kind, key, (replaces or 0) + 1, body)

    def put_ahead(self, kind: str, body: bytes) -> str:
        """Store a document by itself just before the commit, and return its key, which follows from its content.

        This keeps a large commit from holding up other writes. The document must mean nothing until another names it.
        """
        key = hashlib.sha256(body).hexdigest()
        self.edits_ahead.append(DocumentEdit(kind, key, body, replaces=None))
        return key

    def delete(self, kind: str, key: str) -> None:
        """Delete a document with the commit, if it exists."""
        replaces = self._version_read(kind, key)
        if replaces is None:
            self._edits.pop((kind, key), None)
        else:
            self._edits[kind, key] = DocumentEdit(kind, key, None, replaces)

    def delete_request(self, request: Request) -> None:
        """Delete a request with the commit."""
        self.depend_on(request)
        self._families_left.add(request.record.root)
        self.deletions.append(Deletion(request.record.name, request.record.revision))

    @property
    def edits(self) -> list[DocumentEdit]:
        """Return the documents to store and to delete."""
        return list(self._edits.values())

    @property
    def reads(self) -> set[Hashable] | None:
        """Return a name for each thing that `is_current` looks at, or None if a condition may look at anything."""
        if self._conditions:
            return None
        return {
            *(("request", name) for name in self._revisions),
            *(("document", kind, key) for kind, key in self._versions),
            *(("family", root) for root in self._families),
        }

    @property
    def writes(self) -> set[Hashable]:
        """Return a name for each thing that the draft changes, in the same terms as `reads`."""
        return {
            *(("request", deletion.name) for deletion in self.deletions),
            *(("document", kind, key) for kind, key in self._edits),
            *(("family", root) for root in self._families_left),
        }

    def is_current(self) -> bool:
        """Return whether everything that was read is still so. Call this under the write lock."""
        store = self.service.store
        return (
            all(store.revision(name) == revision for name, revision in self._revisions.items())
            and all(store.document_version(kind, key) == version for (kind, key), version in self._versions.items())
            and all(self._stored_family(root) == names for root, names in self._families.items())
            and all(still_holds() for still_holds in self._conditions)
        )

    def _version_read(self, kind: str, key: str) -> int | None:
        if (kind, key) not in self._versions:
            self._versions[kind, key] = self.service.store.document_version(kind, key)
        return self._versions[kind, key]

    def _stored_family(self, root: str) -> list[str]:
        return self.service.store.find(Query({"family": [root]}))


def _document_after(edit: DocumentEdit) -> Document | None:
    if edit.body is None:
        return None
    return Document(edit.kind, edit.key, (edit.replaces or 0) + 1, edit.body)
