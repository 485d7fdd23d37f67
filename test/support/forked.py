"""A real server process that starts in a blink, for tests that start dozens: it is forked with its imports done."""

import multiprocessing
import os
import sys

from reqmgr.cli import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pytest", "reqmgr.cli", "reqmgr.web.server.running", "reqmgr.service.startup"])


def _serve(log, arguments):
    with log.open("ab") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    for name in [name for name in os.environ if name.startswith("REQMGR_")]:
        del os.environ[name]
    main(["serve", *arguments])


def fork_server(log, *arguments):
    process = _CONTEXT.Process(target=_serve, args=(log, [str(each) for each in arguments]), daemon=True)
    process.start()
    return process
