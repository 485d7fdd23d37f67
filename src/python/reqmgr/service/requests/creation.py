"""This module creates a request of any type but Resubmission, and has what clones and resubmissions share with that."""

import random
import re
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import cycle
from typing import Any

from marshmallow import ValidationError
from msgspec.structs import replace

from reqmgr.compiler.compile import new_resolver
from reqmgr.compiler.shape import Configs, CreationArguments
from reqmgr.compiler.structure import configurations_named, shape_problems, structure_problems
from reqmgr.compiler.unreached import too_early
from reqmgr.model.caller import Role
from reqmgr.model.parameter import Stage
from reqmgr.model.parameters import PARAMETERS, defaults, stages_of
from reqmgr.model.problems import Invalid, Problem, refuse
from reqmgr.model.record import Layer, LayerKind, Record
from reqmgr.model.relative import has_increase
from reqmgr.model.request_types import REQUEST_TYPES
from reqmgr.model.spec import Spec
from reqmgr.schemas.request import Arguments, as_object, read_request
from reqmgr.schemas.values import choice
from reqmgr.service.catalogues.output_modules import output_modules
from reqmgr.service.core.context import Service
from reqmgr.service.core.writes import Plan, Write
from reqmgr.service.requests.layering import Checked, check_new_layer

LONGEST_NAME = 100  # This is what agents' databases hold.
_NAME_OVERHEAD = len("__261231_235959_9999")

# It returns the output modules of those configurations that exist.
ConfigSource = Callable[[Service, Iterable[str]], Configs]


def plan_creation(service: Service, write: Write, body: Any, configs: ConfigSource = output_modules) -> Plan:
    """Return the plan that creates an original request."""
    write.caller.require(Role.PPD, "creating a request")
    request_type = request_type_of(as_object(body))
    arguments = read_new_request(body, request_type)
    for entry in arguments.entries():
        if entry.name == "Memory" and has_increase(entry.value):
            arguments.remove(entry)
            message = "a new request has no value to add to; give the number of MB"
            arguments.problems.append(Problem(entry.path, "invalid", message))
    drop_fields_of_later_stages(arguments, request_type, exact=write.exact)
    name = new_name(write, arguments.values.get("RequestString"), arguments)
    layers = (
        defaults_layer(service, write, name, request_type),
        first_layer(write, LayerKind.CREATION, name, arguments, sent=body),
    )
    checked = check_new_request(service, Record(name, request_type, layers, configs={}), arguments, None, configs)
    return Plan(checked.request, warnings=checked.warnings)


def request_type_of(body: dict[str, Any]) -> str:
    """Return the RequestType that the body gives, or refuse the body."""
    if body.get("RequestType") is None:
        message = f"required: one of {', '.join(REQUEST_TYPES)}"
        if "createRequest" in body:
            message += "; send only the createRequest section, or use `reqmgr submit`"
        raise Invalid(Problem("RequestType", "required", message))
    try:
        return choice(body["RequestType"], REQUEST_TYPES)
    except ValidationError as error:
        raise Invalid(Problem("RequestType", "invalid", str(error))) from None


def read_new_request(body: dict[str, Any], request_type: str) -> Arguments:
    """Return the fields of a new request. Its status is always `new`, whatever a document that is sent back says."""
    fields = {key: value for key, value in body.items() if key not in ("RequestType", "RequestStatus")}
    return read_request(fields, request_type)


def drop_fields_of_later_stages(arguments: Arguments, request_type: str, *, exact: bool) -> None:
    """Take out, with a warning, the fields that count only at assignment or in a resubmission."""
    for name, value in list(arguments.values.items()):
        parameter = PARAMETERS[name]
        if Stage.CREATION in stages_of(parameter, request_type):
            continue
        del arguments.values[name]
        if value != parameter.default:
            arguments.warnings.append(too_early(name, exact=exact))


def room_for_request_string(write: Write) -> int:
    """Return how long a RequestString of this caller's may be."""
    return LONGEST_NAME - _NAME_OVERHEAD - len(_login(write))


def new_name(write: Write, request_string: str | None, arguments: Arguments) -> str:
    """Return a name for a new request. A RequestString that is too long is added to the arguments' problems."""
    room = room_for_request_string(write)
    if request_string and len(request_string) > room:
        message = f"it has {len(request_string)} characters, and {room} fit in a request's name of {LONGEST_NAME}"
        arguments.problems.append(Problem("RequestString", "too-long", message))
    now = time.strftime("%y%m%d_%H%M%S", time.gmtime())
    return f"{_login(write)}_{request_string}_{now}_{next(_suffixes())}"


@cache
def _suffixes() -> Iterator[int]:
    """Return the numbers that end names. Each comes once in a round, so no name returns in the second of its deletion.

    Their order is random, so that a server which restarts within a second does not run into a row of its earlier names.
    """
    return cycle(random.sample(range(10_000), 10_000))


def defaults_layer(service: Service, write: Write, name: str, request_type: str) -> Layer:
    """Return the bottom layer of a new request, which holds the declared defaults and this server's."""
    settings = service.settings
    own_couch = f"{settings.url}/couchdb"
    local = {
        "JobTargetSeconds": settings.job_target_s,
        "ConfigCacheUrl": own_couch,
        "ACDCServer": settings.acdc_server or own_couch,
    }
    return write.layer(LayerKind.DEFAULTS, name, values=defaults(request_type) | local)


def first_layer(write: Write, kind: LayerKind, name: str, arguments: Arguments, sent: Any) -> Layer:
    """Return the caller's own layer of a new request, which gives it the status `new`."""
    return write.layer(kind, name, status="new", values=arguments.values, links=arguments.links, sent=sent)


def check_new_request(
    service: Service, draft: Record, arguments: Arguments, source: Spec | None, configs: ConfigSource = output_modules
) -> Checked:
    """Copy in the output modules that a new original request lacks, and then check and compile it."""
    creation = CreationArguments.of(draft.layers)
    named = set(configurations_named(creation).values())
    known = {**configs(service, named - draft.configs.keys()), **draft.configs}
    modules = {config_id: known[config_id] for config_id in sorted(named & known.keys())}
    if problems := list(structure_problems(draft.type, creation, modules)):
        arguments.report(problems)
        raise Invalid(*dict.fromkeys(arguments.problems))
    record = replace(draft, configs=modules)
    resolver = new_resolver(record)
    if problems := list(shape_problems(resolver.shape)):
        refuse([*arguments.problems, *problems])
    return check_new_layer(service, record, arguments, source, resolver)


def _login(write: Write) -> str:
    """Return the caller's login as it can stand in a request's name."""
    return re.sub(r"[^a-zA-Z0-9.-]+", "_", write.caller.login).strip("._-")[:32] or "user"
