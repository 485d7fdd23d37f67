"""This module reaches one CouchDB database, with time-outs, without silent resends, and never showing a password."""

import http.client
import re
import time
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import couchdb.http
import msgspec
import orjson

from reqmgr.model.problems import Problem, Unavailable

TIMEOUT_S = 4.0
SPREAD_S = 2.0  # A write may take this long to reach every node that is up.
BEHIND = Problem(
    "",
    "store-behind",
    "CouchDB lists only a part of what is stored, as it does while a node that was down catches up; try again shortly",
)

# Each write of a document rewrites its list of past revisions. At CouchDB's default of 1000 that doubles its time.
_REVISIONS_KEPT = 20
_PATIENT_TIMEOUT_S = 600.0
_LARGE_BODY = 2**20
_PAUSE_AFTER_SILENCE_S = 1.0
_GONE = Problem("", "store-missing", "the CouchDB database is gone; restore it, then restart reqmgr")
_REFUSALS = {
    couchdb.http.ResourceNotFound: 404,
    couchdb.http.ResourceConflict: 409,
    couchdb.http.PreconditionFailed: 412,
}


class Unconfirmed(Unavailable):
    """A write was sent and no clear answer came. It may have been stored, or may yet be: read to find out."""


class TooLong(Exception):
    """A reply has more bytes than its caller would take. The rest of it was not read."""


class Answer(NamedTuple):
    """This is a clear answer from CouchDB."""

    status: int  # It is 2xx, 404, 409 or 412. A 202 was stored on too few nodes, or beside a rival revision.
    body: Any

    def required(self) -> Any:
        """Return the body of an answer about something that exists as long as the database does."""
        if self.body is None:
            raise Unavailable(_GONE)
        return self.body


class _NoCache(couchdb.http.Cache):  # type: ignore[misc]
    """This cache keeps nothing, since the package's own cache is not safe between threads."""

    def put(self, url: str, response: object) -> None:
        pass


class Database:
    """This is one database, on one node or on a cluster. Threads may share it.

    `url` is `http://USER:PASSWORD@HOST:PORT/NAME`, or several with commas between for the nodes of a cluster. NAME is
    `reqmgr` unless given, and `suffix` is added to it. A path is given in segments, which are quoted here. Query values
    go as they are, so a view's key must be JSON already. In a body, bytes are sent as base64.
    """

    def __init__(self, url: str, suffix: str = "") -> None:
        self._nodes = [urlsplit(each) for each in re.split(r"\s*,\s*(?=https?://)", url)]
        self.name = (self._nodes[0].path.strip("/") or "reqmgr") + suffix
        self._current = 0
        self._sessions = _new_sessions()
        self._paused_until = 0.0

    def read(self, *path: str, body: Any = None, **options: Any) -> Answer:
        """Send a GET, or with a body a POST that changes nothing, until a node answers. `_send` has the options."""
        silent_nodes = set()
        # Each node is tried twice, since a pooled connection fails once after a restart.
        for _ in range(2 * len(self._nodes)):
            node = self._current
            if node in silent_nodes:
                break
            try:
                return self._send("GET" if body is None else "POST", path, body, **options)
            except Unconfirmed as failure:
                problem = failure.problems[0]
                if problem.code == "store-silent":
                    silent_nodes.add(node)
        if silent_nodes:
            # The callers that are queued behind this one fail at once, and do not each wait as long again.
            self._paused_until = time.monotonic() + _PAUSE_AFTER_SILENCE_S
        raise Unavailable(problem)

    def write(self, method: str, *path: str, body: Any = None) -> Answer:
        """Send a write, once. Raise `Unconfirmed` if it may be stored, and plain `Unavailable` if it is not."""
        return self._send(method, path, body)

    def prepare(self, *designs: str) -> None:
        """Make the database, and bring `_design/NAME` in line with couchapps/NAME.json. A repeat is harmless."""
        if self.read().status == 404:
            self.write("PUT")
        if self.read("_revs_limit").body != _REVISIONS_KEPT:
            self.write("PUT", "_revs_limit", body=_REVISIONS_KEPT)
        for name in designs:
            design = orjson.loads(files("reqmgr.couchapps").joinpath(f"{name}.json").read_bytes())
            stored = self.read("_design", name).body or {}
            identity = {key: stored[key] for key in ("_id", "_rev") if key in stored}
            if stored != design | identity:
                self.write("PUT", "_design", name, body=design | identity)

    def _send(
        self,
        method: str,
        path: tuple[str, ...],
        body: Any,
        patient: bool = False,
        most_bytes: int | None = None,
        **query: Any,
    ) -> Answer:
        """Send one request to the current node, and turn to the next node if it gives no clear answer.

        `patient` waits minutes, as for a view to build. A reply that reaches `most_bytes` raises `TooLong`.
        """
        if time.monotonic() < self._paused_until:
            raise Unavailable(Problem("", "store-silent", "CouchDB does not answer"))
        position = self._current
        node = self._nodes[position]
        address = node.netloc.rpartition("@")[2]
        url = couchdb.http.urljoin(f"{node.scheme}://{address}/{self.name}", *path, **query)
        credentials = (unquote(node.username), unquote(node.password or "")) if node.username else None
        sent = None if body is None else msgspec.json.encode(body)
        session = self._sessions[_PATIENT_TIMEOUT_S if patient or len(sent or b"") > _LARGE_BODY else TIMEOUT_S]
        try:
            status, _, reply = session.request(method, url, sent, {"Content-Type": "application/json"}, credentials)
            content = reply.read(most_bytes) if reply else b"null"
            if len(content) == most_bytes:
                raise TooLong
            return Answer(status, orjson.loads(content))
        except tuple(_REFUSALS) as refusal:
            return Answer(_REFUSALS[type(refusal)], None)
        except (couchdb.http.Unauthorized, couchdb.http.Forbidden) as refusal:
            message = f"CouchDB at {address} {self._why_refused(str(refusal))}"
            raise Unavailable(Problem("", "store-credentials", message)) from None
        except TimeoutError:
            code, trouble = "store-silent", "does not answer"
        except couchdb.http.ServerError as error:
            code, trouble = "store-failed", f"answered {error.args[0][0]}; its log has more"
        except (AttributeError, TypeError, couchdb.http.RedirectLimit):
            # The package trips over an error whose body is a list or is long, as from _bulk_docs on a full disk.
            code, trouble = "store-failed", "answered with an error; its log has more"
        except (OSError, http.client.HTTPException, ValueError) as error:
            code, trouble = "store-unreachable", f"cannot be reached ({type(error).__name__})"
        self._sessions = _new_sessions()  # Once one pooled connection has failed, the rest are likely dead too.
        self._current = (position + 1) % len(self._nodes)
        raise Unconfirmed(Problem("", code, f"CouchDB at {address} {trouble}"))

    def _why_refused(self, reason: str) -> str:
        if "temporarily locked" in reason:
            return (
                "has locked this user out after several wrong passwords from this machine; "
                "it lifts that by itself, after five minutes unless set otherwise"
            )
        return f"does not let this user at {self.name}; check the setting couch_url"


def _new_sessions() -> dict[float, couchdb.http.Session]:
    """Return an empty pool of connections for each time-out."""
    sessions = {}
    for timeout in (TIMEOUT_S, _PATIENT_TIMEOUT_S):
        sessions[timeout] = couchdb.http.Session(timeout=timeout, retryable_errors=())
        sessions[timeout].cache = _NoCache()
    return sessions
