"""Keeps other sites' pages from using a browser to reach this service."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from reqmgr.model.problems import Forbidden, Problem, quoted
from reqmgr.settings import Settings


class Guard:
    def __init__(self, settings: Settings) -> None:
        public = urlsplit(settings.url)
        self._public_origin = f"{public.scheme}://{public.netloc}".lower()
        names = ("localhost", "127.0.0.1", "::1", settings.host, public.hostname or "", *settings.allowed_hosts)
        self._hosts = {name.lower() for name in names}

    def check(self, method: str, headers: Mapping[str, str]) -> None:
        host = headers.get("host", "localhost").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if name not in self._hosts:
            message = f"{quoted(host)} is not one of this server's names; list it in the setting allowed_hosts"
            raise Forbidden(Problem("Host", "foreign-host", message))
        if method in ("GET", "HEAD"):
            return
        origin = headers.get("origin")
        is_ours = origin is None or origin.lower() in (f"http://{host}", f"https://{host}", self._public_origin)
        if not is_ours or headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            raise Forbidden(Problem("Origin", "foreign-origin", "a page from another origin cannot write here"))
