"""This module says what an ACDC collection lists, for WMCore's work queue and for operators' scripts.

A request's collection lists all that the request lost. But the queue must read exactly the work that a resubmission
was given. So while a resubmission may still run, the fileset that it reads lists its work and nothing else.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
import orjson

from reqmgr.model.acdc_collections import parent_of_collection
from reqmgr.model.attempt import Work
from reqmgr.model.links import task_name
from reqmgr.model.lumis import lumi_count
from reqmgr.model.problems import Problem, TooLarge
from reqmgr.model.spec import Spec, Task
from reqmgr.model.status import CANCELLED
from reqmgr.recovery import allowance
from reqmgr.recovery.acdc import FAKE_FILE, Document, document_of, work_in
from reqmgr.recovery.ledger.accounts import Account
from reqmgr.recovery.ledger.family import Ledger
from reqmgr.recovery.ledger.members import Member
from reqmgr.recovery.work import Coverage, Piece, WorkSet, kept, size_of_names, splits_lumis
from reqmgr.service.core.context import Service
from reqmgr.service.ledger.acdc_documents import decode, uploaded
from reqmgr.service.ledger.given import decode_piece, encode_piece
from reqmgr.service.ledger.hand_out import chain_for, work_of
from reqmgr.service.ledger.loading import Family, load_family

MOST_LUMIS = 1_000_000
LARGEST_DOCUMENT_MB = 32
MADE_HERE = ":attempts-"  # This is in the id of every document that nobody uploaded.

_ENTRY_BYTES = 150  # This is what a table takes for a short name or a digest.

FileEntries = dict[str, bytes]  # These are what agents have uploaded about files, as JSON, by file name.


class Fileset(NamedTuple):
    """This is the place in a collection where the failures of one task are listed."""

    collection: str
    spec: Spec  # The request that lost the work.
    task: Task
    entries: FileEntries


class MadeHere(NamedTuple):
    """This is all that is needed to write out a document that nobody uploaded."""

    fileset: Fileset
    piece: bytes | msgspec.Raw


class Listed(NamedTuple):
    """This is what views need of a document, which is itself read or made only when asked for."""

    id: str
    collection: str
    fileset: str
    files: int
    timestamp: float | None
    made_here: MadeHere | None = None


class _Outline(msgspec.Struct):
    collection_name: str
    fileset_name: str
    files: dict[str, msgspec.Raw]
    timestamp: float | None = None


_decode_outline = msgspec.json.Decoder(_Outline).decode


def revision_of(key: str) -> str:
    """Return a document's revision. No document ever changes, and each id ends in a digest of its content."""
    return f"1-{key[-32:]}"


def list_uploaded(service: Service, collection: str | None) -> Iterator[Listed]:
    """Yield the uploaded documents of one collection, or of all."""
    return (_listed(stored.key, _decode_outline(stored.body)) for stored in uploaded(service, collection))


def list_collection(service: Service, collection: str, as_input: bool) -> Iterator[Listed]:
    """Yield a collection's documents. With `as_input`, they are what the work queue reads for a resubmission."""
    is_a_request = service.find(collection) is not None
    owner_name = collection if is_a_request else parent_of_collection(collection)
    owner = service.find(owner_name) if owner_name else None
    if owner is None:
        yield from list_uploaded(service, collection)
        return
    family = load_family(service, owner.record.root)
    readers = _readers_of(family, collection) if as_input or not is_a_request else {}
    for listed in list_uploaded(service, collection):
        if task_name(listed.fileset) not in readers:
            yield listed
    if is_a_request:
        yield from _lost_without_documents(family.ledger, family.ledger.members[collection], readers)
    for reader in readers.values():
        yield from _given_work(service, family, reader)


def _readers_of(family: Family, collection: str) -> dict[str, Member]:
    """Return, by task, the resubmission whose work is listed in this collection."""
    readers = {}
    is_own_collection = collection not in family.ledger.members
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
        if _has_documents_for_all(account):
            continue
        fileset = Fileset(member.name, member.spec, task, {})
        documented = WorkSet(pieces=tuple(account.reports.in_acdc_documents.pieces)).coverage()
        for piece in ledger.chain_of(member.name, task.name).pieces_lost_by(account):
            for part in documented.remainder(piece):
                yield _made_here(fileset, part)


def _has_documents_for_all(account: Account) -> bool:
    """Return whether the lumis alone show that ACDC documents list all that a request lost in a task."""
    if account.reports.has_attempts or account.lost.pieces:
        return False
    return not account.lost.whole_lumis - account.reports.in_acdc_documents.lumis


