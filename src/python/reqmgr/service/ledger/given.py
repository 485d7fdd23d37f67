"""This module keeps the record of the work that a resubmission was given.

It is a document beside the request, and never changes. A long list is in parts, which that document names.
"""

from collections.abc import Sequence

import msgspec

from reqmgr.model.attempt import Work
from reqmgr.model.problems import Problem, Unavailable
from reqmgr.recovery import allowance
from reqmgr.recovery.ledger.members import ReportedJob
from reqmgr.recovery.packed import Packed, Part
from reqmgr.recovery.work import Piece, Unit
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft

KIND = "given-work"
# An empty document of this kind says that an operator has asked for work that may be in a dataset already.
FORCED_KIND = "given-unknown-work"
PART_KIND = "given-work-part"
_MOST_BYTES_IN_PLACE = 2**14
# A piece takes about this much more memory as a row of the ACDC view from which a work queue reads it.
_MORE_AS_A_ROW_BYTES = 400


class _GivenPiece(msgspec.Struct, omit_defaults=True):
    work: Work
    sites: tuple[str, ...] = ()


class _GivenWork(msgspec.Struct, omit_defaults=True):
    pieces: list[msgspec.Raw]  # These come after those of the parts.
    parts: list[str] = []  # These are the keys of their documents.


class _GivenPart(msgspec.Struct):
    pieces: int
    compressed: bytes


_decode_piece = msgspec.json.Decoder(_GivenPiece).decode


def encode_piece(piece: Piece) -> bytes:
    """Return a piece as JSON."""
    encoded = msgspec.json.encode(_GivenPiece(piece.work, piece.sites))
    return memoryview(encoded).tobytes()  # The encoder's own buffer may be half as long again.


def decode_piece(encoded: bytes | msgspec.Raw) -> ReportedJob:
    """Return the work and the sites of a piece that was encoded."""
    piece = _decode_piece(encoded)
    return ReportedJob(piece.work, sites=piece.sites)


def read_given(service: Service, name: str) -> Packed[ReportedJob] | None:
    """Return the work that a resubmission was given, or None if that has not been recorded."""
    stored = service.store.document(KIND, name)
    if stored is None:
        return None
    allowance.spend(len(stored.body))
    work = msgspec.json.decode(stored.body, type=_GivenWork)
    parts = []
    for document in service.store.documents_with_keys(PART_KIND, work.parts) if work.parts else ():
        allowance.spend(len(document.body))
        part = msgspec.json.decode(document.body, type=_GivenPart)
        parts.append(Part(part.pieces, part.compressed))
    if len(parts) < len(work.parts):
        raise Unavailable(Problem("", "store-failed", f"the store has lost a part of the work of {name}"))
    return Packed(decode_piece, parts, work.pieces)


def record_given(draft: Draft, name: str, pieces: Sequence[Piece]) -> None:
    """Record a resubmission's work with the draft's commit."""
    # From now on the ledger compares files with those that were lost, so it holds both.
    compared = (piece for piece in pieces if piece.unit is not Unit.LUMIS)
    allowance.spend(
        _MORE_AS_A_ROW_BYTES * len(pieces) + sum(piece.size_bytes + piece.covered_bytes for piece in compared)
    )
    packed = Packed(decode_piece)
    for piece in pieces:
        packed.append(encode_piece(piece))
    packed.pack_if_over(_MOST_BYTES_IN_PLACE)
    keys = []
    while packed.parts:
        body = msgspec.json.encode(_GivenPart(*packed.parts.pop(0)))
        allowance.spend(len(body))
        keys.append(draft.put_ahead(PART_KIND, body))
    draft.put(KIND, name, msgspec.json.encode(_GivenWork(packed.last_items, keys)))
