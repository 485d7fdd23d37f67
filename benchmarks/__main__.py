"""`bin/benchmark`."""

import compileall
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

import reqmgr
from benchmarks import (
    at_size,
    attempts,
    bulk,
    campaign,
    everything,
    floors,
    growth,
    idle,
    ledger,
    limits,
    many_jobs,
    overview,
    pages,
    plot,
    side_by_side,
    start,
    writers,
)
from benchmarks.workload import CONFIGS
from support.couch import CouchNode
from support.peer import Peer

_DEFAULT_COMPRESSION = "snappy"
PARTS = (
    "floors",
    "latency",
    "growth",
    "size",
    "attempts",
    "ledger",
    "jobs",
    "idle",
    "writers",
    "bulk",
    "overview",
    "pages",
    "campaign",
    "start",
    "limits",
    "limits-couch",
    "everything",
)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--peer", "peer_url", help="An empty ReqMgr2 on this machine, with the configurations in workload.py.")
@click.option("--peer-couch", help="Its CouchDB, where it serves specs.")
@click.option("--start-peer", is_flag=True, help="Start one as the tests do, on a CouchDB of its own.")
@click.option(
    "--size", type=click.IntRange(2000), default=100_000, show_default=True, help="Requests in the large store."
)
@click.option("--sqlite-only", is_flag=True, help="Leave CouchDB out of the part size.")
@click.option("--crowd-seconds", type=click.IntRange(1, 600), default=60, show_default=True)
@click.option("--plot", "plot_file", type=click.Path(dir_okay=False), help="Draw the latencies in this PNG.")
@click.option(
    "--dimension",
    "dimensions",
    multiple=True,
    type=click.Choice(list(everything.DIMENSIONS)),
    default=list(everything.DIMENSIONS),
    help="Grow only this in the part everything. It can be repeated.",
)
@click.option("--calls", default="", metavar="REGEX", help="Make only these calls in the part everything.")
def main(parts, peer_url, peer_couch, start_peer, size, sqlite_only, crowd_seconds, plot_file, dimensions, calls):
    """Measure reqmgr on both stores, and print Markdown tables. With no PARTS, all of them."""
    parts = parts or PARTS
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped too.
    compileall.compile_dir(reqmgr.__path__[0], quiet=1)  # As installing a wheel does.
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="reqmgr-benchmark-")))
        couch = stack.enter_context(CouchNode(folder / "couch", compression=_DEFAULT_COMPRESSION))
        if "floors" in parts:
            floors.report(floors.measure(folder, couch))
        if "latency" in parts:
            with ExitStack() as peers:
                if start_peer:
                    peer_node = CouchNode(folder / "peer-couch", compression=_DEFAULT_COMPRESSION)
                    peer_couch = peers.enter_context(peer_node).url
                    peer_url = peers.enter_context(Peer(peer_couch, folder, CONFIGS)).url
                medians = side_by_side.measure(folder, couch, peer_url, peer_couch)
            side_by_side.report(medians)
            if plot_file:
                plot.draw(medians, plot_file)
        if "growth" in parts:
            growth.report(growth.measure(folder))
        if "size" in parts:
            figures = at_size.measure(folder, None if sqlite_only else couch, size // 1000 * 1000, crowd_seconds)
            at_size.report(figures, size)
        if "attempts" in parts:
            attempts.report(attempts.measure(folder, couch))
        if "ledger" in parts:
            ledger.report(ledger.measure(folder))
        if "jobs" in parts:
            many_jobs.report(many_jobs.measure(folder))
        if "idle" in parts:
            idle.report(idle.measure(folder, couch))
        if "writers" in parts:
            writers.report(writers.measure(folder, couch))
        if "bulk" in parts:
            bulk.report(bulk.measure(folder, couch))
        if "overview" in parts:
            overview.report(overview.measure(folder))
        if "pages" in parts:
            pages.report(pages.measure(folder))
        if "campaign" in parts:
            campaign.report(campaign.measure(folder))
        if "start" in parts:
            start.report(start.measure(folder))
        if "limits" in parts:
            limits.report(limits.measure(folder, None), "SQLite")
        if "limits-couch" in parts:
            limits.report(limits.measure(folder, couch), "CouchDB")
        if "everything" in parts:
            everything.report(everything.measure(folder, [everything.USUAL, *dimensions], calls))


if __name__ == "__main__":
    main()
