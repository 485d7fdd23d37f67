"""What no server of this kind can beat: the framework, and one durable write."""

import multiprocessing
import os
import sqlite3
import statistics
import time
from contextlib import closing, suppress
from urllib.parse import urlsplit

import cherrypy

from benchmarks.timing import Caller, print_table
from support.couch import eventually, free_port

SAMPLES = 500
STORED_BYTES = 13_000  # A six-task chain's record and document.


class Bare:
    @cherrypy.expose
    def index(self):
        return b"{}"


def _serve(port):
    cherrypy.config.update({"environment": "production", "server.socket_port": port})
    cherrypy.quickstart(Bare())


def _bare_handler():
    port = free_port()
    server = multiprocessing.get_context("spawn").Process(target=_serve, args=(port,))
    server.start()
    caller = Caller(f"http://127.0.0.1:{port}")

    def answers():
        with suppress(OSError):
            return caller.call("GET", "/")

    try:
        eventually(answers)
        for _ in range(SAMPLES):
            caller.call("GET", "/", label="reply")
    finally:
        server.kill()
        server.join()
    return caller.medians_ms()["reply"]


def _sqlite_commit(folder):
    with closing(sqlite3.connect(folder / "floor.sqlite3", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE rows (body)")
        seconds = []
        for _ in range(SAMPLES):
            body, start = os.urandom(STORED_BYTES), time.perf_counter()
            database.execute("INSERT INTO rows VALUES (?)", (body,))
            seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def _couch_put(couch):
    caller, database = Caller(couch.url), urlsplit(couch.new_url()).path
    caller.call("PUT", database)
    for number in range(SAMPLES):
        caller.call("PUT", f"{database}/d{number}", {"body": os.urandom(STORED_BYTES // 2).hex()}, "put")
    return caller.medians_ms()["put"]


def measure(folder, couch):
    return {
        "a bare CherryPy handler": _bare_handler(),
        "one durable SQLite commit of 13 kB": _sqlite_commit(folder),
        "one CouchDB PUT of 13 kB": _couch_put(couch),
    }


def report(medians):
    print_table("Floors", ("Floor", "Median ms"), medians.items())
