"""Holds on requests, campaigns, teams and sites, through a real server."""

import uuid

import pytest

from support.examples import rereco, task_chain
from support.steps import advance, approved, assigned, refusal


def unique(prefix):
    return f"{prefix}{uuid.uuid4().hex[:8]}"


def warned(written):
    return [warning.code for warning in written.warnings]


class Placed:
    """An assigned request with a team, a campaign and a site of its own."""

    def __init__(self, client):
        self.team, self.campaign, self.site = unique("team"), unique("Campaign"), unique("T2_XX_")
        self.request = assigned(client, rereco(Campaign=self.campaign), Team=self.team, SiteWhitelist=[self.site])


@pytest.mark.parametrize("kind", ["request", "campaign", "team", "site"])
def test_held_work_is_not_claimed_and_no_request_is_rewritten(either_server, kind):
    client = either_server.client
    placed = Placed(client)
    name, before = getattr(placed, kind), client.document(placed.request)
    client.hold(kind, name, "a rehearsal", dry_run=True)
    assert name not in [hold["name"] for hold in client.holds()]

    written = client.hold(kind, name, "wrong conditions")
    assert (written.result[0]["requests"], written.warnings) == (1, [])
    listed = [(hold["kind"], hold["reason"], hold["who"]) for hold in client.holds() if hold["name"] == name]
    assert listed == [(kind, "wrong conditions", "ops")]
    assert client.claim(placed.team, "a") is client.claim(placed.team, "a", sites=[placed.site, "T2_XX_Other"]) is None

    client.write("DELETE", f"hold/{kind.upper()}/{name}", {"reason": "mended"})
    assert client.document(placed.request) == before
    assert client.claim(placed.team, "a", sites=[placed.site])["request"] == placed.request
    assert refusal(client.release, kind, name) == (404, {"": "not-found"})


def test_a_claim_takes_the_next_request_past_one_whose_single_task_is_in_a_held_campaign(client):
    team, campaign = unique("team"), unique("Campaign")
    assigned(client, task_chain(Task2={"Campaign": campaign}), Team=team, RequestPriority=900)
    other = assigned(client, rereco(), Team=team, RequestPriority=1)
    assert client.hold("campaign", campaign, "no pileup").result[0]["requests"] == 1
    assert [grant["request"] for grant in iter(lambda: client.claim(team, "a"), None)] == [other]


def test_a_request_with_another_site_is_still_claimed_and_its_lease_names_what_is_held(client):
    team, held, other = unique("team"), unique("T2_XX_"), unique("T2_XX_")
    name = assigned(client, rereco(), Team=team, SiteWhitelist=[held, other])
    client.hold("site", held, "cooling")
    assert client.claim(team, "a", sites=[held]) is None
    assert client.claim(team, "a", sites=[held, other])["request"] == name
    assert (client.lease(name)["hold"], held in client.lease(name)["held_sites"]) == (None, True)
    client.hold("team", team, "moving house")
    assert client.lease(name)["hold"] == "moving house"


@pytest.mark.parametrize("no_go", [False, "False"])
def test_a_campaign_without_go_is_held_until_its_document_changes(client, no_go):
    placed = Placed(client)
    client.write("PUT", f"campaignconfig/{placed.campaign}", {"go": no_go})
    assert client.claim(placed.team, "a") is None
    assert placed.campaign in [hold["name"] for hold in client.holds()]
    assert refusal(client.release, "campaign", placed.campaign) == (409, {"go": "no-go"})
    client.hold("campaign", placed.campaign, "twice")
    assert warned(client.release("campaign", placed.campaign)) == ["no-go"]
    client.write("PUT", f"campaignconfig/{placed.campaign}", {"go": True})
    assert client.claim(placed.team, "a")["request"] == placed.request


@pytest.mark.parametrize("kind", ["request", "campaign", "team", "site"])
def test_a_held_request_is_kept_from_the_list_that_wmcores_queue_polls(client, kind):
    def offered():
        return placed.request in client.read("request", status="staged")[0]

    placed, _ = Placed(client), advance(client, Placed(client).request, "staged")
    advance(client, placed.request, "staged")
    client.hold(kind, getattr(placed, kind), "not yet")
    assert not offered()
    assert client.names(status="staged", team=placed.team) == [placed.request]
    client.release(kind, getattr(placed, kind))
    assert offered()


def test_the_reply_names_the_requests_that_wmcores_queue_already_has(client):
    team = unique("team")
    queued, leased = (assigned(client, rereco(), Team=team, RequestPriority=priority) for priority in (1, 9))
    assert client.claim(team, "a")["request"] == leased
    advance(client, queued, "staged")
    client.update(queued, {"total_jobs": 5})
    written = client.hold("team", team, "wrong conditions")
    assert (written.result[0]["requests"], written.result[0]["unreached"]) == (2, [queued])
    assert warned(written) == ["not-reached"] and queued in written.warnings[0].message


def test_a_hold_that_concerns_nothing_is_kept_with_a_warning(client):
    assert warned(client.hold("campaign", unique("Mistyped"), "soon")) == ["holds-nothing"]


def test_a_hold_that_replaces_another_quotes_its_reason(client):
    name = assigned(client, rereco())
    client.hold("request", name, "wrong conditions")
    assert warned(client.hold("request", name, "wrong conditions")) == []
    (warning,) = client.hold("request", name, "a test", dry_run=True).warnings
    assert warning.code == "replaced" and "wrong conditions" in warning.message
    client.release("request", name)


def test_a_hold_goes_when_its_request_is_deleted(client):
    name = approved(client, rereco())
    client.hold("request", name, "a mistake")
    client.write("DELETE", f"request/{name}", None)
    assert name not in [hold["name"] for hold in client.holds()]


@pytest.mark.parametrize(
    ("kind", "name", "reason", "expected"),
    [
        ("dataset", "x", "why", (400, {"kind": "invalid"})),
        ("site", "CERN", "why", (400, {"name": "invalid"})),
        ("team", "blue", " ", (400, {"reason": "invalid"})),
        ("team", "blue", None, (400, {"reason": "required"})),
        ("request", "absent", "why", (404, {"RequestName": "not-found"})),
    ],
)
def test_a_bad_hold_is_refused(client, kind, name, reason, expected):
    assert refusal(client.hold, kind, name, reason) == expected
