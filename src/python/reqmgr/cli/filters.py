"""These options choose requests."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from reqmgr.cli.common import Command
from reqmgr.model.filters import blank_filter_error

# The values that the user gave for each of the API's filters.
Filters = dict[str, list[str]]


class _FilterOption(NamedTuple):
    name: str
    api_filter: str
    help: str


_OPTIONS = (
    _FilterOption("status", "status", "A status, or ACTIVE for all but the archived."),
    _FilterOption("type", "request_type", "A request type."),
    _FilterOption("team", "team", "The team that it is assigned to."),
    _FilterOption("campaign", "campaign", "Its campaign, or any task's."),
    _FilterOption("requestor", "requestor", "Who created it."),
    _FilterOption("prep-id", "prep_id", "Its PrepID, or any task's."),
    _FilterOption("release", "release", "Its CMSSWVersion, or any task's."),
    _FilterOption("input", "inputdataset", "The input dataset."),
    _FilterOption("output", "outputdataset", "An output dataset."),
    _FilterOption("pileup", "mc_pileup", "A simulated pileup dataset."),
    _FilterOption("data-pileup", "data_pileup", "A real pileup dataset."),
    _FilterOption("family", "family", "An original request: it and all its resubmissions."),
    _FilterOption("text", "text", "A part of its name, campaign, PrepID, release, datasets or comments."),
)


def takes_filters(*, team_option: str = "team") -> Callable[[Command], Command]:
    """Return a decorator that adds --status and the other filters, and passes them on as `filters`.

    A repeated option means any of its values. A command that uses --team to set a team gives the filter another name.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(*arguments: Any, **options: Any) -> None:
            filters = _pop_filters(options)
            command(*arguments, filters=filters, **options)

        decorated: Command = run
        for option in reversed(_OPTIONS):
            name = team_option if option.name == "team" else option.name
            add_option = click.option(f"--{name}", f"filter_{option.api_filter}", multiple=True, help=option.help)
            decorated = add_option(decorated)
        return decorated

    return decorate


def _pop_filters(options: dict[str, Any]) -> Filters:
    filters = {}
    for option in _OPTIONS:
        if values := options.pop(f"filter_{option.api_filter}"):
            filters[option.api_filter] = list(values)
    if error := blank_filter_error(filters):
        raise click.UsageError(error)
    return filters
