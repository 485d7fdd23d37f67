"""One run of each command of the CLI's table."""

import click

from benchmarks.everything.routes import held_team, imported_document, new_config, new_token, write_to_undo
from benchmarks.everything.scene import FAILING_JOB, TOP, unique_name
from reqmgr import cli

# These run for as long as they are let, and the parts `size` and `jobs` measure them.
MEASURED_ELSEWHERE = {"agent", "serve"}


def command_names(group=cli.main):
    """Yield the words of each command, such as `bulk set`."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from (f"{name} {inner}" for inner in command_names(command))
        else:
            yield name


def _nothing(_):
    return []


def _original(scene):
    return [scene.original]


def _rehearsed_in_bulk(scene):
    return [*scene.others, "--dry-run"]


def _rehearsed_recovery(scene):
    return [scene.original, "--dry-run", "--force"]  # Without force, the later generations are declined.


def _backup(scene):
    return [scene.folder / f"{scene.campaign}.backup"]


# Each gives the arguments that follow the command's words. They run in the order of their names.
CASES = {
    **dict.fromkeys(("acts", "attention", "changes", "holds", "leases", "list", "orphans", "report"), _nothing),
    **dict.fromkeys(("campaign list", "token list", "whoami"), _nothing),
    **dict.fromkeys(("explain", "failures", "family", "history", "outputs", "progress", "show", "wait"), _original),
    "approve": lambda scene: [scene.new()],
    "assign": lambda scene: [scene.approved(), "--team", unique_name(), "--sites", "T2_XX_Alpha"],
    "backup": _backup,
    "bulk assign": lambda scene: [scene.approved(), "--team", unique_name(), "--sites", "T2_XX_Alpha", "--yes"],
    "bulk cancel": _rehearsed_in_bulk,
    "bulk clone": _rehearsed_in_bulk,
    "bulk recover": _rehearsed_recovery,
    "bulk set": lambda scene: [*_rehearsed_in_bulk(scene), "--priority", "500"],
    "bulk status": lambda scene: ["assignment-approved", *_rehearsed_in_bulk(scene)],
    "campaign go": lambda scene: [scene.campaign],
    "campaign save": lambda scene: [scene.campaign, scene.file_with({"go": True})],
    "campaign show": lambda scene: [scene.campaign],
    "cancel": lambda scene: [scene.assigned(), "--yes"],
    "clone": lambda scene: [scene.original, "--dry-run"],
    "config upload": lambda scene: [scene.file_with(new_config())],
    "diff": lambda scene: [scene.original, scene.newest],
    "hold": lambda _: ["team", unique_name(), "--reason", "a benchmark"],
    "import": lambda scene: [scene.file_with([imported_document(scene)])],
    "job": lambda scene: [scene.original, TOP, FAILING_JOB],
    "policy": lambda scene: [scene.campaign],
    "recover": _rehearsed_recovery,
    "release": lambda scene: ["team", held_team(scene)],
    "restore": lambda scene: [*_backup(scene), "--data-dir", scene.folder / unique_name()],
    "resubmit": lambda scene: [scene.newest, TOP, "--dry-run"],
    "set": lambda scene: [scene.running, "--memory", "3000"],
    "status": lambda scene: [scene.new(), "assignment-approved"],
    "submit": lambda scene: [scene.file_with(scene.body())],
    "token create": lambda _: [unique_name(), "--role", "reader"],
    "token revoke": lambda scene: [new_token(scene)],
    "tune": lambda scene: [scene.running, "--dry-run"],
    "undo": lambda scene: [write_to_undo(scene), "--yes"],
    "validate": lambda scene: [scene.file_with(scene.body())],
}
