"""This module says how a request shows that it was imported from ReqMgr2."""

from collections.abc import Sequence

from reqmgr.model.record import Layer
from reqmgr.model.status import STARTED

# An imported record ends in a layer that sets nothing, and has this as what was sent.
IMPORT_MARK = {"imported": "from ReqMgr2"}
# A later layer of the same sort says that its ACDC documents, if it had any, were imported too.
FAILED_WORK_MARK = {"imported": "its failed work"}


def since_import(layers: Sequence[Layer]) -> Sequence[Layer]:
    """Return the layers that were written by this service, without those that retell ReqMgr2's history."""
    for position, layer in enumerate(layers):
        if layer.sent == IMPORT_MARK:
            return layers[position + 1 :]
    return layers


def before_import(layers: Sequence[Layer]) -> Sequence[Layer]:
    """Return the layers that retell ReqMgr2's history, with the mark. A request that was made here has none."""
    return layers[: len(layers) - len(since_import(layers))]


def lacks_failed_work(layers: Sequence[Layer]) -> bool:
    """Return whether jobs of a request may have failed in ReqMgr2, and that failed work has not been imported."""
    had_started = any(layer.status in STARTED for layer in before_import(layers))
    return had_started and not any(layer.sent == FAILED_WORK_MARK for layer in layers)
