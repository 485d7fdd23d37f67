"""Checks that a new request's links and configurations make a tree."""

from collections.abc import Iterator, Mapping
from typing import Any

from reqmgr.compiler.builders import RERECO_TOP
from reqmgr.compiler.shape import Configs, CreationArguments, Shape
from reqmgr.model import names
from reqmgr.model.links import INPUT_FIELD, LINK_PREFIX, NAME_FIELD, link_number, wire_path
from reqmgr.model.parameter import RERECO, STEP_CHAIN, TASK_CHAIN
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Problem, quoted, suggestion
from reqmgr.model.record import OutputModule

MAX_TASKS = 5000

Fields = Mapping[str, Any]


def configurations_named(founding: CreationArguments) -> dict[str, str]:
    """Each configuration's id, by the path that names it."""
    named = {name: founding.values.get(name) for name in ("ConfigCacheID", "DQMConfigCacheID")}
    named |= {wire_path(key, "ConfigCacheID"): said.get("ConfigCacheID") for key, said in founding.links.items()}
    return {path: config_id for path, config_id in named.items() if config_id}


def structure_problems(request_type: str, founding: CreationArguments, configs: Configs) -> Iterator[Problem]:
    yield from _missing_fields(request_type, founding)
    for path, config_id in configurations_named(founding).items():
        if config_id not in configs:
            yield Problem(path, "not-found", f"the configuration cache has no document {quoted(config_id)}")
    if founding.values.get("EnableHarvesting") and not founding.values.get("DQMConfigCacheID"):
        yield Problem("DQMConfigCacheID", "required", "required with EnableHarvesting")
    if request_type not in LINK_PREFIX:
        return
    links = {"": {**founding.values, "TaskName": RERECO_TOP}} if request_type == RERECO else {}
    links |= founding.links
    # Each module makes at least one task, so this spares building a tree that is far past the limit.
    if (modules := sum(len(configs.get(said.get("ConfigCacheID") or "", ())) for said in links.values())) > MAX_TASKS:
        yield Problem(
            "", "too-many", f"its {modules} output modules would make more than the limit of {MAX_TASKS} tasks"
        )
        return
    yield from _numbering(request_type, founding)
    yield from _inputs(LINK_PREFIX[request_type], links, configs)
    yield from _outputs(request_type, links, configs)
    if request_type != RERECO and (first := links.get(f"{LINK_PREFIX[request_type]}1")):
        yield from _first_link(request_type, first, founding)


def shape_problems(shape: Shape) -> Iterator[Problem]:
    for node in shape.doubled:
        key = shape.links[node.link].key
        path = wire_path(key, NAME_FIELD[key[:4]]) if key else "ConfigCacheID"
        yield Problem(path, "duplicate", f"two tasks would be named {node.name}")
    if len(shape.nodes) > MAX_TASKS:
        yield Problem("", "too-many", f"the request would have {len(shape.nodes)} tasks, past the limit of {MAX_TASKS}")


def _missing_fields(request_type: str, founding: CreationArguments) -> Iterator[Problem]:
    for parameter in PARAMETERS.values():
        if request_type in parameter.required_in and not founding.values.get(parameter.name):
            yield Problem(parameter.name, "required", f"required in a {request_type}")
        for key, said in founding.links.items() if parameter.required_in_links else ():
            if key[:4] in parameter.required_in_links and parameter.name not in said:
                yield Problem(wire_path(key, parameter.name), "required", f"required in every {key[:4].lower()}")


def _numbering(request_type: str, founding: CreationArguments) -> Iterator[Problem]:
    prefix, given = LINK_PREFIX[request_type], {link_number(key) for key in founding.links}
    count = max(given, default=0) if request_type == RERECO else founding.values.get(request_type, len(given))
    if missing := [number for number in range(1, count + 1) if number not in given]:
        if request_type == RERECO:
            yield Problem(f"SkimName{missing[0]}", "required", "skims are numbered from 1 without gaps")
        else:
            absent = ", ".join(f"{prefix}{number}" for number in missing)
            yield Problem(request_type, "required", f"it is {count}, but the request has no {absent}")
    for number in sorted(given - set(range(count + 1))):
        yield Problem(f"{prefix}{number}", "invalid", f"beyond the count: {request_type} is {count}")


