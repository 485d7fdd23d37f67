"""Reads an exported WMWorkload without WMCore, and without running anything that it names."""

import io
import pickle


class Node:
    """Stands in for each of WMCore's classes."""


class _Reader(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("WMCore."):
            return Node
        assert name in ("_reconstructor", "object", "set", "encode"), f"unexpected {module}.{name}"
        return super().find_class(module, name)


def loaded(pickled):
    return _Reader(io.BytesIO(pickled)).load()


def flattened(node, prefix=""):
    """Each value by its dotted path, with `/` for the way down to a child task or step."""
    values = {}
    for name in node._internal_settings:
        if name in node._internal_children:
            values |= flattened(getattr(node, name), f"{prefix}{name}.".replace(".tree.children.", "/"))
        else:
            values[prefix + name] = getattr(node, name)
    return values
