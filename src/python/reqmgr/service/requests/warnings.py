"""This module lists the warnings that stay with a request, and finds those that depend on agents or other requests."""

from collections.abc import Callable, Iterator

from reqmgr.compiler.job_risks import generated_lumis
from reqmgr.compiler.standing import standing_warnings
from reqmgr.model.lumis import LumiSet
from reqmgr.model.problems import Problem, suggestion
from reqmgr.model.spec import Spec, Task
from reqmgr.model.status import ACCEPTS_OUTPUT, AWAITING_ASSIGNMENT, LIVE, WITH_AGENT
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.ownership import datasets_of_others, failures_of_others, shares_datasets
from reqmgr.service.core.sightings import agents_seen, all_agents_seen
from reqmgr.service.ledger.moves import clear_move
from reqmgr.service.requests.kept_warnings import kept_warnings
from reqmgr.service.requests.queue_warnings import standing_queue_warnings
from reqmgr.service.requests.splitting_rows import standing_splitting_warnings
from reqmgr.service.requests.totals import rounded_totals
from reqmgr.store.interface import Query

_AWAITING_AN_AGENT = LIVE - WITH_AGENT


def current_warnings(service: Service, request: Request) -> list[Problem]:
    """Return each warning that is true of the request now."""
    spec = request.spec
    warnings = [
        *unknown_team(service, spec),
        *repeated_work(service, spec),
        *standing_warnings(request.record, spec, request.resolver),
        *standing_splitting_warnings(request.record),
        *standing_queue_warnings(service, request.record, spec),
        *rounded_totals(request.record),
        *kept_warnings(service, request),
    ]
    if spec.status in AWAITING_ASSIGNMENT:
        warnings += datasets_of_others(service.store, request)[:1]
    if spec.status in AWAITING_ASSIGNMENT and not request.record.was_assigned:
        warnings += failures_of_others(service.store, request)[:1]
    if spec.status in ACCEPTS_OUTPUT:
        warnings += clear_move(service, request, accepts_incomplete=True).warnings
    return list(dict.fromkeys(warnings))


def unknown_team(service: Service, spec: Spec) -> Iterator[Problem]:
    """Warn if the request waits for a team that no agent has ever claimed for, although agents have for others."""
    if spec.status not in _AWAITING_AN_AGENT or service.settings.workqueue_url:
        return  # The agents behind WMCore's work queue never claim.
    team = spec.value("Team")
    if not team or agents_seen(service, team):
        return
    if others := sorted({sighting.team for sighting in all_agents_seen(service)}):
        message = f"no agent has ever claimed for {team}, only for {', '.join(others[:10])}{suggestion(team, others)}"
        yield Problem("Team", "unknown-team", message)


def repeated_work(service: Service, spec: Spec) -> Iterator[Problem]:
    """Warn if an extension would write lumis that another request writes to the same dataset."""
    if spec.recovery or not shares_datasets(spec) or not spec.output_datasets:
        return
    owners = service.store.summaries(service.store.find(Query({"owns": spec.output_datasets})))
    others = [service.load(root).spec for root in sorted({owner.root for owner in owners} - {spec.name})]
    if spec.top.generation:
        generators = [other for other in others if other.top.generation]
        yield from list(_repeated_lumis(spec.top, generators)) or _repeated_events(spec.top, generators)
        return
    for other in others:
        if _may_read_the_same(spec.top, other.top):
            message = (
                f"{other.name} reads the same input into the same dataset, so events would be there twice; "
                "keep the two apart with RunWhitelist, BlockWhitelist or LumiList"
            )
            yield Problem("InputDataset", "repeats-work", message)


def _repeated_lumis(generator: Task, others: list[Spec]) -> Iterator[Problem]:
    for name, shared, first_free in _overlaps(generated_lumis, generator, others):
        message = (
            f"{name} writes lumis {shared[0]} to {shared[-1]} of the same dataset, so they would be there twice; "
            f"clone this request with FirstLumi {first_free}, and a FirstEvent after the other's last"
        )
        yield Problem("FirstLumi", "repeats-work", message)


def _repeated_events(generator: Task, others: list[Spec]) -> Iterator[Problem]:
    for name, shared, first_free in _overlaps(_generated_events, generator, others):
        message = (
            f"{name} writes events {shared[0]} to {shared[-1]} to the same dataset, and from LHE files "
            f"they would be the very same; clone this request with FirstEvent {first_free}"
        )
        yield Problem("FirstEvent", "repeats-work", message)


def _generated_events(generator: Task) -> range:
    assert generator.generation
    first = generator.generation.first_event
    return range(first, first + generator.generation.total_events)


def _overlaps(
    numbers_of: Callable[[Task], range], generator: Task, others: list[Spec]
) -> Iterator[tuple[str, range, int]]:
    """Yield each other request that has some of a generator's numbers, those numbers, and the first after them all."""
    own = numbers_of(generator)
    taken = {other.name: numbers_of(other.top) for other in others}
    first_free = max((numbers.stop for numbers in taken.values()), default=0)
    for name, numbers in taken.items():
        if shared := range(max(own.start, numbers.start), min(own.stop, numbers.stop)):
            yield name, shared, first_free


def _may_read_the_same(one: Task, other: Task) -> bool:
    """Return whether two first tasks read one dataset, and neither their runs, blocks nor lumis keep them apart."""
    if one.dataset is None or other.dataset is None or one.dataset.name != other.dataset.name:
        return False
    if one.lumi_mask and other.lumi_mask and not LumiSet.of(one.lumi_mask) & LumiSet.of(other.lumi_mask):
        return False
    return not (_is_left_out_by(one, other) or _is_left_out_by(other, one))


def _is_left_out_by(task: Task, other: Task) -> bool:
    """Return whether the task is limited to runs or blocks of which the other reads none."""
    assert task.dataset
    assert other.dataset
    runs = _listed_runs(task) - set(other.dataset.run_blacklist)
    if _listed_runs(other):
        runs &= _listed_runs(other)
    blocks = set(task.dataset.block_whitelist) - set(other.dataset.block_blacklist)
    if other.dataset.block_whitelist:
        blocks &= set(other.dataset.block_whitelist)
    return bool((_listed_runs(task) and not runs) or (task.dataset.block_whitelist and not blocks))


def _listed_runs(task: Task) -> set[int]:
    assert task.dataset
    return set(task.dataset.run_whitelist) or {int(run) for run in task.lumi_mask}
