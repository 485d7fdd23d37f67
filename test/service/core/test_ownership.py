"""No duplicate outputs, on both stores."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from reqmgr.client import Client, Refused
from support.examples import PLACEMENT, rereco
from support.steps import advance, approved, assigned, refusal


@pytest.fixture
def client(either_server):
    return either_server.client


def race(url, names):
    def assign(name):
        try:
            Client(url).assign(name, PLACEMENT)
        except Refused as refused:
            return refused

    with ThreadPoolExecutor(len(names)) as pool:
        return dict(zip(names, pool.map(assign, names), strict=True))


def test_of_two_requests_racing_for_a_dataset_one_is_told_its_owner(client):
    for _ in range(15):
        body = rereco()
        outcomes = race(client.url, [approved(client, body) for _ in range(2)])
        (winner,), (loser,) = (
            [name for name, error in outcomes.items() if bool(error) is lost] for lost in (False, True)
        )
        assert outcomes[loser].status == 409
        assert f"{client.document(winner)['OutputDatasets'][0]} belongs to {winner}" in str(outcomes[loser])
        assert client.document(loser)["RequestStatus"] == "assignment-approved"


def test_of_two_recoveries_racing_for_the_same_failures_one_is_assigned(client):
    for _ in range(10):
        parent = assigned(client, rereco())
        recoveries = [client.resubmit(parent, "DataProcessing").name for _ in range(2)]
        for name in recoveries:
            client.approve(name)
        assert sorted(error.status if error else 200 for error in race(client.url, recoveries).values()) == [200, 409]


def test_the_refusal_names_the_next_free_version(client):
    body = rereco()
    for version in (1, 2, 4):
        assigned(client, body, ProcessingVersion=version)
    name = approved(client, body)
    with pytest.raises(Refused, match="next free ProcessingVersion is 3"):
        client.assign(name, PLACEMENT, dry_run=True)
    client.assign(name, PLACEMENT | {"ProcessingVersion": 3})


def test_an_extension_shares_a_dataset_and_an_abort_lets_go_of_it(client):
    body = rereco()
    owner, extension = assigned(client, body), assigned(client, body | {"SubRequestType": "Extension"})
    recovery = client.resubmit(owner, "DataProcessing").name
    advance(client, recovery, "assigned")
    waiting = approved(client, body)
    for holder in (owner, extension, recovery):
        assert refusal(client.assign, waiting, PLACEMENT)[0] == 409
        client.set_status(holder, "aborted")
    client.assign(waiting, PLACEMENT)


def test_a_completed_recovery_still_holds_its_failures_until_it_is_rejected(client):
    parent = assigned(client, rereco())
    first, second, merge = (
        client.resubmit(parent, task).name for task in ("DataProcessing", "DataProcessing", "DataProcessingMergeAODout")
    )
    advance(client, first, "completed")
    advance(client, merge, "assigned")
    advance(client, client.resubmit(first, "DataProcessing").name, "assigned")
    client.approve(second)
    assert refusal(client.assign, second) == (409, {"InitialTaskPath": "already-recovered"})
    client.set_status(first, "rejected")
    client.assign(second)
