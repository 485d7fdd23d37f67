"""What the client's methods declare is what a real server sends."""

import uuid
from pathlib import Path
from typing import get_type_hints

import msgspec
import pytest

from reqmgr.client.specs import UnreadableSpec, read_spec
from reqmgr.formats.typed_dicts import generated_module
from reqmgr.model.replies import generated
from reqmgr.model.replies.jobs import RecoverReply, RecoveryRow
from reqmgr.model.replies.writes import BulkRow, WriteReply
from support.attempts import failed, succeeded
from support.campaigns import complete, new_campaign, reaches, waiting
from support.examples import config, rereco, task_chain
from support.families import claimed, merged
from support.steps import assigned


def assert_fits(reply, declared):
    """Converting checks each type and drops keys that are not declared, so a reply that fits comes back equal."""
    assert reply
    assert msgspec.convert(reply, declared) == reply


def call(method, *arguments, **options):
    reply = method(*arguments, **options)
    assert_fits(reply, get_type_hints(method)["return"])
    return reply


def test_every_reply_fits_its_declared_type(client):
    team = uuid.uuid4().hex
    name = assigned(client, rereco(Memory=2000), Team=team)
    lease = call(client.claim, team, "a1")["lease"]
    call(client.renew, name, lease, status="running-open", note="started")
    call(client.lease, name)
    call(client.leases)
    client.report_attempts(name, [succeeded(1), failed(2, 50660, peak_rss_mb=2100, final=True)], lease)
    client.renew(name, lease, status="completed")
    call(client.job, name, "DataProcessing", 2)
    call(client.jobs, name)
    call(client.failures, name)

    recovered = client.recover(name, status="assigned")
    assert_fits(recovered.reply, RecoverReply)
    assert_fits(recovered.result, list[RecoveryRow])
    call(client.missing_work, recovered.name)
    for method in (client.explain, client.history, client.family, client.splitting):
        call(method, recovered.name)
    call(client.diff, name, recovered.name)
    call(client.spec, recovered.name)
    call(client.page, name=name)
    call(client.changes)
    call(client.whoami)
    for method in (client.report, client.report_by_campaign, client.activity):
        call(method, name=name)
    call(client.upload_configs, [config(team)])

    assert_fits(client.bulk({"RequestPriority": 5}, names=[recovered.name, "nobody"]).result, list[BulkRow])
    assert_fits(client.cancel(name).reply, WriteReply)
    assert_fits(client.create(rereco(MaxRSS=1)).reply, WriteReply)


def test_the_replies_on_a_policy_fit_their_declared_types(client):
    campaign = new_campaign(client, policy={"close_out": True})
    reaches(client, complete(client, campaign), "closed-out")
    name = waiting(client, campaign)
    lease = claimed(client, name, lumis=1)
    client.hold("campaign", campaign, "to see its row")
    client.report_attempts(name, merged(1), lease)
    client.renew(name, lease, status="completed")
    assert call(client.policy, campaign)["acts"]
    call(client.acts, campaign=campaign)
    call(client.attention, campaign=campaign)


def test_the_generated_types_are_up_to_date():
    assert Path(generated.__file__).read_text() == generated_module(), generated.__doc__


def test_a_spec_is_checked_against_its_schema_and_decoded(client):
    name = client.create(task_chain(Memory=4321)).name
    assert client.published_spec(name).tasks[0].job.memory_mb == 4321

    received = client.spec(name)
    assert read_spec(received | {"added_by_a_later_release": 1}).name == name
    received["tasks"][0]["job"]["memory_mb"] = "lots"
    with pytest.raises(UnreadableSpec, match=r"tasks\[0\].job.memory_mb"):
        read_spec(received)
