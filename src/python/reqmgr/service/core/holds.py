"""Holds keep work from being claimed. Each is a document beside the requests, so releasing one rewrites nothing."""

import time

import orjson

from reqmgr.model.caller import Role
from reqmgr.model.problems import NotFound, Problem, quoted
from reqmgr.model.replies.holds import HoldRow
from reqmgr.model.spec import Spec
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.writes import Outcome, Write, WriteReply, transact

_HOLD_KIND = "hold"


def put_hold(draft: Draft, write: Write, kind: str, name: str, reason: str, *, by_import: bool = False) -> None:
    """Add a hold to a write."""
    hold = HoldRow(kind=kind, name=name, reason=reason, who=write.caller.login, when=time.time(), by_import=by_import)
    draft.put(_HOLD_KIND, _key(kind, name), orjson.dumps(hold))


def is_held(draft: Draft, kind: str, name: str) -> bool:
    """Return whether there is such a hold, and make the write depend on that."""
    return draft.document(_HOLD_KIND, _key(kind, name)) is not None


def reason_held(service: Service, spec: Spec) -> str | None:
    """Return the reason of a hold on a request, on its team or on one of its campaigns, or None if there is none."""
    keys = [_key("request", spec.name), _key("team", spec.value("Team", ""))]
    for settings in (spec.settings, *(link.settings for link in spec.links.values())):
        if "Campaign" in settings:
            keys.append(_key("campaign", settings["Campaign"].value))
    for document in service.store.documents_with_keys(_HOLD_KIND, keys):
        hold: HoldRow = orjson.loads(document.body)
        return hold["reason"]
    return None


def held_sites(service: Service) -> list[str]:
    """Return the sites at which no job may start."""
    prefix = _key("site", "")
    return [document.key.removeprefix(prefix) for document in service.store.documents(_HOLD_KIND, prefix)]


def all_holds(service: Service) -> list[HoldRow]:
    """Return every hold, by kind and name."""
    return [orjson.loads(document.body) for document in service.store.documents(_HOLD_KIND)]


def release(service: Service, write: Write, kind: str, name: str) -> WriteReply:
    """Remove a hold."""
    write.caller.require(Role.OPS, "releasing a hold")

    def decide() -> Outcome:
        draft = Draft(service)
        stored = draft.document(_HOLD_KIND, _key(kind, name))
        if stored is None:
            raise NotFound(Problem("", "not-found", f"there is no hold on the {kind} {quoted(name)}"))
        draft.delete(_HOLD_KIND, stored.key)
        return Outcome([orjson.loads(stored.body)], draft=draft)

    return transact(service, write, decide)


def _key(kind: str, name: str) -> str:
    return f"{kind}:{name}"
