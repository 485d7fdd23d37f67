"""A ReqMgr2 request has some values only in its spec. They are taken from it if it was read, or else pointed out."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from marshmallow import ValidationError

from reqmgr.model.links import wire_path
from reqmgr.model.parameters import PARAMETERS
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.spec import WORKERS, Spec, Task, TaskType
from reqmgr.model.splitting import EDITABLE, algorithms_for
from reqmgr.schemas.bodies import SplittingEdit
from reqmgr.schemas.imported import ImportedFacts, SpecResource
from reqmgr.schemas.values import normalised

_WHOLE_REQUEST = ""


class Edits(NamedTuple):
    """These are values to set for the whole request, and values to set by the name of a task or step."""

    request: dict[str, Any]
    tasks: dict[str, dict[str, Any]]


class _Comparison(NamedTuple):
    """This is one parameter of a task, a step or the whole request, as the document gives it and as the spec has it."""

    target: str
    field: str
    by_document: Any
    in_spec: Any

    @property
    def path(self) -> str:
        return f"{self.target}.{self.field}" if self.target else self.field


def values_from_spec(spec: Spec, facts: ImportedFacts, notes: list[Problem]) -> Edits:
    """Return the values in which ReqMgr2's spec differs from what the document alone gives, and note each of them."""
    found: dict[str, dict[str, Any]] = {}
    comparisons = [*_compare_splitting(spec, facts["splitting"]), *_compare_resources(spec, facts["resources"])]
    for comparison in comparisons:
        is_taken_already = comparison.field in found.get(comparison.target, {})
        if is_taken_already or comparison.in_spec in (None, comparison.by_document):
            continue
        value = _checked_value(comparison)
        if value in (None, comparison.by_document):
            continue
        found.setdefault(comparison.target, {})[comparison.field] = value
        message = f"its spec has {value}, which is taken; its document alone would give {comparison.by_document}"
        notes.append(Problem(comparison.path, "from-spec", message))
    return Edits(request=found.pop(_WHOLE_REQUEST, {}), tasks=found)


def uncertain_values(spec: Spec) -> Iterator[Problem]:
    """Yield a warning for each value that an assigned request's jobs may not have got, if its spec was not read."""
    for field in ("Memory", "Multicore", "EventStreams"):
        top_level = spec.settings[field]
        if not top_level.was_set:
            continue
        for link in spec.links.values():
            own = link.settings.get(field)
            if own is None or not link.key or (field == "Memory" and spec.type.steps_in_one_job):
                continue
            if not isinstance(top_level.value, dict) and own.value != top_level.value:
                why = f"if {top_level.value} was given at assignment, its jobs got that"
            elif own.is_default:
                why = "the map leaves it out, and has replaced the single value that its jobs got"
            else:
                continue
            yield Problem(wire_path(link.key, field), "uncertain", f"{own.value} is taken, but {why}")


def uncertain_job_size(spec: Spec) -> Iterator[Problem]:
    """Yield a warning if the request generates events, for use when ReqMgr2's splitting was not read."""
    if spec.top.generation:
        message = (
            f"{spec.top.splitting['events_per_job']} is taken, but a document shows no edit of the splitting, "
            "and a resubmission's job size has to divide the one that really ran"
        )
        yield Problem("EventsPerJob", "uncertain", message)


def _compare_splitting(spec: Spec, rows: list[SplittingEdit] | None) -> Iterator[_Comparison]:
    for row in rows or ():
        task = spec.find_task(row["taskName"])
        algorithm = row["splitAlgo"]
        if task is None or algorithm not in algorithms_for(task):
            continue
        yield _Comparison(task.name, "SplittingAlgo", task.algorithm, algorithm)
        for key, field in EDITABLE[algorithm].items():
            yield _Comparison(task.name, field, task.splitting.get(key), row["splitParams"].get(key))


def _compare_resources(spec: Spec, rows: list[SpecResource] | None) -> Iterator[_Comparison]:
    for row in rows or ():
        task = spec.tasks.get(row["task"])
        field = row["field"]
        if task is None:
            continue
        if field == "Memory":
            yield _Comparison(task.name, field, task.memory_mb, row["value"])
        elif task.type is TaskType.MERGE and field == "MergedLFNBase":
            # A merge has the whole folder of its dataset, which is the base followed by the parts of the name.
            base = spec.value(field)
            name_parts = task.outputs[0].merged_lfn_base.removeprefix(base)
            yield _Comparison(_WHOLE_REQUEST, field, base, row["value"].removesuffix(name_parts))
        elif task.type in WORKERS:
            yield from _compare_step(task, row["step"], field, row["value"])


def _compare_step(task: Task, step_name: str | None, field: str, in_spec: str) -> Iterator[_Comparison]:
    for step in task.steps:
        by_document = {"Multicore": step.cores, "EventStreams": step.event_streams, "RequiresGPU": step.gpu}
        if step.name == step_name and field in by_document:
            yield _Comparison(step.link, field, by_document[field], in_spec)


def _checked_value(comparison: _Comparison) -> Any:
    if comparison.field == "SplittingAlgo":
        return comparison.in_spec  # It is one of those that its task can have.
    try:
        return normalised(comparison.in_spec, PARAMETERS[comparison.field])
    except ValidationError as error:
        raise Invalid(Problem(comparison.path, "invalid", f"in its spec: {error}")) from None
