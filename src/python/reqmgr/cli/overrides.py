"""With these options, commands take a request's fields."""

import functools
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import IO, Any, NamedTuple

import click

from reqmgr.cli.common import Command
from reqmgr.cli.files import read_object
from reqmgr.model.parameter import Kind
from reqmgr.model.parameters import PARAMETERS
from reqmgr.schemas.json_input import parse_json

# The field that each option sets. Those of the first table may also name tasks.
_BY_TASK = {
    "memory": "Memory",
    "cores": "Multicore",
    "time_per_event": "TimePerEvent",
    "size_per_event": "SizePerEvent",
    "split": "SplitFactor",
}
_SINGLE = {"priority": "RequestPriority", "team": "Team", "sites": "SiteWhitelist"}


class SiteOption(NamedTuple):
    """This option edits a site list, and leaves the other sites on it."""

    field: str
    action: str
    help: str


_SITE_OPTIONS = {
    "add_sites": SiteOption("SiteWhitelist", "add", "Add these to SiteWhitelist, and take them off SiteBlacklist."),
    "ban_sites": SiteOption("SiteBlacklist", "add", "Add these to SiteBlacklist, and take them off SiteWhitelist."),
    "unban_sites": SiteOption("SiteBlacklist", "remove", "Take these off SiteBlacklist."),
}


class Override(NamedTuple):
    """This is one value that an option gives."""

    field: str
    member: str | None  # It names a task in a map, a field in a link, or what to do to a site list.
    value: Any

    @property
    def path(self) -> str:
        """Return the path as the user would type it, such as `Memory.Reco`."""
        return f"{self.field}.{self.member}" if self.member else self.field


def takes_fields(command: Command) -> Command:
    """Add --memory, --set and the other overrides to a command, and pass their values on as `fields`."""

    @functools.wraps(command)
    def run(*arguments: Any, fields_file: IO[bytes] | None, **options: Any) -> None:
        overrides = _pop_overrides(options)
        _refuse_contradictions(overrides)
        fields = read_object(fields_file) if fields_file else {}
        for override in overrides:
            _apply(override, fields)
        command(*arguments, fields=fields, **options)

    decorated: Command = run
    for add_option in reversed(list(_options())):
        decorated = add_option(decorated)
    return decorated


def _options() -> Iterator[Callable[[Command], Command]]:
    for name, field in _BY_TASK.items():
        yield click.option(_flag(name), multiple=True, metavar="[TASK=]VALUE", help=_help(field))
    yield click.option("--scale-with-cores", is_flag=True, help=_help("ScaleWithCores"))
    for name, field in _SINGLE.items():
        yield click.option(_flag(name), multiple=True, help=_help(field))
    for name, option in _SITE_OPTIONS.items():
        yield click.option(_flag(name), multiple=True, help=option.help)
    yield click.option(
        "--set", "settings", multiple=True, metavar="FIELD=VALUE", help="Any field, such as Task2.GlobalTag=X."
    )
    yield click.option(
        "--fields", "fields_file", type=click.File("rb"), help="A JSON file of fields. The other options beat it."
    )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _help(field: str) -> str:
    parameter = PARAMETERS[field]
    if parameter.unit:
        return f"{field} in {parameter.unit}. {parameter.help}"
    return f"{field}. {parameter.help}"


def _pop_overrides(options: dict[str, Any]) -> list[Override]:
    overrides = []
    for name, field in _BY_TASK.items():
        for text in options.pop(name):
            overrides += _read_by_task(field, text)
    for name, field in _SINGLE.items():
        overrides += _read_single(field, options.pop(name))
    for name, option in _SITE_OPTIONS.items():
        if texts := options.pop(name):
            overrides.append(_read_site_option(name, option, texts))
    if options.pop("scale_with_cores"):
        overrides.append(Override("ScaleWithCores", None, True))
    for text in options.pop("settings"):
        overrides.append(_read_setting(text))
    return overrides


def _read_by_task(field: str, text: str) -> list[Override]:
    """Read `6000`, `+1000`, `Reco=6000`, or the operators' `Digi,Reco:+1000`."""
    tasks, separator, value = text.replace(":", "=").rpartition("=")
    if not separator:
        return [Override(field, None, value)]
    return [Override(field, task.strip(), value) for task in tasks.split(",")]


def _read_single(field: str, texts: tuple[str, ...]) -> list[Override]:
    """Read an option that may be repeated. Repeated lists of names add up."""
    if texts and PARAMETERS[field].kind is Kind.NAMES:
        return [Override(field, None, ",".join(texts))]
    return [Override(field, None, text) for text in texts]


def _read_site_option(name: str, option: SiteOption, texts: tuple[str, ...]) -> Override:
    if not any(text.strip() for text in texts):
        raise click.UsageError(f"{_flag(name)} names no site; to empty the list, use --set {option.field}=")
    return Override(option.field, option.action, ",".join(texts))


def _read_setting(setting: str) -> Override:
    """Read the `FIELD=VALUE` or `FIELD.MEMBER=VALUE` of --set."""
    path, equals, text = setting.partition("=")
    if not equals:
        raise click.UsageError(f"--set takes FIELD=VALUE, not {setting}")
    field, dot, member = path.strip().partition(".")
    value: Any = text
    is_free_text = field in PARAMETERS and PARAMETERS[field].kind is Kind.NOTE
    if text.lstrip().startswith("{") and not is_free_text:
        value = parse_json(text)
    return Override(field, member if dot else None, value)


def _refuse_contradictions(overrides: list[Override]) -> None:
    """Refuse two options of which one would undo the other."""
    for one, other in combinations(overrides, 2):
        if one.field != other.field:
            continue
        if (one.member is None) != (other.member is None):
            raise click.UsageError(f"{one.field} is given both as a whole and by its parts; give each part instead")
        if one.member == other.member and one.value != other.value:
            raise click.UsageError(f"{one.path} is given twice, with different values")


def _apply(override: Override, fields: dict[str, Any]) -> None:
    if override.member is None:
        fields[override.field] = override.value
        return
    parts = fields.get(override.field) or {}
    if not isinstance(parts, dict):
        raise click.UsageError(f"{override.field} is one value in the file, so it cannot also be given by its parts")
    fields[override.field] = {**parts, override.member: override.value}
