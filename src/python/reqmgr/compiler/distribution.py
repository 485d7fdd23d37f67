"""This module hands each field of one layer to the tasks that it reaches, and notes which field each task took."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from reqmgr.compiler.reach import Targets, parameter_set_by
from reqmgr.model.links import link_number
from reqmgr.model.parameters import NAME_PARTS, PARAMETERS
from reqmgr.model.record import CREATION_KINDS, Layer
from reqmgr.model.setting import FieldPath, Scope, Setting

# The values of one task or link, by parameter name.
TaskValues = dict[str, Setting]

_GO_TO_TASKS = frozenset(name for name, parameter in PARAMETERS.items() if parameter.goes_to_tasks)
_BY_TASK = frozenset(name for name, parameter in PARAMETERS.items() if parameter.by_task)


class Offer(Struct, frozen=True):
    """An offer is one value of a layer, and the tasks that it is meant for.

    Each entry of a map is an offer of its own.
    """

    parameter: str
    setting: Setting
    targets: tuple[str, ...]


@dataclass(slots=True)
class LayerReport:
    """This says what each field of one layer did."""

    layer: Layer
    offers: dict[FieldPath, Offer] = field(default_factory=dict)
    winners: dict[str, TaskValues] = field(default_factory=dict)  # The value that counted in each task.
    scaled: list[str] = field(default_factory=list)  # The tasks in which ScaleWithCores changed something.

    def taken_by(self, offer: Offer) -> list[str]:
        """Return the tasks and links that took the value."""
        return [name for name in offer.targets if self.winners[name][offer.parameter] is offer.setting]

    def beaten_in(self, offer: Offer) -> dict[str, Setting]:
        """Return the value that counted instead, for each task or link that did not take this one."""
        winners = {name: self.winners[name][offer.parameter] for name in offer.targets}
        return {name: winner for name, winner in winners.items() if winner is not offer.setting}


def distribute(layer: Layer, targets: Targets) -> LayerReport:
    """Decide which value of the layer each task gets.

    A task's or link's own value beats a map entry, which beats a single value.
    """
    report = LayerReport(layer)
    maps = [name for name, value in layer.values.items() if name in _BY_TASK and isinstance(value, dict)]
    singles = [name for name in layer.values if name in _GO_TO_TASKS and name not in maps]
    weakest_first = (
        *_single_values(layer, singles, targets),
        *_map_entries(layer, maps, targets),
        *_own_values(layer, targets),
    )
    for offer in weakest_first:
        if targets.is_resubmission and offer.parameter in NAME_PARTS:
            # A resubmission writes to its parent's datasets, so it can only restate their names.
            offer = replace(offer, targets=())
        assert offer.setting.path
        report.offers[offer.setting.path] = offer
        for name in offer.targets:
            report.winners.setdefault(name, {})[offer.parameter] = offer.setting
    return report


def _single_values(layer: Layer, fields: list[str], targets: Targets) -> Iterator[Offer]:
    at_creation = layer.kind in CREATION_KINDS
    sets_harvests = "HarvestingMemory" in fields
    if sets_harvests:
        # It goes first, so that Memory beats it in a harvest that is the first task of a resubmission.
        fields = ["HarvestingMemory", *(name for name in fields if name != "HarvestingMemory")]
    for name in fields:
        reached = targets.reached_by(name, at_creation=at_creation)
        if name == "Memory" and sets_harvests:
            reached = tuple(task for task in reached if task == targets.top or task not in targets.harvests)
        yield Offer(parameter_set_by(name), Setting(layer.values[name], layer, FieldPath(name)), reached)


def _map_entries(layer: Layer, fields: list[str], targets: Targets) -> Iterator[Offer]:
    for name in fields:
        for task, value in layer.values[name].items():
            setting = Setting(value, layer, FieldPath(name, Scope.MAP_ENTRY, task))
            yield Offer(name, setting, _if_known(task, targets))


def _own_values(layer: Layer, targets: Targets) -> Iterator[Offer]:
    # Links are numbered from 1 without gaps. Outside a chain, they come after the first task's link, which has no key.
    numbered_links = targets.links if targets.request_type.is_chain else targets.links[1:]
    for key, fields in layer.links.items():
        link = numbered_links[link_number(key) - 1]
        for name, value in fields.items():
            is_memory_of_a_step = name == "Memory" and targets.request_type.steps_in_one_job
            reached = () if is_memory_of_a_step else (link,)
            yield Offer(name, Setting(value, layer, FieldPath(name, Scope.LINK, key)), reached)
    for task, fields in layer.tasks.items():
        for name, value in fields.items():
            yield Offer(name, Setting(value, layer, FieldPath(name, Scope.TASK, task)), _if_known(task, targets))


def _if_known(name: str, targets: Targets) -> tuple[str, ...]:
    """Return the name alone if the request has such a task or link. A clone may lack some that its source had."""
    return (name,) if name in targets.tasks or name in targets.links else ()
