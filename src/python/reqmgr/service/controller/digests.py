"""This duty reads the ledgers of families that have changed, so that lists and reports find them ready."""

import time
from collections.abc import Iterable, Sequence

from reqmgr.model.status import ACTIVE
from reqmgr.service.controller.duty import Duty
from reqmgr.service.core.context import Service
from reqmgr.service.ledger.standing import digest_of, follow_changes, roots_to_read, save_digests

_LEAST_LAG_S = 10
_LAG_FOR_EACH_SECOND_OF_READING = 50  # So one large, busy family takes at most a fiftieth of the server's time.
_SAVE_EVERY_S = 60


class KeepDigests(Duty):
    """This duty keeps the digest of every active family up to date."""

    name = "digests"
    statuses = ACTIVE

    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self._last_saved = time.monotonic()
        self._last_followed = 0.0

    def changed_elsewhere(self) -> Iterable[str]:
        """Return the families on which reports have come in, once they have lagged for long enough."""
        now = time.monotonic()
        if now - self._last_followed < self.service.settings.controller_s:
            return []
        self._last_followed = now
        if now - self._last_saved > _SAVE_EVERY_S:
            self._last_saved = now
            save_digests(self.service)
        due = follow_changes(self.service)
        digests = self.service.digests
        with digests.lock:
            for root, since in digests.lagging.items():
                if now - since > max(_LEAST_LAG_S, _LAG_FOR_EACH_SECOND_OF_READING * digests.by_root[root].took_s):
                    due.append(root)
        return due

    def select(self, names: Sequence[str]) -> Sequence[str]:
        """Return one request for each family in the batch whose ledger has to be read."""
        by_root = {summary.root: summary.name for summary in self.service.store.summaries(names)}
        return [by_root[root] for root in roots_to_read(self.service, by_root)]

    def attend(self, name: str) -> None:
        """Read the ledger of this request's family."""
        if request := self.service.find(name):
            digest_of(self.service, request.record.root)
