"""This module keeps the record of the work that a resubmission was given.

It is a document beside the request, and never changes.
"""

from collections.abc import Iterable

import msgspec

from reqmgr.model.attempt import Work
from reqmgr.recovery.ledger.members import ReportedJob
from reqmgr.recovery.work import Piece
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft

KIND = "given-work"
# An empty document of this kind says that an operator has asked for work that may be in a dataset already.
FORCED_KIND = "given-unknown-work"


class _GivenPiece(msgspec.Struct, omit_defaults=True):
    work: Work
    sites: tuple[str, ...] = ()


def read_given(service: Service, name: str) -> list[ReportedJob] | None:
    """Return the work that a resubmission was given, or None if that has not been recorded."""
    stored = service.store.document(KIND, name)
    if stored is None:
        return None
    pieces = msgspec.json.decode(stored.body, type=dict[str, list[_GivenPiece]])["pieces"]
    return [ReportedJob(piece.work, sites=piece.sites) for piece in pieces]


def record_given(draft: Draft, name: str, pieces: Iterable[Piece]) -> None:
    """Record a resubmission's work with the draft's commit."""
    body = {"pieces": [_GivenPiece(piece.work, piece.sites) for piece in pieces]}
    draft.put(KIND, name, msgspec.json.encode(body))
