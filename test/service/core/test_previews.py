"""A write that is sent with a dry run's plan does just what the dry run showed, or stores nothing."""

import uuid
from functools import partial

import pytest

from support.attempts import failed
from support.examples import PLACEMENT, rereco
from support.families import TOP, claimed, ran_in_part, with_own_team
from support.steps import approved, assigned, refusal, tasks, with_attempts


def assert_stale(client, send, plan, *names):
    before = [client.history(name) for name in names]
    status, problems = refusal(send, plan=plan)
    assert (status, problems["plan"]) == (412, "stale")
    assert [client.history(name) for name in names] == before


def test_a_cascade_moves_no_resubmission_that_it_did_not_show(client):
    parent = assigned(client, rereco())
    cancel = partial(client.cancel, parent)
    plan = cancel(dry_run=True).plan
    late = client.resubmit(parent, TOP).name
    assert_stale(client, cancel, plan, parent, late)
    assert len(cancel(plan=cancel(dry_run=True).plan).reply["moved"]) == 2


@pytest.mark.parametrize("other", [{"RequestPriority": 90000}, {"total_jobs": 12}, {"SizePerEvent": 300}])
def test_a_change_that_does_not_touch_the_plan_is_no_conflict(client, other):
    name = with_own_team(client)
    claimed(client, name)
    plan = client.update(name, {"Memory": 5000}, dry_run=True).plan
    client.update(name, other)
    client.update(name, {"Memory": 5000}, plan=plan)
    assert tasks(client, name)[TOP]["memory_mb"] == 5000


@pytest.mark.parametrize("memory", [5000, "+1000"])
def test_a_change_of_the_same_value_is_a_conflict(client, memory):
    name = assigned(client, rereco())
    update = partial(client.update, name, {"Memory": memory})
    plan = update(dry_run=True).plan
    client.update(name, {"Memory": 4400})
    assert_stale(client, update, plan, name)


def test_a_plan_belongs_to_its_own_call(client):
    name = assigned(client, rereco())
    plan = client.update(name, {"total_jobs": 1}, dry_run=True).plan
    assert_stale(client, partial(client.update, name, {"total_jobs": 2}), plan, name)
    assert_stale(client, partial(client.update, name, {"total_jobs": 1}), "made up", name)
    assert refusal(client.update, name, {"total_jobs": 1}, plan="")[0] == 400


def test_a_write_that_is_no_longer_allowed_is_stale_and_says_why(client):
    name = approved(client, rereco())
    plan = client.assign(name, PLACEMENT, dry_run=True).plan
    client.assign(name, PLACEMENT)
    assert refusal(client.assign, name, PLACEMENT, plan=plan) == (412, {"plan": "stale", "RequestStatus": "transition"})


def test_a_new_request_is_bound_to_the_values_that_it_inherits(client):
    name = with_own_team(client)
    claimed(client, name)
    for send, memory in [(partial(client.clone, name), 5100), (partial(client.resubmit, name, TOP), 5200)]:
        plan = send(dry_run=True).plan
        client.update(name, {"Memory": memory})
        assert_stale(client, send, plan)
        plan = send(dry_run=True).plan
        client.update(name, {"total_jobs": 3})
        assert tasks(client, send(plan=plan).name)[TOP]["memory_mb"] == memory


def test_a_recovery_is_bound_to_its_work_and_to_being_the_first(client):
    name = with_attempts(client, [failed(1, 50660)])
    recover = partial(client.recover, name)
    plan = recover(dry_run=True).plan
    client.report_attempts(name, [failed(2, 50660)])
    assert_stale(client, recover, plan)

    recover = partial(client.recover, ran_in_part(client), status="assigned")
    plan = recover(dry_run=True).plan
    assert recover(plan=plan).result[0]["created"]
    assert_stale(client, recover, plan)


def test_a_bulk_write_stores_no_batch_if_a_later_one_has_changed(client):
    campaign = f"C{uuid.uuid4().hex[:8]}"
    names = [client.create(rereco(Campaign=campaign)).name for _ in range(53)]
    by_name = partial(client.bulk, {"Memory": 5000}, names=names)
    plan = by_name(dry_run=True).plan
    client.update(names[-1], {"Memory": 4400})
    assert_stale(client, by_name, plan, names[0], names[-1])

    by_query = partial(client.bulk, {"Memory": 5000}, query={"campaign": campaign})
    plan = by_query(dry_run=True).plan
    late = client.create(rereco(Campaign=campaign)).name
    assert_stale(client, by_query, plan, names[0], late)

    plan = by_query(dry_run=True).plan
    client.update(late, {"RequestPriority": 900000})  # This moves it to the first batch.
    key = uuid.uuid4().hex
    first = by_query(plan=plan, idempotency_key=key)
    assert [row["ok"] for row in first.result] == [True] * 54
    assert by_query(plan=plan, idempotency_key=key).reply == first.reply


def test_a_repeat_after_a_lost_reply_gets_the_first_reply(client):
    name = assigned(client, rereco(Memory=2000))
    update = partial(client.update, name, {"Memory": "+1000"})
    options = {"plan": update(dry_run=True).plan, "idempotency_key": uuid.uuid4().hex}
    assert update(**options).reply == update(**options).reply
    assert tasks(client, name)[TOP]["memory_mb"] == 3000


def test_documents_tokens_and_attempts_have_plans_too(client):
    word = f"w{uuid.uuid4().hex[:8]}"
    name = assigned(client, rereco())
    for method, path, body in [
        ("PUT", f"campaignconfig/{word}", {"CampaignName": word}),
        ("POST", "token", {"name": word, "role": "reader"}),
        ("DELETE", f"token/{word}", None),
        ("POST", f"attempts/{name}", [failed(1, 50660)]),
    ]:
        send = partial(client.write, method, path, body)
        plan = send(dry_run=True).plan
        send(plan=plan)
        assert_stale(client, send, plan)
