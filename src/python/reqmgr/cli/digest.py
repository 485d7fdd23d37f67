"""This module prints the reply to a write on many requests, with one line for each field."""

import sys
from collections.abc import Callable

from reqmgr.cli.common import REFUSED
from reqmgr.cli.confirming import Send, confirm_and_write
from reqmgr.cli.terminal import print_json, print_line, print_table, shown
from reqmgr.cli.writing import print_changes, print_how_to_undo, print_problem_rows, print_skipped
from reqmgr.client.requests import BulkWritten
from reqmgr.model.replies.writes import BulkRow, ValuesDigest, WriteReply

LONGEST_WAIT_S = 3600  # The whole write is one call, so that it has one plan and one id to undo it by.
_MOST_WARNINGS_LISTED = 30
_WIDEST_VALUES = 50

# It returns the last line of the output, given the rows and whether they are those of a dry run.
Summary = Callable[[list[BulkRow], bool], str]


def count_accepted(rows: list[BulkRow], dry_run: bool) -> str:
    """Return a sentence that says how many requests were accepted and refused."""
    accepted = sum(row["ok"] for row in rows)
    refused = len(rows) - accepted
    if dry_run:
        return f"This would accept {accepted} of {len(rows)} and refuse {refused}."
    return f"{accepted} of {len(rows)} accepted, {refused} refused"


def write_to_many(
    send: Send[BulkWritten],
    summary: Summary = count_accepted,
    *,
    can_undo: bool = False,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Send a write on many requests and print its reply. Exit with 1 if any request was refused or declined."""

    def show(written: BulkWritten, dry_run: bool) -> None:
        if as_json:
            print_json(written.reply)
            return
        _print_changes(written.reply, stderr=not dry_run)
        _print_warnings(written.reply)
        for row in written.result:
            _print_row(row, dry_run=dry_run)
        if can_undo:
            print_how_to_undo(written)
        print_line(summary(written.result, dry_run))

    written = confirm_and_write(send, show, dry_run=dry_run, yes=yes, as_json=as_json)
    if any(not row["ok"] or row.get("declined") for row in written.result):
        sys.exit(REFUSED)


def _print_changes(reply: WriteReply, *, stderr: bool) -> None:
    """Print a line for each field, or every change if there is only one request."""
    if len(reply["result"]) == 1 and reply["changes"]:
        print_changes(reply["changes"], stderr=stderr)
    elif reply.get("digest"):
        rows = [
            (each["field"], each["requests"], each["tasks"] or None, _values(each["before"]), _values(each["after"]))
            for each in reply["digest"]
        ]
        print_table(("Field", "Requests", "Tasks", "Before", "After"), rows, stderr=stderr)


def _values(values: ValuesDigest) -> str:
    """Return the range of many numbers, or else as many of the values as fit in a column."""
    if values["more"] and values["least"] is not None:
        return f"{shown(values['least'])} to {shown(values['most'])}"
    texts = [shown(example) for example in values["examples"]]
    while len(texts) > 1 and len(" | ".join(texts)) > _WIDEST_VALUES:
        texts.pop()
    if values["more"] or len(texts) < len(values["examples"]):
        texts.append("...")
    return " | ".join(texts)


def _print_warnings(reply: WriteReply) -> None:
    """Print each warning if they are few, and otherwise the first of each kind."""
    some_were_left_out = "left_out" in reply and reply["left_out"]["warnings"]
    is_short = len(reply["warnings"]) <= _MOST_WARNINGS_LISTED and not some_were_left_out
    if is_short or "warning_digest" not in reply:
        print_problem_rows("warning", reply["warnings"])
        return
    for kind in reply["warning_digest"]:
        label = "warning" if kind["requests"] == 1 else f"warning for {kind['requests']} requests, such as"
        print_problem_rows(label, [kind["first"]])


def _print_row(row: BulkRow, *, dry_run: bool) -> None:
    name = row["request"]
    print_skipped(row.get("skipped", ()), dry_run=dry_run)
    if dry_run:
        print_problem_rows(f"would decline: {name}", row.get("declined", ()))
        print_problem_rows(f"would refuse: {name}", row["errors"])
        return
    print_problem_rows(f"declined: {name}", row.get("declined", ()))
    print_problem_rows(f"refused: {name}", row["errors"])
    for created in row.get("created", ()):
        print_line(f"{name} -> {created}")
