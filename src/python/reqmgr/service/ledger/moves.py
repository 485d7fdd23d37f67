"""This module asks the ledger before a request is assigned or closed out, or has its outputs removed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import orjson

from reqmgr.model.auxiliary import CAMPAIGNS
from reqmgr.model.problems import Clash, Problem
from reqmgr.model.status import ACCEPTS_OUTPUT, CANCELLED
from reqmgr.recovery.allowance import FamilyTooLarge
from reqmgr.recovery.ledger.members import Phase
from reqmgr.recovery.ledger.progress import DatasetProgress, State
from reqmgr.schemas.campaign import read_fraction
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.digests import DIGEST_TOOK_S
from reqmgr.service.core.holders import Holder, holder_of
from reqmgr.service.core.ownership import held_by_family, next_free_version, shares_datasets
from reqmgr.service.ledger.loading import Family, has_ended, outputs_were_removed, read_family, still_holds
from reqmgr.service.ledger.standing import digest_of
from reqmgr.store.interface import Query


@dataclass
class Clearance:
    """A move is allowed, with these warnings, for as long as these conditions hold."""

    warnings: list[Problem] = field(default_factory=list)
    conditions: list[Callable[[], bool]] = field(default_factory=list)


def clear_move(service: Service, moved: Request, accepts_incomplete: bool) -> Clearance:
    """Return the clearance for a request's move to its new status, or raise `Clash` if the ledger forbids it."""
    if moved.spec.status == "assigned":
        return _clear_assignment(service, moved)
    if moved.spec.status in ACCEPTS_OUTPUT:
        return _clear_close_out(service, moved, accepts_incomplete)
    return Clearance()


def check_outputs_can_be_removed(request: Request) -> None:
    """Refuse the word that a request's files were invalidated while it can still write more."""
    if not has_ended(request.record):
        message = f"{request.record.name} is {request.spec.status}, and may still write files; wait until it has ended"
        raise Clash(Problem("OutputsRemoved", "not-ended", message))


def fraction_to_pass(service: Service, original: Request, dataset: str) -> float:
    """Return the share of a dataset that must be done before close-out: its campaign's `fractionpass`, or 1.

    As in operators' campaigns, that is one number, or a number for each data tier with `all` for the others.
    """
    stored = service.store.document(CAMPAIGNS, original.spec.value("Campaign"))
    campaign = orjson.loads(stored.body) if stored else None
    value = campaign.get("fractionpass") if isinstance(campaign, dict) else None
    if isinstance(value, dict):
        value = value.get(dataset.rpartition("/")[2], value.get("all"))
    fraction = read_fraction(value)
    return 1.0 if fraction is None else fraction


def _clear_close_out(service: Service, moved: Request, accepts_incomplete: bool) -> Clearance:
    root = moved.record.root
    if service.store.revision(root) is None:
        return Clearance()  # It is planned and not yet stored, so nothing can have been reported of it.
    digest = digest_of(service, root)
    DIGEST_TOOK_S.set(digest.took_s)
    original = service.load(root)
    refusals = []
    warnings = []
    for name in sorted(digest.active)[:10]:
        message = f"{name} is {service.load(name).spec.status}, and has not ended"
        refusals.append(Problem("RequestStatus", "not-ended", message))
    for dataset in digest.progress.datasets:
        needed = fraction_to_pass(service, original, dataset.dataset)
        if not _falls_short(dataset, needed):
            continue
        if dataset.measured:
            refusals.append(Problem("RequestStatus", "incomplete", _describe_shortfall(dataset, needed)))
        else:
            message = f"{_describe_shortfall(dataset, needed)}, as far as can be inferred"
            warnings.append(Problem("RequestStatus", "incomplete", message))
    if why := digest.progress.too_large:
        uncounted = Problem("RequestStatus", "unknown", f"nothing shows whether the output is complete: {why}")
        if not accepts_incomplete:
            raise Clash(*refusals, uncounted)
        warnings.append(uncounted)
    if refusals and not accepts_incomplete:
        way_out = "recover the family and let it end, or give a reason to accept it as it is (AcceptIncomplete)"
        *others, last = refusals
        raise Clash(*others, Problem(last.field, last.code, f"{last.message}; {way_out}"))
    if digest.progress.state is State.UNKNOWN and not (refusals or warnings):
        warnings.append(Problem("RequestStatus", "unknown", f"nothing shows whether the output of {root} is complete"))
    for dataset in digest.progress.datasets:
        if dataset.duplicated:
            message = f"{dataset.duplicated} {dataset.unit} are in {dataset.dataset} twice"
            warnings.append(Problem("RequestStatus", "duplicated", message))
    return Clearance([*refusals, *warnings], [partial(still_holds, service, root, digest.stamps, digest.active)])


