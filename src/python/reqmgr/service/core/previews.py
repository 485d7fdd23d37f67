"""The `plan` of a dry run is a short text that stands for what the write would do.

A plan is the sum of one hash for each effect of the write. So the order of the effects does not matter, and the plan
of a write that is stored in parts is the sum of the plans of its parts. The server keeps nothing between the dry run
and the write: it decides the write again, and compares the two plans.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from reqmgr.compiler.diff import changes, task_facts
from reqmgr.model.problems import Clash, Invalid, NotFound, Problem, Stale
from reqmgr.service.core.context import Request
from reqmgr.service.core.draft import Draft

_HASH_BYTES = 16
_ALL_BITS = 2 ** (8 * _HASH_BYTES) - 1

OUT_OF_DATE = Problem("plan", "stale", "the write would no longer do what its preview showed; preview it again")


def plan_of(call: str, effects: Iterable[Any], new_names: Collection[str] = ()) -> str:
    """Return the plan of a call's effects. The names of new requests are left out, since each run draws others."""

    def hash_of(effect: Any) -> str:
        encoded = msgspec.json.encode(effect, order="deterministic", enc_hook=repr)
        for name in new_names:
            encoded = encoded.replace(name.encode(), b"")
        return hashlib.blake2b(call.encode() + encoded, digest_size=_HASH_BYTES).hexdigest()

    return sum_of_plans(map(hash_of, effects))


def sum_of_plans(plans: Iterable[str]) -> str:
    """Return the plan of a write whose parts have these plans."""
    total: int = sum(int(plan, 16) for plan in plans) & _ALL_BITS
    return total.to_bytes(_HASH_BYTES).hex()


def check_plan(previewed: str | None, present: str) -> None:
    """Raise `Stale` if the caller has sent the plan of a preview, and the write now has another."""
    if previewed not in (None, present):
        raise Stale(OUT_OF_DATE)


@contextmanager
def refusals_as_stale(previewed: str | None) -> Iterator[None]:
    """Report the refusal of a previewed write as `Stale`, since a dry run that is refused has no plan."""
    try:
        yield
    except (Invalid, Clash, NotFound) as refusal:
        if previewed is None:
            raise
        raise Stale(OUT_OF_DATE, *refusal.problems) from None


def effect_on_request(stored: Request | None, after: Request) -> Any:
    """Return what a write does to one request: the values that it changes, or every value of a new request."""
    spec = after.spec
    if stored:
        return [spec.name, list(changes(stored.spec, spec))]
    request_wide = {name: setting.value for name, setting in spec.settings.items()}
    tasks = {name: task_facts(task) for name, task in spec.tasks.items()}
    return [after.record.parent, after.record.cloned_from, spec.status, request_wide, tasks]


def effects_on_documents(draft: Draft) -> Iterator[Any]:
    """Yield what a draft replaces and deletes. New content may hold times and ids, so the call stands for it."""
    for deletion in draft.deletions:
        yield ["delete", deletion.name]
    for edit in draft.edits:
        if edit.replaces is None:
            yield ["add", edit.kind]
        else:
            yield ["replace", edit.kind, edit.key, edit.replaces]
