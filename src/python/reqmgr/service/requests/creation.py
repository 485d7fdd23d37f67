"""Creating a request of any type."""

import re
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from marshmallow import ValidationError

from reqmgr.compiler.compile import start
from reqmgr.compiler.shape import Configs, CreationArguments
from reqmgr.compiler.structure import configurations_named, shape_problems, structure_problems
from reqmgr.model.caller import Role
from reqmgr.model.links import wire_path
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import PARAMETERS, defaults, stages_of
from reqmgr.model.problems import Invalid, Problem, refuse
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.model.spec import Spec
from reqmgr.schemas.request import Arguments, as_object, read_request
from reqmgr.schemas.values import choice
from reqmgr.service.catalogues.output_modules import output_modules
from reqmgr.service.core.context import Request, Service
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.requests.layering import checked

LONGEST_NAME = 100  # What agents' databases hold.
_NAME_OVERHEAD = len("__261231_235959_9999")
_recent_suffixes: deque[int] = deque(maxlen=1000)

ConfigSource = Callable[[Service, Iterable[str]], Configs]


def request_type_of(body: dict[str, Any]) -> str:
    if body.get("RequestType") is None:
        hint = "; send only the createRequest section, or use `reqmgr submit`" * ("createRequest" in body)
        raise Invalid(Problem("RequestType", "required", f"required: one of {', '.join(REQUEST_TYPES)}{hint}"))
    try:
        return choice(body["RequestType"], REQUEST_TYPES)
    except ValidationError as error:
        raise Invalid(Problem("RequestType", "invalid", str(error))) from None


def read_new_request(body: dict[str, Any], request_type: str) -> Arguments:
    """A new request's status is always `new`, whatever a document that is sent back says."""
    return read_request({k: v for k, v in body.items() if k not in ("RequestType", "RequestStatus")}, request_type)


def room_for_request_string(write: Write) -> int:
    return LONGEST_NAME - _NAME_OVERHEAD - len(_login(write))


def new_name(write: Write, request_string: str | None, said: Arguments) -> str:
    if request_string and len(request_string) > (room := room_for_request_string(write)):
        message = f"it has {len(request_string)} characters, and {room} fit in a request's name of {LONGEST_NAME}"
        said.problems.append(Problem("RequestString", "too-long", message))
    now = time.strftime("%y%m%d_%H%M%S", time.gmtime())
    return f"{_login(write)}_{request_string}_{now}_{_new_suffix()}"


def _new_suffix() -> int:
    """Not one drawn lately, so that a name is not used again in the second in which it was deleted."""
    while (suffix := secrets.randbelow(10_000)) in _recent_suffixes:
        pass
    _recent_suffixes.append(suffix)
    return suffix


def _login(write: Write) -> str:
    return re.sub(r"[^a-zA-Z0-9.-]+", "_", write.caller.login).strip("._-")[:32] or "user"


def defaults_layer(service: Service, write: Write, name: str, request_type: str) -> Layer:
    settings = service.settings
    own_couch = f"{settings.url}/couchdb"
    local = {
        "JobTargetSeconds": settings.job_target_s,
        "ConfigCacheUrl": own_couch,
        "ACDCServer": settings.acdc_server or own_couch,
    }
    return write.layer(LayerKind.DEFAULTS, name, values=defaults(request_type) | local)


def plan_creation(service: Service, write: Write, body: Any, configs: ConfigSource = output_modules) -> Plan:
    """Of any type but Resubmission."""
    write.caller.require(Role.PPD, "creating a request")
    request_type = request_type_of(as_object(body))
    said = read_new_request(body, request_type)
    for key, home, field in said.entries():
        if field == "Memory" and _is_relative(home[field]):
            del home[field]
            message = "a new request has no value to add to; give the number of MB"
            said.problems.append(Problem(wire_path(key, field), "invalid", message))
    name = new_name(write, said.values.get("RequestString"), said)
    own = write.layer(LayerKind.CREATION, name, status="new", values=said.values, links=said.links, sent=body)
    record = Record(name, request_type, (defaults_layer(service, write, name, request_type), own), {})
    request, warnings = founded(service, record, said, None, configs)
    return Plan(request, warnings=warnings)


def _is_relative(memory: Any) -> bool:
    return any(isinstance(each, str) for each in (memory.values() if isinstance(memory, dict) else (memory,)))


def founded(
    service: Service, draft: Record, said: Arguments, source: Spec | None, configs: ConfigSource = output_modules
) -> tuple[Request, tuple[Problem, ...]]:
    """Check and compile a draft whose last layer holds `said`, copying in the configurations that it lacks."""
    request_type = draft.request_type
    for field in [f for f in said.values if Stage.CREATION not in stages_of(PARAMETERS[f], request_type)]:
        when = "at assignment" if PARAMETERS[field].for_assignment else "in a Resubmission"
        if said.values.pop(field) != PARAMETERS[field].default:
            said.warnings.append(Problem(field, "no-effect", f"it reaches no task: it counts only {when}"))
    founding = CreationArguments.of(draft.layers)
    named = set(configurations_named(founding).values())
    known = {**configs(service, named - draft.configs.keys()), **draft.configs}
    modules = {config_id: known[config_id] for config_id in sorted(named & known.keys())}
    if broken := list(structure_problems(request_type, founding, modules)):
        said.report(broken)
        refuse(said.problems or broken)
    record = Record(draft.name, request_type, draft.layers, modules, cloned_from=draft.cloned_from)
    empty = start(record)
    if broken := list(shape_problems(empty.shape)):
        refuse([*said.problems, *broken])
    return checked(service, record, said, source, empty)
