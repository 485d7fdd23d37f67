"""`reqmgr config` and `reqmgr campaign` manage the documents that requests draw on."""

import sys
from typing import IO, Any

import click

from reqmgr.cli.common import REFUSED, dry_run_option, talks_to_server
from reqmgr.cli.files import read_json
from reqmgr.cli.terminal import print_json, print_line, print_table
from reqmgr.cli.writing import print_written
from reqmgr.client import Client
from reqmgr.model.replies.writes import UploadRow


@click.group()
def config() -> None:
    """Work with the configuration cache."""


@config.command()
@click.argument("file", type=click.File("rb"))
@dry_run_option
@talks_to_server
def upload(client: Client, file: IO[bytes], dry_run: bool, as_json: bool) -> None:
    """Upload configuration documents, and print their ids.

    FILE holds one, a list, {"docs": [...]} or an object by id. Uploading the same one again changes nothing.
    """
    documents = _documents_in(read_json(file))
    rows = client.upload_configs(documents, dry_run=dry_run)
    rows = [_accept_if_already_stored(client, row, document) for row, document in zip(rows, documents, strict=True)]
    if as_json:
        print_json(rows)
    for row in rows:
        if "error" in row:
            print_line(f"error: {row['id']}: another document has that id, and it stays as it is", stderr=True)
        elif not as_json:
            print_line(f"would upload {row['id']}" if dry_run else row["id"])
    if any("error" in row for row in rows):
        sys.exit(REFUSED)


def _documents_in(content: Any) -> Any:
    """Return the documents in a file, in whichever form it holds them. The server checks what they are."""
    if isinstance(content, list):
        return content
    if not isinstance(content, dict):
        return [content]
    is_by_id = all(isinstance(member, dict) and member.get("_id") == key for key, member in content.items())
    if content and is_by_id:
        return list(content.values())
    return content.get("docs", [content])


def _accept_if_already_stored(client: Client, row: UploadRow, document: dict[str, Any]) -> UploadRow:
    """Turn a conflict into a success if the stored document is the same as the uploaded one."""
    if "error" not in row or "_rev" in document or "_deleted" in document:
        return row
    stored = client.config(row["id"])
    revision = stored.pop("_rev")
    if stored == document:
        return UploadRow(ok=True, id=row["id"], rev=revision)
    return row


@click.group()
def campaign() -> None:
    """Work with campaigns, whose `parameters` supply assignment values."""


@campaign.command()
@click.argument("name")
@click.argument("file", type=click.File("rb"))
@dry_run_option
@talks_to_server
def save(client: Client, name: str, file: IO[bytes], dry_run: bool, as_json: bool) -> None:
    """Create or replace a campaign's document."""
    written = client.save_campaign(name, read_json(file), dry_run=dry_run)
    print_written(written, f"{name} is saved", would=f"This would save {name}.", as_json=as_json, dry_run=dry_run)


@campaign.command()
@click.argument("name")
@talks_to_server
def show(client: Client, name: str, as_json: bool) -> None:
    """Print a campaign's document."""
    print_json(client.campaign(name))


@campaign.command()
@click.argument("name")
@dry_run_option
@talks_to_server
def go(client: Client, name: str, dry_run: bool, as_json: bool) -> None:
    """Set "go": true in a campaign's document, which lifts the hold that "go": false makes."""
    written = client.save_campaign(name, {**client.campaign(name), "go": True}, dry_run=dry_run)
    print_written(written, f"{name} may go", would=f"This would let {name} go.", as_json=as_json, dry_run=dry_run)


@campaign.command("list")
@talks_to_server
def list_campaigns(client: Client, as_json: bool) -> None:
    """List the campaigns that have a document, with the team and the number of sites that each supplies."""
    campaigns = client.campaigns()
    if as_json:
        print_json(campaigns)
    elif campaigns:
        headings = ("Campaign", "Go", "Team", "Sites", "Banned", "Policy")
        print_table(headings, [_campaign_row(name, campaigns[name]) for name in sorted(campaigns)])
    else:
        print_line("No campaign has a document yet; `reqmgr campaign save` stores one.", stderr=True)


def _campaign_row(name: str, document: dict[str, Any]) -> list[Any]:
    # The schema libraries are slow to import, and the other commands here do not need them.
    from reqmgr.schemas.campaign import supplied_values

    values = supplied_values(document)
    switches = document.get("policy")
    acts = [act for act, is_on in switches.items() if is_on is True] if isinstance(switches, dict) else []
    whitelist = values.get("SiteWhitelist", ())
    blacklist = values.get("SiteBlacklist", ())
    sites = len(set(whitelist) - set(blacklist))
    return [
        name,
        document.get("go"),
        values.get("Team"),
        sites or None,
        len(blacklist) or None,
        ", ".join(acts) or None,
    ]
