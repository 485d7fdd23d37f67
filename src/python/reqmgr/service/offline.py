"""This module checks a request file without a server, by the same code that would create the request."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from reqmgr.compiler.builders import may_be_composed
from reqmgr.compiler.shape import Configs, CreationArguments
from reqmgr.compiler.structure import configurations_named
from reqmgr.model.caller import Caller, Role
from reqmgr.model.links import link_kind
from reqmgr.model.problems import Invalid, Problem, refuse
from reqmgr.model.record import OutputModule
from reqmgr.model.request_types import ORIGINAL_TYPES, RESUBMISSION
from reqmgr.schemas.bodies import SUBMISSION, Submission
from reqmgr.schemas.published import RESUBMISSION_REQUIRES
from reqmgr.schemas.request import as_object
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.requests.creation import plan_creation, read_new_request, request_type_of
from reqmgr.service.requests.submission import decide_submission, splitting_rows
from reqmgr.service.requests.updates import read_update
from reqmgr.service.startup import open_for_restore
from reqmgr.settings import Settings

_WRITE = Write(Caller("you", "/CN=you", Role.ADMIN), dry_run=True)
# Whether these have any effect depends on the output modules of the real configurations.
_DEPEND_ON_MODULES = (
    "EnableHarvesting",
    "DQMConfigCacheID",
    "DQMUploadUrl",
    "DQMUploadProxy",
    "DQMHarvestUnit",
    "PeriodicHarvestInterval",
    "HarvestingMemory",
    "IgnoredOutputModules",
)


class Validation(NamedTuple):
    """This is what is left to say about a file in which no problem was found."""

    warnings: list[Problem]
    unchecked: str  # What only a server could check, in words.


def validate(body: Any) -> Validation:
    """Check a request file as far as is possible without a server. Raise `Invalid` with every problem."""
    sections: Submission = SUBMISSION.read(body)
    creation = as_object(sections.get("createRequest", sections.get("cloneRequest")), "createRequest")
    if "cloneRequest" in sections or request_type_of(creation) == RESUBMISSION:
        _check_without_parent(sections, creation)
        return Validation([], "the request that it comes from, and its tasks")
    warnings = _rehearse(sections, _assumed_configs(creation))
    return Validation(
        [warning for warning in warnings if warning.field not in _DEPEND_ON_MODULES],
        "its configurations, the tasks named after their modules, and campaign defaults",
    )


def _rehearse(sections: Submission, configs: Configs) -> tuple[Problem, ...]:
    """Submit the file to an empty service in a dry run, and return the warnings."""

    def assumed_modules(_: Service, config_ids: Iterable[str]) -> Configs:
        return {config_id: configs.get(config_id, ()) for config_id in config_ids}

    def plan_with_assumed_modules(service: Service, write: Write, fields: Any) -> Plan:
        return plan_creation(service, write, fields, assumed_modules)

    with _empty_service() as service:
        try:
            return decide_submission(service, _WRITE, sections, plan_with_assumed_modules).plans[0].warnings
        except Invalid as refusal:
            refuse(problem for problem in refusal.problems if not _needs_a_server(problem, sections))
            return ()


def _needs_a_server(problem: Problem, sections: Submission) -> bool:
    """Return whether the real configurations or the request's campaign could make this problem go away."""
    path = problem.field.split(".")
    if problem.code == "unknown-task" and path[0] == "changeSplitting":
        return any(may_be_composed(str(row.get("taskName"))) for row in splitting_rows(sections["changeSplitting"]))
    if problem.code == "unknown-task":
        return may_be_composed(path[-1])
    return problem.code == "required" and path[0] == "assignRequest"


def _assumed_configs(creation: dict[str, Any]) -> Configs:
    """Return configurations that have the modules which the request reads, each module with a tier of its own."""
    arguments = read_new_request(creation, request_type_of(creation))
    named = configurations_named(CreationArguments(arguments.values, arguments.links))
    modules_read: dict[str, set[str]] = {config_id: set() for config_id in named.values()}
    config_of_link = {}
    for key, fields in arguments.links.items():
        config_of_link[fields.get(link_kind(key).name_field)] = fields.get("ConfigCacheID")
    for key, fields in arguments.links.items():
        if input_field := link_kind(key).input_field:
            source_config = config_of_link.get(fields.get(input_field))
        else:
            source_config = arguments.values.get("ConfigCacheID")
        if source_config and "InputFromOutputModule" in fields:
            modules_read[source_config].add(fields["InputFromOutputModule"])
    configs = {}
    for position, (config_id, read) in enumerate(modules_read.items()):
        names = sorted(read) or ["output"]
        configs[config_id] = tuple(OutputModule(name, f"TIER-{position}-{n}", "") for n, name in enumerate(names))
    return configs


def _check_without_parent(sections: Submission, creation: dict[str, Any]) -> None:
    """Check a clone or a resubmission. Its type is not known, so its dicts have to be valid for one of the types."""
    assignment = as_object(sections.get("assignRequest") or {}, "assignRequest")
    problems_by_type = []
    for request_type in ORIGINAL_TYPES:
        problems = read_new_request(creation, request_type).problems
        problems += (problem.within("assignRequest") for problem in read_update(assignment, request_type).problems)
        problems_by_type.append(problems)
    required = ("RequestName",) if "cloneRequest" in sections else RESUBMISSION_REQUIRES
    missing = [Problem(name, "required", "required") for name in required if not creation.get(name)]
    refuse([*min(problems_by_type, key=len), *missing])


@contextmanager
def _empty_service() -> Iterator[Service]:
    """Yield a service with an empty store. It never becomes the writer, so it needs no file lock."""
    with tempfile.TemporaryDirectory() as folder, closing(open_for_restore(Settings(data_dir=Path(folder)))) as service:
        yield service
