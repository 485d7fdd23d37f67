"""This module gives a call its allowance of memory for a family. Large calls take turns, so that they never add up."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from reqmgr.recovery.allowance import Allowance, within
from reqmgr.service.core.context import Service
from reqmgr.service.core.memory import give_back_freed_memory


@contextmanager
def limited_memory(service: Service, family: str) -> Iterator[None]:
    """Make the block raise `FamilyTooLarge` if what it reads of a family is past the setting `family_memory_mb`."""
    with ExitStack() as turn:

        def wait_for_turn() -> None:
            turn.enter_context(service.large_call_lock)
            give_back_freed_memory()

        with within(Allowance(family, service.settings.family_memory_mb, wait_for_turn)):
            yield
