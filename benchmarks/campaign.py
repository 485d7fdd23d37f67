"""A campaign that real agents run from approval to close-out with no command, while its server is killed twice."""

import time
from collections import Counter

import psutil

from benchmarks.timing import print_table
from support.campaigns import acts_of
from support.server import Server
from support.unattended import CAMPAIGN, UnattendedCampaign

REQUESTS = 200
_LONGEST_S = 3600


def _wait_for(condition, deadline):
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("the campaign has not come to its end in time")
        time.sleep(1)


def measure(folder, count=REQUESTS):
    """Run the campaign and return its figures, or exit if it has gone wrong in any way."""
    folder = folder / "campaign"
    with Server(folder / "server", "--dev-user", "ops") as server, UnattendedCampaign(server, folder) as campaign:
        client = campaign.client
        started = time.monotonic()
        deadline = started + _LONGEST_S
        campaign.approve(count)
        campaign.start_agents()
        server_s = 0
        for part in (count // 4, count // 2):
            _wait_for(lambda part=part: len(campaign.closed_out()) >= part, deadline)
            server_s += sum(psutil.Process(server.process.pid).cpu_times()[:2])
            server.kill()
            server.start()
        _wait_for(campaign.has_come_to_an_end, deadline)
        seconds = time.monotonic() - started
        server_s += sum(psutil.Process(server.process.pid).cpu_times()[:2])

        acts = acts_of(client, CAMPAIGN)
        repeated = [act for act, times in Counter(acts).items() if times > 1 and act[0] != "tune"]
        wrong = campaign.wrong_datasets()
        listed = [row["request"] for row in client.attention()]
        if repeated or wrong or listed != [campaign.broken]:
            raise SystemExit(f"repeated acts: {repeated}; wrong datasets: {wrong}; under attention: {listed}")
        activity = client.activity()
        return {
            "Requests closed out with each event in each dataset once": len(campaign.troubles),
            "Requests under `attention`, for a broken payload": len(listed),
            "Attempts": sum(site["attempts"] for site in activity["sites"]),
            **{f"Failed attempts: {row['cause']}": row["failed_attempts"] for row in activity["causes"]},
            **{f"Acts: {act}": times for act, times in Counter(act for act, _ in acts).items()},
            "Seconds in all": seconds,
            "Processor seconds of the server": server_s,
        }


def report(figures):
    """Print what `measure` returned."""
    print_table("A campaign with no command", ("", "SQLite"), figures.items())
