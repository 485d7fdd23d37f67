"""This module shows a person at a terminal what a bulk or cascading write would do, and asks before doing it."""

import sys
from collections.abc import Callable
from typing import Protocol, TypeVar, Unpack

import click

from reqmgr.client import Written
from reqmgr.client.transport import WriteOptions

W = TypeVar("W", bound=Written)
W_co = TypeVar("W_co", bound=Written, covariant=True)

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not show the plan and ask first at a terminal.")


class Send(Protocol[W_co]):
    """This is a write of the client that lacks only its options, such as `partial(client.cancel, name)`."""

    def __call__(self, **options: Unpack[WriteOptions]) -> W_co:
        """Send the write."""


def should_ask(*, dry_run: bool, yes: bool, as_json: bool) -> bool:
    """Return whether a person is there to be asked. Scripts and pipes never are."""
    if dry_run or yes or as_json:
        return False
    return sys.stdin.isatty() and sys.stdout.isatty()


def confirm_and_write(send: Send[W], show: Callable[[W, bool], None], *, dry_run: bool, yes: bool, as_json: bool) -> W:
    """Send a write, print its reply with `show(written, dry_run)`, and return it.

    At a terminal, a dry run is shown first. If the user agrees, the write does just what that showed, or nothing.
    """
    if should_ask(dry_run=dry_run, yes=yes, as_json=as_json):
        preview = send(dry_run=True)
        show(preview, True)
        click.confirm("Go ahead?", abort=True)
        written = send(plan=preview.plan)
    else:
        written = send(dry_run=dry_run)
    show(written, dry_run)
    return written
