"""This package is the `reqmgr` command.

A command's module is imported only when that command runs, so each starts quickly.
"""

import pkgutil
from typing import Any

import click

from reqmgr.cli.common import report_failure
from reqmgr.cli.terminal import printable
from reqmgr.client import ClientError
from reqmgr.model.problems import Refusal

# Each command's name, and where it is defined in this package.
COMMANDS = {
    "acts": "campaigns:acts",
    "agent": "agent:agent",
    "approve": "changing:approve",
    "assign": "changing:assign",
    "attention": "campaigns:attention",
    "backup": "backup:backup",
    "bulk": "bulk:bulk",
    "campaign": "documents:campaign",
    "cancel": "changing:cancel",
    "changes": "listing:changes",
    "clone": "making:clone",
    "config": "documents:config",
    "diff": "explaining:diff",
    "explain": "explaining:explain",
    "failures": "failures:failures",
    "family": "listing:family",
    "history": "explaining:history",
    "hold": "holds:hold",
    "holds": "holds:holds",
    "import": "importing:import_requests",
    "job": "failures:job",
    "leases": "agent:leases",
    "list": "listing:list_requests",
    "orphans": "listing:orphans",
    "outputs": "progress:outputs",
    "policy": "campaigns:policy",
    "progress": "progress:progress",
    "recover": "recover:recover",
    "release": "holds:release",
    "report": "campaigns:report",
    "restore": "backup:restore",
    "resubmit": "making:resubmit",
    "serve": "serve:serve",
    "set": "changing:set_values",
    "show": "showing:show",
    "status": "changing:set_status",
    "submit": "submitting:submit",
    "token": "tokens:token",
    "tune": "recover:tune",
    "undo": "changing:undo",
    "validate": "submitting:validate",
    "wait": "progress:wait",
    "whoami": "tokens:whoami",
}


class _MainGroup(click.Group):
    """This group imports each command when it is asked for, and turns its failure into a message and an exit code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = pkgutil.resolve_name(f"{__name__}.{COMMANDS[cmd_name]}")
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ClientError, Refusal) as error:
            report_failure(error)
        except click.UsageError as error:
            # click prints these itself, and they may quote what the user typed.
            message = printable(error.format_message())
            if message == error.format_message():
                raise
            raise click.UsageError(message, error.ctx) from None


@click.group(cls=_MainGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="reqmgr")
def main() -> None:
    """Manage workflow requests: what you set is what the jobs get, or you are told why not."""
