"""Writes a tree as the protocol 0 pickle that WMCore loads, under Python 2 or 3.

The `pickle` module writes only instances of classes that it can import, and these are WMCore's. So the opcodes are
written here; `pickletools` documents them.
"""

import pickle
from collections.abc import Hashable
from typing import Any

from reqmgr.formats.workload.section import Section

# In protocol 0 a text ends at a line's end, and these bytes would not survive a file opened as text.
_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "\\\0\n\r\x1a"}


def pickled(name: str, root: Section) -> bytes:
    writer = _Writer()
    writer.section(name, root, pickle.NONE)
    return b"".join(writer.parts) + pickle.STOP


class _Writer:
    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self._references: dict[Hashable, bytes] = {}

    def section(self, name: str, section: Section, parent: bytes) -> None:
        """An empty instance first, so that its children can refer to it, and then its state."""
        self._global("copy_reg", "_reconstructor")
        self.parts.append(pickle.MARK)
        self._global(*section.wmcore_class)
        self._global("__builtin__", "object")
        self.parts.append(pickle.NONE + pickle.TUPLE + pickle.REDUCE)
        itself = self._remember(object())
        self.parts.append(pickle.MARK)
        children = []
        for key, member in section.items():
            self._text(key)
            if isinstance(member, Section):
                children.append(key)
                self.section(key, member, itself)
            else:
                self._value(member)
        self._bookkeeping(name, section, children, parent)
        self.parts.append(pickle.DICT + pickle.BUILD)

    def _bookkeeping(self, name: str, section: Section, children: list[str], parent: bytes) -> None:
        for key, names in (("_internal_settings", list(section)), ("_internal_children", children)):
            self._text(key)
            self._call("__builtin__", "set", names)
        self._text("_internal_parent_ref")
        self.parts.append(parent)
        fixed: tuple[Any, ...] = (
            "_internal_docstrings",
            {},
            "_internal_documentation",
            "",
            "_internal_skipChecks",
            False,
        )
        in_tree = () if section.is_top is None else ("_internal_treetop", section.is_top)
        for item in ("_internal_name", name, *fixed, *in_tree):
            self._value(item)

    def _value(self, value: Any) -> None:
        if isinstance(value, str):
            self._text(value)
        elif isinstance(value, dict):
            self._marked([item for pair in value.items() for item in pair], pickle.DICT)
        elif isinstance(value, list):
            self._marked(value, pickle.LIST)
        elif isinstance(value, tuple):
            self._marked(value, pickle.TUPLE)
        elif isinstance(value, bytes):
            self._call("_codecs", "encode", value.decode("latin1"), "latin1")
        else:
            self.parts.append(pickle.dumps(value, protocol=0).removesuffix(pickle.STOP))

    def _marked(self, items: list[Any] | tuple[Any, ...], opcode: bytes) -> None:
        self.parts.append(pickle.MARK)
        for item in items:
            self._value(item)
        self.parts.append(opcode)

    def _call(self, module: str, function: str, *arguments: Any) -> None:
        self._global(module, function)
        self._marked(arguments, pickle.TUPLE + pickle.REDUCE)

    def _text(self, text: str) -> None:
        if reference := self._references.get(text):
            self.parts.append(reference)
        else:
            self.parts.append(pickle.UNICODE + text.translate(_ESCAPES).encode("raw-unicode-escape") + b"\n")
            self._remember(text)

    def _global(self, module: str, name: str) -> None:
        if reference := self._references.get((module, name)):
            self.parts.append(reference)
        else:
            self.parts.append(pickle.GLOBAL + f"{module}\n{name}\n".encode())
            self._remember((module, name))

    def _remember(self, key: Hashable) -> bytes:
        """Put what was written last in the reader's memo, and give the opcode that fetches it."""
        index = b"%d\n" % len(self._references)
        self.parts.append(pickle.PUT + index)
        self._references[key] = pickle.GET + index
        return self._references[key]
