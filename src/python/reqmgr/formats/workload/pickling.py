"""This module writes a tree as the protocol 0 pickle that WMCore loads, under Python 2 or 3.

The `pickle` module writes only instances of classes that it can import, and these are WMCore's. So the opcodes are
written here; `pickletools` documents them. They are put together as text, which is encoded once at the end.

The reader's memo has a fixed layout: first the classes and names that every section needs, and then one place for the
section that is open at each depth. A section's opcodes therefore depend only on its content, its name and its depth,
and those of a shared section can be reused in any pickle.
"""

import pickle
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from reqmgr.formats.workload.section import Section, StepSection, TaskSection, UserSection, WorkloadSection

_BUILD = pickle.BUILD.decode()
_DICT = pickle.DICT.decode()
_FALSE = pickle.FALSE.decode()
_FLOAT = pickle.FLOAT.decode()
_GET = pickle.GET.decode()
_GLOBAL = pickle.GLOBAL.decode()
_INT = pickle.INT.decode()
_LIST = pickle.LIST.decode()
_MARK = pickle.MARK.decode()
_NONE = pickle.NONE.decode()
_POP = pickle.POP.decode()
_PUT = pickle.PUT.decode()
_REDUCE = pickle.REDUCE.decode()
_STOP = pickle.STOP.decode()
_TRUE = pickle.TRUE.decode()
_TUPLE = pickle.TUPLE.decode()
_UNICODE = pickle.UNICODE.decode()

# In protocol 0 a text ends at a line's end, and these characters would not survive a file opened as text.
_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "\\\0\n\r\x1a"}

_GLOBALS = (
    "copy_reg._reconstructor",
    "__builtin__.object",
    "__builtin__.set",
    "_codecs.encode",
    *(kind.wmcore_class for kind in (Section, WorkloadSection, TaskSection, StepSection)),
)
# WMCore keeps these attributes in a section, beside its members.
_ATTRIBUTES = (
    "_internal_name",
    "_internal_settings",
    "_internal_children",
    "_internal_docstrings",
    "_internal_documentation",
    "_internal_skipChecks",
    "_internal_treetop",
    "_internal_parent_ref",
)
_MEMO_INDEX = {name: index for index, name in enumerate((*_GLOBALS, *_ATTRIBUTES))}


def pickled(name: str, root: Section) -> bytes:
    """Return the pickle of a tree whose root has this name."""
    opcodes = list(_fill_memo())
    _write_section(opcodes, name, root, depth=0)
    opcodes.append(_STOP)
    return "".join(opcodes).encode("raw-unicode-escape")


def _fill_memo() -> Iterable[str]:
    for name in _GLOBALS:
        module, _, member = name.rpartition(".")
        yield f"{_GLOBAL}{module}\n{member}\n{_PUT}{_MEMO_INDEX[name]}\n{_POP}"
    for name in _ATTRIBUTES:
        yield f"{_text(name)}{_PUT}{_MEMO_INDEX[name]}\n{_POP}"


def _write_section(opcodes: list[str], name: str, section: Section, depth: int) -> None:
    """Write an empty instance, so that its children can refer to it, and then its members as its state."""
    opcodes.append(_opening(section.wmcore_class, depth))
    is_users = type(section) is UserSection
    member_name = _text if is_users else _cached_text
    children = []
    for key, member in section.items():
        opcodes.append(member_name(key))
        if not isinstance(member, Section):
            opcodes.append(_value(member))
            continue
        children.append(key)
        if member.pickled is None:
            _write_section(opcodes, key, member, depth + 1)
            continue
        place = (key, depth + 1)
        if place not in member.pickled:
            own_opcodes: list[str] = []
            _write_section(own_opcodes, key, member, depth + 1)
            member.pickled[place] = "".join(own_opcodes)
        opcodes.append(member.pickled[place])
    closing = _closing if is_users else _cached_closing
    opcodes.append(closing(name, tuple(section), tuple(children), section.is_top, depth))


@lru_cache(maxsize=2048)
def _opening(wmcore_class: str, depth: int) -> str:
    instance = _call("copy_reg._reconstructor", _get(wmcore_class), _get("__builtin__.object"), _NONE)
    return f"{instance}{_PUT}{len(_MEMO_INDEX) + depth}\n{_MARK}"


def _closing(name: str, members: tuple[str, ...], children: tuple[str, ...], is_top: bool | None, depth: int) -> str:
    attributes = {
        "_internal_name": _text(name),
        "_internal_settings": _call("__builtin__.set", _value(list(members))),
        "_internal_children": _call("__builtin__.set", _value(list(children))),
        "_internal_docstrings": _value({}),
        "_internal_documentation": _text(""),
        "_internal_skipChecks": _FALSE,
        "_internal_parent_ref": f"{_GET}{len(_MEMO_INDEX) + depth - 1}\n" if depth else _NONE,
    }
    if is_top is not None:
        attributes["_internal_treetop"] = _value(is_top)
    state = "".join(_get(attribute) + value for attribute, value in attributes.items())
    return state + _DICT + _BUILD


def _value(value: Any) -> str:
    if isinstance(value, str):
        return _text(value)
    if value is None:
        return _NONE
    if isinstance(value, bool):
        return _TRUE if value else _FALSE
    if isinstance(value, int):
        return f"{_INT}{value}\n"
    if isinstance(value, float):
        return f"{_FLOAT}{value!r}\n"
    if isinstance(value, list):
        return _MARK + "".join(map(_value, value)) + _LIST
    if isinstance(value, tuple):
        return _MARK + "".join(map(_value, value)) + _TUPLE
    if isinstance(value, bytes):
        return _call("_codecs.encode", _text(value.decode("latin1")), _text("latin1"))
    return _MARK + "".join(_value(key) + _value(member) for key, member in value.items()) + _DICT


def _text(text: str) -> str:
    if "\\" in text or not text.isprintable():
        text = text.translate(_ESCAPES)
    return f"{_UNICODE}{text}\n"


def _get(name: str) -> str:
    return f"{_GET}{_MEMO_INDEX[name]}\n"


def _call(function: str, *arguments: str) -> str:
    return _get(function) + _MARK + "".join(arguments) + _TUPLE + _REDUCE


# Trees have thousands of sections, but few different sets of member names.
_cached_text = lru_cache(maxsize=2048)(_text)
_cached_closing = lru_cache(maxsize=8192)(_closing)
