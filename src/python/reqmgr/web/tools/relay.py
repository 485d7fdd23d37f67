"""With this tool, a replica passes writes on to the one process that makes them."""

import logging
import os
import ssl
import time

import cherrypy
import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ConnectTimeoutError

from reqmgr.model.problems import Problem, Refusal, Unavailable
from reqmgr.service.admin.replicas import NOT_THE_WRITER, is_replica, published_writer
from reqmgr.service.core.context import Service
from reqmgr.web.auth.identity import RELAY_HEADER, Identities
from reqmgr.web.core.logs import REQUEST_ID
from reqmgr.web.core.routes import Call, current_call
from reqmgr.web.core.write_options import WRITE_HEADERS

_CONNECT_S = 2
_ANSWER_S = 60
_MOST_AT_ONCE = 32
_PASSED_ON = ("Content-Type", "Content-MD5", "Accept", *WRITE_HEADERS)
_NOT_PASSED_BACK = {
    "connection",
    "keep-alive",
    "transfer-encoding",
    "date",
    "server",
    "x-request-id",
    "content-encoding",
    "content-length",
}
_log = logging.getLogger("reqmgr")


def relay_writes(relay: "Relay") -> None:
    """Put the relay in the place of the handler, if the route is for the writer alone and this is a replica."""
    call = current_call()
    if call.route and call.route.writer_only and is_replica(call.service):
        request = cherrypy.serving.request
        request.handler = relay.handle
        request.is_relayed = True


class Relay:
    """This is a replica's connection to the writer."""

    def __init__(self, service: Service, identities: Identities) -> None:
        self._service = service
        self._identities = identities
        self._published_at_start = published_writer(service)
        self._last_failure: dict[str, float] = {}
        self._session = requests.Session()
        # No proxy or .netrc from the environment: the relay's pass is for the writer alone.
        self._session.trust_env = False
        self._session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(pool_maxsize=_MOST_AT_ONCE, pool_block=True))

    def handle(self) -> bytes:
        """Pass the present call to the writer, and reply as it does."""
        call = current_call()
        try:
            answer = self._ask_the_writer(call)
        except Refusal as refusal:
            raise call.refused(refusal) from None
        response = cherrypy.serving.response
        response.status = answer.status_code
        for name, value in answer.headers.items():
            if name.lower() not in _NOT_PASSED_BACK:
                response.headers[name] = value
        return answer.content

    def _ask_the_writer(self, call: Call) -> requests.Response:
        received = cherrypy.serving.request.headers
        if RELAY_HEADER in received:
            raise Unavailable(Problem("", NOT_THE_WRITER, "this replica is not the writer"))
        headers = {name: received[name] for name in _PASSED_ON if name in received}
        headers |= self._identities.vouch(call.caller)
        headers["X-Request-Id"] = REQUEST_ID.get() or ""
        for address in self._addresses():
            answer = self._send(address, headers, call.raw_body)
            if answer is not None:
                return answer
        raise Unavailable(Problem("", "no-writer", "the process that writes requests cannot be reached"))

    def _addresses(self) -> list[str]:
        """Return the address in the settings and the one that the writer published, the likelier first."""
        published = published_writer(self._service)
        known = [self._service.settings.writer_url, published]
        if published != self._published_at_start:
            known.reverse()  # Another process has become the writer since.
        addresses = dict.fromkeys(address for address in known if address)
        return sorted(addresses, key=lambda address: self._last_failure.get(address, 0))

    def _send(self, address: str, headers: dict[str, str], body: bytes) -> requests.Response | None:
        """Return the answer from an address, or None if nothing can have been written there."""
        request = cherrypy.serving.request
        try:
            answer = self._session.request(
                request.method,
                address + request.target,
                data=body,
                headers=headers,
                timeout=(_CONNECT_S, _ANSWER_S),
                allow_redirects=False,
            )
        except requests.RequestException as error:
            self._last_failure[address] = time.monotonic()
            if _never_connected(error):
                _log.warning("the writer cannot be reached at %s: %s", address, getattr(error.args[0], "reason", ""))
                return None
            message = "the writer did not answer, and may or may not have stored this; repeat its Idempotency-Key"
            raise Unavailable(Problem("", "outcome-unknown", message)) from None
        if answer.status_code == 503 and NOT_THE_WRITER in answer.text:
            self._last_failure[address] = time.monotonic()
            return None
        return answer


def _never_connected(error: requests.RequestException) -> bool:
    reason = getattr(error.args[0], "reason", None) if error.args else None
    if isinstance(reason, ConnectTimeoutError):
        return True  # urllib3 counts a refused connection and an unknown host among its time-outs.
    return any(isinstance(cause, ssl.SSLCertVerificationError) for cause in getattr(reason, "args", ()))
