"""Reads the `policy` of a campaign's document."""

from reqmgr.model.policy import Act
from reqmgr.schemas.calls import Flag, Object

POLICY = Object(
    {
        Act.ASSIGN.value: Flag("Assign approved requests, with the campaign's parameters."),
        Act.TUNE.value: Flag("Set the memory and the time per event of running requests to what their jobs suggest."),
        Act.RECOVER.value: Flag("Resubmit what a family is missing once it has ended, unless that is declined."),
        Act.CLOSE_OUT.value: Flag("Close out a family once its datasets are measured to be complete."),
    },
    "What the controller does by itself for the campaign's requests. Each act is off unless it is set.",
)
