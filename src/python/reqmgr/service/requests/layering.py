"""This module compiles a record that ends in a caller's new layer, and gathers the reasons to refuse it or to warn."""

from typing import NamedTuple

import orjson

from reqmgr.compiler.advice import advice
from reqmgr.compiler.campaign_losses import campaign_losses
from reqmgr.compiler.checks import map_problems, result_problems
from reqmgr.compiler.impossible import impossibilities, new_impossibilities
from reqmgr.compiler.resolve import Resolver
from reqmgr.compiler.unreached import unreached
from reqmgr.formats.record_json import dump_record
from reqmgr.model.parameter import Reach
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Invalid, Problem, refuse
from reqmgr.model.record import Record
from reqmgr.model.spec import Spec
from reqmgr.schemas.json_input import has_more_values
from reqmgr.schemas.request import Arguments
from reqmgr.service.catalogues.name_checks import catalogue_problems
from reqmgr.service.core.context import Request, Service
from reqmgr.service.requests.queue_limits import queue_problems
from reqmgr.service.requests.queue_warnings import queue_warnings
from reqmgr.service.requests.warnings import repeated_work, unknown_team

LARGEST_RECORD_MB = 20
MOST_VALUES_IN_A_RECORD = 3_000_000
LARGEST_REPEATED_MB = 64
_SMALL_WRITE_BYTES = 10_000  # A write of this size passes every limit on size, so that any request can end.
_NOT_REPEATED = (Reach.FIRST, Reach.RECORD, Reach.NOTHING)


class Checked(NamedTuple):
    """This is a request whose new layer has passed every check, with the warnings for whoever sent that layer."""

    request: Request
    warnings: tuple[Problem, ...]


def check_new_layer(
    service: Service, record: Record, arguments: Arguments, before: Spec | None, earlier: Resolver
) -> Checked:
    """Compile the record and return the result, or raise `Invalid` with every problem.

    The record's last layer holds the valid part of `arguments`, so that one reply can list the problems of both steps.
    `before` is the spec without that layer, or a new request's parent or source. `earlier` is a resolver to which some
    of the record's first layers have been applied.
    """
    layer = record.layers[-1]
    if len(orjson.dumps(layer.sent)) > _SMALL_WRITE_BYTES:
        check_record_size(record)
        _check_repeated_size(arguments, earlier)
    arguments.report(map_problems(arguments.values, earlier.targets))
    request = Request.of(record, earlier)
    spec = request.spec
    arguments.report(result_problems(record, before, spec))
    arguments.report(new_impossibilities(before, spec))
    arguments.report(queue_problems(service, record, before, spec))
    refuse(arguments.problems)
    refuse(catalogue_problems(service, spec, layer))
    warnings = [
        *arguments.warnings,
        *unreached(spec, request.resolver.report_on(layer)),
        *advice(record, before, spec),
        *queue_warnings(service, record, before, spec),
    ]
    is_assignment = layer.status == "assigned"
    if is_assignment:
        warnings += impossibilities(spec)  # It was stored or imported with these, or it would have been refused.
        warnings += campaign_losses(record, spec, request.resolver)
    if is_assignment or "Team" in layer.values:
        warnings += unknown_team(service, spec)
    if is_assignment or layer.status == "new":
        warnings += repeated_work(service, spec)
    return Checked(request, tuple(warnings))


def check_record_size(record: Record) -> None:
    """Refuse a record that is past its limits, since every call on a request reads all of it."""
    stored = dump_record(record)
    if len(stored) > LARGEST_RECORD_MB * 2**20 or has_more_values(stored, MOST_VALUES_IN_A_RECORD):
        limits = f"{LARGEST_RECORD_MB} MB, or {MOST_VALUES_IN_A_RECORD:,} values"
        message = f"with this, the request's history would pass the limit of {limits}; send less, or clone it"
        raise Invalid(Problem("", "too-large", message))


def _check_repeated_size(arguments: Arguments, resolver: Resolver) -> None:
    """Refuse values that would make the spec too large, since it repeats them for each task."""
    nodes = resolver.shape.nodes
    sizes = {}
    for entry in arguments.entries():
        parameter = PARAMETERS[entry.name]
        if parameter.reach not in _NOT_REPEATED and not parameter.by_task:
            tasks = len(nodes) // len(arguments.links) if entry.key else len(nodes)
            sizes[entry.path] = tasks * len(orjson.dumps(entry.value))
    if sum(sizes.values()) > LARGEST_REPEATED_MB * 2**20:
        message = f"repeated for each of {len(nodes)} tasks, this would pass the limit of {LARGEST_REPEATED_MB} MB"
        raise Invalid(Problem(max(sizes, key=sizes.__getitem__), "too-large", message))
