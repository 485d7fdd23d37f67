"""This module checks that a new request's links and configurations make a tree of tasks."""

from collections.abc import Iterator, Mapping

from reqmgr.compiler.shape import Configs, CreationArguments, Shape
from reqmgr.model import names
from reqmgr.model.links import LinkKind, link_kind, link_number, wire_path
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Problem, quoted, suggestion
from reqmgr.model.record import OutputModule, Values
from reqmgr.model.request_types import RequestType

MAX_TASKS = 5000


def configurations_named(creation: CreationArguments) -> dict[str, str]:
    """Return the id of each configuration that a request names, by the path of the field that names it."""
    named = {name: creation.values.get(name) for name in ("ConfigCacheID", "DQMConfigCacheID")}
    for key, fields in creation.links.items():
        named[wire_path(key, "ConfigCacheID")] = fields.get("ConfigCacheID")
    return {path: config_id for path, config_id in named.items() if config_id}


def structure_problems(request_type: RequestType, creation: CreationArguments, configs: Configs) -> Iterator[Problem]:
    """Yield every reason why no task tree can be built from these arguments."""
    yield from _missing_fields(request_type, creation)
    for path, config_id in configurations_named(creation).items():
        if config_id not in configs:
            yield Problem(path, "not-found", f"the configuration cache has no document {quoted(config_id)}")
    if creation.values.get("EnableHarvesting") and not creation.values.get("DQMConfigCacheID"):
        yield Problem("DQMConfigCacheID", "required", "required with EnableHarvesting")
    if request_type.link_kind:
        yield from _LinkChecks(request_type, request_type.link_kind, creation, configs).problems()


def shape_problems(shape: Shape) -> Iterator[Problem]:
    """Yield the problems that show only once the tree is built."""
    for node in shape.duplicates:
        key = shape.links[node.link].key
        path = wire_path(key, link_kind(key).name_field) if key else "ConfigCacheID"
        yield Problem(path, "duplicate", f"two tasks would be named {node.name}")
    if len(shape.nodes) > MAX_TASKS:
        yield Problem("", "too-many", f"the request would have {len(shape.nodes)} tasks, past the limit of {MAX_TASKS}")


def _missing_fields(request_type: RequestType, creation: CreationArguments) -> Iterator[Problem]:
    kind = request_type.link_kind
    for name, parameter in PARAMETERS.items():
        if request_type.name in parameter.required_in and not creation.values.get(name):
            yield Problem(name, "required", f"required in a {request_type.name}")
        if kind and kind.prefix in parameter.required_in_links:
            for key, fields in creation.links.items():
                if name not in fields:
                    yield Problem(wire_path(key, name), "required", f"required in every {kind.noun}")


