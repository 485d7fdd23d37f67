"""Puts one caller's layer on a record: compiles it, and gathers every reason to refuse or to warn."""

from reqmgr.compiler.advice import advice
from reqmgr.compiler.checks import map_problems, result_problems
from reqmgr.compiler.resolve import Resolver
from reqmgr.compiler.unreached import unreached
from reqmgr.model.problems import Problem, refuse
from reqmgr.model.record import Record
from reqmgr.model.spec import Spec
from reqmgr.schemas.request import Arguments
from reqmgr.service.catalogues.name_checks import catalogue_problems
from reqmgr.service.core.context import Request, Service
from reqmgr.service.requests.queue_limits import queue_problems, queue_warnings


def checked(
    service: Service, record: Record, said: Arguments, before: Spec | None, earlier: Resolver
) -> tuple[Request, tuple[Problem, ...]]:
    """`record` ends in a layer that holds the valid part of `said`, so one reply can list the later problems too."""
    said.report(map_problems(said.values, earlier.shape))
    request = Request.of(record, earlier)
    said.report(queue_problems(service, record, before, request.spec))
    said.report(result_problems(record, before, request.spec))
    refuse(said.problems)
    layer = record.layers[-1]
    refuse(catalogue_problems(service, request.spec, layer))
    warnings = (*said.warnings, *unreached(request.spec, layer), *advice(record, before, request.spec))
    return request, (*warnings, *queue_warnings(service, record, before, request.spec))
