"""`reqmgr progress`, `wait` and `outputs`, and closing out a family that is incomplete."""

import json
import os
import pty
import subprocess

import pytest

from reqmgr.cli.progress import _look_at
from support import attempts, campaigns, families
from support.attempts import succeeded
from support.couch import eventually
from support.server import REQMGR, Server, clean_environment
from support.steps import advance


def start_waiting(server, name, *options, stderr=subprocess.PIPE):
    environment = clean_environment(REQMGR_DATA_DIR=str(server.data_dir), TERM="xterm", COLUMNS="200")
    command = [REQMGR, "wait", name, "--timeout", "120", *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=environment)


def test_progress_shows_each_dataset(server, client):
    name = families.ran_in_part(client)
    printed = server.cli("progress", name).stdout
    assert f"{name} is incomplete" in printed
    rows = [line.split()[1:] for line in printed.splitlines() if line.startswith("/Muons")]
    assert rows == [["lumis", "6", "4", "0", "2", "0"]] * 2
    assert json.loads(server.cli("progress", name, "--json").stdout) == client.progress(name)


def test_wait_exits_by_the_state(server, client):
    incomplete = families.ran_in_part(client)
    unknown = families.with_own_team(client)
    client.update(unknown, {"input_lumis": 6})
    for status in ("running-open", "force-complete", "completed"):
        if status == "force-complete":
            client.set_status(unknown, status)
        else:
            advance(client, unknown, status)
    failed = families.with_own_team(client)
    advance(client, failed, "failed")
    waiting = families.with_own_team(client)
    names = (incomplete, unknown, failed, waiting, "no_such_request")
    assert [server.cli("wait", name, "--timeout", 0.3).returncode for name in names] == [4, 5, 4, 6, 1]


def test_wait_follows_a_family_through_the_recovery_that_its_policy_makes(server, client):
    name = campaigns.waiting(client, campaigns.new_campaign(client, policy={"recover": True}))
    with start_waiting(server, name) as waiter:
        assert waiter.stderr.readline().startswith("waiting")
        families.run(client, name, [*families.merged(1), attempts.failed(2, 50660)], 2)
        assert _look_at(client, name)[1] == "running"  # This look mostly comes before the controller's.
        (again,) = eventually(lambda: campaigns.resubmissions(client, name), 60)
        families.run(client, again, families.merged(2))
        waiter.communicate()
    assert waiter.returncode == 0


def test_wait_outlasts_a_restart_and_gives_a_pipe_plain_lines(tmp_path):
    with Server(tmp_path) as server:
        name = families.with_own_team(server.client)
        lease = families.claimed(server.client, name, lumis=2)
        with start_waiting(server, name, "--json") as waiter:
            assert waiter.stderr.readline() == "running: 0 of 2 lumis done, 0 missing\n"
            server.stop()
            assert "trying again" in waiter.stderr.readline()
            server.start()
            server.client.report_attempts(name, families.merged(1), lease)
            assert waiter.stderr.readline() == "running: 1 of 2 lumis done, 0 missing\n"
            server.client.report_attempts(name, families.merged(2), lease)
            server.client.renew(name, lease, status="completed")
            printed, _ = waiter.communicate()
        assert (waiter.returncode, json.loads(printed)["state"]) == (0, "complete")

        with start_waiting(server, families.with_own_team(server.client), "--outage", "0") as waiter:
            assert waiter.stderr.readline().startswith("waiting")
            server.stop()
            waiter.communicate()
        assert waiter.returncode == 3


def test_wait_draws_bars_on_a_terminal(server, client):
    name = families.with_own_team(client)
    client.report_attempts(name, families.merged(1), families.claimed(client, name, lumis=2))
    screen, terminal = pty.openpty()
    with start_waiting(server, name, "--timeout", "0.5", stderr=terminal) as waiter:
        printed, _ = waiter.communicate()
    drawn = os.read(screen, 100_000).decode()
    os.close(screen)
    os.close(terminal)
    assert "━" in drawn and "running: 1 of 2 lumis done" in drawn
    assert "\x1b" not in printed


def test_outputs_are_listed_and_then_recorded_as_removed(server, client):
    merge = succeeded(1, task=families.AOD, outputs=[{"lfn": "/store/data/merged.root", "events": 100}])
    name = families.run(client, families.with_own_team(client), [succeeded(1), merge], lumis=1)

    def listed():
        return server.cli("outputs", name).stdout.splitlines()[1].split()[2:]

    assert server.cli("outputs", name, "--removed", "--dry-run").returncode == 0
    assert server.cli("outputs", name, "--cascade").returncode == 2
    assert listed() == ["100", "no", "/store/data/merged.root"]
    assert server.cli("outputs", name, "--removed", "--cascade").returncode == 0
    assert listed() == ["100", "yes", "/store/data/merged.root"]
    assert families.progress(client, name) == ("incomplete", [1, 0, 0, 1, 0])


@pytest.mark.parametrize("for_many", [False, True])
def test_an_incomplete_family_is_closed_out_only_with_a_reason(server, client, for_many):
    name = families.ran_in_part(client)
    command = ["bulk", "status", "closed-out", name] if for_many else ["status", name, "closed-out"]
    refused = server.cli(*command)
    assert refused.returncode == 1 and "has 4 of 6 lumis" in refused.stderr
    assert for_many or "--accept-incomplete REASON" in refused.stderr
    assert server.cli(*command, "--accept-incomplete", "a bad run").returncode == 0
    assert client.document(name)["RequestStatus"] == "closed-out"
    assert "a bad run" in server.cli("history", name).stdout
