"""This module gives a call its allowance of memory for a family. Large calls take turns, so that they never add up."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar

from reqmgr.recovery.allowance import Allowance, within
from reqmgr.service.core.context import Service
from reqmgr.service.core.memory import give_back_freed_memory

_MAY_BE_LARGE = ContextVar("may_be_large", default=True)


class _TurnedLarge(Exception):
    """A call would have to wait for its turn among the large ones, where it must not."""


@contextmanager
def unless_large() -> Iterator[None]:
    """Leave the block at the point where it would wait for its turn as a large call."""
    token = _MAY_BE_LARGE.set(False)
    try:
        with suppress(_TurnedLarge):
            yield
    finally:
        _MAY_BE_LARGE.reset(token)


@contextmanager
def limited_memory(service: Service, family: str) -> Iterator[None]:
    """Make the block raise `FamilyTooLarge` if what it reads of a family is past the setting `family_memory_mb`."""
    with ExitStack() as turn:

        def wait_for_turn() -> None:
            if not _MAY_BE_LARGE.get():
                raise _TurnedLarge
            turn.enter_context(service.large_call_lock)
            give_back_freed_memory()

        with within(Allowance(family, service.settings.family_memory_mb, wait_for_turn)):
            yield
