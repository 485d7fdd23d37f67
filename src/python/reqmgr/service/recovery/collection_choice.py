"""This module decides from which ACDC collection a resubmission reads its work. No two may read the same one."""

from reqmgr.model.acdc_collections import collections_held
from reqmgr.model.status import CANCELLED
from reqmgr.recovery.ledger.chains import AcdcChain
from reqmgr.recovery.ledger.members import Member, Phase


def can_use_collection_of(parent: Member, chain: AcdcChain) -> bool:
    """Return whether the parent's collection is free, lists just the chain's missing work, and always will."""
    if parent.name in _collections_taken_in(chain) or parent.phase.is_active or chain.unknown:
        return False
    some_was_handed_out = any(member.assigned_at is not None for member in chain.resubmissions)
    return not some_was_handed_out or _lost_just_what_is_missing(chain, parent)


def unassigned_resubmission(chain: AcdcChain) -> Member | None:
    """Return a resubmission that would get the chain's missing work if it were assigned."""
    taken = _collections_taken_in(chain)
    for member in chain.resubmissions:
        if member.phase is Phase.UNASSIGNED and _collections_of(member)[0] not in taken:
            return member
    return None


def _collections_taken_in(chain: AcdcChain) -> set[str]:
    """Return the collections on which no further resubmission can be assigned."""
    taken = set()
    for member in chain.resubmissions:
        if member.phase is not Phase.UNASSIGNED and member.spec.status not in CANCELLED:
            taken.update(_collections_of(member))
    return taken


def _collections_of(resubmission: Member) -> list[str]:
    recovery = resubmission.spec.recovery
    assert recovery is not None
    return collections_held(recovery.collection, recovery.parent)


def _lost_just_what_is_missing(chain: AcdcChain, member: Member) -> bool:
    """Return whether this request is the chain's latest, and has lost exactly what the chain is missing."""
    assigned = [account for account in chain.accounts if account.member.assigned_at is not None]
    latest = assigned[-1]
    return latest.member is member and not (latest.lost - chain.missing or chain.missing - latest.lost)
