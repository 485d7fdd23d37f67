"""This module finds the warnings about a request's earlier writes that are still true.

No warning is stored. Each is worked out again from the record, so it goes away as soon as its cause does.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from reqmgr.compiler.advice import memory_and_cores, size_that_stays, split_in_vain
from reqmgr.compiler.campaign_losses import campaign_losses
from reqmgr.compiler.compile import compile_record
from reqmgr.compiler.distribution import LayerReport
from reqmgr.compiler.impossible import impossibilities
from reqmgr.compiler.reach import is_used, parameter_set_by
from reqmgr.compiler.resolve import Resolver
from reqmgr.compiler.restating import copies_left_out, copies_not_applied
from reqmgr.compiler.risks import spec_warnings
from reqmgr.compiler.unreached import lost_in_clone, too_early, unreached
from reqmgr.model.cut import work_was_cut
from reqmgr.model.links import skim_field
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import PARAMETERS, stages_of
from reqmgr.model.problems import Problem
from reqmgr.model.record import CREATION_KINDS, Layer, LayerKind, Record
from reqmgr.model.relative import ListEdit
from reqmgr.model.setting import FieldPath, Scope, Setting
from reqmgr.model.spec import WORKERS, Spec, Task
from reqmgr.model.splitting import size_parameter
from reqmgr.schemas.request import read_request

# No caller wrote the values in these layers for this request.
_NOT_FROM_A_CALLER = (LayerKind.DEFAULTS, LayerKind.CAMPAIGN, LayerKind.STATISTICS, LayerKind.UNDO)


def standing_warnings(record: Record, spec: Spec, resolver: Resolver) -> Iterator[Problem]:
    """Yield every warning that the record alone shows to be true now."""
    yield from impossibilities(spec)
    yield from spec_warnings(spec)
    yield from campaign_losses(record, spec, resolver)
    yield from _LatestChanges(record).warnings(spec)
    later = _LaterLayers(spec)
    for layer in layers_from_callers(record.layers):
        report = resolver.report_on(layer)
        if layer.kind is LayerKind.COPY:
            yield from lost_in_clone(spec, report)
            continue
        replaced = later.paths_replaced_in(report)
        for warning in (*unreached(spec, report), *_left_out_of(layer, spec)):
            if warning.field not in replaced and warning.field not in later.paths:
                yield warning
        later.add(report)


class _LaterLayers:
    """This says what the layers after the one in hand have set. A value that they replace needs no warning any more."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.paths: set[str] = set()
        self._given: set[tuple[str, str]] = set()  # Each is a task or link, and a parameter that it was given.

    def add(self, report: LayerReport) -> None:
        self.paths.update(report.layer.values, map(str, report.offers))
        for target, winners in report.winners.items():
            self._given.update((target, name) for name in winners)

    def paths_replaced_in(self, report: LayerReport) -> set[str]:
        """Return the paths in a layer that no longer matter, although no later layer has the very same path."""
        # An edit of a site list was carried out when it came, and leaves nothing to mend.
        replaced = {name for name, value in report.layer.values.items() if isinstance(value, ListEdit)}
        for path, offer in report.offers.items():
            users = [target for target in offer.targets if is_used(self._spec, target, offer.parameter)]
            if users:
                is_replaced = all((target, offer.parameter) in self._given for target in users)
            else:
                is_replaced = self._was_given_where_it_counts(path)
            if is_replaced:
                replaced.add(str(path))
        return replaced

    def _was_given_where_it_counts(self, path: FieldPath) -> bool:
        """Return whether a value that reached no task has since been given to the first task instead."""
        return path.scope is not Scope.MAP_ENTRY and (self._spec.top.name, parameter_set_by(path.field)) in self._given


def layers_from_callers(layers: Sequence[Layer]) -> Iterator[Layer]:
    """Yield the layers that callers sent, newest first, but not those that were undone."""
    undone: set[str] = set()
    for layer in reversed(layers):
        if layer.id in undone:
            continue
        undone.update(layer.undoes)
        if layer.kind not in _NOT_FROM_A_CALLER:
            yield layer


def _left_out_of(layer: Layer, spec: Spec) -> Iterator[Problem]:
    """Yield the warnings about what a caller sent, and the layer does not hold as it was sent."""
    if not isinstance(layer.sent, dict) or layer.kind is LayerKind.STATUS:
        return
    known = PARAMETERS.keys() | {link.key for link in spec.links.values()}
    fields = {key: value for key, value in layer.sent.items() if key in known or skim_field(key)}
    sent = read_request(fields, spec.request_type)
    yield from sent.warnings
    if layer.kind in CREATION_KINDS:
        for name, value in sent.values.items():
            parameter = PARAMETERS[name]
            came_too_early = Stage.CREATION not in stages_of(parameter, spec.request_type)
            if came_too_early and value not in (parameter.default, spec.value(name)):
                yield too_early(name, exact=layer.exact)
    elif spec.recovery and not layer.exact and layer.kind in (LayerKind.RESUBMISSION, LayerKind.ASSIGNMENT):
        yield from copies_not_applied(copies_left_out(sent, layer, spec), spec)


class _LatestChanges:
    """This class warns of the latest change to each task's memory, cores, time and job size."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._positions = {layer.id: position for position, layer in enumerate(record.layers)}
        self._specs_before: dict[str, Spec] = {}

    def warnings(self, spec: Spec) -> Iterator[Problem]:
        for task in spec.tasks.values():
            if task.memory_mb is None:
                continue
            cores = [spec.links[step.link].settings.get("Multicore") for step in task.steps[1:]]
            if layer := self._latest_edit(task.settings["Memory"], task.settings.get("Multicore"), *cores):
                yield from memory_and_cores(layer, self._task_before(layer, task), task)
            if task.type not in WORKERS:
                continue
            layer = self._latest_edit(task.settings.get(size_parameter(task.algorithm).name))
            if layer and "SplitFactor" in layer.values:
                yield from split_in_vain(layer, self._task_before(layer, task), task)
            layer = self._latest_edit(task.settings["TimePerEvent"])
            if layer and task.generation and work_was_cut(self._record.before(layer).layers):
                yield from size_that_stays(self._task_before(layer, task), task)

    def _latest_edit(self, *settings: Setting | None) -> Layer | None:
        """Return the latest layer to set any of these, if a person sent it for this request after its creation."""
        layers = [each.layer for each in settings if each and each.layer and each.layer.id in self._positions]
        latest = max(layers, key=lambda layer: self._positions[layer.id], default=None)
        # The controller gives a reason, and changes values only to what it has measured.
        if latest is None or latest.kind in CREATION_KINDS or latest.reason:
            return None
        return latest

    def _task_before(self, layer: Layer, task: Task) -> Task:
        if layer.id not in self._specs_before:
            earlier = self._record.before(layer)
            all_layers = (*earlier.inherited, *earlier.layers)  # A resubmission may have no earlier layer of its own.
            self._specs_before[layer.id] = compile_record(replace(earlier, inherited=(), layers=all_layers))
        return self._specs_before[layer.id].tasks.get(task.name, task)
