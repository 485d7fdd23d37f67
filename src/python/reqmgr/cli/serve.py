"""`reqmgr serve`."""

from pathlib import Path
from typing import Any

import click

from reqmgr.settings import Settings


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="8246 unless set; 0 takes a free one.")
@click.option("--data-dir", type=click.Path(path_type=Path, file_okay=False), help="Where the embedded store is kept.")
@click.option("--dev-user", help="Make every caller this admin. Loopback only.")
@click.option("--demo", is_flag=True, help="Load example requests.")
def serve(demo: bool, **options: Any) -> None:
    """Run the service."""
    # Imported here, so that the other commands start quickly.
    from reqmgr.service.startup import open_service
    from reqmgr.web import server
    from reqmgr.web.app import Application

    service = open_service(Settings(**{name: value for name, value in options.items() if value is not None}))

    def announce(application: Application) -> None:
        (service.settings.data_dir / "url").write_text(service.settings.url)
        click.echo(f"reqmgr is serving {service.settings.url}")

    server.serve(service, announce)


commands = [serve]
