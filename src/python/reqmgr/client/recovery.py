"""The calls on failed jobs."""

from reqmgr.client.transport import Transport


class RecoveryCalls(Transport):
    pass