def _inputs(prefix: str, links: Mapping[str, Fields], configs: Configs) -> Iterator[Problem]:
    earlier: dict[str, Fields] = {}
    for position, (key, said) in enumerate(links.items()):
        if position:
            yield from _input_of(key, said, earlier, configs, every_name_known=len(earlier) == position)
        if (name := said.get(NAME_FIELD[prefix])) in earlier:
            yield Problem(wire_path(key, NAME_FIELD[prefix]), "duplicate", f"the name {name} is used twice")
        elif name:
            earlier[name] = said


def _input_of(
    key: str, said: Fields, earlier: Mapping[str, Fields], configs: Configs, every_name_known: bool
) -> Iterator[Problem]:
    source_field = INPUT_FIELD.get(key[:4])
    source, module = said.get(source_field) if source_field else RERECO_TOP, said.get("InputFromOutputModule")
    for name in (source_field, "InputFromOutputModule") if source_field else ():
        if name not in said:
            yield Problem(wire_path(key, name), "required", f"required after the first {key[:4].lower()}")
    if source and source in earlier:
        config_id = earlier[source].get("ConfigCacheID")
        modules = [each.name for each in configs.get(config_id or "", ())]
        if module and config_id in configs and module not in modules:
            message = f"{source} has no output module {module}; it has {', '.join(modules[:20]) or 'none'}"
            yield Problem(wire_path(key, "InputFromOutputModule"), "not-found", message)
    elif source and source_field and every_name_known:
        message = f"no earlier {key[:4].lower()} is named {source}{suggestion(source, earlier)}"
        yield Problem(wire_path(key, source_field), "not-found", message)


def _outputs(request_type: str, links: Mapping[str, Fields], configs: Configs) -> Iterator[Problem]:
    prefix = LINK_PREFIX[request_type]
    read = {
        (said.get(INPUT_FIELD.get(prefix, ""), RERECO_TOP), said.get("InputFromOutputModule"))
        for said in links.values()
    }
    kept_by: dict[tuple[str, str], str] = {}
    for key, said in links.items():
        modules = configs.get(said.get("ConfigCacheID") or "", ())
        yield from _module_problems(wire_path(key, "ConfigCacheID"), modules, distinct=request_type == RERECO)
        for module_name in said.get("TransientOutputModules", ()):
            if (said.get(NAME_FIELD[prefix]), module_name) not in read:
                message = f"no later task reads {module_name}, so its output would be lost"
                yield Problem(wire_path(key, "TransientOutputModules"), "invalid", message)
        for module in modules if request_type == STEP_CHAIN and said.get("KeepOutput", True) else ():
            if (other := kept_by.setdefault((module.name, module.tier), key)) != key:
                message = f"{other} and {key} both keep a module {module.name} of tier {module.tier}; only one can"
                yield from (Problem(wire_path(each, "KeepOutput"), "duplicate", message) for each in (other, key))
    if links and not links[last := list(links)[-1]].get("KeepOutput", True):
        yield Problem(wire_path(last, "KeepOutput"), "invalid", f"the last {prefix.lower()} must keep its output")


def _module_problems(path: str, modules: tuple[OutputModule, ...], distinct: bool) -> Iterator[Problem]:
    for module in modules:
        for value, form in zip(module, (names.MODULE, names.TIER, names.FILTER_NAME), strict=True):
            if not form.matches(value):
                message = f"in its output module {quoted(module.name)}: expected {form.expected}, got {quoted(value)}"
                yield Problem(path, "invalid", message)
    if distinct and len({module[1:] for module in modules}) < len(modules):
        yield Problem(path, "duplicate", "two of its output modules have the same data tier and filter name")


def _first_link(request_type: str, first: Fields, founding: CreationArguments) -> Iterator[Problem]:
    if "InputDataset" in first:
        return
    key, why = f"{LINK_PREFIX[request_type]}1", "required where there is no InputDataset"
    if "RequestNumEvents" not in first:
        yield Problem(f"{key}.RequestNumEvents", "required", why)
    if "PrimaryDataset" not in first and (request_type == TASK_CHAIN or not founding.values.get("PrimaryDataset")):
        yield Problem(f"{key}.PrimaryDataset", "required", why)
    if first.get("IncludeParents", founding.values.get("IncludeParents")):
        path = f"{key}.IncludeParents" if "IncludeParents" in first else "IncludeParents"
        yield Problem(path, "invalid", "there is no InputDataset whose parents could be read")
