"""A new request of each type to fill in: every field that creation takes, at its default."""

from typing import Any

from reqmgr.model.parameter import Parameter, Reach, Stage
from reqmgr.model.parameters import PARAMETERS, defaults
from reqmgr.model.request_types import RESUBMISSION, TYPES
from reqmgr.schemas.published import RESUBMISSION_REQUIRES


def request_template(request_type: str) -> dict[str, Any]:
    """A required field is `REPLACE-` and its name."""
    template: dict[str, Any] = {"RequestType": request_type}
    if request_type == RESUBMISSION:
        # Null inherits the parent's value.
        optional = (name for name, each in PARAMETERS.items() if each.is_resource or _is_about_failed_work(each))
        return template | dict.fromkeys(optional) | {name: f"REPLACE-{name}" for name in RESUBMISSION_REQUIRES}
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
    return {
        name: f"REPLACE-{name}" if prefix in parameter.required_in_links else None
        for name, parameter in PARAMETERS.items()
        if prefix in parameter.in_links
    }
