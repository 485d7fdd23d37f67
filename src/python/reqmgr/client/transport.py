"""How the client reaches the service, and what it raises."""

import os
import string
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack
from urllib.parse import quote

import orjson
import requests

from reqmgr.model.problems import Problem
from reqmgr.settings import DEFAULT_PORT, default_data_dir

DATA = "/reqmgr2/data"


class ClientError(Exception):
    """A call that did not succeed."""


class Unreachable(ClientError):
    """No answer came. A write may or may not have happened: repeat it with the same idempotency key."""


class Refused(ClientError):
    """The service said no, and nothing changed."""

    def __init__(self, status: int, problems: list[Problem]) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.status, self.problems = status, problems


class WriteOptions(TypedDict, total=False):
    dry_run: bool
    if_match: int | None  # The revision that you read.
    idempotency_key: str | None


@dataclass(frozen=True)
class Written:
    """The reply to a write."""

    reply: dict[str, Any]

    @property
    def result(self) -> list[Any]:
        return list(self.reply["result"])

    @property
    def name(self) -> str:
        """The request that was made."""
        return str(self.result[0]["request"])

    @property
    def warnings(self) -> list[Problem]:
        return [Problem(each["field"], each["code"], each["message"]) for each in self.reply.get("warnings", ())]

    @property
    def changes(self) -> list[dict[str, Any]]:
        """Each with `task`, `field`, `before` and `after`."""
        return list(self.reply.get("changes", ()))


def segment(name: str) -> str:
    return quote(name, safe="")


class Transport:
    def __init__(
        self, url: str | None = None, token: str | None = None, *, data_dir: Path | None = None, timeout: float = 120
    ) -> None:
        """With no arguments: REQMGR_URL and REQMGR_TOKEN, or else the server that last ran from the data folder."""
        folder = data_dir or Path(os.environ.get("REQMGR_DATA_DIR") or default_data_dir())
        local_url = _read(folder / "url")
        self.url = (url or os.environ.get("REQMGR_URL") or local_url or f"http://127.0.0.1:{DEFAULT_PORT}").rstrip("/")
        self.url = self.url.removesuffix(DATA).removesuffix("/reqmgr2")
        # The folder's admin token goes to the folder's own server and nowhere else.
        is_local = local_url is not None and _numeric(self.url) == _numeric(local_url)
        token = token or os.environ.get("REQMGR_TOKEN") or (_read(folder / "admin-token") if is_local else None)
        self.timeout, self.session = timeout, requests.Session()
        self.session.headers["Accept"] = "application/json, application/problem+json"
        if token:
            self.session.headers["Authorization"] = f"Bearer {quote(token.strip(), safe=string.punctuation)}"

    def send(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        **options: Any,
    ) -> requests.Response:
        """`path` starts at the server's root. `options` go to requests."""
        options = {"timeout": self.timeout, "data": None if body is None else orjson.dumps(body), **options}
        headers = {"Content-Type": "application/json", **(headers or {})}
        try:
            response = self.session.request(
                method, self.url + path, params=query, headers=headers, allow_redirects=False, **options
            )
        except requests.exceptions.SSLError as error:
            raise Unreachable(
                f"TLS to {self.url} failed; if its authority is private, name it in REQUESTS_CA_BUNDLE"
            ) from error
        except requests.RequestException as error:
            raise Unreachable(
                f"no answer from {self.url} ({type(error).__name__}); is `reqmgr serve` running?"
            ) from error
        if response.status_code >= 300 and response.status_code != 304:
            raise Refused(response.status_code, _problems(response))
        return response

    def read(self, path: str, **query: Any) -> list[Any]:
        """The `result` of a GET under /reqmgr2/data."""
        return list(self.call("GET", path, query=query)["result"])

    def write(self, method: str, path: str, body: Any, **options: Unpack[WriteOptions]) -> Written:
        headers = {"If-Match": f'"{revision}"'} if (revision := options.get("if_match")) else {}
        headers |= {"Idempotency-Key": key} if (key := options.get("idempotency_key")) else {}
        return Written(self.call(method, path, body, {"dry_run": "true"} if options.get("dry_run") else None, headers))

    def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """The whole reply to a call under /reqmgr2/data."""
        response = self.send(method, f"{DATA}/{path}", body, query, headers)
        try:
            return dict(orjson.loads(response.content))
        except ValueError:
            raise Unreachable(f"{self.url} did not answer with JSON; is it a reqmgr?") from None


def _numeric(url: str) -> str:
    return url.replace("//localhost:", "//127.0.0.1:")


def _read(path: Path) -> str | None:
    return path.read_text().strip() if os.access(path, os.R_OK) else None


def _problems(response: requests.Response) -> list[Problem]:
    if response.headers.get("Content-Type", "").startswith("application/problem+json"):
        return [Problem(**each) for each in response.json()["errors"]]
    return [
        Problem("", "http", f"HTTP {response.status_code}: {response.headers.get('X-Error-Detail') or response.reason}")
    ]
