"""These are the commands `reqmgr backup` and `reqmgr restore`. They go to the store itself, not through a server."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reqmgr.cli.serve import takes_settings
from reqmgr.cli.terminal import console, counted, print_line
from reqmgr.model.problems import Invalid, Problem
from reqmgr.settings import Settings

if TYPE_CHECKING:
    from reqmgr.service.admin.backup_file import Item


@click.command()
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@takes_settings
def backup(settings: Settings, file: Path, force: bool) -> None:
    """Write the whole store to FILE, such as reqmgr.jsonl.gz. The server may keep running."""
    from reqmgr.service.admin.backup import backup_items, expected_items
    from reqmgr.service.admin.backup_file import write_backup
    from reqmgr.service.startup import open_for_backup

    if file.exists() and not (force and file.is_file()):
        raise Invalid(Problem(str(file), "exists", "it exists already; --force replaces an ordinary file"))
    counts: Counter[str] = Counter()
    with closing(open_for_backup(settings)) as service:
        try:
            write_backup(file, _with_progress("Backing up", backup_items(service), expected_items(service), counts))
        except OSError as error:
            raise Invalid(Problem(str(file), "unwritable", f"cannot be written: {error.strerror}")) from None
    print_line(f"Wrote {_summary(counts)} to {file}")


@click.command()
@click.argument("file", type=click.Path(path_type=Path, exists=True, dir_okay=False))
@takes_settings
def restore(settings: Settings, file: Path) -> None:
    """Fill an empty store, of either kind, from a backup. Do it before starting a server on that store."""
    from reqmgr.service.admin import restore as restoring
    from reqmgr.service.admin.backup_file import read_backup
    from reqmgr.service.startup import open_for_restore

    if not file.is_file():
        raise Invalid(Problem(str(file), "invalid", "it is read twice, so it must be an ordinary file"))
    with file.open("rb") as opened, closing(open_for_restore(settings)) as service:
        counts = restoring.check_restorable(service, _with_progress("Checking", read_backup(opened), None, Counter()))
        restoring.restore(service, _with_progress("Restoring", read_backup(opened), counts.total(), Counter()))
    print_line(f"Restored {_summary(counts)}")


def _with_progress(doing: str, items: Iterable["Item"], total: int | None, counts: Counter[str]) -> Iterator["Item"]:
    """Pass the items on under a progress bar, and count them by kind."""
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=console(stderr=True)) as progress:
        bar = progress.add_task(doing, total=total)
        for done, item in enumerate(items, start=1):
            yield item
            counts[item.kind] += 1
            progress.update(bar, completed=done, total=total and max(total, done))
        progress.update(bar, total=counts.total())


def _summary(counts: Counter[str]) -> str:
    kinds = ("request", "document", "receipt", "attempt")
    return ", ".join(counted(counts[kind], kind) for kind in kinds)
