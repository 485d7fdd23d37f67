"""Runs the application on CherryPy."""

from collections.abc import Callable
from dataclasses import replace

import cherrypy

from reqmgr.service.context import Service
from reqmgr.web.app import Application


def serve(service: Service, on_ready: Callable[[Application], None]) -> None:
    """Until SIGTERM or SIGINT."""
    settings = service.settings
    cherrypy.config.update(
        {
            "environment": "embedded",
            "server.socket_host": settings.host,
            "server.socket_port": settings.port,
            "server.socket_queue_size": 1024,
            "server.max_request_body_size": 0,
            "server.thread_pool": 30,
        }
    )
    httpd, _ = cherrypy.server.httpserver_from_self()
    cherrypy.server.unsubscribe()
    httpd.prepare()
    service.settings = replace(settings, port=httpd.bind_addr[1])
    application = Application(service)
    cherrypy.tree.mount(None, "", {"/": {"request.dispatch": application.dispatch}})
    try:
        on_ready(application)
        httpd.serve()
    finally:
        service.stopping.set()
        httpd.stop()
        service.close()
