"""This module reads the `policy` of a campaign's document, and changes to it."""

from marshmallow import missing

from reqmgr.model.policy import Act
from reqmgr.schemas.calls import Flag, Object

_HELP = {
    Act.ASSIGN: "Assign approved requests, with the campaign's parameters.",
    Act.TUNE: "Set the memory and the time per event of running requests to what their jobs suggest.",
    Act.RECOVER: "Resubmit what a family is missing once it has ended, unless that is declined.",
    Act.CLOSE_OUT: "Close out a family once it has ended and its datasets are complete.",
}

POLICY = Object(
    {act.value: Flag(text) for act, text in _HELP.items()},
    "What the controller does by itself for the campaign's requests. Each act is off unless it is set.",
)
POLICY_CHANGE = Object(
    {act.value: Flag(text, default=missing) for act, text in _HELP.items()},
    "The acts to switch on or off. The others stay as they are.",
)
