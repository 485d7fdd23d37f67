"""This module counts a family's ledger: how much of each dataset is done, and what state the family is in."""

from dataclasses import dataclass
from enum import StrEnum

from reqmgr.model.lumis import LumiSet
from reqmgr.model.spec import WORKERS
from reqmgr.model.status import AWAITING_ASSIGNMENT, LIVE, WITH_AGENT
from reqmgr.recovery.ledger.family import DatasetLumis, Ledger
from reqmgr.recovery.ledger.members import Member
from reqmgr.recovery.numbering import Numbering
from reqmgr.recovery.work import WorkSet

RULES = 3  # Raise it when the ledger's answers change, so that saved answers are thrown away.


class State(StrEnum):
    """This says how a family stands as a whole."""

    WAITING = "waiting"
    RUNNING = "running"
    COMPLETE = "complete"
    INCOMPLETE = "incomplete"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class DatasetProgress:
    """These are the counts of one dataset.

    Where `expected` is None, they cover only the lumis that some record names.
    """

    dataset: str
    unit: str
    expected: int | None
    done: int
    running: int
    missing: int
    duplicated: int
    measured: bool

    @property
    def fraction(self) -> float | None:
        """Return the share that is done, or None if the total is not known."""
        if self.expected is None:
            return None
        return self.done / self.expected if self.expected else 1.0


@dataclass(frozen=True, slots=True)
class Progress:
    """This says how far a family has come."""

    request: str  # The original.
    state: State
    measured: bool
    core_hours: float
    wasted_core_hours: float
    eta: float | None  # In seconds since the epoch.
    datasets: tuple[DatasetProgress, ...]
    too_large: str | None = None  # This says why nothing could be counted, if the family is past the limit.

    @property
    def fraction(self) -> float | None:
        """Return the share that is done of the least complete dataset, or None if that is not known."""
        if self.too_large:
            return None
        if self.state is State.COMPLETE:
            return 1.0
        if self.state in (State.WAITING, State.RUNNING) and not any(each.done for each in self.datasets):
            return 0.0
        return min((each.fraction for each in self.datasets if each.fraction is not None), default=None)


def progress_before_any_report(request: str, status: str) -> Progress:
    """Return the progress, without its datasets, of an original that has no report, no resubmission and no end yet."""
    state = State.WAITING if _is_waiting(status) else State.RUNNING
    return Progress(request, state, measured=False, core_hours=0, wasted_core_hours=0, eta=None, datasets=())


def _is_waiting(status: str) -> bool:
    return status in AWAITING_ASSIGNMENT or (status in LIVE and status not in WITH_AGENT)


def progress_of(ledger: Ledger) -> Progress:
    """Count the ledger."""
    datasets = tuple(_count(ledger, lumis) for lumis in ledger.datasets())
    members = ledger.members.values()
    accounts = (account for chain in ledger.all_chains() for account in chain.accounts)
    if datasets:
        measured = all(dataset.measured for dataset in datasets)
    else:
        measured = all(account.is_measured for account in accounts)
    return Progress(
        request=ledger.original.name,
        state=_state_of(ledger, datasets),
        measured=measured,
        core_hours=round(sum(member.core_hours for member in members), 3),
        wasted_core_hours=round(sum(member.wasted_core_hours for member in members), 3),
        eta=_estimate_finish(ledger),
        datasets=datasets,
    )


def count_unnamed(ledger: Ledger, unnamed: LumiSet) -> int | None:
    """Return how many lumis of the input dataset lie in an endless set, or None if the input's total is not known."""
    total = ledger.original.input_lumis
    if total is None:
        return None
    return max(0, total - (LumiSet.everything() - unnamed).count())


def _count(ledger: Ledger, lumis: DatasetLumis) -> DatasetProgress:
    if ledger.numbering:
        return _count_events(ledger, ledger.numbering, lumis)

    def size(of: LumiSet) -> int:
        if of.is_endless:
            return count_unnamed(ledger, of) or 0
        return of.count()

    missing = LumiSet.everything() - lumis.done - lumis.running
    done = size(lumis.done)
    running = size(lumis.running)
    missing_count = max(size(missing), lumis.known_missing.count())
    # Jobs may name more lumis than the reported total. Then the jobs are believed.
    expected = None if ledger.original.input_lumis is None else done + running + missing_count
    duplicated = size(lumis.duplicated)
    return DatasetProgress(
        lumis.dataset, "lumis", expected, done, running, missing_count, duplicated, lumis.is_measured
    )


def _count_events(ledger: Ledger, numbering: Numbering, lumis: DatasetLumis) -> DatasetProgress:
    """Return the progress of a generator's dataset, in events.

    A generator makes more events than were asked for if a filter drops some, so the counts are scaled back.
    """
    expected: int = ledger.original.spec.top.settings["RequestNumEvents"].value

    def size(of: LumiSet) -> int:
        return numbering.count_events(of) * expected // numbering.total_events

    done = size(lumis.done)
    running = size(lumis.done | lumis.running) - done if lumis.running else 0
    missing = expected - done - running
    duplicated = size(lumis.duplicated)
    return DatasetProgress(lumis.dataset, "events", expected, done, running, missing, duplicated, lumis.is_measured)


def _state_of(ledger: Ledger, datasets: tuple[DatasetProgress, ...]) -> State:
    original = ledger.original
    active = [member for member in ledger.members.values() if member.phase.is_active]
    if _is_waiting(original.spec.status) and not original.attempts and all(member is original for member in active):
        return State.WAITING
    if active or not original.phase.has_ended:
        return State.RUNNING
    chains = ledger.all_chains()
    if any(chain.unknown or chain.untraceable for chain in chains):
        return State.UNKNOWN
    lacks_work = any(chain.missing - WorkSet(chain.survived_removal) for chain in chains)
    if lacks_work or any(dataset.missing for dataset in datasets):
        return State.INCOMPLETE
    if not chains[0].delivered:
        return State.INCOMPLETE
    unnamed = [count_unnamed(ledger, chain.unnamed) for chain in chains if chain.unnamed]
    if any(unnamed):
        return State.INCOMPLETE
    return State.UNKNOWN if None in unnamed else State.COMPLETE


def _estimate_finish(ledger: Ledger) -> float | None:
    """Assume that each running request goes on at the pace that it has had since its work was cut."""
    finishes = []
    for member in ledger.members.values():
        if not member.phase.is_active:
            continue
        share = _share_run(ledger, member)
        if not share or member.cut_at is None or member.last_report_at is None:
            return None
        finishes.append(member.cut_at + (member.last_report_at - member.cut_at) / share)
    return max(finishes, default=None)


def _share_run(ledger: Ledger, member: Member) -> float | None:
    """Return the share of a request's input that its jobs have finished with, as a mean over its workers."""
    top = member.spec.top
    if member.spec.recovery:
        total: int | None = ledger.chain_of(member.name, top.name).given[member.name].lumis.count()
    elif ledger.numbering:
        total = ledger.numbering.lumis.count()
    else:
        total = member.input_lumis
    if not total:
        return None
    tasks = [task for task in member.spec.tasks.values() if task.type in WORKERS or task is top]
    finished = 0
    for task in tasks:
        account = ledger.account_of(member.name, task.name)
        finished += (account.reports.succeeded.lumis | account.reports.failed.lumis | account.stopped).count()
    return min(1.0, finished / (total * len(tasks)))
