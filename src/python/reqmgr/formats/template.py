"""This module makes a new request to fill in, with every field that creation takes at its default."""

from typing import Any

from reqmgr.model.parameter import Parameter, Reach, Stage
from reqmgr.model.parameters import PARAMETERS, defaults
from reqmgr.model.request_types import RESUBMISSION, TYPES
from reqmgr.schemas.published import RESUBMISSION_REQUIRES


def request_template(request_type: str) -> dict[str, Any]:
    """Return the template of a request type. A required field has `REPLACE-` and its name as its value."""
    template: dict[str, Any] = {"RequestType": request_type}
    if request_type == RESUBMISSION:
        for name, parameter in PARAMETERS.items():
            if parameter.is_resource or _is_about_failed_work(parameter):
                template[name] = None  # Null inherits the parent's value.
        return template | {name: f"REPLACE-{name}" for name in RESUBMISSION_REQUIRES}

    declared = defaults(request_type)
    for name, parameter in PARAMETERS.items():
        if request_type in parameter.required_in:
            template[name] = f"REPLACE-{name}"
        elif request_type in parameter.types and _counts_at_creation(parameter):
            template[name] = declared.get(name)
    link_kind = TYPES[request_type].link_kind
    if link_kind and TYPES[request_type].is_chain:
        template |= {request_type: 1, link_kind.key(1): _link(link_kind.prefix)}
    return template


def _is_about_failed_work(parameter: Parameter) -> bool:
    return parameter.stages == {Stage.RESUBMISSION} or parameter.name == "IgnoredOutputModules"


def _counts_at_creation(parameter: Parameter) -> bool:
    return Stage.CREATION in parameter.stages and parameter.reach is not Reach.NOTHING and not parameter.instruction


def _link(prefix: str) -> dict[str, Any]:
    link: dict[str, Any] = {}
    for name, parameter in PARAMETERS.items():
        if prefix in parameter.required_in_links:
            link[name] = f"REPLACE-{name}"
        elif prefix in parameter.in_links:
            link[name] = None
    return link
