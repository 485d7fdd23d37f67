"""This module finds the warnings about a request's earlier writes that are still true.

No warning is stored. Each is worked out again from the record, so it goes away as soon as its cause does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from reqmgr.compiler.advice import memory_and_cores
from reqmgr.compiler.campaign_losses import campaign_losses
from reqmgr.compiler.compile import compile_record
from reqmgr.compiler.distribution import LayerReport
from reqmgr.compiler.impossible import impossibilities
from reqmgr.compiler.reach import is_used, parameter_set_by
from reqmgr.compiler.resolve import Resolver
from reqmgr.compiler.restating import copies_left_out, copies_not_applied
from reqmgr.compiler.risks import spec_warnings
from reqmgr.compiler.unreached import lost_in_clone, too_early, unreached
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import PARAMETERS, stages_of
from reqmgr.model.problems import Problem
from reqmgr.model.record import CREATION_KINDS, Layer, LayerKind, Record
from reqmgr.model.relative import ListEdit
from reqmgr.model.setting import FieldPath, Scope
from reqmgr.model.spec import Spec
from reqmgr.schemas.request import read_request

# No caller wrote the values in these layers for this request.
_NOT_FROM_A_CALLER = (LayerKind.DEFAULTS, LayerKind.CAMPAIGN, LayerKind.STATISTICS, LayerKind.UNDO)


def standing_warnings(record: Record, spec: Spec, resolver: Resolver) -> Iterator[Problem]:
    """Yield every warning that the record alone shows to be true now."""
    yield from impossibilities(spec)
    yield from spec_warnings(spec)
    yield from campaign_losses(record, spec, resolver)
    yield from _memory_changes(record, spec)
    later = _LaterLayers(spec)
    for layer in _newest_first(record.layers):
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


def _newest_first(layers: Sequence[Layer]) -> Iterator[Layer]:
    """Yield the layers that callers sent, but not those that were undone."""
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
    fields = {key: value for key, value in layer.sent.items() if key in known}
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


def _memory_changes(record: Record, spec: Spec) -> Iterator[Problem]:
    """Warn of each task whose latest change of memory or cores lowered its memory, or left it as it was."""
    layers = (*record.inherited, *record.layers)
    positions = {layer.id: position for position, layer in enumerate(layers)}
    specs_before: dict[int, Spec] = {}
    for task in spec.tasks.values():
        if task.memory_mb is None:
            continue
        settings = [task.settings["Memory"], task.settings.get("Multicore")]
        settings += (spec.links[step.link].settings.get("Multicore") for step in task.steps[1:])
        latest = max(positions[setting.layer.id] for setting in settings if setting and setting.layer)
        layer = layers[latest]
        # The controller gives a reason, and lowers memory only to what it has measured.
        if layer.request != record.name or layer.kind in CREATION_KINDS or layer.reason:
            continue
        if latest not in specs_before:
            specs_before[latest] = compile_record(replace(record, inherited=(), layers=layers[:latest]))
        if old := specs_before[latest].tasks.get(task.name):
            yield from memory_and_cores(layer, old, task)
