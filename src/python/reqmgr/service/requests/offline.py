"""Checks a request file with no server, by the same code that would create it."""

import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from reqmgr.compiler.shape import Configs, CreationArguments
from reqmgr.compiler.structure import configurations_named
from reqmgr.model.caller import Caller, Role
from reqmgr.model.links import INPUT_FIELD, NAME_FIELD
from reqmgr.model.problems import Invalid, Problem, refuse
from reqmgr.model.record import OutputModule
from reqmgr.model.request_types import ORIGINAL_TYPES, RESUBMISSION
from reqmgr.schemas.published import RESUBMISSION_REQUIRES
from reqmgr.schemas.request import as_object
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.requests.creation import plan_creation, read_new_request, request_type_of
from reqmgr.service.requests.submission import decide_submission, sections_of
from reqmgr.service.requests.updates import read_update
from reqmgr.service.startup import open_service
from reqmgr.settings import Settings

_WRITE = Write(Caller("you", "/CN=you", Role.ADMIN), dry_run=True)
# Tasks that are named after output modules, which only the real configurations can tell.
_COMPOSED = ("Merge", "Cleanup", "LogCollect")


def validate(body: Any) -> tuple[list[Problem], str]:
    """The warnings, and what only a server could check. Raises `Invalid` with every problem."""
    sections = sections_of(body)
    creation = as_object(sections.get("createRequest", sections.get("cloneRequest")), "createRequest")
    if "cloneRequest" in sections or request_type_of(creation) == RESUBMISSION:
        _check_without_parent(sections, creation)
        return [], "the request that it comes from, and its tasks"
    assumed = _assumed_configs(creation)

    def make(service: Service, write: Write, fields: Any) -> Plan:
        return plan_creation(service, write, fields, lambda _, ids: {each: assumed.get(each, ()) for each in ids})

    unchecked = "its configurations, the tasks named after their modules, and campaign defaults"
    with tempfile.TemporaryDirectory() as folder, closing(open_service(Settings(data_dir=Path(folder)))) as service:
        try:
            warnings = decide_submission(service, _WRITE, sections, make).plans[0].warnings
        except Invalid as refusal:
            refuse(problem for problem in refusal.problems if not _needs_a_server(problem))
            warnings = ()
    return [
        warning
        for warning in warnings
        if not warning.field.startswith(("DQM", "EnableH", "Harv", "Periodic", "Ignored"))
    ], unchecked


def _needs_a_server(problem: Problem) -> bool:
    names_composed_task = problem.code == "unknown-task" and any(part in problem.message for part in _COMPOSED)
    may_come_from_campaign = problem.code == "required" and problem.field.startswith("assignRequest.")
    return names_composed_task or may_come_from_campaign


def _assumed_configs(creation: dict[str, Any]) -> Configs:
    """Configurations with the modules that the request reads, and one more, each of a tier of its own."""
    said = read_new_request(creation, request_type_of(creation))
    config_of = {link.get(NAME_FIELD[key[:4]]): link.get("ConfigCacheID") for key, link in said.links.items()}
    modules: dict[str, set[str]] = {
        each: set() for each in configurations_named(CreationArguments(said.values, said.links)).values()
    }
    for key, link in said.links.items():
        source = (
            config_of.get(link.get(INPUT_FIELD[key[:4]]))
            if key[:4] in INPUT_FIELD
            else said.values.get("ConfigCacheID")
        )
        if source and "InputFromOutputModule" in link:
            modules[source].add(link["InputFromOutputModule"])
    return {key: _modules(names or {"output"}, position) for position, (key, names) in enumerate(modules.items())}


def _modules(names: Iterable[str], position: int) -> tuple[OutputModule, ...]:
    return tuple(OutputModule(name, f"TIER-{position}-{number}", "") for number, name in enumerate(sorted(names)))


def _check_without_parent(sections: dict[str, Any], creation: dict[str, Any]) -> None:
    """The parent's type is not known, so the dicts have to be valid for one of the types."""
    assignment = as_object(sections.get("assignRequest") or {}, "assignRequest")
    by_type = [
        [
            *read_new_request(creation, request_type).problems,
            *(
                Problem(f"assignRequest.{p.field}", p.code, p.message)
                for p in read_update(assignment, request_type).problems
            ),
        ]
        for request_type in ORIGINAL_TYPES
    ]
    required = ("RequestName",) if "cloneRequest" in sections else RESUBMISSION_REQUIRES
    refuse(
        [
            *min(by_type, key=len),
            *(Problem(name, "required", "required") for name in required if not creation.get(name)),
        ]
    )
