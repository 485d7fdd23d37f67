"""The options with which commands take fields."""

import functools
from itertools import combinations
from typing import IO, Any, NamedTuple

import click

from reqmgr.cli.common import Command, read_json
from reqmgr.model.parameter import Kind
from reqmgr.model.parameters import PARAMETERS
from reqmgr.schemas.json_input import parse_json
from reqmgr.schemas.request import as_object

_BY_TASK = {
    "memory": "Memory",
    "cores": "Multicore",
    "time_per_event": "TimePerEvent",
    "size_per_event": "SizePerEvent",
    "split": "SplitFactor",
}
_SINGLE = {"priority": "RequestPriority", "team": "Team", "sites": "SiteWhitelist", "ban_sites": "SiteBlacklist"}


class Given(NamedTuple):
    field: str
    member: str | None  # A task in a map, or a field in a link.
    value: Any


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")


def takes_fields(command: Command) -> Command:
    """Adds --memory, --set and the rest, and passes what they say as `fields`."""

    @functools.wraps(command)
    def run(
        *arguments: Any,
        fields_file: IO[bytes] | None,
        settings: tuple[str, ...],
        scale_with_cores: bool,
        **options: Any,
    ) -> None:
        given = [
            entry for name, field in _BY_TASK.items() for each in options.pop(name) for entry in _by_task(field, each)
        ]
        given += [entry for name, field in _SINGLE.items() for entry in _single(field, options.pop(name))]
        given += [Given("ScaleWithCores", None, True)] * scale_with_cores
        given += map(_setting, settings)
        from_file = as_object(read_json(fields_file)) if fields_file else {}
        command(*arguments, fields=_laid_over(from_file, given), **options)

    options = [
        click.option(_option(name), multiple=True, metavar="[TASK=]VALUE", help=_help(field))
        for name, field in _BY_TASK.items()
    ]
    options.append(click.option("--scale-with-cores", is_flag=True, help=_help("ScaleWithCores")))
    options += [click.option(_option(name), multiple=True, help=_help(field)) for name, field in _SINGLE.items()]
    options.append(
        click.option(
            "--set", "settings", multiple=True, metavar="FIELD=VALUE", help="Any field, such as Task2.GlobalTag=X."
        )
    )
    options.append(
        click.option("--fields", "fields_file", type=click.File("rb"), help="A JSON file of fields, under the options.")
    )
    decorated: Command = run
    for option in reversed(options):
        decorated = option(decorated)
    return decorated


def _help(field: str) -> str:
    parameter = PARAMETERS[field]
    return f"{field}{f' in {parameter.unit}' if parameter.unit else ''}. {parameter.help}"


def _single(field: str, said: tuple[str, ...]) -> list[Given]:
    adds_up = said and PARAMETERS[field].kind is Kind.NAMES
    return [Given(field, None, each) for each in ([",".join(said)] if adds_up else said)]


def _by_task(field: str, said: str) -> list[Given]:
    """`6000`, `+1000`, `Reco=6000`, or the operators' `Digi,Reco:+1000`."""
    tasks, separator, value = said.replace(":", "=").rpartition("=")
    return (
        [Given(field, task.strip(), value) for task in tasks.split(",")] if separator else [Given(field, None, value)]
    )


def _setting(setting: str) -> Given:
    path, equals, text = setting.partition("=")
    if not equals:
        raise click.UsageError(f"--set takes FIELD=VALUE, not {setting}")
    field, dot, member = path.strip().partition(".")
    is_note = field in PARAMETERS and PARAMETERS[field].kind is Kind.NOTE
    value = parse_json(text) if text.lstrip().startswith("{") and not is_note else text
    return Given(field, member if dot else None, value)


def _laid_over(from_file: dict[str, Any], given: list[Given]) -> dict[str, Any]:
    """Options beat the file, but no option may undo another."""
    for one, other in combinations(given, 2):
        if one.field == other.field and (one.member is None) != (other.member is None):
            raise click.UsageError(f"{one.field} is given both as a whole and by its parts; give each part instead")
        if (one.field, one.member) == (other.field, other.member) and one.value != other.value:
            raise click.UsageError(f"{'.'.join(filter(None, one[:2]))} is given twice, with different values")
    fields = dict(from_file)
    for field, member, value in given:
        if member is None:
            fields[field] = value
        elif isinstance(earlier := fields.get(field) or {}, dict):
            fields[field] = earlier | {member: value}
        else:
            raise click.UsageError(f"{field} is one value in the file, so it cannot also be given by its parts")
    return fields
