"""The options with which commands take fields."""

import functools
import re
from typing import IO, Any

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
        fields = dict(as_object(read_json(fields_file))) if fields_file else {}
        for name, field in _BY_TASK.items():
            if said := options.pop(name):
                fields[field] = _one_or_by_task(name, said)
        fields |= {field: _gathered(name, said) for name, field in _SINGLE.items() if (said := options.pop(name))}
        fields |= {"ScaleWithCores": True} if scale_with_cores else {}
        for setting in settings:
            _set(fields, setting)
        command(*arguments, fields=fields, **options)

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


def _gathered(option: str, said: tuple[str, ...]) -> str:
    if PARAMETERS[_SINGLE[option]].kind is Kind.NAMES:
        return ",".join(said)
    if len(set(said)) > 1:
        raise click.UsageError(f"{_option(option)} is given twice, with different values")
    return said[0]


def _one_or_by_task(option: str, said: tuple[str, ...]) -> Any:
    """`6000`, `+1000`, `Reco=6000`, or the operators' `Digi,Reco:+1000`."""
    parts = [re.fullmatch(r"(?:(.*)[=:])?(.*)", each, re.DOTALL) for each in said]
    pairs = [(match[1], match[2]) for match in parts if match]
    if len(pairs) == 1 and pairs[0][0] is None:
        return pairs[0][1]
    if any(tasks is None for tasks, _ in pairs):
        raise click.UsageError(f"give {_option(option)} once with a single value, or as TASK=VALUE each time")
    return {task.strip(): value for tasks, value in pairs for task in tasks.split(",")}


def _set(fields: dict[str, Any], setting: str) -> None:
    path, equals, text = setting.partition("=")
    if not equals:
        raise click.UsageError(f"--set takes FIELD=VALUE, not {setting}")
    outer, dot, inner = path.strip().partition(".")
    is_note = outer in PARAMETERS and PARAMETERS[outer].kind is Kind.NOTE
    value = parse_json(text) if text.lstrip().startswith("{") and not is_note else text
    earlier = fields.get(outer)
    if not dot:
        fields[outer] = value
    elif earlier is None or isinstance(earlier, dict):
        fields[outer] = {**(earlier or {}), inner: value}
    else:
        raise click.UsageError(f"{outer} is given both as one value and by task; name each task instead")
