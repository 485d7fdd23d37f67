"""This module keeps the memory that calls have freed from adding up. It does nothing without glibc."""

import ctypes
import platform

_M_ARENA_MAX = -8  # This is from glibc's malloc.h.
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_freed_memory() -> None:
    """Let a thread use the memory that others have freed. glibc keeps it apart, so the peaks of calls add up."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def give_back_freed_memory() -> None:
    """Return freed memory to the system. Python takes that for small objects elsewhere, and so cannot use it again."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
