"""This module speaks TLS on our own port, with optional client certificates, in place of cheroot's adapters.

Fault: cheroot's built-in adapter shakes hands in the thread that accepts, where one silent peer stalls all others.
Test: test_peers_that_fall_silent_stall_nobody.

Fault: that adapter shows only the peer's own certificate, and the subject of a grid proxy is for its maker to choose.
Test: test_a_proxy_cannot_take_a_longer_subjects_role.

Fault: cheroot's pyOpenSSL adapter fails if it has to wait for a body, or for a client to read a long reply.
Test: test_a_slow_client_is_waited_for.
"""

import select
import socket
import threading
from contextlib import suppress
from typing import Any

from cachetools import LRUCache
from cheroot.makefile import MakeFile
from cryptography import x509
from OpenSSL import SSL, crypto

from reqmgr.model.problems import Invalid, Problem
from reqmgr.settings import Settings
from reqmgr.web.auth.certificates import owner_of
from reqmgr.web.auth.identity import CLIENT_SUBJECT
from reqmgr.web.server.connection import Connection
from reqmgr.web.server.tls_socket import TlsSocket

_HANDSHAKE_RECORD = b"\x16"  # The first byte that a TLS client sends.
_USE_HTTPS = b"HTTP/1.1 400 Use https\r\nConnection: close\r\n\r\nThis port speaks only https.\n"

# A resumed session has its certificate but no chain, so the owner is remembered from the first handshake.
_owners: LRUCache[x509.Certificate, str] = LRUCache(4096)
_owners_lock = threading.Lock()


def secure(httpd: Any, settings: Settings) -> None:
    """Make a cheroot server speak TLS. Call it before `prepare`."""
    httpd.ssl_adapter = _Adapter(_make_context(settings))
    httpd.ConnectionClass = _TlsConnection


def _make_context(settings: Settings) -> SSL.Context:
    context = SSL.Context(SSL.TLS_SERVER_METHOD)
    context.set_min_proto_version(SSL.TLS1_2_VERSION)
    context.set_cipher_list(b"@SECLEVEL=2:ECDH+AESGCM:ECDH+CHACHA20:ECDH+AES:!aNULL:!eNULL:!SHA1:!AESCCM")
    context.set_options(SSL.OP_NO_RENEGOTIATION | SSL.OP_NO_COMPRESSION | SSL.OP_CIPHER_SERVER_PREFERENCE)
    context.set_session_id(b"reqmgr")
    context.set_passwd_cb(lambda *_: b"")  # This keeps OpenSSL from asking the terminal for a password.
    try:
        context.use_certificate_chain_file(str(settings.tls_certificate))
        context.use_privatekey_file(str(settings.tls_key or settings.tls_certificate))
        context.check_privatekey()
    except SSL.Error as error:
        message = f"expected a PEM certificate and, in it or in tls_key, its key with no password ({error})"
        raise Invalid(Problem("tls_certificate", "invalid", message)) from None
    if authorities := settings.tls_client_ca:
        try:
            if authorities.is_dir():
                context.load_verify_locations(None, str(authorities))
            else:
                context.load_verify_locations(str(authorities))
        except SSL.Error as error:
            raise Invalid(Problem("tls_client_ca", "invalid", f"expected PEM certificates ({error})")) from None
        context.set_verify(SSL.VERIFY_PEER)
        trusted = context.get_cert_store()
        assert trusted is not None
        trusted.set_flags(crypto.X509StoreFlags.ALLOW_PROXY_CERTS)
    return context


class _Adapter:
    """This is what cheroot asks of a TLS adapter. It leaves the handshake to the connection."""

    makefile = staticmethod(MakeFile)

    def __init__(self, context: SSL.Context) -> None:
        self._context = context

    def bind(self, listener: socket.socket) -> socket.socket:
        return listener

    def wrap(self, accepted: socket.socket) -> tuple[TlsSocket, dict[str, str]]:
        return TlsSocket(accepted, self._context), {}


class _TlsConnection(Connection):
    """This connection shakes hands as far as the bytes that have arrived allow, then waits with the idle ones."""

    socket: TlsSocket
    _has_begun = False

    def communicate(self) -> bool:
        """Serve what has arrived, and tell whether the connection stays open.

        Fault: cheroot waits on the socket for a call that OpenSSL has already decrypted.
        Test: test_two_calls_in_one_record_are_both_answered.

        Fault: cheroot closes without TLS's closing message, so a strict client takes the reply for cut short.
        Test: test_a_connection_ends_with_the_closing_message_of_tls.
        """
        if not self.ssl_env:
            return self._advance_handshake()
        while super().communicate():  # type: ignore[no-untyped-call]
            if not self.socket.tls.pending():
                return True
        self.socket.send_close_notify()
        return False

    def _advance_handshake(self) -> bool:
        try:
            if not self._has_begun and not self._speaks_tls():
                return False
            self._has_begun = True
            self._shake_hands()
        except SSL.WantReadError:
            return True
        except (SSL.SysCallError, OSError):
            return False
        except (SSL.Error, ValueError) as error:
            self.server.error_log(f"TLS handshake with {self.remote_addr} failed: {error}")
            return False
        return True

    def _speaks_tls(self) -> bool:
        """Look at the first byte, and tell a client that speaks plain HTTP what is wrong.

        Fault: cheroot's pyOpenSSL adapter closes the connection without a word.
        Test: test_plain_http_is_told_to_use_https.
        """
        # These are the methods of the plain socket under the TLS one.
        first_byte = socket.socket.recv(self.socket, 1, socket.MSG_PEEK)
        if first_byte.isalpha():
            with suppress(OSError):
                socket.socket.recv(self.socket, 2**16)  # Closing with the request unread would lose the reply.
                socket.socket.sendall(self.socket, _USE_HTTPS)
        return first_byte == _HANDSHAKE_RECORD

    def _shake_hands(self) -> None:
        while True:
            try:
                self.socket.tls.do_handshake()
                break
            except SSL.WantWriteError:
                self.socket.wait_for(select.POLLOUT)
        self.ssl_env = {"wsgi.url_scheme": "https", CLIENT_SUBJECT: _client_subject(self.socket.tls)}


def _client_subject(tls: SSL.Connection) -> str | None:
    presented = tls.get_peer_certificate(as_cryptography=True)
    if presented is None:
        return None
    chain = tls.get_verified_chain(as_cryptography=True)
    with _owners_lock:
        if chain:
            _owners[presented] = owner_of(chain)
        if presented not in _owners:
            raise ValueError("the certificate of a resumed session is no longer remembered")
        return _owners[presented]
