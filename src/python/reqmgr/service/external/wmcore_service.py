"""This module calls one of WMCore's services or CouchDB databases, at the address that the settings give."""

from typing import Any
from urllib.parse import quote, unquote, urlsplit

import orjson
import requests

from reqmgr.model.problems import Problem, Unavailable
from reqmgr.settings import Settings

_TIMEOUT_S = 10
_HEADERS = {"Accept": "application/json", "Content-Type": "application/json"}


class WMCoreService:
    """This is a service that answers in JSON. Every failure is `Unavailable`, and no message shows a password."""

    def __init__(self, title: str, url: str, settings: Settings) -> None:
        parts = urlsplit(url)
        self._title = title
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._verify = str(settings.wmcore_ca) if settings.wmcore_ca else True
        self._session = requests.Session()
        self._session.headers.update(_HEADERS)
        if parts.username:
            self._session.auth = (unquote(parts.username), unquote(parts.password or ""))
        if certificate := settings.wmcore_certificate:
            self._session.cert = (str(certificate), str(settings.wmcore_key or certificate))

    def call(self, method: str, *path: str, body: Any = None, **query: str) -> dict[str, Any]:
        """Return the object that a call answers. The path is given in segments, which are quoted here."""
        reply = self.call_allowing((), method, *path, body=body, **query)
        if not isinstance(reply, dict):
            raise self.outage("did not answer with a JSON object")
        return reply

    def call_allowing(self, refusals: tuple[int, ...], method: str, *path: str, body: Any = None, **query: str) -> Any:
        """Return the JSON that a call answers, or None if its HTTP status is one of the expected refusals."""
        try:
            response = self._session.request(
                method,
                "/".join([self._url, *(quote(segment, safe="") for segment in path)]),
                params=query,
                data=None if body is None else orjson.dumps(body),
                timeout=_TIMEOUT_S,
                verify=self._verify,
                allow_redirects=False,
            )
        except requests.Timeout:
            raise self.outage(f"did not answer within {_TIMEOUT_S} s") from None
        except OSError as error:
            raise self.outage(f"cannot be reached ({type(error).__name__})") from None
        if response.status_code in refusals:
            return None
        if not 200 <= response.status_code < 300:
            raise self.outage(f"answered HTTP {response.status_code} to {method} /{'/'.join(path)}")
        try:
            return orjson.loads(response.content)
        except orjson.JSONDecodeError:
            raise self.outage("did not answer with JSON") from None

    def outage(self, what: str) -> Unavailable:
        """Return the error which says that this service did `what`."""
        return Unavailable(Problem("", "wmcore-unavailable", f"{self._title} at {self._url} {what}"))
