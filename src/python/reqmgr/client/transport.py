"""This module sends the client's calls to the service, and raises their errors."""

import os
import string
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack, cast
from urllib.parse import quote

import orjson
import requests

from reqmgr.model.documents import is_request_document
from reqmgr.model.problems import MinorWarning, Problem
from reqmgr.model.replies.writes import ChangeRow, ProblemRow, WriteReply
from reqmgr.settings import DEFAULT_PORT, default_data_dir

DATA = "/reqmgr2/data"

# A request's fields by their ReqMgr2 names, or another document whose keys the caller chooses.
Fields = Mapping[str, Any]
# The value of a filter or of another key of a query. A list means any of its items, and None leaves the key out.
QueryValue = str | float | Iterable[str] | None


class ClientError(Exception):
    """A call did not succeed."""


class Unreachable(ClientError):
    """No answer came. A write may or may not have happened: repeat it with the same idempotency key."""


class Refused(ClientError):
    """The service refused the call, and nothing changed."""

    def __init__(self, status: int, problems: list[Problem]) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.status = status
        self.problems = problems


class WriteOptions(TypedDict, total=False):
    """These are the keyword arguments that every write takes."""

    dry_run: bool
    plan: str | None  # The `plan` of a dry run. The write does just what that showed, or is refused with 412.
    if_match: int | None  # The revision that you read.
    idempotency_key: str | None
    exact: bool  # Count every value as typed. The calls that take overrides do so unless you pass False.


@dataclass(frozen=True)
class Written:
    """This is the reply to a write. `reply` holds all of it, as the server sent it."""

    reply: WriteReply

    @property
    def result(self) -> list[Any]:
        """Return the rows of the result, whose shape depends on the call."""
        return list(self.reply["result"])

    @property
    def name(self) -> str:
        """Return the name of the request that the write created."""
        return str(self.result[0]["request"])

    @property
    def plan(self) -> str:
        """Return a dry run's plan, which binds the real write to what the dry run showed."""
        return self.reply["plan"]

    @property
    def write_id(self) -> str:
        """Return the id by which the write can be undone. A dry run has none."""
        return self.reply["write_id"]

    @property
    def warnings(self) -> list[Problem]:
        """Return the warnings about values that the write accepted."""
        return [as_problem(row) for row in self.reply.get("warnings", ())]

    @property
    def changes(self) -> list[ChangeRow]:
        """Return each value that the write changed, before and after."""
        return list(self.reply.get("changes", ()))


def as_problem(row: ProblemRow) -> Problem:
    """Return an error or warning of a reply as a `Problem`."""
    kind = MinorWarning if row.get("minor") else Problem
    return kind(row["field"], row["code"], row["message"])


def segment(name: str) -> str:
    """Return a name quoted for use as one segment of a URL's path."""
    return quote(name, safe="")


def server_root(url: str) -> str:
    """Return a server's address without the API's path, which people often paste along with it."""
    return url.rstrip("/").removesuffix(DATA).removesuffix("/reqmgr2")


class Transport:
    """This is the connection to one server, on which all the client's calls are built."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, data_dir: Path | None = None, timeout: float = 120
    ) -> None:
        """Use the arguments, or else REQMGR_URL and REQMGR_TOKEN, or else the server that ran from the data folder."""
        folder = data_dir or Path(os.environ.get("REQMGR_DATA_DIR") or default_data_dir())
        local_url = _read_if_readable(folder / "url")
        self.url = server_root(url or os.environ.get("REQMGR_URL") or local_url or f"http://127.0.0.1:{DEFAULT_PORT}")
        self.timeout = timeout

        token = token or os.environ.get("REQMGR_TOKEN")
        # The folder's admin token goes to the folder's own server and nowhere else.
        if not token and local_url and _is_same_address(self.url, local_url):
            token = _read_if_readable(folder / "admin-token")

        self.session = requests.Session()
        self.session.headers["Accept"] = "application/json, application/problem+json"
        if token:
            self.session.headers["Authorization"] = f"Bearer {quote(token.strip(), safe=string.punctuation)}"

    def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Fields | None = None,
        headers: Mapping[str, str] | None = None,
        **options: Any,
    ) -> requests.Response:
        """Send one HTTP request to a path below the server's root. The options go to the requests library."""
        options.setdefault("timeout", self.timeout)
        if body is not None:
            options.setdefault("data", orjson.dumps(body))
        headers = {"Content-Type": "application/json", **(headers or {})}
        try:
            response = self.session.request(
                method, self.url + path, params=query, headers=headers, allow_redirects=False, **options
            )
        except requests.exceptions.SSLError as error:
            message = f"TLS to {self.url} failed; if its authority is private, name it in REQUESTS_CA_BUNDLE"
            raise Unreachable(message) from error
        except requests.RequestException as error:
            message = f"no answer from {self.url} ({type(error).__name__}); is `reqmgr serve` running?"
            raise Unreachable(message) from error
        if response.status_code >= 300 and response.status_code != 304:
            raise Refused(response.status_code, _problems(response))
        return response

    def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Fields | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Return the whole reply to a call under /reqmgr2/data."""
        response = self.send(method, f"{DATA}/{path}", body, query, headers)
        try:
            return dict(orjson.loads(response.content))
        except (ValueError, TypeError):
            raise Unreachable(f"{self.url} did not answer with JSON; is it a reqmgr?") from None

    def read(self, path: str, **query: QueryValue) -> list[Any]:
        """Return the `result` of a GET under /reqmgr2/data."""
        return list(self.call("GET", path, query=query)["result"])

    def write(self, method: str, path: str, body: Any, **options: Unpack[WriteOptions]) -> Written:
        """Send a write to a path under /reqmgr2/data, and return its reply."""
        query = {}
        headers = {}
        if options.get("dry_run"):
            query["dry_run"] = "true"
        if (plan := options.get("plan")) is not None:
            query["plan"] = plan
        if options.get("exact"):
            query["exact"] = "true"
        if revision := options.get("if_match"):
            headers["If-Match"] = f'"{revision}"'
        if key := options.get("idempotency_key"):
            headers["Idempotency-Key"] = key
        return Written(cast(WriteReply, self.call(method, path, body, query, headers)))


def for_overrides(fields: Fields | None, options: WriteOptions) -> WriteOptions:
    """Return the options of a call that takes overrides, all of which count as typed.

    A request's whole document is not a set of overrides, so the server is left to tell its edits from its copies.
    """
    return {"exact": not is_request_document(fields or {}), **options}


def _is_same_address(one: str, other: str) -> bool:
    return one.replace("//localhost:", "//127.0.0.1:") == other.replace("//localhost:", "//127.0.0.1:")


def _read_if_readable(path: Path) -> str | None:
    if not os.access(path, os.R_OK):
        return None
    return path.read_text().strip()


def _problems(response: requests.Response) -> list[Problem]:
    if response.headers.get("Content-Type", "").startswith("application/problem+json"):
        return [as_problem(row) for row in response.json()["errors"]]
    detail = response.headers.get("X-Error-Detail") or response.reason
    return [Problem("", "http", f"HTTP {response.status_code}: {detail}")]
