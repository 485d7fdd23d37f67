"""This module compares two requests, or two revisions of one."""

from msgspec.structs import replace

from reqmgr.compiler.compile import compile_record
from reqmgr.compiler.diff import Change, changes
from reqmgr.model.problems import NotFound, Problem, quoted
from reqmgr.model.spec import Spec
from reqmgr.service.core.context import Service


def differences(service: Service, before: str, after: str) -> list[Change]:
    """Return what differs between two specs, each named as NAME or NAME@REVISION.

    A task that only one side has is reported as a change of its `Task` field.
    """
    old = _spec_at(service, before)
    new = _spec_at(service, after)
    shared = [change for change in changes(old, new) if change.task is None or change.task in old.tasks]
    removed = [Change(name, "Task", task.type.value, None) for name, task in old.tasks.items() if name not in new.tasks]
    added = [Change(name, "Task", None, task.type.value) for name, task in new.tasks.items() if name not in old.tasks]
    return [*shared, *removed, *added]


def _spec_at(service: Service, reference: str) -> Spec:
    name, at_sign, revision = reference.partition("@")
    request = service.load(name)
    if not at_sign:
        return request.spec
    layers = request.record.layers
    # The layers before the first status hold only defaults, so the request did not exist yet at those revisions.
    first = next(number for number, layer in enumerate(layers, start=1) if layer.status)
    if revision not in map(str, range(first, len(layers) + 1)):
        message = f"{name} has revisions {first} to {len(layers)}, not {quoted(revision)}"
        raise NotFound(Problem("revision", "not-found", message))
    return compile_record(replace(request.record, layers=layers[: int(revision)]))
