"""This module has what the service keeps of a family's outlook between calls.

`service.campaigns.outlook` works it out.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reqmgr.model.policy import Act
from reqmgr.model.replies.jobs import DeclinedRow
from reqmgr.service.core.digests import Stamp


@dataclass(frozen=True, slots=True)
class DueAct:
    """This is one act that a policy calls for, with the body of the call that carries it out."""

    act: Act
    request: str
    reason: str
    body: dict[str, Any] = field(default_factory=dict)
    obstacle: str | None = None  # This says why the act cannot be carried out.
    obstacle_may_pass: bool = False  # It lies outside the family and its campaign, so a later try may succeed.


@dataclass(frozen=True, slots=True)
class Outlook:
    """An outlook says what would come of assigning, recovering or closing out a family now, as dry runs have shown."""

    due: DueAct | None = None
    is_recoverable: bool = False
    declines: tuple[DeclinedRow, ...] = ()
    passes_as_it_is: bool = False  # It lacks some work, but no more than its campaign accepts.


class KeptOutlook(NamedTuple):
    """This outlook holds for as long as the family and its campaign's document are as they were."""

    stamps: tuple[Stamp, ...]
    campaign_document: bytes
    outlook: Outlook
