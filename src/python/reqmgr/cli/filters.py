"""The options that choose requests."""

import functools
from collections.abc import Callable
from typing import Any

import click

from reqmgr.cli.common import Command

# Each option's filter in the API, and its help.
_FILTERS = {
    "status": ("status", "A status, or ACTIVE for all but the archived."),
    "type": ("request_type", "A request type."),
    "team": ("team", "The team that it is assigned to."),
    "campaign": ("campaign", "Its campaign, or any task's."),
    "requestor": ("requestor", "Who created it."),
    "prep-id": ("prep_id", "Its PrepID, or any task's."),
    "release": ("release", "Its CMSSWVersion, or any task's."),
    "input": ("inputdataset", "The input dataset."),
    "output": ("outputdataset", "An output dataset."),
    "pileup": ("mc_pileup", "A simulated pileup dataset."),
    "data-pileup": ("data_pileup", "A real pileup dataset."),
    "family": ("family", "An original request: it and all its resubmissions."),
    "text": ("text", "A part of its name, campaign, PrepID, release, datasets or comments."),
}


def takes_filters(*, team_option: str = "team") -> Callable[[Command], Command]:
    """Adds --status and the rest, and passes them as `filters`. A repeated option means any of its values."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(*arguments: Any, **options: Any) -> None:
            said = {key: options.pop(f"filter_{key}") for key, _ in _FILTERS.values()}
            command(*arguments, filters={key: list(values) for key, values in said.items() if values}, **options)

        decorated: Command = run
        for option, (key, text) in reversed(_FILTERS.items()):
            flag = f"--{team_option if option == 'team' else option}"
            decorated = click.option(flag, f"filter_{key}", multiple=True, help=text)(decorated)
        return decorated

    return decorate
