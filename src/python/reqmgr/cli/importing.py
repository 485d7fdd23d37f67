"""`reqmgr import`."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import requests

from reqmgr.cli.common import REFUSED, dry_run_option, print_json, print_problems, printable, talks_to_server
from reqmgr.client import Client
from reqmgr.client.import_sources import Dump, ReqMgr2, Source
from reqmgr.client.importing import import_from
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.status import ACTIVE, STATUSES
from reqmgr.schemas.json_input import parse_json

_FILE = click.Path(exists=True, dir_okay=False)
_UNTOLD_BY_DUMPS = (
    "Documents cannot tell of edits made only to a spec, such as splitting changes. "
    "An import from the running ReqMgr2 reads those too."
)
_UNTOLD_BY_SERVERS = (
    "Splitting, resources and the merged area were read from each spec. "
    "Documents cannot tell of any other edit made only to a spec."
)


@click.command("import")
@click.argument("sources", metavar="URL | FILE...", nargs=-1, required=True)
@click.option("--name", "names", multiple=True, help="Only this request and its ancestors. It can be repeated.")
@click.option(
    "--status",
    "statuses",
    multiple=True,
    type=click.Choice(("ACTIVE", *STATUSES), case_sensitive=False),
    metavar="STATUS",
    help="Only requests in this status, or ACTIVE, and their ancestors. It can be repeated.",
)
@click.option("--couch-url", help="The CouchDB that has ReqMgr2's configurations. By default URL/couchdb.")
@click.option("--cert", type=_FILE, help="A certificate or grid proxy to show to ReqMgr2.")
@click.option("--key", type=_FILE, help="Its key, if that is another file.")
@click.option("--ca", type=click.Path(exists=True), help="The authorities that ReqMgr2's certificate may come from.")
@dry_run_option
@talks_to_server
def import_(
    client: Client,
    sources: tuple[str, ...],
    names: tuple[str, ...],
    statuses: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
    **connection: str | None,
) -> None:
    """Bring requests over from a running ReqMgr2, or from JSON dumps of its documents.

    They keep their names, statuses, history and resubmission links. Running it again takes only new requests.
    """
    source = _source(sources, **connection)
    wanted = [each for status in statuses for each in (ACTIVE if status == "ACTIVE" else (status,))]
    chosen = list(dict.fromkeys([*names, *(source.names(wanted) if wanted or not names else ())]))
    if not chosen and not wanted:
        raise Invalid(Problem("", "empty", "the source holds no request documents"))
    rows = []
    for row in import_from(client, source, chosen, dry_run=dry_run):
        rows.append(row)
        if not as_json:
            _print_row(row)
    counts = Counter(row["outcome"] for row in rows)
    untold = _UNTOLD_BY_DUMPS if isinstance(source, Dump) else _UNTOLD_BY_SERVERS
    if as_json:
        print_json({"result": rows, "note": untold})
    else:
        click.echo(f"{counts['imported']} imported, {counts['present']} already here, {counts['refused']} refused.")
        click.echo(untold + "\nDry run: nothing was stored." * dry_run)
    sys.exit(REFUSED if counts["refused"] else 0)


def _source(
    sources: tuple[str, ...], couch_url: str | None, cert: str | None, key: str | None, ca: str | None
) -> Source:
    if not any(each.startswith(("http://", "https://")) for each in sources):
        return Dump(content for each in sources for content in _contents(Path(each)))
    if len(sources) > 1:
        raise click.UsageError("give one server, or files; not both")
    session = requests.Session()
    session.cert, session.verify = (cert, key) if cert and key else cert, ca or True
    return ReqMgr2(sources[0], couch_url, session)


def _contents(path: Path) -> Iterator[Any]:
    where = str(path)
    try:
        with path.open("rb") as file:
            if path.suffix.lower() not in (".jsonl", ".ndjson"):
                yield parse_json(file.read())
            for number, line in enumerate(file, start=1):
                where = f"{path}, line {number}"
                yield parse_json(line) if line.strip() else None
    except OSError as error:
        raise Invalid(Problem(where, "unreadable", error.strerror or "it cannot be read")) from None
    except Invalid as refusal:
        raise Invalid(*(Problem(where, each.code, each.message) for each in refusal.problems)) from None


def _print_row(row: dict[str, Any]) -> None:
    click.echo(printable(f"{row['outcome']:8}  {row['request']}"))
    for label, problems in (("warning", row["warnings"]), ("error", row["errors"])):
        print_problems(f"{label}: {row['request']}", (Problem(**each) for each in problems))


commands = [import_]
