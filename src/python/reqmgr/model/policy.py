"""A campaign's policy says which acts the controller may carry out on its requests without being asked."""

from enum import StrEnum


class Act(StrEnum):
    """An act is one thing that a policy can allow. The value is its key in the campaign's `policy`."""

    ASSIGN = "assign"
    TUNE = "tune"
    RECOVER = "recover"
    CLOSE_OUT = "close_out"


Policy = frozenset[Act]
