"""These are the commands `reqmgr token` and `reqmgr whoami`."""

import re
import sys

import click

from reqmgr.cli.common import talks_to_server
from reqmgr.cli.terminal import print_json, print_line, print_table, shown_time
from reqmgr.client import Client
from reqmgr.model.caller import Role
from reqmgr.model.replies.tokens import TokenRow

_SECONDS_IN = {"s": 1, "h": 3600, "d": 86400, "w": 7 * 86400}


def _read_duration(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,9}) *([shdw])", text.strip().lower())
    if not match:
        raise click.BadParameter("expected a whole number and a unit (s, h, d or w), such as 90d")
    return int(match[1]) * _SECONDS_IN[match[2]]


@click.group()
def token() -> None:
    """Create, list and revoke named tokens. Admins only."""


@token.command()
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice([role.name.lower() for role in Role], case_sensitive=False),
    default="reader",
    show_default=True,
    help="ppd creates and approves; ops also assigns and closes out; admin does everything; agent only runs requests.",
)
@click.option("--team", "teams", multiple=True, help="Let an agent claim only for this team. Repeatable.")
@click.option("--expires", metavar="DURATION", callback=_read_duration, help="Such as 12h or 90d. By default, never.")
@talks_to_server
def create(client: Client, name: str, role: str, teams: tuple[str, ...], expires: int | None, as_json: bool) -> None:
    """Make a token and print it, this once. History records NAME as who acted."""
    secret = client.create_token(name, role, teams=teams, expires_in_s=expires)
    link = f"{client.url}/reqmgr2/signin?token={secret}"
    if as_json:
        print_json({"name": name, "role": role, "token": secret, "link": link})
        return
    print_line(secret)
    if role == "agent":
        advice = "Put it in the agent's REQMGR_TOKEN."
    elif sys.stderr.isatty():
        advice = f"Put it in REQMGR_TOKEN, or open {link}"
    else:  # A script keeps the token that it is given, but its standard error goes to a log.
        advice = "Put it in REQMGR_TOKEN, or paste it into the sign-in page."
    print_line(f"This {role} token is shown only once. {advice}", stderr=True)


@token.command("list")
@talks_to_server
def list_tokens(client: Client, as_json: bool) -> None:
    """List the named tokens, with when each was last used and when it expires."""
    tokens = client.tokens()
    if as_json:
        print_json(tokens)
        return
    print_table(("Name", "Role", "Created", "By", "Last used", "Expires"), map(_cells, tokens))


def _cells(row: TokenRow) -> tuple[str, ...]:
    last_used = shown_time(row["last_used"]) if row["last_used"] else "never"
    expires = shown_time(row["expires"]) if row["expires"] else "never"
    if row["expired"]:
        expires += " (expired)"
    role = f"{row['role']} of {', '.join(row['teams'])}" if row["teams"] else row["role"]
    return row["name"], role, shown_time(row["created"]), row["created_by"], last_used, expires


@token.command()
@click.argument("name")
@talks_to_server
def revoke(client: Client, name: str, as_json: bool) -> None:
    """Revoke a token and its browser sessions, at once."""
    client.revoke_token(name)
    if as_json:
        print_json({"revoked": name})
    else:
        print_line(f"Revoked {name}.")


@click.command()
@talks_to_server
def whoami(client: Client, as_json: bool) -> None:
    """Show who the server takes you for."""
    caller = client.whoami()
    if as_json:
        print_json(caller)
    else:
        print_line(f"{caller['login']} ({caller['dn']}) has the role {caller['role']} at {client.url}")
