"""This module says when a request's work has been cut into pieces for agents, as far as its own layers tell.

`service.core.holders` says who has those pieces, which also takes the lease and the settings.
"""

from collections.abc import Iterable, Sequence

from reqmgr.model.record import Layer, LayerKind


def cuts_work(layer: Layer) -> bool:
    """Return whether this layer shows that the work is cut. WMCore's queue sends statistics before it is acquired."""
    return layer.status == "acquired" or layer.kind is LayerKind.STATISTICS


def work_was_cut(layers: Iterable[Layer]) -> bool:
    """Return whether any of these layers shows that the work is cut, which fixes a generator's job size."""
    return any(cuts_work(layer) for layer in layers)


def since_assignment(layers: Sequence[Layer]) -> Sequence[Layer]:
    """Return the layers after the latest assignment. A request that failed and was assigned again starts afresh."""
    for position in reversed(range(len(layers))):
        if layers[position].status == "assigned":
            return layers[position + 1 :]
    return ()
