"""This package is the typed client of the service.

Replies are plain dicts, whose shapes are declared in `reqmgr.model.replies`.
"""

from reqmgr.client.agents import AgentCalls
from reqmgr.client.campaigns import CampaignCalls
from reqmgr.client.documents import DocumentCalls
from reqmgr.client.holds import HoldCalls
from reqmgr.client.reading import ReadingCalls
from reqmgr.client.recovery import RecoveryCalls
from reqmgr.client.requests import RequestCalls
from reqmgr.client.tokens import TokenCalls
from reqmgr.client.transport import ClientError, Refused, Unreachable, Written

__all__ = ["Client", "ClientError", "Refused", "Unreachable", "Written"]


class Client(
    RequestCalls, ReadingCalls, RecoveryCalls, AgentCalls, DocumentCalls, CampaignCalls, HoldCalls, TokenCalls
):
    """`Client()` finds a server on this machine. For another, give its address and a token."""
