"""`reqmgr token` and `reqmgr whoami`."""

import click

from reqmgr.cli.common import talks_to_server
from reqmgr.cli.terminal import print_json, print_line, print_table, shown_time
from reqmgr.client import Client
from reqmgr.model.caller import Role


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
    help="ppd creates and approves; ops also assigns and closes out; admin does everything, as agents must.",
)
@talks_to_server
def create(client: Client, name: str, role: str, as_json: bool) -> None:
    """Make a token and print it, this once. History records NAME as who acted."""
    secret = client.create_token(name, role)
    link = f"{client.url}/reqmgr2/signin?token={secret}"
    if as_json:
        print_json({"name": name, "role": role, "token": secret, "link": link})
        return
    print_line(secret)
    print_line(f"This {role} token is shown only once. Put it in REQMGR_TOKEN, or open {link}", stderr=True)


@token.command("list")
@talks_to_server
def list_tokens(client: Client, as_json: bool) -> None:
    """List the named tokens in force."""
    tokens = client.tokens()
    if as_json:
        print_json(tokens)
        return
    rows = ((row["name"], row["role"], shown_time(row["created"]), row["created_by"]) for row in tokens)
    print_table(("Name", "Role", "Created", "By"), rows)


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