def _falls_short(dataset: DatasetProgress, needed: float) -> bool:
    known = dataset.done + dataset.running + dataset.missing
    if known == 0:
        return dataset.measured and needed > 0  # Nothing at all has been merged.
    return dataset.done / known < needed


def _describe_shortfall(dataset: DatasetProgress, needed: float) -> str:
    if dataset.expected is None:
        return f"{dataset.dataset} has {dataset.done} {dataset.unit}, and lacks at least {dataset.missing}"
    has = f"{dataset.dataset} has {dataset.done} of {dataset.expected} {dataset.unit}"
    return has if needed == 1 else f"{has}, which is under the {100 * needed:g}% that its campaign asks for"


def _clear_assignment(service: Service, assigned: Request) -> Clearance:
    """Check an assignment against the other families that name the same datasets.

    A cancelled request has let go of its datasets, but not of those that it has written to.
    """
    datasets = assigned.spec.output_datasets
    if not datasets or shares_datasets(assigned.spec):
        return Clearance()
    named_by = service.store.summaries(service.store.find(Query({"outputdataset": datasets})))
    if all(summary.root == assigned.record.root for summary in named_by):
        return Clearance()
    query = Query({"outputdataset": datasets, "status": sorted(CANCELLED)})
    cancelled = service.store.find(query)
    clearance = Clearance(conditions=[lambda: service.store.find(query) == cancelled])
    summaries = service.store.summaries(cancelled)
    for root in {summary.root for summary in summaries} - {assigned.record.root}:
        try:
            clearance.conditions.append(_clear_of_family(service, root, assigned))
        except FamilyTooLarge:
            # Nothing shows which datasets its requests have written to, so each keeps all that it names.
            for name in (summary.name for summary in summaries if summary.root == root):
                other = service.load(name)
                wanted = _datasets_wanted(service, assigned).intersection(other.spec.output_datasets)
                if wanted and not outputs_were_removed(other.record):
                    raise Clash(*(_dataset_taken(service, each, other, assigned) for each in sorted(wanted))) from None
    return clearance


def _clear_of_family(service: Service, root: str, assigned: Request) -> Callable[[], bool]:
    """Refuse an assignment if a family keeps one of its datasets. Return the condition on which it does not."""
    with read_family(service, root) as family:
        if problems := list(_kept_datasets(service, family, assigned)):
            raise Clash(*problems)
        return partial(still_holds, service, root, family.stamps, frozenset())


def _datasets_wanted(service: Service, assigned: Request) -> set[str]:
    wanted = set(assigned.spec.output_datasets)
    if assigned.spec.recovery:
        # An extension shares its datasets with another family, whose resubmissions must still be able to run.
        wanted -= held_by_family(service.store, assigned.record.root, sorted(wanted))
    return wanted


def _kept_datasets(service: Service, family: Family, assigned: Request) -> Iterator[Problem]:
    wanted = _datasets_wanted(service, assigned)
    for name, member in family.ledger.members.items():
        if member.spec.status not in CANCELLED:
            continue
        request = service.load(name)
        was_given_to_nobody = holder_of(service, request.record) is Holder.NOBODY
        if was_given_to_nobody and member.phase is not Phase.FINISHED and not (member.attempts or member.documents):
            continue
        for dataset in sorted(wanted.intersection(family.ledger.datasets_written_by(member))):
            wanted.remove(dataset)
            yield _dataset_taken(service, dataset, request, assigned)


def _dataset_taken(service: Service, dataset: str, owner: Request, assigned: Request) -> Problem:
    name = owner.record.name
    way_out = f"invalidate its files and record that with OutputsRemoved on {name}"
    if not assigned.spec.recovery:
        way_out += f", or take the next free ProcessingVersion, {next_free_version(service.store, assigned.spec)}"
    message = f"{dataset} belongs to {name}, which is {owner.spec.status} but may have files in it; {way_out}"
    return Problem("ProcessingVersion", "dataset-taken", message)
