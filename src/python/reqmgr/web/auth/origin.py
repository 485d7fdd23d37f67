"""This module keeps other sites' pages from using a browser to reach this service."""

import re
import socket
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

import psutil

from reqmgr.model.problems import Forbidden, Problem, quoted
from reqmgr.settings import Settings

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::[0-9]{1,5})?")


class Guard:
    """This class knows the names and origins under which this server may be reached."""

    def __init__(self, settings: Settings) -> None:
        public = urlsplit(settings.url.lower())
        self._public_origin = _origin(public.scheme, public.netloc)
        self._https_only = public.hostname if public.scheme == "https" else None
        direct = urlsplit(settings.direct_url or settings.url).netloc
        listed = (public.netloc, direct, settings.host, *settings.allowed_hosts, *_machine_names(settings.host))
        self._names = {"localhost", "127.0.0.1", "::1", *(_name(each.lower()) or each.lower() for each in listed)}

    def check(self, method: str, headers: Mapping[str, str]) -> None:
        """Refuse a call with a foreign Host, and a write that a browser sends from another origin."""
        # A page whose own name has been pointed at our address would otherwise count as our origin.
        host = headers.get("host", "localhost").lower()
        name = _name(host)
        if name not in self._names:
            message = f"{quoted(host)} is not one of this server's names; list it in the setting allowed_hosts"
            raise Forbidden(Problem("Host", "foreign-host", message))
        if method in ("GET", "HEAD"):
            return
        origin = headers.get("origin")
        is_ours = origin is None or origin.lower() in self._origins(host, name)
        if not is_ours or headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
            message = "a page from another origin cannot write here; behind a proxy, set public_url to its address"
            raise Forbidden(Problem("Origin", "foreign-origin", message))

    def _origins(self, host: str, name: str | None) -> Iterator[str]:
        yield self._public_origin
        yield _origin("https", host)  # A proxy may have ended TLS.
        if name != self._https_only:
            yield _origin("http", host)


def _name(host: str) -> str | None:
    match = _HOST.fullmatch(host)
    if match is None:
        return None
    return match[1] or match[2]


def _origin(scheme: str, host: str) -> str:
    """Return an origin as a browser writes it, without the scheme's own port."""
    own_port = ":443" if scheme == "https" else ":80"
    return f"{scheme}://{host.removesuffix(own_port)}"


def _machine_names(bound: str) -> Iterator[str]:
    """Yield the names to which a server on this address answers.

    A server that listens on every address answers to each of them, as load balancers' probes expect.
    """
    if bound in ("0.0.0.0", "::"):
        yield socket.gethostname()
        for addresses in psutil.net_if_addrs().values():
            yield from (each.address for each in addresses if each.family in (socket.AF_INET, socket.AF_INET6))
