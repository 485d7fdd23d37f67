"""The close-out gate, and the datasets that a cancelled request keeps."""

import pytest

from support import examples
from support.attempts import acdc_document, failed, succeeded, upload_acdc
from support.examples import PLACEMENT
from support.families import AOD, call, claimed, merged, progress, ran_in_part, run, with_own_team
from support.steps import advance, approved, assigned, declines, refusal, warned

CLOSE = {"RequestStatus": "closed-out"}


def test_incomplete_output_is_closed_out_and_announced_only_with_a_reason_that_stays_in_the_history(client):
    name = ran_in_part(client)
    for status in ("closed-out", "announced"):
        assert refusal(client.update, name, {"RequestStatus": status}) == (409, {"RequestStatus": "incomplete"})
        written = client.update(name, {"RequestStatus": status, "AcceptIncomplete": "a bad run"})
        assert warned(written) == {"RequestStatus": "incomplete"}
    assert str(call(client, "GET", f"history/{name}")).count("a bad run") == 2


@pytest.mark.parametrize("reason", ["", " ", True, 1, "x" * 1001])
def test_a_reason_must_be_given_in_words(client, reason):
    body = CLOSE | {"AcceptIncomplete": reason}
    assert refusal(client.update, ran_in_part(client), body) == (400, {"AcceptIncomplete": "invalid"})


def test_a_family_is_closed_out_once_its_last_member_has_ended(client):
    name = ran_in_part(client)
    child = client.recover(name, status="assigned").name
    lease = claimed(client, child)
    client.report_attempts(child, merged(5, 6))
    assert refusal(client.update, name, CLOSE) == (409, {"RequestStatus": "not-ended"})
    call(client, "PUT", f"lease/{child}", {"lease": lease, "status": "completed"})
    assert not client.update(name, CLOSE | {"cascade": True}).warnings
    assert client.document(child)["RequestStatus"] == "closed-out"


def test_the_reason_cascades_and_a_bulk_update_refuses_only_the_incomplete(client):
    whole, name = run(client, with_own_team(client), merged(1), 1), ran_in_part(client)
    child = run(client, client.recover(name, status="assigned").name, [*merged(5), failed(6, 8020)])
    call(client, "POST", "bulk", {"names": [name, whole], "set": CLOSE})
    assert [client.document(each)["RequestStatus"] for each in (name, whole)] == ["completed", "closed-out"]
    client.update(name, CLOSE | {"cascade": True, "AcceptIncomplete": "one lumi is corrupt"})
    assert client.document(child)["RequestStatus"] == "closed-out"


@pytest.mark.parametrize(
    "fraction, passes",
    [(0.6, True), ("0.6", True), (0.7, False), ({"AOD": 0.5, "all": 0.6}, True), ({"AOD": 0.5}, False)],
)
def test_a_campaign_can_ask_for_less(client, fraction, passes):
    body = examples.rereco()
    campaign = body["Campaign"] = body["ProcessingString"]
    call(client, "PUT", f"campaignconfig/{campaign}", {"fractionpass": fraction})
    name = ran_in_part(client, body)
    if passes:
        assert not client.update(name, CLOSE).warnings
    else:
        assert refusal(client.update, name, CLOSE)[0] == 409


def test_a_request_with_no_event_at_all_is_not_closed_out_even_if_its_total_is_not_known(client):
    name = run(client, with_own_team(client), [failed(1, 8001, work=None)])
    assert refusal(client.update, name, CLOSE) == (409, {"RequestStatus": "incomplete"})


def test_an_inferred_shortfall_is_warned_of_and_outlives_the_cleanup_of_its_documents(client):
    name = assigned(client, examples.rereco())
    client.update(name, {"input_lumis": 6})
    (row,) = upload_acdc(client, acdc_document(name, [5, 6]))
    advance(client, name, "completed")
    assert warned(client.update(name, CLOSE)) == {"RequestStatus": "incomplete"}
    upload_acdc(client, {"_id": row["id"], "_rev": row["rev"], "_deleted": True})
    assert progress(client, name) == ("incomplete", [6, 4, 0, 2, 0])


def test_a_rejected_family_keeps_its_datasets_until_each_members_files_are_removed(either_server):
    client, body = either_server.client, examples.rereco()
    name, again = ran_in_part(client, body), approved(client, body)
    child = run(client, client.recover(name, status="assigned").name, merged(5, 6))
    client.cancel(name)
    for holder in (name, child):
        assert refusal(client.assign, again, PLACEMENT) == (409, {"ProcessingVersion": "dataset-taken"})
        client.update(holder, {"OutputsRemoved": True})
    assert progress(client, name) == ("incomplete", [6, 0, 0, 6, 0])
    client.assign(again, PLACEMENT)


def test_an_aborted_request_keeps_its_datasets_while_its_agent_may_write_and_then_only_if_it_did(client):
    body = examples.rereco()
    name, again = with_own_team(client, body), approved(client, body)
    lease = claimed(client, name, 2)
    client.report_attempts(name, [failed(1, 8020)])
    client.cancel(name)
    assert refusal(client.assign, again, PLACEMENT)[0] == 409
    assert refusal(client.update, name, {"OutputsRemoved": True}) == (409, {"OutputsRemoved": "not-ended"})
    call(client, "PUT", f"lease/{name}", {"lease": lease, "status": "aborted-completed"})
    client.assign(again, PLACEMENT)


def test_removed_outputs_are_listed_as_such_and_are_recovered_once_nothing_else_holds_them(client):
    name = ran_in_part(client)
    file = {"lfn": "/store/merged/5.root", "size": 7, "events": 100, "lumis": {"1": [[5, 5]]}}
    records = [
        *merged(5, 6)[::3],
        *merged(5, 6)[2::3],
        succeeded(5, task=AOD, outputs=[file]),
        failed(6, 60307, task=AOD),
    ]
    child = run(client, client.recover(name, status="assigned").name, records)
    grandchild = run(client, client.recover(name, status="assigned").name, [succeeded(6, task=AOD)])
    client.update(child, {"OutputsRemoved": True})

    rows = call(client, "GET", f"outputs/{name}")
    assert [(row["request"], row["lfn"], row["removed"]) for row in rows if row["task"] == AOD] == [
        *[(name, None, False)] * 4,
        (child, file["lfn"], True),
        (grandchild, None, False),
    ]
    assert declines(client.recover(name)) == ["already-merged"]
    by_hand = client.resubmit(child, "DataProcessing").name
    client.approve(by_hand)
    assert refusal(client.assign, by_hand) == (409, {"DataProcessing": "already-merged"})
    client.update(child, {"OutputsRemoved": True, "cascade": True})
    run(client, client.recover(name, status="assigned").name, merged(5, 6))
    assert progress(client, name) == ("complete", [6, 6, 0, 0, 0])
