"""A replica passes writes to the one process that makes them."""

import logging
import os
import ssl
import time

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ConnectTimeoutError

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.service.admin.replicas import published_writer
from reqmgr.service.core.context import Service
from reqmgr.web.identity import RELAY_HEADER, Identities
from reqmgr.web.logs import REQUEST_ID
from reqmgr.web.routing import Call, Reply

_CONNECT_S, _ANSWER_S = 2, 60
_MOST_AT_ONCE = 32
_PASSED_ON = ("content-type", "content-md5", "accept", "if-match", "idempotency-key")
_NOT_PASSED_BACK = {
    *("connection", "keep-alive", "transfer-encoding", "date", "server", "x-request-id"),
    *("content-encoding", "content-length", "content-type"),
}
_NOT_THE_WRITER = "not-the-writer"
_log = logging.getLogger("reqmgr")


class Relay:
    def __init__(self, service: Service, identities: Identities) -> None:
        self._service, self._identities = service, identities
        self._published_at_start = published_writer(service)
        self._failed: dict[str, float] = {}
        self._session = requests.Session()
        # No proxy or .netrc from the environment: the relay's pass is for the writer alone.
        self._session.trust_env = False
        self._session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(pool_maxsize=_MOST_AT_ONCE, pool_block=True))

    def pass_on(self, call: Call) -> Reply:
        if RELAY_HEADER in call.headers:
            raise Unavailable(Problem("", _NOT_THE_WRITER, "this replica is not the writer"))
        headers = {name: call.headers[name] for name in _PASSED_ON if name in call.headers}
        headers |= {**self._identities.vouch(call.caller), "x-request-id": REQUEST_ID.get() or ""}
        for address in self._addresses():
            if (answer := self._send(address, call, headers)) is not None:
                return _reply(answer)
        raise Unavailable(Problem("", "no-writer", "the process that writes requests cannot be reached"))

    def _addresses(self) -> list[str]:
        """The one in the settings and the one that the writer left. Whichever failed longest ago goes first."""
        known = [self._service.settings.writer_url, published_writer(self._service)]
        if known[1] != self._published_at_start:
            known.reverse()  # The role has moved since.
        return sorted(dict.fromkeys(filter(None, known)), key=lambda address: self._failed.get(address, 0))

    def _send(self, address: str, call: Call, headers: dict[str, str]) -> requests.Response | None:
        """None if nothing can have been written."""
        try:
            answer = self._session.request(
                call.method,
                address + call.target,
                data=call.body,
                headers=headers,
                timeout=(_CONNECT_S, _ANSWER_S),
                allow_redirects=False,
            )
        except requests.RequestException as error:
            self._failed[address] = time.monotonic()
            if _never_connected(error):
                _log.warning("the writer cannot be reached at %s: %s", address, getattr(error.args[0], "reason", ""))
                return None
            message = "the writer did not answer, and may or may not have stored this; repeat its Idempotency-Key"
            raise Unavailable(Problem("", "outcome-unknown", message)) from None
        if answer.status_code == 503 and _NOT_THE_WRITER in answer.text:
            self._failed[address] = time.monotonic()
            return None
        return answer


def _never_connected(error: requests.RequestException) -> bool:
    """urllib3 counts a refused connection and an unknown host among its time-outs."""
    reason = getattr(error.args[0], "reason", None) if error.args else None
    return isinstance(reason, ConnectTimeoutError) or any(
        isinstance(cause, ssl.SSLCertVerificationError) for cause in getattr(reason, "args", ())
    )


def _reply(answer: requests.Response) -> Reply:
    headers = {name: value for name, value in answer.headers.items() if name.lower() not in _NOT_PASSED_BACK}
    return Reply(answer.content, answer.status_code, answer.headers.get("Content-Type", "text/plain"), headers)
