"""This module imports a list of requests, each whole or not at all, with a row that says how it went."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from reqmgr.compiler.checks import missing_name_parts
from reqmgr.compiler.compile import compile_record
from reqmgr.compiler.shape import Configs
from reqmgr.formats.document import Document
from reqmgr.model.caller import Role
from reqmgr.model.imports import FAILED_WORK_MARK, IMPORT_MARK, lacks_failed_work
from reqmgr.model.problems import Clash, Invalid, Problem, quoted, refuse
from reqmgr.model.record import LayerKind, Record
from reqmgr.model.replies.writes import ImportRow, ProblemRow
from reqmgr.model.request_types import RESUBMISSION
from reqmgr.model.status import LIVE, WITH_AGENT
from reqmgr.schemas.imported import read_entry
from reqmgr.service.admin.importing.history import History
from reqmgr.service.admin.importing.records import original_record, resubmission_record
from reqmgr.service.admin.importing.spec_values import uncertain_job_size, uncertain_values, values_from_spec
from reqmgr.service.catalogues.output_modules import modules_of
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.holds import put_hold
from reqmgr.service.core.ownership import Ownership
from reqmgr.service.core.writes import Outcome, Plan, Write, transact
from reqmgr.service.documents.config_cache import save_configs
from reqmgr.service.requests.deletion import was_deleted
from reqmgr.service.requests.kept_warnings import KeptWarning, Lasts, keep_warnings
from reqmgr.service.requests.layering import check_record_size

_WHY_HELD = "it was ready to run in ReqMgr2 when it was imported; release it once nothing there can run it"


def import_requests(
    service: Service, write: Write, entries: Sequence[dict[str, Any]], configs: Sequence[dict[str, Any]]
) -> list[ImportRow]:
    """Import the entries, parents before their resubmissions. The configurations go into the cache unless there."""
    write.caller.require(Role.ADMIN, "importing requests")
    rows = save_configs(service, write, configs)
    modules = {row["id"]: modules_of(config) for row, config in zip(rows, configs, strict=True)}
    # A request keeps its name, so a repeat finds it present and needs no receipt.
    batch = _Batch(service, replace(write, idempotency_key=None), modules)
    return [batch.import_entry(entry) for entry in entries]


class _Batch:
    """These are the requests of one call, of which later ones may resubmit earlier ones."""

    def __init__(self, service: Service, write: Write, configs: Configs) -> None:
        self._service = service
        self._write = write
        self._configs = configs
        self._rehearsed: dict[str, Record] = {}  # A dry run would have stored these. Their specs are far larger.
        self._ownership = Ownership(service.store)

    def import_entry(self, entry: dict[str, Any]) -> ImportRow:
        """Import one request, and return its row."""
        try:
            history = History(read_entry(entry))
            reply = transact(self._service, self._write, lambda: self._decide(history, entry["document"]))
        except Invalid as refusal:
            return ImportRow(request=_name_in(entry), outcome="refused", warnings=[], errors=_rows(refusal.problems))
        row: ImportRow = reply["result"][0]
        return row

    def _decide(self, history: History, document: Document) -> Outcome:
        name = history.name
        notes: list[Problem] = []
        if present := self._find(name):
            their_status = history.facts["RequestStatus"]
            if their_status != present.spec.status:
                message = f"it stays {present.spec.status}; ReqMgr2 has {their_status}"
                notes.append(Problem("RequestStatus", "kept", message))
            row = ImportRow(request=name, outcome="present", warnings=_rows(notes), errors=[])
            plan = Plan.unchanged(present).then(self._with_word_on_failed_work(present, history))
            return Outcome([row], [plan], is_import=True)
        if was_deleted(self._service, name):
            raise Invalid(Problem("RequestName", "deleted", "it was deleted here, and a name is never used again"))
        request = self._with_word_on_failed_work(self._build_request(history, document, notes), history)
        clashes = self._shared_datasets(request)
        if self._write.dry_run:
            self._rehearsed[name] = request.record
        draft = Draft(self._service)
        if request.spec.status in LIVE - WITH_AGENT:
            put_hold(draft, self._write, "request", name, _WHY_HELD, by_import=True)
        kept = [*map(KeptWarning.of, notes), *(KeptWarning.of(each, Lasts.WHILE_THE_CLASH_DOES) for each in clashes)]
        keep_warnings(draft, request.record, kept)
        row = ImportRow(request=name, outcome="imported", warnings=_rows([*notes, *clashes]), errors=[])
        return Outcome([row], [Plan(request)], draft=draft, is_import=True)

    def _with_word_on_failed_work(self, request: Request, history: History) -> Request:
        """Record that the request's failed work has come too. Until then, the ledger counts nothing as done."""
        if not (history.facts["failed_work_imported"] and lacks_failed_work(request.record.layers)):
            return request
        mark = self._write.layer(LayerKind.EDIT, history.name, sent=FAILED_WORK_MARK)
        return Request.of(request.record.with_layers(mark), request.resolver)

    def _find(self, name: str) -> Request | None:
        if name in self._rehearsed:
            return Request.of(self._rehearsed[name])
        return self._service.find(name)

    def _build_request(self, history: History, document: Document, notes: list[Problem]) -> Request:
        facts = history.facts
        assignment: dict[str, Any] = {}
        if facts["RequestType"] == RESUBMISSION:
            record = resubmission_record(history, document, self._parent_of(document), notes)
        else:
            record, assignment = original_record(self._service, self._write, history, document, self._configs, notes)
        check_record_size(record)
        spec = compile_record(record)
        if history.was_assigned or spec.recovery:
            refuse(missing_name_parts(spec))

        edits = values_from_spec(spec, facts, notes)
        if edits.request or edits.tasks:
            record = record.with_layers(history.by_requestor(LayerKind.EDIT, values=edits.request, tasks=edits.tasks))
        if facts["spec_unread"]:
            notes.append(Problem("", "spec-unread", "ReqMgr2 could not load its spec, so its document alone counts"))
        if history.was_assigned and facts["resources"] is None and not spec.recovery:
            notes += uncertain_values(spec)
        if history.has_started and facts["splitting"] is None:
            notes += uncertain_job_size(spec)

        signature = self._write.layer(LayerKind.EDIT, history.name, sent=IMPORT_MARK)
        request = Request.of(record.with_layers(*history.later_layers(assignment), signature))
        _check_outputs(request, facts["OutputDatasets"])
        return request

    def _parent_of(self, document: Document) -> Request:
        name = document.get("OriginalRequestName")
        if isinstance(name, str) and (parent := self._find(name)):
            return parent
        raise Invalid(Problem("OriginalRequestName", "not-found", f"its parent {quoted(name)} has not been imported"))

    def _shared_datasets(self, request: Request) -> list[Problem]:
        """Return a warning for each dataset that another request has too, which ReqMgr2 allowed."""
        try:
            self._ownership.take(None, request)
        except Clash as clash:
            # The advice after the semicolon is for requests that have yet to run.
            return [replace(problem, message=problem.message.partition(";")[0]) for problem in clash.problems]
        return []


def _check_outputs(request: Request, documented: list[str] | None) -> None:
    """Refuse a request whose datasets here are not those that it really wrote, since an ACDC would write to them."""
    if documented is None:
        return
    if others := set(request.spec.output_datasets) - set(documented):
        message = f"its other fields give the dataset {min(others)}, which is not among these"
        raise Invalid(Problem("OutputDatasets", "mismatch", message))


def _name_in(entry: dict[str, Any]) -> Any:
    """Return whatever an entry has for a name, which may be nothing if it was refused for its form."""
    document = entry.get("document")
    return document.get("RequestName") if isinstance(document, dict) else None


def _rows(problems: Iterable[Problem]) -> list[ProblemRow]:
    return [ProblemRow(field=problem.field, code=problem.code, message=problem.message) for problem in problems]
