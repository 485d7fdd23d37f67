"""The calls on tokens."""

from reqmgr.client.transport import Transport


class TokenCalls(Transport):
    pass