def _given_work(service: Service, family: Family, resubmission: Member) -> Iterator[Listed]:
    """Yield the work that a resubmission was given, as ACDC documents.

    An uploaded document is passed on as it is if all its work was given. The rest is written out anew.
    """
    spec = resubmission.spec
    assert spec.recovery is not None
    chain = chain_for(family, spec)
    parent = family.ledger.members[spec.recovery.parent].spec
    fileset = Fileset(spec.recovery.collection, parent, parent.tasks[spec.top.name], {})
    if resubmission.given is None:
        given = _GivenWork(work_of(service, family, spec).__iter__)
    else:
        given = _GivenWork(chain.given[spec.name].each_piece)
    numbering = family.ledger.numbering
    for source in (account for account in chain.accounts if account.member.name == fileset.collection):
        task = source.reports.task
        for stored in uploaded(service, fileset.collection):
            document = decode(stored.body)
            if document.fileset_name != fileset.task.path:
                continue
            works = list(work_in(document, task, numbering))
            has_drifted = numbering is not None and works != list(work_in(document, task, None))
            if not has_drifted and given.pass_on([Piece.of(work, task) for work in works]):
                yield _listed(stored.key, document)
    has_uploads = any(fileset.task.name in account.member.documents for account in chain.accounts)
    files: set[str] = set()
    for piece in given.not_passed_on():
        if has_uploads:
            files.update(piece.listed_files or [FAKE_FILE])
            allowance.spend(size_of_names(piece.listed_files))
        yield _made_here(fileset, piece)
    if files:
        for account in chain.accounts:
            fileset.entries.update(_uploaded_entries(service, account, files))


class _GivenWork:
    """This is the work of a resubmission, and which of it uploaded documents have passed on.

    Nearly always a document lists whole pieces. So only their digests are kept, until one turns up that does not.
    """

    def __init__(self, read: Callable[[], Iterator[Piece]]) -> None:
        self._read = read
        self._is_passed_on: dict[bytes, bool] | None = None  # By the digest of each piece.
        self._coverage: Coverage | None = None
        self._parts_passed_on = Coverage()

    def pass_on(self, pieces: list[Piece]) -> bool:
        """Count a document's pieces as passed on if all of them were given, and return whether they were."""
        if self._is_passed_on is None:
            self._is_passed_on = dict.fromkeys(map(_digest_of, self._read()), False)
            allowance.spend(_ENTRY_BYTES * len(self._is_passed_on))
        by_digest = {_digest_of(piece): piece for piece in pieces}
        parts = [piece for digest, piece in by_digest.items() if digest not in self._is_passed_on]
        if not all(map(self._covers, parts)):
            return False
        for part in kept(parts):
            self._parts_passed_on.add(part)
        for digest in by_digest.keys() & self._is_passed_on.keys():
            self._is_passed_on[digest] = True
        return True

    def not_passed_on(self) -> Iterator[Piece]:
        """Yield the work that no document has passed on."""
        for piece in self._read():
            if not (self._is_passed_on and self._is_passed_on[_digest_of(piece)]):
                yield from self._parts_passed_on.remainder(piece)

    def _covers(self, piece: Piece) -> bool:
        if self._coverage is None:
            self._coverage = WorkSet(pieces=tuple(kept(self._read()))).coverage()
        return not self._coverage.remainder(piece)


def _digest_of(piece: Piece) -> bytes:
    return hashlib.sha256(msgspec.json.encode((piece.unit.name, piece.work))).digest()[:16]


def _uploaded_entries(service: Service, account: Account, files: set[str]) -> Iterator[tuple[str, bytes]]:
    """Yield what a request's documents of one task say of these files. All of a generator's go by one name."""
    for stored in uploaded(service, account.member.name):
        outline = _decode_outline(stored.body)
        if task_name(outline.fileset_name) != account.reports.task.name:
            continue
        for name, entry in outline.files.items():
            if name.startswith(FAKE_FILE):
                yield FAKE_FILE, bytes(entry)
            elif name in files:
                allowance.spend(_ENTRY_BYTES + len(name) + len(entry))
                yield name, bytes(entry)


def _listed(key: str, document: Document | _Outline) -> Listed:
    return Listed(key, document.collection_name, document.fileset_name, len(document.files), document.timestamp)


def _made_here(fileset: Fileset, piece: Piece) -> Listed:
    work = piece.work
    task = fileset.task
    if lumi_count(work.lumis) > MOST_LUMIS or _listed_bytes(work) > LARGEST_DOCUMENT_MB * 2**20:
        limits = f"{MOST_LUMIS} lumis, or {LARGEST_DOCUMENT_MB} MB"
        raise TooLarge(Problem(task.name, "too-large", f"a failed job is past an ACDC document's limit of {limits}"))
    digest = hashlib.sha256(msgspec.json.encode((task.name, work.files, work.lumis, work.first_event))).hexdigest()[:32]
    key = f"{fileset.collection}{MADE_HERE}{digest}"
    made_here = MadeHere(fileset, encode_piece(piece))
    return Listed(key, fileset.collection, task.path, len(work.files) or 1, None, made_here)


def write_out(key: str, made_here: MadeHere) -> dict[str, Any]:
    """Return the document with this id, which nobody uploaded."""
    collection, spec, task, entries = made_here.fileset
    job = decode_piece(made_here.piece)
    assert job.work is not None
    located = msgspec.structs.replace(job.work, locations=job.work.locations or job.sites)
    content = document_of(located, spec, task, fake_suffix=key.rpartition("-")[2])
    files = {name: _with_uploaded_details(name, made, entries, task) for name, made in content["files"].items()}
    return {"_id": key, "_rev": revision_of(key), **content, "collection_name": collection, "files": files}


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
        return made | {"locations": orjson.loads(entries[FAKE_FILE]).get("locations", made["locations"])}
    if name not in entries:
        return made
    of_this_piece = ("runs", "first_event", "events") if splits_lumis(task) else ("runs",)
    entry: dict[str, Any] = orjson.loads(entries[name])
    return made | entry | {key: made[key] for key in of_this_piece}
