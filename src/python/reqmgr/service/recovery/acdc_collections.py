"""This module says what an ACDC collection lists, for WMCore's work queue and for operators' scripts.

A request's collection lists all that the request lost. But the queue must read exactly the work that a resubmission
was given. So while a resubmission may still run, the fileset that it reads lists its work and nothing else.
"""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import msgspec

from reqmgr.model.acdc_collections import parent_of_collection
from reqmgr.model.attempt import Work
from reqmgr.model.lumis import lumi_count
from reqmgr.model.problems import Problem, TooLarge
from reqmgr.model.spec import Spec, Task
from reqmgr.model.status import CANCELLED
from reqmgr.recovery.acdc import FAKE_FILE, Document, document_of, work_in
from reqmgr.recovery.ledger.family import Ledger
from reqmgr.recovery.ledger.members import Member
from reqmgr.recovery.work import Piece, WorkSet, splits_lumis
from reqmgr.schemas.structs import read_as
from reqmgr.service.core.context import Service
from reqmgr.service.ledger.acdc_documents import uploaded
from reqmgr.service.ledger.hand_out import chain_for, work_of
from reqmgr.service.ledger.loading import Family, family_of
from reqmgr.service.recovery import acdc

MOST_LUMIS = 1_000_000
LARGEST_DOCUMENT_MB = 32
MADE_HERE = ":attempts-"  # This is in the id of every document that nobody uploaded.

FileEntries = dict[str, dict[str, Any]]


class Listed(NamedTuple):
    """This is what views need of a document, which is itself made only when asked for."""

    id: str
    rev: str
    collection: str
    fileset: str
    files: int
    timestamp: float | None
    read: Callable[[], dict[str, Any] | None]


class _Fileset(NamedTuple):
    """This is the place in a collection where the failures of one task are listed."""

    collection: str
    spec: Spec  # The request that lost the work.
    task: Task


def list_uploaded(service: Service, collection: str | None) -> Iterator[Listed]:
    """Yield the uploaded documents of one collection, or of all."""
    return (_listed(service, content) for content in uploaded(service, collection))


def list_collection(service: Service, collection: str, as_input: bool) -> Iterator[Listed]:
    """Yield a collection's documents. With `as_input`, they are what the work queue reads for a resubmission."""
    is_a_request = service.find(collection) is not None
    owner = collection if is_a_request else parent_of_collection(collection)
    if owner is None or service.find(owner) is None:
        yield from list_uploaded(service, collection)
        return
    family = family_of(service, owner)
    readers = _readers_of(family, collection) if as_input or not is_a_request else {}
    for listed in list_uploaded(service, collection):
        if listed.fileset.rstrip("/").rpartition("/")[2] not in readers:
            yield listed
    if is_a_request:
        yield from _lost_without_documents(family.ledger, family.ledger.members[collection], readers)
    for reader in readers.values():
        yield from _given_work(service, family, reader)


def _readers_of(family: Family, collection: str) -> dict[str, Member]:
    """Return, by task, the resubmission whose work is listed in this collection."""
    readers = {}
    is_own_collection = collection not in family.requests
    for member in family.ledger.members.values():
        recovery = member.spec.recovery
        if recovery is None or recovery.collection != collection:
            continue
        if is_own_collection or (member.phase.is_active and member.spec.status not in CANCELLED):
            readers[member.spec.top.name] = member
    return readers


def _lost_without_documents(ledger: Ledger, member: Member, skipped: dict[str, Member]) -> Iterator[Listed]:
    for task in member.spec.tasks.values():
        if task.name in skipped or task.name not in ledger.chains:
            continue
        account = ledger.account_of(member.name, task.name)
        lost = WorkSet(pieces=tuple(ledger.chain_of(member.name, task.name).pieces_lost_by(account)))
        for piece in (lost - WorkSet(pieces=tuple(account.reports.in_acdc_documents.pieces))).pieces:
            yield _made_here(_Fileset(member.name, member.spec, task), piece, {})


