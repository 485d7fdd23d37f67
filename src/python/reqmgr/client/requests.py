"""The calls on requests. Fields go by their ReqMgr2 names."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from reqmgr.client.transport import Transport, WriteOptions, Written, segment

Fields = Mapping[str, Any]


class RequestCalls(Transport):
    def create(self, fields: Fields, **options: Unpack[WriteOptions]) -> Written:
        return self.write("POST", "request", fields, **options)

    def submit(self, sections: Fields, **options: Unpack[WriteOptions]) -> Written:
        """Apply an operators' file, all of it or none: createRequest, changeSplitting and assignRequest."""
        return self.write("POST", "submit", sections, **options)

    def clone(self, name: str, fields: Fields | None = None, **options: Unpack[WriteOptions]) -> Written:
        return self.write("POST", f"request/clone/{segment(name)}", fields or {}, **options)

    def resubmit(self, name: str, task: str, fields: Fields | None = None, **options: Unpack[WriteOptions]) -> Written:
        """`task` is the failed task's name or path."""
        given = {"RequestType": "Resubmission", "RequestString": "recovery", "OriginalRequestName": name}
        return self.create({**given, "InitialTaskPath": task, **(fields or {})}, **options)

    def update(self, name: str, fields: Fields, **options: Unpack[WriteOptions]) -> Written:
        return self.write("PUT", f"request/{segment(name)}", fields, **options)

    def set_status(self, name: str, status: str, *, cascade: bool = False, **options: Unpack[WriteOptions]) -> Written:
        return self.update(name, {"RequestStatus": status, **({"cascade": True} if cascade else {})}, **options)

    def approve(self, name: str, **options: Unpack[WriteOptions]) -> Written:
        return self.set_status(name, "assignment-approved", **options)

    def assign(self, name: str, fields: Fields | None = None, **options: Unpack[WriteOptions]) -> Written:
        return self.update(name, {**(fields or {}), "RequestStatus": "assigned"}, **options)

    def cancel(self, name: str, **options: Unpack[WriteOptions]) -> Written:
        """Reject or abort a request and its resubmissions."""
        return self.write("POST", f"cancel/{segment(name)}", None, **options)

    def bulk(
        self,
        fields: Fields,
        *,
        names: Sequence[str] | None = None,
        query: Fields | None = None,
        **options: Unpack[WriteOptions],
    ) -> Written:
        """Update up to 1000 requests. Each row of the result has `request`, `ok`, and `errors` if it was refused."""
        chosen = {"names": list(names)} if names is not None else {"query": query}
        return self.write("POST", "bulk", {**chosen, "set": fields}, **options)

    def change_splitting(self, name: str, rows: Sequence[Fields], **options: Unpack[WriteOptions]) -> Written:
        return self.write("POST", f"splitting/{segment(name)}", list(rows), **options)

    def splitting(self, name: str) -> list[dict[str, Any]]:
        return self.read(f"splitting/{segment(name)}")

    def document(self, name: str) -> dict[str, Any] | None:
        """ReqMgr2's flat document, or None if there is no such request."""
        return self.documents(name=name).get(name)

    def documents(self, **filters: Any) -> dict[str, dict[str, Any]]:
        """By name. A filter's value may be a list, which means any of them."""
        return dict(next(iter(self.read("request", **filters)), {}))

    def names(self, **filters: Any) -> list[str]:
        return self.read("request", detail="false", **filters)

    def page(self, **filters: Any) -> dict[str, Any]:
        """`result` (one summary each), `total` and `by_status`. It takes `text`, `sort`, `offset` and `limit` too."""
        return self.call("GET", "list", query=filters)

    def spec(self, name: str) -> dict[str, Any]:
        return dict(self.read(f"spec/{segment(name)}")[0])

    def explain(self, name: str, task: str | None = None, field: str | None = None) -> list[dict[str, Any]]:
        return self.read(f"explain/{segment(name)}", task=task, field=field)

    def history(self, name: str) -> list[dict[str, Any]]:
        return self.read(f"history/{segment(name)}")

    def family(self, name: str) -> list[dict[str, Any]]:
        return self.read(f"family/{segment(name)}")

    def orphans(self) -> list[str]:
        """Completed resubmissions whose parent has been closed or ended without them."""
        return self.read("orphans")

    def diff(self, before: str, after: str) -> list[dict[str, Any]]:
        """Each side is a name, or NAME@REVISION."""
        return self.read(f"diff/{segment(before)}/{segment(after)}")

    def changes(self, since: str = "0", wait: float = 0) -> tuple[list[dict[str, Any]], str]:
        """The requests written after a cursor, waiting up to `wait` seconds for one, and the next cursor."""
        reply = self.call("GET", "changes", query={"since": since, "wait": wait})
        return reply["result"], reply["cursor"]

    def upload_configs(self, documents: Sequence[Fields], *, dry_run: bool = False) -> list[dict[str, Any]]:
        """A row for each: its `id`, and `error` if that id was taken."""
        query = {"dry_run": "true"} if dry_run else None
        return list(self.send("POST", "/couchdb/reqmgr_config_cache/_bulk_docs", {"docs": documents}, query).json())

    def config(self, config_id: str) -> dict[str, Any]:
        return dict(self.send("GET", f"/couchdb/reqmgr_config_cache/{segment(config_id)}").json())

    def campaign(self, name: str) -> dict[str, Any]:
        return dict(self.read(f"campaignconfig/{segment(name)}")[0])

    def save_campaign(self, name: str, document: Fields, **options: Unpack[WriteOptions]) -> Written:
        return self.write("PUT", f"campaignconfig/{segment(name)}", document, **options)
