"""This module logs one JSON object a line on standard error, each with the id of the call that it belongs to."""

import logging
import os
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

REQUEST_ID: ContextVar[str | None] = ContextVar("request_id", default=None)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "request_id": REQUEST_ID.get(),
            **getattr(record, "fields", {}),
            "traceback": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return orjson.dumps({name: value for name, value in line.items() if value is not None}).decode()


class _StandardError(logging.Handler):
    """This handler writes each line in one system call. It has no lock, for which a crowd of calls would queue."""

    def handle(self, record: logging.LogRecord) -> bool:
        try:
            os.write(sys.stderr.fileno(), f"{self.format(record)}\n".encode())
        except Exception:
            self.handleError(record)
        return True


def start_logging(level: str) -> None:
    """Send our log at this level, and the warnings of libraries, to standard error."""
    handler = _StandardError()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("reqmgr").setLevel(level.upper())
    logging.raiseExceptions = False  # A log on a full disk must not make more to log.
