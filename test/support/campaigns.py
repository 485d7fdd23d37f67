"""Campaigns of a test's own, and requests in them that have come to each kind of end."""

import uuid

from support.attempts import ALPHA, failed
from support.couch import eventually
from support.examples import rereco
from support.families import merged, run
from support.steps import assigned

ALL_ACTS = {"assign": True, "tune": True, "recover": True, "close_out": True}


def new_campaign(client, **members):
    """Save a campaign whose team has the same name, and return that name."""
    name = f"C{uuid.uuid4().hex[:12]}"
    parameters = {"Team": name, "SiteWhitelist": [ALPHA]}
    client.save_campaign(name, {"CampaignName": name, "parameters": parameters, **members})
    return name


def waiting(client, campaign, **assignment):
    """Assign a ReReco of the campaign to a team of its own."""
    team = f"t{uuid.uuid4().hex[:12]}"
    return assigned(client, rereco(Campaign=campaign, Memory=2000), **{"Team": team} | assignment)


def complete(client, campaign):
    """Both of its lumis are merged."""
    return run(client, waiting(client, campaign), merged(1, 2), 2)


def incomplete(client, campaign, exit_code=50660, **changes):
    """Three of its four lumis are merged. By default the job of the last ran out of memory."""
    return run(client, waiting(client, campaign), [*merged(1, 2, 3), failed(4, exit_code, **changes)], 4)


def status(client, name):
    return client.document(name)["RequestStatus"]


def reaches(client, name, wanted):
    eventually(lambda: status(client, name) == wanted, 60)


def resubmissions(client, name):
    return client.names(family=name, request_type="Resubmission")


def acts_of(client, campaign):
    """What the policy has done, oldest first."""
    return [(act["act"], act["request"]) for act in reversed(client.acts(campaign=campaign, limit=10_000))]
