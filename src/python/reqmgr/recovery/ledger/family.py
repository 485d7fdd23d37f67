"""This module makes the ledger of one family, by following its ACDC chains down the tree of tasks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from reqmgr.model.lumis import LumiSet, Overlay
from reqmgr.model.spec import HOUSEKEEPING, WORKERS, Spec, Task, TaskType
from reqmgr.recovery import allowance
from reqmgr.recovery.ledger.accounts import Account, Circumstances
from reqmgr.recovery.ledger.chains import AcdcChain, Resubmission
from reqmgr.recovery.ledger.members import Member, Phase, ReportedJobs
from reqmgr.recovery.ledger.reports import TaskReports
from reqmgr.recovery.ledger.unrecorded import work_out_given
from reqmgr.recovery.numbering import Numbering
from reqmgr.recovery.work import WorkSet

_FEWEST_RANGES_COUNTED = 20  # Smaller sets are part of what each task takes.


@dataclass(frozen=True)
class LumisAfterTask:
    """This says what has happened to the family's lumis on their way from the first task to the end of one task."""

    missing: LumiSet = field(default_factory=LumiSet)
    running: LumiSet = field(default_factory=LumiSet)
    unfinished: LumiSet = field(default_factory=LumiSet)  # Some part of each is missing, running or unknown.
    filtered: LumiSet = field(default_factory=LumiSet)
    run_again_after_removal: LumiSet = field(default_factory=LumiSet)
    run_twice: LumiSet = field(default_factory=LumiSet)
    run_twice_by_one_request: LumiSet = field(default_factory=LumiSet)
    is_measured: bool = True

    @property
    def lumi_sets(self) -> list[LumiSet]:
        """Return the sets of lumis that this keeps in memory."""
        return [value for value in vars(self).values() if isinstance(value, LumiSet)]

    def through(self, chains: Sequence[AcdcChain]) -> "LumisAfterTask":
        """Return where the lumis stand after one more task, given all its chains."""
        accounts = [account for chain in chains for account in chain.accounts]
        run_again = (chain.survived_removal & chain.delivered.lumis for chain in chains)
        twice_by_one = (chain.run_twice_by_one_request for chain in chains)
        return LumisAfterTask(
            missing=LumiSet.union([self.missing, *(chain.missing.lumis for chain in chains)]),
            running=LumiSet.union([self.running, *map(_running_in, chains)]),
            unfinished=LumiSet.union([self.unfinished, *map(_unfinished_in, chains)]),
            filtered=LumiSet.union([self.filtered, *(account.filtered for account in accounts)]),
            run_again_after_removal=LumiSet.union([self.run_again_after_removal, *run_again]),
            run_twice=LumiSet.union([self.run_twice, *(chain.run_twice for chain in chains)]),
            run_twice_by_one_request=LumiSet.union([self.run_twice_by_one_request, *twice_by_one]),
            is_measured=self.is_measured and all(account.is_measured for account in accounts),
        )


@dataclass(frozen=True)
class DatasetLumis:
    """This says where the family's lumis stand for one output dataset.

    Whatever is neither done nor running is missing.
    """

    dataset: str
    done: LumiSet
    running: LumiSet
    known_missing: LumiSet  # The missing lumis that can be named.
    duplicated: LumiSet
    is_measured: bool


