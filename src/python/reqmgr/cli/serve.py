"""This module has `reqmgr serve`, and the options that name a store."""

import functools
import os
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reqmgr.cli.terminal import print_line
from reqmgr.settings import Settings

if TYPE_CHECKING:
    from reqmgr.service.core.context import Service

_SETTING_OPTIONS = ("host", "port", "data_dir", "couch_url", "writer_url", "dev_user")


def takes_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that name a store, and pass it the settings as its first argument."""

    @click.option("--data-dir", metavar="DIR", help="Holds the embedded store, or with CouchDB a copy of it.")
    @click.option("--couch-url", metavar="URL", help="Use this CouchDB: http://USER:PASSWORD@HOST:PORT[/DATABASE].")
    @click.option("--config", type=click.Path(path_type=Path), envvar="REQMGR_CONFIG", help="A settings file.")
    @functools.wraps(command)
    def run(config: Path | None, **options: Any) -> None:
        # The server is imported only here and below, so that `reqmgr --help` is quick.
        from reqmgr.settings.loading import load_settings

        umask = os.umask(0o077)
        try:
            given = {name: options.pop(name, None) for name in _SETTING_OPTIONS}
            command(load_settings(config, os.environ, given), **options)
        finally:
            os.umask(umask)

    return run


@click.command()
@click.option("--host", help="The address to listen on; 127.0.0.1 unless set.")
@click.option("--port", type=click.IntRange(0, 65535), help="8246 unless set; 0 takes a free one.")
@click.option("--writer-url", metavar="URL", help="Be a replica, and pass writes to the server at this address.")
@click.option("--dev-user", metavar="NAME", help="Make every caller this admin. Loopback only.")
@click.option("--demo", is_flag=True, help="Load example requests.")
@takes_settings
def serve(settings: Settings, demo: bool) -> None:
    """Run the service."""
    from reqmgr.service.admin.demo import load_demo
    from reqmgr.service.admin.replicas import publish_writer
    from reqmgr.service.startup import open_service
    from reqmgr.web.core.logs import start_logging
    from reqmgr.web.server import running
    from reqmgr.web.server.httpd import HttpServer

    start_logging(settings.log_level)
    httpd = HttpServer(settings)
    with closing(open_service(httpd.settings)) as service:
        publish_writer(service)
        hints = load_demo(service) if demo else []
        running.serve(httpd, service, lambda: _announce(service, hints))


def _announce(service: "Service", hints: list[str]) -> None:
    from reqmgr.web.auth.signin import SIGN_IN, admin_link

    settings = service.settings
    store = "CouchDB" if settings.couch_url else f"SQLite in {settings.data_dir}"
    role = "" if settings.is_writer else f", and passes writes to {settings.writer_url}"
    print_line(f"reqmgr is serving {settings.url} from {store}{role}")
    if not settings.dev_user:
        if sys.stdout.isatty() or _is_for_this_machine_alone(settings):
            print_line(f"Sign in (valid for an hour): {admin_link(service)}")
        else:  # This goes to a log, whose readers could use a link from anywhere.
            print_line(f"Sign in at {settings.url}{SIGN_IN} with the token in {settings.data_dir / 'admin-token'}")
    for hint in hints:
        print_line(hint)
    # This comes last, since commands on this machine take the file to mean that the server is ready.
    url = _address_for_commands(settings)
    url_file = settings.data_dir / "url"
    if not url_file.exists() or url_file.read_text() != url:  # A restart on a full disk can still serve reads.
        url_file.write_text(url)


def _is_for_this_machine_alone(settings: Settings) -> bool:
    from reqmgr.settings.loading import is_loopback

    return is_loopback(settings.host) and not (settings.public_url or settings.allowed_hosts)


def _address_for_commands(settings: Settings) -> str:
    """Return the address at which commands on this machine reach this very process."""
    if settings.direct_url:
        return settings.direct_url
    # A certificate names the public address, but on CouchDB that may lead to another replica.
    if settings.public_url and settings.tls_certificate and not settings.couch_url:
        return settings.public_url
    local_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return settings.url_at(local_host)
