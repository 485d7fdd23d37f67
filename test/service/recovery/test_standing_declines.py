"""What a recovery or a close-out has warned of stays with the request for as long as it is true."""

from support.attempts import failed
from support.families import TOP, merged, ran_in_part, run, with_own_team
from support.steps import advance, standing


def test_a_decline_stays_until_the_task_is_resubmitted(client):
    name = run(client, with_own_team(client), [*merged(1), failed(2, 8001)], 2)
    assert standing(client, name) == {TOP: "declined"}
    client.recover(name, force=True, status="assigned")
    assert standing(client, name) == {}


def test_an_overruled_decline_stays_with_the_resubmission_until_it_is_lifted_or_has_ended(client):
    records = [*merged(1), failed(2, 50660, memory_limit_mb=16000)]
    lifted, ended = (
        client.recover(run(client, with_own_team(client), records, 2), force=True, status="assigned").name
        for _ in range(2)
    )
    assert standing(client, lifted) == standing(client, ended) == {TOP: "memory-cap"}
    client.update(lifted, {"Memory": 20000})
    client.cancel(ended)
    assert standing(client, lifted) == standing(client, ended) == {}


def test_forcing_work_that_may_be_in_a_dataset_stays_until_the_outputs_are_removed(client):
    name = ran_in_part(client)
    cut_short = client.recover(name, status="assigned").name
    for status in ("running-open", "force-complete", "completed"):
        advance(client, cut_short, status)
    forced = client.recover(name, force=True, status="assigned").name
    advance(client, forced, "completed")
    assert standing(client, forced) == {TOP: "unknown"}
    client.update(forced, {"OutputsRemoved": True})
    assert "unknown" not in standing(client, forced).values()


def test_a_resubmission_whose_work_has_gone_to_another_says_so(client):
    name = ran_in_part(client)
    left_waiting, other = (client.resubmit(name, TOP).name for _ in range(2))
    assert standing(client, left_waiting) == {}
    client.approve(other)
    client.update(other, {"RequestStatus": "assigned"})
    assert standing(client, left_waiting) == {"InitialTaskPath": "already-recovered"}


def test_a_shortfall_that_was_accepted_at_close_out_stays(client):
    name = ran_in_part(client)
    assert standing(client, name) == {}
    client.update(name, {"RequestStatus": "closed-out", "AcceptIncomplete": "a bad run"})
    assert standing(client, name) == {"RequestStatus": "incomplete"}
