"""These are the calls that create and change requests. Fields go by their ReqMgr2 names."""

from collections.abc import Sequence
from typing import Any, Unpack

from reqmgr.client.transport import Fields, Transport, WriteOptions, Written, for_overrides, segment
from reqmgr.model.replies.writes import BulkRow


class BulkWritten(Written):
    """This is the reply to a bulk call or to an undo."""

    @property
    def result(self) -> list[BulkRow]:
        """Return what became of each request."""
        return super().result


def bulk_choice(names: Sequence[str] | None, query: Fields | None) -> dict[str, Any]:
    """Return the part of a bulk call's body that chooses the requests."""
    if names is None:
        return {"query": query}
    return {"names": list(names)}


def resubmission_fields(parent: str, task: str, overrides: Fields | None = None) -> dict[str, Any]:
    """Return the creation dict of a resubmission of one task, which is given by its name or its path."""
    return {
        "RequestType": "Resubmission",
        "RequestString": "recovery",
        "OriginalRequestName": parent,
        "InitialTaskPath": task,
        **(overrides or {}),
    }


def status_fields(status: str, accept_incomplete: str | None = None) -> dict[str, Any]:
    """Return the body of a move to a status, with the reason for accepting incomplete output if there is one."""
    fields = {"RequestStatus": status}
    if accept_incomplete is not None:
        fields["AcceptIncomplete"] = accept_incomplete
    return fields


class RequestCalls(Transport):
    """These are the calls that create and change requests."""

    def create(self, fields: Fields, **options: Unpack[WriteOptions]) -> Written:
        """Create a request from a creation dict."""
        return self.write("POST", "request", fields, **options)

    def submit(self, sections: Fields, **options: Unpack[WriteOptions]) -> Written:
        """Apply an operators' file, all of it or none: createRequest, changeSplitting and assignRequest."""
        return self.write("POST", "submit", sections, **options)

    def clone(self, name: str, fields: Fields | None = None, **options: Unpack[WriteOptions]) -> Written:
        """Create a request from another's values in force, with `fields` laid over them."""
        return self.write("POST", f"request/clone/{segment(name)}", fields or {}, **for_overrides(fields, options))

    def resubmit(self, name: str, task: str, fields: Fields | None = None, **options: Unpack[WriteOptions]) -> Written:
        """Create a resubmission of one task, which is given by its name or its path."""
        return self.create(resubmission_fields(name, task, fields), **for_overrides(fields, options))

    def update(self, name: str, fields: Fields, **options: Unpack[WriteOptions]) -> Written:
        """Change a request's values, its status, or both."""
        return self.write("PUT", f"request/{segment(name)}", fields, **for_overrides(fields, options))

    def set_status(
        self,
        name: str,
        status: str,
        *,
        cascade: bool = False,
        accept_incomplete: str | None = None,
        **options: Unpack[WriteOptions],
    ) -> Written:
        """Move a request to another status. With `cascade`, move its resubmissions too.

        `accept_incomplete` is your reason for closing out or announcing a family that is incomplete.
        """
        fields = status_fields(status, accept_incomplete)
        if cascade:
            fields["cascade"] = True
        return self.update(name, fields, **options)

    def approve(self, name: str, **options: Unpack[WriteOptions]) -> Written:
        """Approve a new request for assignment."""
        return self.set_status(name, "assignment-approved", **options)

    def assign(self, name: str, fields: Fields | None = None, **options: Unpack[WriteOptions]) -> Written:
        """Assign an approved request."""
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
    ) -> BulkWritten:
        """Update the requests that are named, or those that the query finds. Each succeeds or fails by itself."""
        body = bulk_choice(names, query) | {"set": fields}
        return BulkWritten(self.write("POST", "bulk", body, **for_overrides(fields, options)).reply)

    def bulk_cancel(
        self, *, names: Sequence[str] | None = None, query: Fields | None = None, **options: Unpack[WriteOptions]
    ) -> BulkWritten:
        """Reject or abort the requests that are named, or those that the query finds, with their resubmissions."""
        return BulkWritten(self.write("POST", "bulk/cancel", bulk_choice(names, query), **options).reply)

    def bulk_clone(
        self,
        fields: Fields | None = None,
        *,
        names: Sequence[str] | None = None,
        query: Fields | None = None,
        approve: bool = False,
        assignment: Fields | None = None,
        cancel_source: bool = False,
        **options: Unpack[WriteOptions],
    ) -> BulkWritten:
        """Clone the requests that are named, or those that the query finds. An `assignment` may be empty."""
        body = bulk_choice(names, query)
        body |= {"set": fields, "approve": approve, "assignRequest": assignment, "cancelSource": cancel_source}
        return BulkWritten(self.write("POST", "bulk/clone", body, **for_overrides(fields, options)).reply)

    def undo(self, write_id: str, **options: Unpack[WriteOptions]) -> BulkWritten:
        """Give each value that a write changed its earlier value and origin back, in every request that it changed."""
        return BulkWritten(self.write("POST", f"undo/{segment(write_id)}", None, **options).reply)

    def change_splitting(self, name: str, rows: Sequence[Fields], **options: Unpack[WriteOptions]) -> Written:
        """Change how tasks are split into jobs. Each row has `taskName`, `splitAlgo` and `splitParams`."""
        return self.write("POST", f"splitting/{segment(name)}", list(rows), **options)
