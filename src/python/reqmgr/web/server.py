"""Runs the application on CherryPy until it is told to stop."""

import errno
import gc
import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import cherrypy
from cheroot import wsgi

from reqmgr.model.problems import Invalid, Problem
from reqmgr.service.controller.duties import Controller
from reqmgr.service.core.context import Service
from reqmgr.settings import Settings
from reqmgr.web.app import REQUEST, Application
from reqmgr.web.http.connection import Connection
from reqmgr.web.http.pool import Pool, connection_limit
from reqmgr.web.http.request import HEAD_LIMIT

_log = logging.getLogger("reqmgr")


class _Gateway(wsgi.Gateway_10):
    def get_environ(self) -> Any:
        return {**super().get_environ(), REQUEST: self.req}  # type: ignore[no-untyped-call]


class HttpServer(wsgi.Server):
    """Listens from the moment that it is made, so that a port in use is found before the store is touched."""

    ConnectionClass = Connection
    keep_alive_conn_limit = sys.maxsize  # The pool has the real one.
    max_request_header_size = HEAD_LIMIT
    expiration_interval = 0.2  # Also how long a stop takes to be noticed.

    def __init__(self, settings: Settings) -> None:
        address = (settings.host, settings.port)
        super().__init__(address, cherrypy.tree, server_name="reqmgr", request_queue_size=2048, timeout=60)
        self.gateway, self.requests, self.shutdown_timeout = _Gateway, Pool(self, connection_limit()), 20
        if settings.tls_certificate:
            from reqmgr.web.tls import secure  # Its library takes a tenth of a second to load.

            secure(self, settings)
        try:
            self.prepare()
        except OSError as error:
            in_use = f"[Errno {errno.EADDRINUSE}]" in str(error)
            why = "it is in use; stop what has it, or choose another with --port" if in_use else error
            raise Invalid(
                Problem("", "port", f"cannot listen on {settings.host} port {settings.port}: {why}")
            ) from None
        self.settings = replace(settings, port=self.bind_addr[1])

    @staticmethod
    def bind_socket(listener: socket.socket, address: Any) -> socket.socket:
        # cheroot leaves this off for port 0, and a restart on the port that it got would then be refused.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        return listener

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        _log.log(level, msg, exc_info=traceback)
        if getattr(sys.exception(), "errno", None) in (errno.EMFILE, errno.ENFILE):
            time.sleep(0.5)  # cheroot would try to accept again at once.


def serve(httpd: HttpServer, service: Service, on_ready: Callable[[], None]) -> None:
    """Until SIGTERM or SIGINT. Calls under way are finished first."""
    # Grafted, because a mounted application costs some 100 µs a call in dispatch and tools that we have no use for.
    cherrypy.tree.graft(Application(service), "")
    cherrypy.config.update({"environment": "embedded"})
    cherrypy.server.unsubscribe()
    cherrypy.log.error_log.setLevel(logging.WARNING)
    # What start-up made stays for good, and a call's objects die without the collector, so it can run far less.
    gc.freeze()
    gc.set_threshold(20_000)
    engine = cherrypy.engine
    engine.subscribe("start", threading.Thread(target=httpd.serve, name="accept").start)
    controller = Controller(service)
    engine.subscribe("start", controller.start)
    engine.subscribe("stop", controller.stop, priority=30)
    engine.subscribe("stop", lambda: _wake_waiters(service), priority=10)
    engine.subscribe("stop", httpd.stop, priority=20)
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        engine.start()
        on_ready()
        engine.wait(engine.states.STOPPED)
    except KeyboardInterrupt:
        _log.info("stopping")
    finally:
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, signal.SIG_DFL)  # A second one ends the process at once.
        engine.exit()


def _wake_waiters(service: Service) -> None:
    service.stopping.set()
    with service.written:
        service.written.notify_all()
