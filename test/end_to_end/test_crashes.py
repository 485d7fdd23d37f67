"""kill -9 at random moments during writes."""

import random
import time

from support.forked import fork_server
from support.load import Writes
from support.server import Server

KILLS = 40


def test_every_acknowledged_write_is_there_and_nothing_is_half_written(both_stores, tmp_path):
    store, chance = both_stores(), random.Random(9)
    with Server(tmp_path, "--dev-user", "ops", *store) as server:
        server.kill()
        arguments = ("--port", server.port, "--data-dir", tmp_path, *server.arguments)
        with Writes(server.url, server.url) as writes:
            for _ in range(KILLS):
                process = fork_server(server.log, *arguments)
                try:
                    writes.wait_for(1)
                    time.sleep(chance.uniform(0, 0.06))
                    assert process.is_alive()
                finally:
                    process.kill()
                    process.join()
        server.start()
        writes.check(server.client)
    if store:
        # With no copy to help, so that it is CouchDB that is checked.
        with Server(tmp_path / "elsewhere", *server.arguments, configs=()) as elsewhere:
            writes.check(elsewhere.client)