class _LinkChecks:
    """These are the checks on the links of one request: their numbers, what they read and what they write."""

    def __init__(
        self, request_type: RequestType, kind: LinkKind, creation: CreationArguments, configs: Configs
    ) -> None:
        self.request_type = request_type
        self.kind = kind
        self.creation = creation
        self.configs = configs
        self.links: dict[str, Values] = {}
        if not request_type.is_chain:
            # The top level describes the first task, which the skims read.
            self.links[""] = {**creation.values, kind.name_field: request_type.first_task}
        self.links.update(creation.links)

    def problems(self) -> Iterator[Problem]:
        # Each module makes at least one task, so this spares building a tree that is far past the limit.
        modules = sum(len(self._modules_of(fields)) for fields in self.links.values())
        if modules > MAX_TASKS:
            message = f"its {modules} output modules would make more than the limit of {MAX_TASKS} tasks"
            yield Problem("", "too-many", message)
            return
        yield from self._chain_numbering() if self.request_type.is_chain else self._skim_numbering()
        yield from self._inputs()
        yield from self._output_modules()
        yield from self._kept_outputs()
        yield from self._generator()

    def _modules_of(self, fields: Values) -> tuple[OutputModule, ...]:
        return self.configs.get(fields.get("ConfigCacheID") or "", ())

    def _source_of(self, fields: Values) -> str | None:
        """Return the name of the link that this one reads."""
        if self.kind.input_field:
            return fields.get(self.kind.input_field)
        return self.request_type.first_task

    def _skim_numbering(self) -> Iterator[Problem]:
        for number in range(1, len(self.creation.links) + 1):
            key = self.kind.key(number)
            if key not in self.creation.links:
                yield Problem(wire_path(key, "TaskName"), "required", "skims are numbered from 1 without gaps")
                return

    def _chain_numbering(self) -> Iterator[Problem]:
        count_field = self.request_type.name
        count = self.creation.values.get(count_field, len(self.links))
        expected = [self.kind.key(number) for number in range(1, count + 1)]
        if missing := [key for key in expected if key not in self.links]:
            yield Problem(count_field, "required", f"it is {count}, but the request has no {', '.join(missing)}")
        for key in self.links:
            if link_number(key) > count:
                yield Problem(key, "invalid", f"beyond the count: {count_field} is {count}")

    def _inputs(self) -> Iterator[Problem]:
        earlier: dict[str, Values] = {}
        for position, (key, fields) in enumerate(self.links.items()):
            if position > 0:
                yield from self._input_of(key, fields, earlier, every_name_known=len(earlier) == position)
            name = fields.get(self.kind.name_field)
            if name in earlier:
                yield Problem(wire_path(key, self.kind.name_field), "duplicate", f"the name {name} is used twice")
            elif name:
                earlier[name] = fields

    def _input_of(
        self, key: str, fields: Values, earlier: Mapping[str, Values], *, every_name_known: bool
    ) -> Iterator[Problem]:
        input_field = self.kind.input_field
        if input_field:
            for name in (input_field, "InputFromOutputModule"):
                if name not in fields:
                    yield Problem(wire_path(key, name), "required", f"required after the first {self.kind.noun}")
        source = self._source_of(fields)
        if source is None:
            return
        if source in earlier:
            module = fields.get("InputFromOutputModule")
            known = [each.name for each in self._modules_of(earlier[source])]
            if module and module not in known and earlier[source].get("ConfigCacheID") in self.configs:
                message = f"{source} has no output module {module}; it has {', '.join(known[:20]) or 'none'}"
                yield Problem(wire_path(key, "InputFromOutputModule"), "not-found", message)
        elif input_field and every_name_known:
            message = f"no earlier {self.kind.noun} is named {source}{suggestion(source, earlier)}"
            yield Problem(wire_path(key, input_field), "not-found", message)

    def _output_modules(self) -> Iterator[Problem]:
        for key, fields in self.links.items():
            path = wire_path(key, "ConfigCacheID")
            modules = self._modules_of(fields)
            for module in modules:
                yield from _malformed_module(path, module)
            datasets = {(module.tier, module.filter_name) for module in modules}
            if len(datasets) < len(modules) and not self.request_type.is_chain:
                yield Problem(path, "duplicate", "two of its output modules have the same data tier and filter name")

    def _kept_outputs(self) -> Iterator[Problem]:
        read = {(self._source_of(fields), fields.get("InputFromOutputModule")) for fields in self.links.values()}
        for key, fields in self.links.items():
            for module_name in fields.get("TransientOutputModules", ()):
                if (fields.get(self.kind.name_field), module_name) not in read:
                    message = f"no later task reads {module_name}, so its output would be lost"
                    yield Problem(wire_path(key, "TransientOutputModules"), "invalid", message)
        if self.request_type.steps_in_one_job:
            yield from self._modules_kept_twice()
        last = next(reversed(self.links), None)
        if last and not self.links[last].get("KeepOutput", True):
            yield Problem(wire_path(last, "KeepOutput"), "invalid", f"the last {self.kind.noun} must keep its output")

    def _modules_kept_twice(self) -> Iterator[Problem]:
        kept_by: dict[tuple[str, str], str] = {}
        for key, fields in self.links.items():
            if not fields.get("KeepOutput", True):
                continue
            for module in self._modules_of(fields):
                other = kept_by.setdefault((module.name, module.tier), key)
                if other != key:
                    message = f"{other} and {key} both keep a module {module.name} of tier {module.tier}; only one can"
                    yield Problem(wire_path(other, "KeepOutput"), "duplicate", message)
                    yield Problem(wire_path(key, "KeepOutput"), "duplicate", message)

    def _generator(self) -> Iterator[Problem]:
        """Yield what is wrong with a chain's first link, if it generates its events."""
        key = self.kind.key(1)
        first = self.links.get(key)
        if not (self.request_type.is_chain and first) or "InputDataset" in first:
            return
        top_level = self.creation.values
        why = "required where there is no InputDataset"
        if "RequestNumEvents" not in first:
            yield Problem(wire_path(key, "RequestNumEvents"), "required", why)
        if "PrimaryDataset" not in first and not top_level.get("PrimaryDataset"):
            yield Problem(wire_path(key, "PrimaryDataset"), "required", why)
        if first.get("IncludeParents", top_level.get("IncludeParents")):
            path = wire_path(key, "IncludeParents") if "IncludeParents" in first else "IncludeParents"
            yield Problem(path, "invalid", "there is no InputDataset whose parents could be read")


def _malformed_module(path: str, module: OutputModule) -> Iterator[Problem]:
    parts = ((module.name, names.MODULE), (module.tier, names.TIER), (module.filter_name, names.FILTER_NAME))
    for value, form in parts:
        if not form.matches(value):
            message = f"in its output module {quoted(module.name)}: expected {form.expected}, got {quoted(value)}"
            yield Problem(path, "invalid", message)
