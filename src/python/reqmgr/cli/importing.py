"""`reqmgr import` brings requests over from ReqMgr2."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import requests

from reqmgr.cli.common import REFUSED, dry_run_option, talks_to_server
from reqmgr.cli.files import parse_json_from
from reqmgr.cli.terminal import print_json, print_line
from reqmgr.cli.writing import print_problem_rows
from reqmgr.client import Client
from reqmgr.client.import_documents import DocumentReport, import_acdc, import_auxiliary
from reqmgr.client.import_sources import Document, Dump, ReqMgr2, Source
from reqmgr.client.importing import collections_of, import_from, with_ancestors
from reqmgr.model.problems import Invalid, Problem
from reqmgr.model.replies.writes import ImportRow, ProblemRow
from reqmgr.model.status import ACTIVE, STARTED, STATUSES

_FILE = click.Path(exists=True, dir_okay=False)
_NOTE_ON_DUMPS = (
    "Documents cannot tell of edits made only to a spec, such as splitting changes. "
    "An import from the running ReqMgr2 reads those too."
)
_NOTE_ON_SERVERS = (
    "Splitting, resources and the merged area come from each spec. "
    "Documents cannot tell of any other edit made only to a spec."
)
_NO_FAILED_WORK = (
    "the files hold no ACDC document, so the progress of requests that have run is unknown; "
    "import them again together with a dump of ReqMgr2's acdcserver database"
)
_OUTCOME_IN_A_DRY_RUN = {"imported": "would import", "present": "present", "refused": "would refuse"}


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
@click.option("--acdc-url", help="The database of failed work. By default acdcserver in that CouchDB.")
@click.option("--cert", type=_FILE, help="A certificate or grid proxy to show to ReqMgr2.")
@click.option("--key", type=_FILE, help="Its key, if that is another file.")
@click.option("--ca", type=click.Path(exists=True), help="The authorities that ReqMgr2's certificate may come from.")
@dry_run_option
@talks_to_server
def import_requests(
    client: Client,
    sources: tuple[str, ...],
    names: tuple[str, ...],
    statuses: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
    **connection: str | None,
) -> None:
    """Bring requests over from a running ReqMgr2, or from JSON dumps of its documents.

    They keep their names, statuses, history and resubmission links. Their failed work comes too, and so do the
    auxiliary documents unless --name is given. Running it again takes only what is new.
    """
    source = _open_source(sources, **connection)
    chosen = _choose_names(source, names, statuses)
    documents = with_ancestors(source, chosen)
    collections = collections_of(documents)
    if isinstance(source, Dump) and not (names or statuses):
        collections.update(source.collections)

    # Failed work goes first, so that each request can be told whether all of it has come.
    reports = {"ACDC": import_acdc(client, source, sorted(collections), dry_run)}
    is_left_out = isinstance(source, Dump) and not source.collections
    if is_left_out and any(map(_has_started, documents.values())):
        reports["ACDC"].warnings.append(ProblemRow(field="", code="not-read", message=_NO_FAILED_WORK))
    is_whole = not (is_left_out or reports["ACDC"].warnings or reports["ACDC"].errors)
    rows = []
    for row in import_from(client, source, chosen, documents, failed_work_imported=is_whole, dry_run=dry_run):
        rows.append(row)
        if not as_json:
            _print_row(row, dry_run)
    # The parent locks count as complete for the requests that are here when they come, so they go last.
    if not names:
        reports["auxiliary"] = import_auxiliary(client, source, dry_run)

    counts: Counter[str] = Counter(row["outcome"] for row in rows)
    note = _NOTE_ON_DUMPS if isinstance(source, Dump) else _NOTE_ON_SERVERS
    if as_json:
        print_json({"result": rows, "note": note, **{sort.lower(): asdict(each) for sort, each in reports.items()}})
    else:
        for sort, report in reports.items():
            _print_report(sort, report, dry_run)
        print_line(_summary(counts, dry_run))
        print_line(note)
        if not dry_run and (held := sum(hold["by_import"] for hold in client.holds())):
            print_line(f"{held} that could run are held. To let agents claim them: reqmgr release request --imported")
    if counts["refused"] or any(report.errors for report in reports.values()):
        sys.exit(REFUSED)


def _open_source(
    sources: tuple[str, ...],
    couch_url: str | None,
    acdc_url: str | None,
    cert: str | None,
    key: str | None,
    ca: str | None,
) -> Source:
    if not any(source.startswith(("http://", "https://")) for source in sources):
        return Dump(_read_dumps(sources))
    if len(sources) > 1:
        raise click.UsageError("give one server, or files; not both")
    session = requests.Session()
    session.cert = (cert, key) if cert and key else cert
    session.verify = ca or True
    return ReqMgr2(sources[0], couch_url, session, acdc_url)


def _read_dumps(paths: tuple[str, ...]) -> Iterator[Any]:
    for path in paths:
        try:
            yield from _read_dump(Path(path))
        except OSError as error:
            raise Invalid(Problem(path, "unreadable", error.strerror or "it cannot be read")) from None


def _read_dump(path: Path) -> Iterator[Any]:
    """Yield the JSON in a file: one value, or one for each line of a JSON Lines file."""
    if path.suffix.lower() not in (".jsonl", ".ndjson"):
        yield parse_json_from(str(path), path.read_bytes())
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            if line.strip():
                yield parse_json_from(f"{path}, line {number}", line)


def _choose_names(source: Source, names: tuple[str, ...], statuses: tuple[str, ...]) -> list[str]:
    """Return the requests that are named and those in the statuses, or every request if neither is given."""
    if not names and not statuses:
        everything = source.names(())
        has_other_documents = isinstance(source, Dump) and not source.is_empty
        if not everything and not has_other_documents:
            raise Invalid(Problem("", "empty", "the source holds no request documents"))
        return list(dict.fromkeys(everything))

    chosen = list(names)
    for status in statuses:
        chosen += source.names(list(ACTIVE) if status == "ACTIVE" else [status])
    return list(dict.fromkeys(chosen))


def _has_started(document: Document) -> bool:
    """Return whether a request's jobs are running or have run, so that some may have failed."""
    return str(document.get("RequestStatus")) in STARTED


def _print_row(row: ImportRow, dry_run: bool) -> None:
    if dry_run:
        print_line(f"{_OUTCOME_IN_A_DRY_RUN[row['outcome']]:12}  {row['request']}")
    else:
        print_line(f"{row['outcome']:8}  {row['request']}")
    print_problem_rows(f"warning: {row['request']}", row["warnings"])
    print_problem_rows(f"error: {row['request']}", row["errors"])


def _print_report(sort: str, report: DocumentReport, dry_run: bool) -> None:
    print_problem_rows(f"warning: {sort} documents", report.warnings)
    print_problem_rows(f"error: {sort} document", report.errors)
    if report.imported or report.present or report.errors:
        counts = Counter(imported=report.imported, present=report.present, refused=len(report.errors))
        print_line(f"{sort} documents: {_summary(counts, dry_run)}")


def _summary(counts: Counter[str], dry_run: bool) -> str:
    if dry_run:
        return f"This would import {counts['imported']}, refuse {counts['refused']} and skip {counts['present']}."
    return f"{counts['imported']} imported, {counts['present']} already here, {counts['refused']} refused."
