"""This module says how a request shows that it was imported from ReqMgr2."""

from collections.abc import Sequence

from reqmgr.model.record import Layer

# An imported record ends in a layer that sets nothing, and has this as what was sent.
IMPORT_MARK = {"imported": "from ReqMgr2"}


def since_import(layers: Sequence[Layer]) -> Sequence[Layer]:
    """Return the layers that were written by this service, without those that retell ReqMgr2's history."""
    for position, layer in enumerate(layers):
        if layer.sent == IMPORT_MARK:
            return layers[position + 1 :]
    return layers


def before_import(layers: Sequence[Layer]) -> Sequence[Layer]:
    """Return the layers that retell ReqMgr2's history, with the mark. A request that was made here has none."""
    return layers[: len(layers) - len(since_import(layers))]
