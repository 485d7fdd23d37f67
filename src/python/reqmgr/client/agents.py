"""The calls that agents make."""

from reqmgr.client.transport import Transport


class AgentCalls(Transport):
    pass