class Ledger:
    """A ledger says where every piece of a family's input stands."""

    def __init__(self, members: Sequence[Member]) -> None:
        """Take the original request and its resubmissions, by generation."""
        self.members = {member.name: member for member in members}
        self.original = members[0]
        self.numbering = Numbering.of(self.original.spec.top)
        self.chains: dict[str, list[AcdcChain]] = {}  # By task, with each task after its parent.
        self._reports: dict[tuple[str, str], TaskReports] = {}  # These four are by request and task.
        self._accounts: dict[tuple[str, str], Account] = {}
        self._chain_of: dict[tuple[str, str], AcdcChain] = {}
        self._later_lumis: dict[tuple[str, str], LumiSet] = {}
        self._reporters: defaultdict[str, set[str | None]] = defaultdict(set)  # The agents with attempts of each task.
        self._lumis_after: dict[str | None, LumisAfterTask] = {None: LumisAfterTask()}
        self._counted_sets: dict[int, LumiSet] = {}  # By id. These have been counted against the allowance.
        by_task: defaultdict[str, list[TaskReports]] = defaultdict(list)
        for member in members:
            for name in member.attempts:
                self._reporters[name].add(member.agent)
            for task in member.spec.tasks.values():
                if task.type not in HOUSEKEEPING:
                    reports = self._reports[member.name, task.name] = TaskReports(member, task, self.numbering)
                    by_task[task.name].append(reports)
        for name, all_reports in by_task.items():
            self.chains[name] = [self._build_chain(group) for group in self._group_by_input(all_reports)]
        for name, chains in self.chains.items():
            for chain in chains:
                chain.readers_of_removed = list(self._find_readers_of_removed(chain))
            above = self._lumis_after[chains[0].task.parent]
            _drop_spare_copies(chains, above.run_twice)
            self._lumis_after[name] = above.through(chains)
            self._count(self._lumis_after[name].lumi_sets)

    def all_chains(self) -> list[AcdcChain]:
        """Return every chain, in the order of the tasks."""
        return [chain for chains in self.chains.values() for chain in chains]

    def chain_of(self, request: str, task: str) -> AcdcChain:
        """Return the chain that this request's task belongs to."""
        return self._chain_of[request, task]

    def account_of(self, request: str, task: str) -> Account:
        """Return the account of this request's task."""
        return self._accounts[request, task]

    def source_of(self, resubmission: Spec) -> str:
        """Return the name of the request whose failures a resubmission runs. Nearly always that is its parent."""
        recovery = resubmission.recovery
        assert recovery is not None
        named = self.members.get(recovery.collection)
        if named and resubmission.top.name in named.spec.tasks:
            named_depth = named.spec.recovery.depth if named.spec.recovery else 0
            if named_depth < recovery.depth:
                return named.name
        return recovery.parent

    def datasets(self) -> Iterator[DatasetLumis]:
        """Yield where the lumis stand for each output dataset. Each may take much memory, so they come one by one."""
        tasks = self.original.spec.tasks.values()
        return (self._dataset_of(task) for task in tasks if task.type is TaskType.MERGE)

    def datasets_written_by(self, member: Member) -> list[str]:
        """Return the datasets that hold files of this request, or may do so for all that is known."""
        written = []
        for task in member.spec.tasks.values():
            if task.type is TaskType.MERGE and _may_have_written(self._accounts[member.name, task.name]):
                written.append(task.outputs[0].dataset)
        return written

    def _count(self, sets: Iterable[LumiSet]) -> None:
        """Count sets against the allowance. Each task may have its own copy of all the gaps that are above it."""
        for lumis in sets:
            ranges = lumis.count_ranges()
            if ranges >= _FEWEST_RANGES_COUNTED and id(lumis) not in self._counted_sets:
                self._counted_sets[id(lumis)] = lumis
                allowance.spend(2 * allowance.EDGE_IN_A_SET_BYTES * ranges)

    def _find_readers_of_removed(self, chain: AcdcChain) -> Iterator[Account]:
        """Yield what still stands of the resubmissions that descend from a removed request's later tasks."""
        waiting = [each.member for each in chain.accounts if each.member.outputs_removed and each.parent is None]
        while waiting:
            member = waiting.pop()
            for task in member.spec.tasks.values():
                if task.parent is None or task.type in HOUSEKEEPING:
                    continue
                for reader in self._chain_of[member.name, task.name].accounts[1:]:
                    waiting.append(reader.member)
                    if not reader.member.outputs_removed:
                        yield reader

    def _group_by_input(self, all_reports: list[TaskReports]) -> list[list[TaskReports]]:
        """Group the reports of one task by the input that they read. Each group makes one chain.

        A resubmission's first task reads what its source read. Its later tasks read files of its own making.
        """
        groups: list[list[TaskReports]] = []
        group_of: dict[str, list[TaskReports]] = {}
        for reports in all_reports:
            member = reports.member
            if member.spec.recovery and reports.task.parent is None:
                group = group_of[self.source_of(member.spec)]
            else:
                group = []
                groups.append(group)
            group.append(reports)
            group_of[member.name] = group
        return groups

    def _build_chain(self, group: list[TaskReports]) -> AcdcChain:
        first = group[0]
        parent = self._accounts[first.member.name, first.task.parent] if first.task.parent else None
        resubmissions: list[Resubmission] = []
        for reports in sorted(group[1:], key=lambda each: each.member.assigned_at or float("inf")):
            member = reports.member
            if member.given is not None or member.assigned_at is None:
                resubmissions.append(Resubmission(reports, reports.group(ReportedJobs.of(member.given or ()))))
            else:
                earlier = AcdcChain.of(first, parent, resubmissions, self._circumstances_of)
                resubmissions.append(work_out_given(reports, self.source_of(member.spec), earlier))
        chain = AcdcChain.of(first, parent, resubmissions, self._circumstances_of)
        self._count(chain.lumi_sets)
        for account in chain.accounts:
            self._accounts[account.member.name, first.task.name] = account
            self._chain_of[account.member.name, first.task.name] = chain
        return chain

    def _circumstances_of(self, reports: TaskReports) -> Circumstances:
        return Circumstances(self._would_be_reported(reports), partial(self._lumis_in_later_tasks, reports))

    def _would_be_reported(self, reports: TaskReports) -> bool:
        member = reports.member
        reporters = self._reporters[reports.task.name]
        if member.agent is None:
            return False
        if member.reports_every_task or member.agent in reporters:
            return True
        # A lease obliges an agent to report something. But one that leaves merges out has nothing to say of a merge.
        is_silent = not (member.attempts or member.documents)
        return is_silent and (reports.task.type in WORKERS or bool(reporters))

    def _lumis_in_later_tasks(self, reports: TaskReports) -> LumiSet:
        key = (reports.member.name, reports.task.name)
        if key not in self._later_lumis:
            found: list[LumiSet] = []
            for name in reports.task.children:
                if later := self._reports.get((reports.member.name, name)):
                    found += (later.overlay.lumis, self._lumis_in_later_tasks(later))
            self._later_lumis[key] = LumiSet.union(found)
            self._count([self._later_lumis[key]])
        return self._later_lumis[key]

    def _dataset_of(self, merge: Task) -> DatasetLumis:
        lumis = self._lumis_after[merge.name]
        accounts = [account for chain in self.chains[merge.name] for account in chain.accounts]
        merged = Overlay.of(account.delivered.lumis for account in accounts)
        # A lumi is not done while any part of it is still on its way.
        done = (merged.lumis | lumis.filtered) - lumis.unfinished
        merged_twice = LumiSet.union([merged.repeated, *(each.reports.succeeded.overlay.repeated for each in accounts)])
        duplicated = merged_twice & (lumis.run_twice | lumis.run_again_after_removal)
        duplicated |= merged.lumis & lumis.run_twice_by_one_request
        return DatasetLumis(
            dataset=merge.outputs[0].dataset,
            done=done,
            running=lumis.running - done - lumis.missing,
            known_missing=lumis.missing - done,
            duplicated=duplicated,
            is_measured=lumis.is_measured,
        )


def _running_in(chain: AcdcChain) -> LumiSet:
    return chain.running.lumis | chain.accounts[0].partly_running


def _unfinished_in(chain: AcdcChain) -> LumiSet:
    to_be_run = (chain.missing.lumis | _running_in(chain)) - chain.survived_removal
    return LumiSet.union([to_be_run, chain.unknown.lumis, chain.untraceable.lumis, chain.accounts[0].partly_unknown])


def _drop_spare_copies(chains: list[AcdcChain], run_twice: LumiSet) -> None:
    """Where an earlier task ran a lumi twice, one copy is enough. The loss of the other leaves nothing missing."""
    if not run_twice:
        return
    present = LumiSet.union(chain.delivered.lumis | chain.running.lumis for chain in chains) & run_twice
    for chain in chains:
        chain.missing -= WorkSet(present)
        present |= chain.missing.lumis & run_twice


def _may_have_written(merge: Account) -> bool:
    member = merge.member
    if member.outputs_removed or member.phase is Phase.NEVER_RAN:
        return False
    if merge.delivered or merge.reports.succeeded.without_lumis:
        return True
    account: Account | None = merge
    while account:
        if account.running or account.unknown or account.untraceable:
            return True
        account = account.parent
    return False
