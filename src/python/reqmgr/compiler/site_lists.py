"""This module applies site lists that are given as `{"add": [...], "remove": [...]}`."""

from collections.abc import Container

from reqmgr.compiler.distribution import TaskValues
from reqmgr.model.parameters import LISTS_OF_SITES, OPPOSITE_SITE_LIST
from reqmgr.model.relative import ListEdit
from reqmgr.model.setting import Setting, Settings, value_of


def apply_site_edit(settings: TaskValues, edit: Setting, only: Container[str] = LISTS_OF_SITES) -> None:
    """Change the lists in `settings` as the edit says. A site that is added to one list leaves the opposite one."""
    for name, sites in _lists_after(settings, edit).items():
        if name in only:
            formula = "the list in force, with sites added or removed"
            settings[name] = Setting(sites, edit.layer, edit.path, settings.get(name), formula, adjusted_from=edit)


def changes_nothing(settings: Settings, name: str, edit: ListEdit) -> bool:
    """Return whether an edit only adds sites that are on the list already."""
    return not edit.removed and set(edit.added) <= set(value_of(settings, name, ()))


def list_given_by_user(setting: Setting | None) -> list[str] | None:
    """Return the list in force if a user has ever given it whole, and None if users have at most edited it."""
    if setting and any(each.set_by_user and each.adjusted_from is None for each in setting.history()):
        return list(setting.value)
    return None


def _lists_after(settings: Settings, edit: Setting) -> dict[str, list[str]]:
    assert edit.path
    name = edit.path.field
    lists = {name: edit.value.applied_to(value_of(settings, name, []))}
    if opposite := OPPOSITE_SITE_LIST.get(name):
        before = value_of(settings, opposite, [])
        after = ListEdit(remove=edit.value.added).applied_to(before)
        if after != before:
            lists[opposite] = after
    return lists
