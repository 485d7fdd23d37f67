"""This module makes the listening server."""

import errno
import logging
import socket
import sys
import time
from dataclasses import replace
from typing import Any

import cherrypy
from cheroot import wsgi

from reqmgr.model.problems import Invalid, Problem
from reqmgr.settings import Settings
from reqmgr.web.server.connection import Connection
from reqmgr.web.server.pool import Pool, connection_limit
from reqmgr.web.server.request import HEAD_LIMIT
from reqmgr.web.tools.input import READ_BODY

_log = logging.getLogger("reqmgr")


class _Gateway(wsgi.Gateway_10):
    """This gateway gives the application `Request.read_body`, which mends the faults of cheroot's `wsgi.input`."""

    def get_environ(self) -> Any:
        environ = super().get_environ()  # type: ignore[no-untyped-call]
        environ[READ_BODY] = self.req.read_body
        return environ


class HttpServer(wsgi.Server):
    """This server listens as soon as it is made, so that a port in use is found before the store is touched."""

    ConnectionClass = Connection
    keep_alive_conn_limit = None  # type: ignore[assignment]  # The pool has the real one.
    max_request_header_size = HEAD_LIMIT
    expiration_interval = 0.2  # This is also how long a stop takes to be noticed.

    def __init__(self, settings: Settings) -> None:
        address = (settings.host, settings.port)
        super().__init__(address, cherrypy.tree, server_name="reqmgr", request_queue_size=2048, timeout=60)
        self.gateway = _Gateway
        self.requests = Pool(self, connection_limit())
        self.shutdown_timeout = 20
        if settings.tls_certificate:
            from reqmgr.web.server.tls import secure  # Its libraries take a tenth of a second to load.

            secure(self, settings)
        try:
            self.prepare()
        except OSError as error:
            why = str(error)
            if f"[Errno {errno.EADDRINUSE}]" in why:
                why = "it is in use; stop what has it, or choose another with --port"
            message = f"cannot listen on {settings.host} port {settings.port}: {why}"
            raise Invalid(Problem("", "port", message)) from None
        self.settings = replace(settings, port=self.bind_addr[1])

    @staticmethod
    def bind_socket(listener: socket.socket, address: Any) -> socket.socket:
        """Bind with SO_REUSEADDR.

        Fault: cheroot leaves it off for port 0, so a restart on the port that it got is refused for a minute.
        Test: test_a_restart_gets_the_port_that_was_picked.
        """
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        return listener

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """Write to our log. This is the hook that cheroot offers for that.

        Fault: when the process runs out of files, cheroot tries to accept again at once, and spins.
        Test: test_a_server_that_is_out_of_files_does_not_spin.
        """
        _log.log(level, msg, exc_info=traceback)
        if getattr(sys.exception(), "errno", None) in (errno.EMFILE, errno.ENFILE):
            time.sleep(0.5)
