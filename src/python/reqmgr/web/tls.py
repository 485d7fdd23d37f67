"""TLS on our own port, with optional client certificates and grid proxies."""

import ssl
import threading
from contextlib import suppress
from socket import socket
from typing import Any

from cachetools import LRUCache, cached
from cheroot.makefile import MakeFile
from cryptography import x509

from reqmgr.model.problems import Invalid, Problem
from reqmgr.settings import Settings
from reqmgr.web.http.connection import Connection
from reqmgr.web.identity import CLIENT_SUBJECT

_PROXY_INFO = x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14")  # RFC 3820
_USE_HTTPS = b"HTTP/1.1 400 Use https\r\nConnection: close\r\n\r\nThis port speaks only https.\n"
_LONG_NAMES = {x509.NameOID.EMAIL_ADDRESS: "emailAddress", x509.NameOID.SERIAL_NUMBER: "serialNumber"}


def secure(httpd: Any, settings: Settings) -> None:
    """Make a cheroot server speak TLS. Call it before `prepare`."""
    httpd.ssl_adapter, httpd.ConnectionClass = _Adapter(_context(settings)), _Connection


def _context(settings: Settings) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # The empty password keeps OpenSSL from asking the terminal for one.
        context.load_cert_chain(str(settings.tls_certificate), settings.tls_key, password="")
    except OSError as error:
        message = f"expected a PEM certificate and, in it or in tls_key, its key with no password ({error})"
        raise Invalid(Problem("tls_certificate", "invalid", message)) from None
    if authorities := settings.tls_client_ca:
        try:
            context.load_verify_locations(**{"capath" if authorities.is_dir() else "cafile": str(authorities)})
        except OSError as error:
            raise Invalid(Problem("tls_client_ca", "invalid", f"expected PEM certificates ({error})")) from None
        context.verify_mode = ssl.CERT_OPTIONAL
        context.verify_flags |= ssl.VERIFY_ALLOW_PROXY_CERTS
    return context


class _Adapter:
    """cheroot's own shakes hands in the thread that accepts, where one silent peer stalls every new connection."""

    makefile = staticmethod(MakeFile)

    def __init__(self, context: ssl.SSLContext) -> None:
        self._context = context

    def bind(self, listener: socket) -> socket:
        return listener

    def wrap(self, accepted: socket) -> tuple[ssl.SSLSocket, dict[str, str]]:
        return self._context.wrap_socket(accepted, server_side=True, do_handshake_on_connect=False), {}


class _Connection(Connection):
    """Takes the handshake as far as the bytes that have arrived allow, then waits with the idle connections."""

    def communicate(self) -> bool:
        if self.ssl_env:
            return super().communicate()
        try:
            self._shake_hands()
        except ssl.SSLWantReadError:
            return True
        except (OSError, ValueError) as error:
            self._explain(error)
            return False
        return self.communicate() if self.socket.pending() else True

    def _explain(self, error: Exception) -> None:
        if getattr(error, "reason", None) == "HTTP_REQUEST":
            with suppress(OSError):
                socket.recv(self.socket, 2**16)  # Closing with the request unread would lose the reply.
                socket.sendall(self.socket, _USE_HTTPS)
        elif not isinstance(error, ssl.SSLEOFError | ConnectionError):
            self.server.error_log(f"TLS handshake with {self.remote_addr} failed: {error}")

    def _shake_hands(self) -> None:
        try:
            self.socket.setblocking(False)
            self.socket.do_handshake()
        except ssl.SSLWantWriteError:
            self.socket.settimeout(self.server.timeout)
            self.socket.do_handshake()
        self.socket.settimeout(self.server.timeout)
        presented = self.socket.getpeercert(binary_form=True)
        self.ssl_env = {"wsgi.url_scheme": "https", CLIENT_SUBJECT: presented and _owner(presented, self.socket)}


# A resumed session has its certificate but no chain, so the answer is remembered from the first handshake.
@cached(LRUCache(4096), key=lambda presented, _: presented, lock=threading.Lock())
def _owner(presented: bytes, connection: Any) -> str:
    """The subject of the first certificate that is no proxy. A proxy's own subject is for its maker to choose."""
    chain = connection._sslobj.get_verified_chain() or ()  # The socket has this method only from Python 3.13.
    issuers = (x509.load_pem_x509_certificate(each.public_bytes().encode()) for each in chain[1:])
    for certificate in (x509.load_der_x509_certificate(presented), *issuers):
        if all(extension.oid != _PROXY_INFO for extension in certificate.extensions):
            parts = certificate.subject
            return "".join(f"/{_LONG_NAMES.get(p.oid, p.rfc4514_attribute_name)}={p.value!s}" for p in parts)
    raise ValueError("a resumed session's proxy certificate is no longer remembered")
