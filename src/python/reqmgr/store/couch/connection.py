"""This module reaches one CouchDB database, with time-outs, without silent resends, and never showing a password."""

import http.client
import re
import time
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import couchdb.http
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
_DEFAULT_NAME = "reqmgr"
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


class _Call(NamedTuple):
    method: str
    path: tuple[str, ...]
    body: bytes | None
    query: dict[str, Any]
    patient: bool = False
    most_bytes: int | None = None


class _NoCache(couchdb.http.Cache):  # type: ignore[misc]
    """This cache keeps nothing, since the package's own cache is not safe between threads."""

    def put(self, url: str, response: object) -> None:
        pass


class _Node:
    """This is one address at which the database can be reached."""

    def __init__(self, url: str, suffix: str) -> None:
        parts = urlsplit(url)
        self.address = parts.netloc.rpartition("@")[2]
        self.name = (parts.path.strip("/") or _DEFAULT_NAME) + suffix
        self._url = f"{parts.scheme}://{self.address}/{self.name}"
        self._credentials = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
        self.reconnect()

    def reconnect(self) -> None:
        """Drop the pooled connections. Once one of them has failed, the rest are likely dead too."""
        self._prompt = self._resource(TIMEOUT_S)
        self._patient = self._resource(_PATIENT_TIMEOUT_S)

    def _resource(self, timeout: float) -> Any:
        session = couchdb.http.Session(timeout=timeout, retryable_errors=())
        session.cache = _NoCache()
        resource = couchdb.http.Resource(self._url, session, {"Content-Type": "application/json"})
        resource.credentials = self._credentials
        return resource

    def send(self, call: _Call) -> Answer:
        """Send one request to this node."""
        is_large = call.body is not None and len(call.body) > _LARGE_BODY
        resource = self._patient if call.patient or is_large else self._prompt
        arguments = call.query if call.body is None else call.query | {"body": call.body}
        try:
            status, _, reply = getattr(resource, call.method.lower())(list(call.path), **arguments)
        except tuple(_REFUSALS) as refusal:
            return Answer(_REFUSALS[type(refusal)], None)
        except (couchdb.http.Unauthorized, couchdb.http.Forbidden) as refusal:
            raise Unavailable(Problem("", "store-credentials", self._why_refused(str(refusal)))) from None
        except (AttributeError, TypeError, couchdb.http.RedirectLimit):
            # The package trips over an error whose body is a list or is long, as from _bulk_docs on a full disk.
            raise couchdb.http.ServerError(("with an error", None)) from None
        if not reply:
            return Answer(status, None)
        content = reply.read(call.most_bytes)
        if len(content) == call.most_bytes:
            raise TooLong
        return Answer(status, orjson.loads(content))

    def _why_refused(self, reason: str) -> str:
        if "temporarily locked" in reason:
            return (
                f"CouchDB at {self.address} has locked this user out after several wrong passwords from this machine; "
                "it lifts that by itself, after five minutes unless set otherwise"
            )
        return f"CouchDB at {self.address} does not let this user at {self.name}; check the setting couch_url"


class Database:
    """This is one database, on one node or on a cluster.

    `url` is `http://USER:PASSWORD@HOST:PORT/NAME`, or several with commas between for the nodes of a cluster.

    NAME is `reqmgr` unless given, and `suffix` is added to it. A path is given in segments, which are quoted here.
    Query values go as they are, so a view's key must be JSON already. Threads may share it.
    """

    def __init__(self, url: str, suffix: str = "") -> None:
        self._nodes = [_Node(each, suffix) for each in re.split(r"\s*,\s*(?=https?://)", url)]
        self.name = self._nodes[0].name
        self._current = 0
        self._paused_until = 0.0

    def read(
        self, *path: str, body: Any = None, patient: bool = False, most_bytes: int | None = None, **query: Any
    ) -> Answer:
        """Send a GET, or with a body a POST that changes nothing. Raise `TooLong` if the reply reaches `most_bytes`.

        `patient` waits minutes, as for a view to build.
        """
        method = "GET" if body is None else "POST"
        call = _Call(method, path, None if body is None else orjson.dumps(body), query, patient, most_bytes)
        self._refuse_while_paused()
        silent: set[_Node] = set()
        # Each node is tried twice, since a pooled connection fails once after a restart.
        for _ in range(2 * len(self._nodes)):
            node = self._nodes[self._current]
            if node in silent:
                break
            try:
                return self._send(node, call)
            except Unconfirmed as failure:
                problem = failure.problems[0]
                if problem.code == "store-silent":
                    silent.add(node)
        if silent:
            self._paused_until = time.monotonic() + _PAUSE_AFTER_SILENCE_S
        raise Unavailable(problem)

    def write(self, method: str, *path: str, body: Any = None, **query: Any) -> Answer:
        """Send a write, once. Raise `Unconfirmed` if it may be stored, and plain `Unavailable` if it is not."""
        self._refuse_while_paused()
        sent = None if body is None else orjson.dumps(body)
        return self._send(self._nodes[self._current], _Call(method, path, sent, query))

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

    def _refuse_while_paused(self) -> None:
        """Fail at once just after a time-out, so that the callers queued behind it do not each wait as long again."""
        if time.monotonic() < self._paused_until:
            raise Unavailable(Problem("", "store-silent", "CouchDB does not answer"))

    def _send(self, node: _Node, call: _Call) -> Answer:
        where = f"CouchDB at {node.address}"
        try:
            return node.send(call)
        except TimeoutError:
            problem = Problem("", "store-silent", f"{where} does not answer")
        except couchdb.http.ServerError as error:
            problem = Problem("", "store-failed", f"{where} answered {error.args[0][0]}; its log has more")
        except (OSError, http.client.HTTPException, ValueError) as error:
            problem = Problem("", "store-unreachable", f"{where} cannot be reached ({type(error).__name__})")
        node.reconnect()
        self._current = (self._nodes.index(node) + 1) % len(self._nodes)
        raise Unconfirmed(problem)
