"""This module runs the HTTP server and the background work on CherryPy's bus, until the process is told to stop."""

import gc
import logging
import signal
import sys
import threading
from collections.abc import Callable

import cherrypy

from reqmgr.service.controller.duties import Controller
from reqmgr.service.core.context import Service
from reqmgr.service.core.memory import share_freed_memory
from reqmgr.web import application
from reqmgr.web.server.httpd import HttpServer
from reqmgr.web.server.one_core import OneCore

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_log = logging.getLogger("reqmgr")


def serve(httpd: HttpServer, service: Service, on_ready: Callable[[], None]) -> None:
    """Serve until SIGTERM or SIGINT. Calls that are under way are finished first."""
    share_freed_memory()
    cherrypy.config.update({"environment": "embedded"})
    cherrypy.log.error_log.setLevel(logging.WARNING)
    cherrypy.server.unsubscribe()  # Ours is listening already.
    engine = cherrypy.engine
    engine.thread_manager.unsubscribe()  # It numbers the threads for listeners that we do not have.
    application.mount(service)
    _subscribe(httpd, service)
    # What start-up made stays for good, and a call's objects die without the collector, so it can run far less.
    gc.freeze()
    gc.set_threshold(20_000)
    # A short call lets go of the interpreter at every query. Beside a long call it waits this long to get it back.
    sys.setswitchinterval(0.001)
    if sys.platform == "linux":
        service.committer.turns.on_joining = OneCore().place_thread
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        engine.start()
        on_ready()
        engine.wait(engine.states.STOPPED)
    except KeyboardInterrupt:
        _log.info("stopping")
    finally:
        for stop_signal in _STOP_SIGNALS:
            signal.signal(stop_signal, signal.SIG_DFL)  # A second one ends the process at once.
        engine.exit()


def _subscribe(httpd: HttpServer, service: Service) -> None:
    """Put everything that runs beside the calls on the bus. A listener with a lower priority is called earlier."""
    bus = cherrypy.engine
    controller = Controller(service)
    bus.subscribe("start", controller.start)
    bus.subscribe("start", threading.Thread(target=httpd.serve, name="accept").start, priority=90)
    # Long polls are answered before the HTTP server waits for the calls that are under way.
    bus.subscribe("stop", lambda: _announce_stop(service), priority=10)
    bus.subscribe("stop", service.change_feed.close, priority=20)
    bus.subscribe("stop", httpd.stop, priority=30)
    bus.subscribe("stop", controller.stop, priority=40)


def _announce_stop(service: Service) -> None:
    service.stopping.set()
    with service.written:
        service.written.notify_all()
