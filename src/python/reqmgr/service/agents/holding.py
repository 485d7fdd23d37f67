"""Operators put holds and release them. `service/core/holds.py` stores them, and says what they concern."""

from collections.abc import Iterator

from reqmgr.formats.record_json import load_record
from reqmgr.model.caller import Role
from reqmgr.model.problems import Clash, NotFound, Problem, quoted
from reqmgr.model.replies.holds import HoldKind, HoldRow, PlacedHoldRow
from reqmgr.model.status import WITH_AGENT
from reqmgr.service.core import holds, past_holds
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.holders import queue_holds
from reqmgr.service.core.writes import Outcome, Write, WriteReply, transact

_MOST_NAMES_IN_A_WARNING = 10


def hold(service: Service, write: Write, kind: HoldKind, name: str, reason: str) -> WriteReply:
    """Put a hold, or give one a new reason. The reply says which requests it cannot reach."""
    write.caller.require(Role.OPS, "putting a hold")

    def decide() -> Outcome:
        draft = Draft(service)
        if kind == "request":
            write.check_revision(draft.load(name))
        requests = holds.requests_under(service, kind, name)
        unreached = _held_by_work_queue(service, requests)
        earlier = holds.placed_hold(draft, kind, name)
        row = PlacedHoldRow(
            **holds.put_hold(draft, write, kind, name, reason), requests=len(requests), unreached=unreached
        )
        return Outcome([row], draft=draft, warnings=list(_warnings(row, earlier)))

    return transact(service, write, decide)


def release(service: Service, write: Write, kind: HoldKind, name: str) -> WriteReply:
    """Remove a hold. One that a campaign's own document makes is lifted only by changing that document."""
    write.caller.require(Role.OPS, "releasing a hold")

    def decide() -> Outcome:
        draft = Draft(service)
        removed = holds.remove_hold(draft, kind, name)
        problems = []
        if kind == "campaign" and holds.hold_without_go(service, name):
            message = f'{name} stays held while its campaign document has "go": false; save it with "go": true'
            problems.append(Problem("go", "no-go", message))
        if removed:
            past_holds.note_release(draft, removed)
            return Outcome([removed], draft=draft, warnings=problems)
        if problems:
            raise Clash(*problems)
        raise NotFound(Problem("", "not-found", f"there is no hold on the {kind} {quoted(name)}"))

    return transact(service, write, decide)


def _held_by_work_queue(service: Service, names: list[str]) -> list[str]:
    found = []
    for summary in service.store.summaries(names):
        if summary.status != "staged" and summary.status not in WITH_AGENT:
            continue
        stored = service.store.record(summary.name)
        if stored and queue_holds(service, load_record(stored)):
            found.append(summary.name)
    return found


def _warnings(row: PlacedHoldRow, earlier: HoldRow | None) -> Iterator[Problem]:
    if earlier and earlier["reason"] != row["reason"]:
        message = f"{earlier['who']} has held this already, and that reason is replaced: {earlier['reason']}"
        yield Problem("", "replaced", message)
    if not row["requests"]:
        message = f"the hold on the {row['kind']} {row['name']} concerns no request that is waiting or running now"
        yield Problem("", "holds-nothing", message)
    if unreached := row["unreached"]:
        listed = ", ".join(unreached[:_MOST_NAMES_IN_A_WARNING])
        if len(unreached) > _MOST_NAMES_IN_A_WARNING:
            listed += f" and {len(unreached) - _MOST_NAMES_IN_A_WARNING} more"
        advice = "drain the site in WMCore" if row["kind"] == "site" else "lower their priority or abort them"
        message = f"WMCore's agents know no holds, and go on with what its queue has: {listed}; {advice}"
        yield Problem("", "not-reached", message)
