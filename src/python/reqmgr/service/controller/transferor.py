"""This module tells MSTransferor when the sites of an assigned request change, so that it places the input there."""

import orjson

from reqmgr.formats.record_json import load_record
from reqmgr.model.cut import since_assignment
from reqmgr.model.parameters import SITE_LISTS
from reqmgr.model.record import Record
from reqmgr.model.status import LIVE
from reqmgr.service.controller.duty import Duty, controller_write
from reqmgr.service.core.context import Service
from reqmgr.service.core.draft import Draft
from reqmgr.service.core.writes import Outcome, transact
from reqmgr.service.external.wmcore_service import WMCoreService

# MSTransferor cannot be asked what it has heard. So a document of this kind names the last layer that it was told of.
_TOLD_KIND = "transferor-told"


class TellTransferor(Duty):
    """This duty tells MSTransferor at least once after each change of a live request's site lists."""

    name = "mstransferor"
    statuses = LIVE

    def __init__(self, service: Service, url: str) -> None:
        super().__init__(service)
        self._transferor = WMCoreService("MSTransferor", url, service.settings)

    def attend(self, name: str) -> None:
        """Send the request's name if its site lists have changed since it was last sent."""
        stored = self.service.store.record(name)
        layer_id = _latest_change_of_sites(load_record(stored)) if stored else None
        if layer_id is None:
            return
        told = self.service.store.document(_TOLD_KIND, name)
        if told and orjson.loads(told.body) == layer_id:
            return
        reply = self._transferor.call("POST", body={"workflow": name})
        # It reports a failure inside a 200.
        for row in reply.get("result") or ():
            if isinstance(row, dict) and "error" in row:
                raise self._transferor.outage(f"could not note {name}: {str(row)[:200]}")
        self._note_told(name, layer_id)

    def _note_told(self, name: str, layer_id: str) -> None:
        def decide() -> Outcome:
            draft = Draft(self.service)
            draft.put(_TOLD_KIND, name, orjson.dumps(layer_id))
            return Outcome([], draft=draft)

        transact(self.service, controller_write("MSTransferor was told of the new sites"), decide)


def _latest_change_of_sites(record: Record) -> str | None:
    for layer in reversed(since_assignment(record.layers)):
        if any(name in layer.values for name in SITE_LISTS):
            return layer.id
    return None
