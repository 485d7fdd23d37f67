"""A typed client of the service."""

from reqmgr.client.agents import AgentCalls
from reqmgr.client.recovery import RecoveryCalls
from reqmgr.client.requests import RequestCalls
from reqmgr.client.tokens import TokenCalls
from reqmgr.client.transport import ClientError, Refused, Unreachable, Written

__all__ = ["Client", "ClientError", "Refused", "Unreachable", "Written"]


class Client(RequestCalls, RecoveryCalls, AgentCalls, TokenCalls):
    """`Client()` finds a server on this machine. For another, give its address and a token."""
