"""This module keeps the record of the work that a resubmission was given.

It is a document beside the request, and never changes.
"""

from collections.abc import Sequence

import msgspec

from reqmgr.model.attempt import Work
from reqmgr.recovery import allowance
from reqmgr.recovery.ledger.members import ReportedJob
from reqmgr.recovery.packed import Packed, Part
from reqmgr.recovery.work import Piece, Unit
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft

KIND = "given-work"
# An empty document of this kind says that an operator has asked for work that may be in a dataset already.
FORCED_KIND = "given-unknown-work"
LARGEST_MB = 24  # This is for all that one write hands out. All other writes wait while it is stored.
# A piece takes this much more memory as a row of an ACDC view. What is handed out has to fit there too.
_MORE_AS_A_ROW_BYTES = 190


class _GivenPiece(msgspec.Struct, omit_defaults=True):
    work: Work
    sites: tuple[str, ...] = ()


class _GivenWork(msgspec.Struct, omit_defaults=True):
    pieces: list[msgspec.Raw]  # These come after those of the parts.
    parts: list[Part] = []


_decode_piece = msgspec.json.Decoder(_GivenPiece).decode


def encode_piece(piece: Piece) -> bytes:
    """Return a piece as JSON."""
    return msgspec.json.encode(_GivenPiece(piece.work, piece.sites))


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
    return Packed(decode_piece, work.parts, [piece.copy() for piece in work.pieces])


def record_given(draft: Draft, name: str, pieces: Sequence[Piece]) -> None:
    """Record a resubmission's work with the draft's commit."""
    # From now on the ledger compares files with those that were lost, so it holds both.
    compared = (piece for piece in pieces if piece.unit is not Unit.LUMIS)
    allowance.spend(
        _MORE_AS_A_ROW_BYTES * len(pieces) + sum(piece.size_bytes + piece.covered_bytes for piece in compared)
    )
    room_bytes = LARGEST_MB * 2**20 - sum(len(edit.body or b"") for edit in draft.edits)
    packed = Packed(decode_piece)
    size_bytes = 0
    for piece in pieces:
        size_bytes += packed.append(encode_piece(piece))
        if size_bytes * 4 // 3 > room_bytes:  # JSON has the parts in base 64.
            message = (
                f"the work that this write hands out is past the limit of {LARGEST_MB} MB, compressed; recover fewer "
                "tasks at once, or list the failed jobs with GET jobs/NAME and run their work in new requests"
            )
            raise allowance.FamilyTooLarge(message)
    draft.put(KIND, name, msgspec.json.encode(_GivenWork(packed.last_items, packed.parts)))