def _given_work(service: Service, family: Family, resubmission: Member) -> Iterator[Listed]:
    """Yield the work that a resubmission was given, as ACDC documents.

    An uploaded document is passed on as it is if all its work was given. The rest is written out anew.
    """
    spec = resubmission.spec
    assert spec.recovery is not None
    chain = chain_for(family, spec)
    parent = family.requests[spec.recovery.parent].spec
    fileset = _Fileset(spec.recovery.collection, parent, parent.tasks[spec.top.name])
    work = WorkSet(pieces=tuple(work_of(service, family, spec)))
    given = work.coverage()
    passed_on: list[Piece] = []
    entries: FileEntries = {}
    for account in chain.accounts:
        task = account.reports.task
        for content in uploaded(service, account.member.name):
            document = read_as(content, Document)
            if document.task != task.name:
                continue
            for name, entry in content["files"].items():
                entries[FAKE_FILE if name.startswith(FAKE_FILE) else name] = entry
            works = list(work_in(document, task, family.ledger.numbering))
            pieces = [Piece.of(each, task) for each in works]
            is_in_place = (document.collection_name, document.fileset_name) == (fileset.collection, fileset.task.path)
            has_drifted = works != list(work_in(document, task, None))
            if is_in_place and not has_drifted and not any(given.remainder(piece) for piece in pieces):
                passed_on += pieces
                yield _listed(service, content)
    for piece in (work - WorkSet(pieces=tuple(passed_on))).pieces:
        yield _made_here(fileset, piece, entries)


def _listed(service: Service, content: dict[str, Any]) -> Listed:
    return Listed(
        id=content["_id"],
        rev=content["_rev"],
        collection=content["collection_name"],
        fileset=content["fileset_name"],
        files=len(content["files"]),
        timestamp=content.get("timestamp"),
        read=partial(acdc.document, service, content["_id"]),
    )


def _made_here(fileset: _Fileset, piece: Piece, entries: FileEntries) -> Listed:
    work = piece.work
    task = fileset.task
    if lumi_count(work.lumis) > MOST_LUMIS or _listed_bytes(work) > LARGEST_DOCUMENT_MB * 2**20:
        limits = f"{MOST_LUMIS} lumis, or {LARGEST_DOCUMENT_MB} MB"
        raise TooLarge(Problem(task.name, "too-large", f"a failed job is past an ACDC document's limit of {limits}"))
    digest = hashlib.sha256(msgspec.json.encode((task.name, work.files, work.lumis, work.first_event))).hexdigest()[:32]
    key = f"{fileset.collection}{MADE_HERE}{digest}"
    revision = f"1-{digest}"

    def write_out() -> dict[str, Any]:
        located = msgspec.structs.replace(work, locations=work.locations or piece.sites)
        content = document_of(located, fileset.spec, task, digest)
        files = {name: _with_uploaded_details(name, made, entries, task) for name, made in content["files"].items()}
        return {"_id": key, "_rev": revision, **content, "collection_name": fileset.collection, "files": files}

    return Listed(key, revision, fileset.collection, task.path, len(work.files) or 1, None, write_out)


def _listed_bytes(work: Work) -> int:
    """Return about how long a job's document is. It lists the job's lumis one by one, under each of its files."""
    under_each_file = 0
    for run, ranges in work.lumis.items():
        under_each_file += len(f'{{"run_number":{run},"lumis":[]}},')
        under_each_file += sum((last - first + 1) * len(f"{last},") for first, last in ranges)
    return len(work.files) * under_each_file


def _with_uploaded_details(name: str, made: dict[str, Any], entries: FileEntries, task: Task) -> dict[str, Any]:
    """Only an agent's own document knows a file's size, parents and checksums, and WMCore needs them."""
    if name.startswith(FAKE_FILE) and FAKE_FILE in entries:
        return made | {"locations": entries[FAKE_FILE].get("locations", made["locations"])}
    if name not in entries:
        return made
    of_this_piece = ("runs", "first_event", "events") if splits_lumis(task) else ("runs",)
    return made | entries[name] | {key: made[key] for key in of_this_piece}
