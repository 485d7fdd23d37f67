"""`reqmgr submit` and `reqmgr validate` take request files."""

import sys
from dataclasses import asdict
from typing import IO, Any

import click

from reqmgr.cli.common import (
    UNREACHABLE,
    dry_run_option,
    exit_code_of,
    json_option,
    problems_of,
    talks_to_server,
)
from reqmgr.cli.files import read_json, read_object
from reqmgr.cli.terminal import print_json, print_line, print_problems
from reqmgr.cli.writing import print_written
from reqmgr.client import Client, ClientError, Written
from reqmgr.model.problems import Invalid, Problem, Refusal, refuse

_FIELDS_THAT_NAME_THE_PARENT = ("OriginalRequestName", "InitialTaskPath", "CollectionName")


@click.command()
@click.argument(
    "files", metavar="FILE...", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, allow_dash=True)
)
@click.option("--parent", metavar="NAME", help="Resubmit this request, whichever one the file names.")
@dry_run_option
@talks_to_server
def submit(client: Client, files: tuple[str, ...], parent: str | None, dry_run: bool, as_json: bool) -> None:
    """Create a request from each file, and print their names.

    A FILE is a creation dict, or has the sections createRequest, changeSplitting and assignRequest. All of a file's
    sections are applied, or none. If one file is refused, the others still go in and the exit code is 1.
    """
    if len(files) > 1:
        _submit_many(client, files, parent, dry_run=dry_run, as_json=as_json)
        return
    written = _submit_file(client, files[0], parent, dry_run=dry_run)
    print_written(written, written.name, as_json=as_json, dry_run=dry_run)


def _submit_many(client: Client, files: tuple[str, ...], parent: str | None, *, dry_run: bool, as_json: bool) -> None:
    """Submit each file in turn. The JSON has the lists of a single reply, and each row names its file."""
    report: dict[str, list[dict[str, Any]]] = {"result": [], "warnings": [], "changes": [], "errors": []}
    exit_code = 0
    file_by_dataset: dict[str, str] = {}
    for path in files:
        if not as_json:
            print_line(f"{path}:", stderr=not dry_run)
        try:
            if exit_code == UNREACHABLE:
                raise Invalid(Problem("", "not-sent", "not sent, because the server is failing"))
            written = _submit_file(client, path, parent, dry_run=dry_run)
            if dry_run:
                _take_datasets(written, path, file_by_dataset)
        except (ClientError, Refusal) as error:
            exit_code = max(exit_code, exit_code_of(error))
            print_problems(f"error: {path}", problems_of(error))
            report["errors"] += [{"file": path, **asdict(problem)} for problem in problems_of(error)]
            continue

        about = {"file": path, "request": written.name}
        report["result"] += [{**about, **row} for row in written.result]
        report["warnings"] += [{**about, **row} for row in written.reply.get("warnings", ())]
        report["changes"] += [{**about, **row} for row in written.changes]
        if not as_json:
            print_written(written, written.name, as_json=False, dry_run=dry_run)

    if as_json:
        print_json(report)
    sys.exit(exit_code)


def _take_datasets(written: Written, path: str, file_by_dataset: dict[str, str]) -> None:
    """Refuse a file that wants a dataset of an earlier one. The server cannot, since a dry run has stored neither."""
    datasets = written.reply.get("owns", [])
    problems = []
    for dataset in datasets:
        if dataset in file_by_dataset:
            message = f"{dataset} would belong to the request in {file_by_dataset[dataset]}"
            problems.append(Problem("ProcessingVersion", "dataset-taken", message))
    refuse(problems)
    file_by_dataset.update(dict.fromkeys(datasets, path))


def _submit_file(client: Client, path: str, parent: str | None, *, dry_run: bool) -> Written:
    with click.open_file(path, "rb") as file:
        body = read_object(file)
    if parent:
        _replace_parent(body.get("createRequest", body), parent)
    return client.submit(body, dry_run=dry_run)


def _replace_parent(creation: Any, parent: str) -> None:
    """Make a resubmission's creation dict name another parent, in every field that names one."""
    if not isinstance(creation, dict) or creation.get("OriginalRequestName") is None:
        message = "--parent is for a Resubmission, and the file has no OriginalRequestName"
        raise Invalid(Problem("", "not-a-resubmission", message))
    parent_in_file = str(creation["OriginalRequestName"])
    for field in _FIELDS_THAT_NAME_THE_PARENT:
        if isinstance(creation.get(field), str):
            creation[field] = creation[field].replace(parent_in_file, parent)


@click.command()
@click.argument("file", type=click.File("rb"))
@json_option
def validate(file: IO[bytes], as_json: bool) -> None:
    """Check a request file, with no server."""
    from reqmgr.service import offline  # It is slow to import, and `submit` does not need it.

    warnings, unchecked = offline.validate(read_json(file))
    if as_json:
        print_json({"errors": [], "warnings": warnings, "unchecked": unchecked})
        return
    print_problems("warning", warnings)
    print_line(f"Valid. Only `submit --dry-run` can check {unchecked}.")
