"""The `reqmgr` command. Each module here adds its commands to `main` by having a `commands` list."""

import importlib
import pkgutil

import click


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="reqmgr")
def main() -> None:
    """Manage workflow requests: what you set is what the jobs get, or you are told why not."""


for _module in pkgutil.iter_modules(__path__):
    for _command in getattr(importlib.import_module(f"{__name__}.{_module.name}"), "commands", ()):
        main.add_command(_command)
