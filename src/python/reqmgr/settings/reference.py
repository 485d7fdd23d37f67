"""This module makes the tables in docs/settings.md and the file etc/settings.toml from the declared settings."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

from reqmgr.settings import Settings
from reqmgr.settings.declaring import Setting, declared_settings

_TABLE_HEAD = "| Setting | Default | Meaning |\n|---|---|---|\n"
_EXAMPLE_HEAD = """\
## Every setting of `reqmgr serve --config FILE`. None is required; docs/settings.md gives the defaults.
## A relative path starts at this file's folder.
## To keep a password out of this file, give its setting in the environment, as in REQMGR_COUCH_URL.
"""


def settings_table(settings_class: type, section: str = "") -> str:
    """Return the Markdown table of the settings in one section."""
    defaults = _defaults(settings_class)
    rows = []
    for name, setting in declared_settings(settings_class).items():
        if setting.section == section:
            rows.append(f"| `{name}` | {_default_in_words(setting, defaults[name])} | {setting.help} |\n")
    return _TABLE_HEAD + "".join(rows)


def with_current_tables(page: str) -> str:
    """Return the page of the server's settings, with the table under each section's heading made again."""
    for section in _sections():
        table = re.search(rf"^## {re.escape(section)}\n(?:(?!\||## ).*\n)*((?:\|.*\n)+)", page, re.MULTILINE)
        if table is None:
            page += f"\n## {section}\n\n{settings_table(Settings, section)}"
        else:
            page = page[: table.start(1)] + settings_table(Settings, section) + page[table.end(1) :]
    return page


def example_file() -> str:
    """Return a settings file in which every setting of the server is commented out."""
    defaults = _defaults(Settings)
    lines = [_EXAMPLE_HEAD]
    for section in _sections():
        lines.append(f"\n## {section}\n")
        for name, setting in declared_settings(Settings).items():
            if setting.section == section:
                lines.append(f"# {name} = {setting.example or json.dumps(defaults[name])}\n")
    return "".join(lines)


def _sections() -> list[str]:
    return list(dict.fromkeys(setting.section for setting in declared_settings(Settings).values()))


def _defaults(settings_class: type) -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(settings_class)}


def _default_in_words(setting: Setting, default: Any) -> str:
    if setting.if_unset:
        return setting.if_unset
    if default in (None, (), dataclasses.MISSING):
        return "none"
    if isinstance(default, str):
        return f"`{default}`"
    return f"`{json.dumps(default)}`"


if __name__ == "__main__":
    docs = Path("docs/settings.md")
    docs.write_text(with_current_tables(docs.read_text()))
    Path("etc/settings.toml").write_text(example_file())
