"""Policies with real agents, and with a server that is killed or replaced while they act."""

import signal
from collections import Counter
from contextlib import ExitStack

from support.attempts import BETA
from support.campaigns import ALL_ACTS, acts_of, complete, incomplete, new_campaign, resubmissions, status
from support.couch import eventually
from support.examples import rereco
from support.server import Server
from support.steps import approved
from support.unattended import CAMPAIGN, UnattendedCampaign


def test_a_campaign_runs_from_approval_to_close_out_with_no_command_though_the_server_is_killed(tmp_path):
    with Server(tmp_path / "server", "--dev-user", "ops") as server, UnattendedCampaign(server, tmp_path) as campaign:
        client = campaign.client
        campaign.approve(6)
        campaign.start_agents()
        eventually(lambda: any(act == "recover" for act, _ in acts_of(client, CAMPAIGN)), 300)
        server.kill()
        server.start()
        eventually(campaign.has_come_to_an_end, 300)

        assert campaign.wrong_datasets() == []
        for name, trouble in campaign.troubles.items():
            assert bool(resubmissions(client, name)) == (trouble != "healthy")
        acts = Counter(act for act in acts_of(client, CAMPAIGN) if act[0] != "tune")
        assert set(acts.values()) == {1}
        assert {name for act, name in acts if act == "close_out"} == campaign.troubles.keys()

        activity = client.activity(campaign=CAMPAIGN)
        assert {row["cause"] for row in activity["causes"]} >= {"memory", "time", "site", "payload"}
        assert [set(row["failed_attempts"]) for row in activity["sites"] if row["site"] == BETA] == [{"site"}]
        (row,) = client.attention(campaign=CAMPAIGN)
        assert (row["request"], row["code"]) == (campaign.broken, "declined")
        assert (status(client, campaign.broken), resubmissions(client, campaign.broken)) == ("completed", [])


class Backlog:
    """A campaign in which many acts of each kind fall due at once when its policy is switched on."""

    def __init__(self, client, count=12):
        self.campaign = new_campaign(client)
        self.to_assign = [approved(client, rereco(Campaign=self.campaign)) for _ in range(count)]
        self.to_recover = [incomplete(client, self.campaign) for _ in range(count)]
        self.to_close = [complete(client, self.campaign) for _ in range(count)]

    def check_each_act_is_done_once(self, client):
        eventually(lambda: not client.policy(self.campaign)["acts"])
        made = [resubmissions(client, name) for name in self.to_recover]
        assert {len(names) for names in made} == {1}
        expected = [("assign", name) for name in self.to_assign]
        expected += [("recover", names[0]) for names in made]
        expected += [("close_out", name) for name in self.to_close]
        assert sorted(acts_of(client, self.campaign)) == sorted(expected)


def test_killing_the_server_among_its_acts_repeats_none(tmp_path):
    with Server(tmp_path, "--dev-user", "ops") as server:
        backlog = Backlog(server.client)
        server.client.change_policy(backlog.campaign, ALL_ACTS)
        for done in (1, 12, 24):
            eventually(lambda done=done: len(acts_of(server.client, backlog.campaign)) >= done)
            server.kill()
            server.start()
        backlog.check_each_act_is_done_once(server.client)


def test_a_writer_that_takes_over_on_couch_repeats_no_act(couch, tmp_path):
    arguments = ("--dev-user", "ops", "--couch-url", couch.new_url())
    with ExitStack() as stack:
        old = stack.enter_context(Server(tmp_path / "old", *arguments))
        backlog = Backlog(old.client)
        old.client.change_policy(backlog.campaign, ALL_ACTS)
        eventually(lambda: acts_of(old.client, backlog.campaign))
        # The old writer is frozen among its acts, and wakes up believing that it still writes.
        old.process.send_signal(signal.SIGSTOP)
        try:
            new = stack.enter_context(Server(tmp_path / "new", *arguments, configs=()))
        finally:
            old.process.send_signal(signal.SIGCONT)
        backlog.check_each_act_is_done_once(new.client)
