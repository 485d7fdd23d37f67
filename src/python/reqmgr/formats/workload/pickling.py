"""Writes a tree as the protocol 0 pickle that WMCore loads, under Python 2 or 3.

The `pickle` module writes only instances of classes that it can import, and these are WMCore's. So the opcodes are
written here; `pickletools` documents them.
"""

import pickle
from collections.abc import Callable, Hashable, Iterable
from itertools import chain
from typing import Any

from reqmgr.formats.workload.section import Section, given

# In protocol 0 a text ends at a line's end, and these bytes would not survive a file opened as text.
_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "\\\0\n\r\x1a"}
_ATOMS = {None: pickle.NONE, True: pickle.TRUE, False: pickle.FALSE}
_SAME_IN_EVERY_SECTION = {"_internal_docstrings": {}, "_internal_documentation": "", "_internal_skipChecks": False}


def pickled(name: str, root: Section) -> bytes:
    return _Writer().section(name, root, pickle.NONE) + pickle.STOP


class _Writer:
    """Each method gives opcodes that may refer to those given earlier, so they must be joined in the order made."""

    def __init__(self) -> None:
        self._references: dict[Hashable, bytes] = {}
        self._repeats: dict[Hashable, bytes] = {}

    def section(self, name: str, section: Section, parent: bytes) -> bytes:
        """An empty instance first, so that its children can refer to it, and then its state."""
        itself = object()
        parts = [self._repeated(self._instance, section.wmcore_class), self._remember(itself), pickle.MARK]
        children = []
        for key, member in section.items():
            parts.append(self._text(key))
            if isinstance(member, Section):
                children.append(key)
                parts.append(self.section(key, member, self._references[itself]))
            else:
                parts.append(self._value(member))
        parts += (
            self._repeated(self._bookkeeping, (name, tuple(section), tuple(children), section.is_top)),
            self._text("_internal_parent_ref"),
            parent,
            pickle.DICT + pickle.BUILD,
        )
        return b"".join(parts)

    def _repeated(self, write: Callable[..., bytes], arguments: tuple[Any, ...]) -> bytes:
        """A tree has thousands of sections of a few dozen forms, and from its second time on each is written alike."""
        if (opcodes := self._repeats.get(arguments)) is None:
            remembered, opcodes = len(self._references), write(*arguments)
            if len(self._references) == remembered:
                self._repeats[arguments] = opcodes
        return opcodes

    def _instance(self, module: str, name: str) -> bytes:
        start = self._global("copy_reg", "_reconstructor") + pickle.MARK + self._global(module, name)
        return start + self._global("__builtin__", "object") + pickle.NONE + pickle.TUPLE + pickle.REDUCE

    def _bookkeeping(
        self, name: str, members: tuple[str, ...], children: tuple[str, ...], is_top: bool | None
    ) -> bytes:
        state = {
            "_internal_name": name,
            "_internal_settings": _Set(members),
            "_internal_children": _Set(children),
            **_SAME_IN_EVERY_SECTION,
            **given(_internal_treetop=is_top),
        }
        return b"".join(map(self._value, chain.from_iterable(state.items())))

    def _value(self, value: Any) -> bytes:
        if isinstance(value, str):
            return self._text(value)
        if value is None or isinstance(value, bool):
            return _ATOMS[value]
        if isinstance(value, dict):
            return self._marked(chain.from_iterable(value.items()), pickle.DICT)
        if isinstance(value, list):
            return self._marked(value, pickle.LIST)
        if isinstance(value, _Set):
            return self._call("__builtin__", "set", list(value))
        if isinstance(value, tuple):
            return self._marked(value, pickle.TUPLE)
        if isinstance(value, bytes):
            return self._call("_codecs", "encode", value.decode("latin1"), "latin1")
        return pickle.dumps(value, protocol=0).removesuffix(pickle.STOP)

    def _marked(self, items: Iterable[Any], opcode: bytes) -> bytes:
        return pickle.MARK + b"".join(map(self._value, items)) + opcode

    def _call(self, module: str, function: str, *arguments: Any) -> bytes:
        return self._global(module, function) + self._marked(arguments, pickle.TUPLE + pickle.REDUCE)

    def _text(self, text: str) -> bytes:
        if reference := self._references.get(text):
            return reference
        return pickle.UNICODE + text.translate(_ESCAPES).encode("raw-unicode-escape") + b"\n" + self._remember(text)

    def _global(self, module: str, name: str) -> bytes:
        if reference := self._references.get((module, name)):
            return reference
        return pickle.GLOBAL + f"{module}\n{name}\n".encode() + self._remember((module, name))

    def _remember(self, key: Hashable) -> bytes:
        """The opcode that puts what was written last in the reader's memo."""
        index = b"%d\n" % len(self._references)
        self._references[key] = pickle.GET + index
        return pickle.PUT + index


class _Set(tuple[str, ...]):
    """Loads as a set, and is written in one order on every run."""
