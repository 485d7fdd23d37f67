"""Imports a list of requests, each whole or not at all, with a row that says how it went."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from reqmgr.compiler.checks import missing_name_parts
from reqmgr.compiler.compile import compile_record
from reqmgr.compiler.shape import Configs
from reqmgr.model.caller import Role
from reqmgr.model.imports import IMPORT_MARK
from reqmgr.model.problems import Clash, Invalid, Problem, quoted, refuse
from reqmgr.model.record import LayerKind
from reqmgr.model.request_types import RESUBMISSION
from reqmgr.model.status import LIVE, WITH_AGENT
from reqmgr.schemas.imported import read_entry
from reqmgr.service.admin.importing.history import History
from reqmgr.service.admin.importing.records import original_record, resubmission_record
from reqmgr.service.admin.importing.spec_values import doubts, spec_values
from reqmgr.service.catalogues.output_modules import modules_of
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.holds import put_hold
from reqmgr.service.core.ownership import Ownership
from reqmgr.service.core.writes import Write, row_of
from reqmgr.service.documents.config_cache import save_configs
from reqmgr.service.requests.deletion import was_deleted
from reqmgr.store.interface import Conflict

_WHY_HELD = "it was ready to run in ReqMgr2 when it was imported; release it once nothing there can run it"


def import_requests(
    service: Service, write: Write, entries: Sequence[dict[str, Any]], configs: Sequence[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Import the entries, parents before their resubmissions. The configurations go into the cache unless there."""
    write.caller.require(Role.ADMIN, "importing requests")
    rows = save_configs(service, write, configs)
    batch = _Batch(service, write, {row["id"]: modules_of(each) for row, each in zip(rows, configs, strict=True)})
    return [batch.take(entry) for entry in entries]


class _Batch:
    def __init__(self, service: Service, write: Write, configs: Configs) -> None:
        self.service, self.write, self.configs = service, write, configs
        self.rehearsed: dict[str, Request] = {}  # What a dry run would have stored.
        self.ownership = Ownership(service.store)

    def take(self, entry: dict[str, Any]) -> dict[str, Any]:
        document = entry.get("document")
        name = document.get("RequestName") if isinstance(document, dict) else None
        notes: list[Problem] = []
        try:
            outcome, errors = self._outcome(History(read_entry(entry)), entry["document"], notes), []
        except Invalid as refusal:
            outcome, errors, notes = "refused", list(map(asdict, refusal.problems)), []
        return {"request": name, "outcome": outcome, "warnings": list(map(asdict, notes)), "errors": errors}

    def _outcome(self, history: History, document: dict[str, Any], notes: list[Problem]) -> str:
        if present := self._find(history.name):
            if (status := history.facts["RequestStatus"]) != present.spec.status:
                notes.append(Problem("RequestStatus", "kept", f"it stays {present.spec.status}; ReqMgr2 has {status}"))
            return "present"
        if was_deleted(self.service, history.name):
            raise Invalid(Problem("RequestName", "deleted", "it was deleted here, and a name is never used again"))
        request = self._request(history, document, notes)
        try:
            self._store(request, notes)
        except Conflict:
            return "present"
        return "imported"

    def _find(self, name: str) -> Request | None:
        return self.rehearsed.get(name) or self.service.find(name)

    def _request(self, history: History, document: dict[str, Any], notes: list[Problem]) -> Request:
        facts = history.facts
        assignment: dict[str, Any] = {}
        if facts["RequestType"] == RESUBMISSION:
            record = resubmission_record(history, document, self._parent(document), notes)
        else:
            record, assignment = original_record(self.service, self.write, history, document, self.configs, notes)
        spec = compile_record(record)
        if history.was_assigned or spec.recovery:
            refuse(missing_name_parts(spec))
        if edits := spec_values(spec, facts, notes):
            record = record.with_layers(history.by_requestor(LayerKind.EDIT, values=edits.pop("", {}), tasks=edits))
        if facts["spec_unread"]:
            notes.append(Problem("", "spec-unread", "ReqMgr2 could not load its spec, so its document alone counts"))
        if history.was_assigned and facts["resources"] is None and not spec.recovery:
            notes += doubts(spec)
        signature = self.write.layer(LayerKind.EDIT, history.name, sent=IMPORT_MARK)
        request = Request.of(record.with_layers(*history.later_layers(assignment), signature))
        _check_outputs(request, facts["OutputDatasets"])
        return request

    def _parent(self, document: dict[str, Any]) -> Request:
        name = document.get("OriginalRequestName")
        if isinstance(name, str) and (parent := self._find(name)):
            return parent
        raise Invalid(Problem("OriginalRequestName", "not-found", f"its parent {quoted(name)} has not been imported"))

    def _store(self, request: Request, notes: list[Problem]) -> None:
        """Store what has happened in ReqMgr2 as it is. `transact` would check it, and hand out work anew."""
        service = self.service
        draft = Draft(service)
        if request.spec.status in LIVE - WITH_AGENT:
            put_hold(draft, self.write, "request", request.spec.name, _WHY_HELD, by_import=True)
        with service.write_lock:
            try:
                self.ownership.take(None, request)
            except Clash as clash:
                notes += (Problem(each.field, each.code, each.message.partition(";")[0]) for each in clash.problems)
            if self.write.dry_run:
                self.rehearsed[request.record.name] = request
                return
            service.store.commit([row_of(request, None)], documents=draft.edits)
        with service.written:
            service.written.notify_all()


def _check_outputs(request: Request, documented: list[str] | None) -> None:
    """A resubmission of it would write to these, so they must be the ones that it really has."""
    if documented is not None and (others := set(request.spec.output_datasets) - set(documented)):
        message = f"its other fields give the dataset {min(others)}, which is not among these"
        raise Invalid(Problem("OutputDatasets", "mismatch", message))
