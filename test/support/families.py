"""Families that have run in part, through a client. Their requests are ReRecos with two output datasets."""

import uuid

from support import examples
from support.attempts import failed, succeeded
from support.steps import assigned

DATA = "/reqmgr2/data"
TOP, AOD, DQM = "DataProcessing", "DataProcessingMergeAODout", "DataProcessingMergeDQMout"


def call(client, method, path, body=None):
    return client.send(method, f"{DATA}/{path}", body).json()["result"]


def merged(*lumis):
    return [succeeded(lumi, task=task) for lumi in lumis for task in (TOP, AOD, DQM)]


def claimed(client, name, lumis=None):
    """Take the request as an agent does, and return the lease."""
    (grant,) = call(client, "POST", "claim", {"team": client.document(name)["Team"], "agent": "a1"})
    assert grant["request"] == name
    totals = {"totals": {"input_lumis": lumis}} if lumis else {}
    call(client, "PUT", f"lease/{name}", {"lease": grant["lease"], "status": "running-open", **totals})
    return grant["lease"]


def run(client, name, records, lumis=None):
    lease = claimed(client, name, lumis)
    call(client, "POST", f"attempts/{name}?lease={lease}", records)
    call(client, "PUT", f"lease/{name}", {"lease": lease, "status": "completed"})
    return name


def with_own_team(client, body=None):
    return assigned(client, body or examples.rereco(Memory=2000), Team=f"t{uuid.uuid4().hex[:12]}")


def ran_in_part(client, body=None):
    """Lumis 1 to 4 are merged, and 5 and 6 ran out of memory."""
    return run(client, with_own_team(client, body), [*merged(1, 2, 3, 4), failed(5, 50660), failed(6, 50660)], 6)


def progress(client, name):
    """The family's state, and the counts of its first dataset."""
    (family,) = call(client, "GET", f"progress/{name}")
    counts = [family["datasets"][0][key] for key in ("expected", "done", "running", "missing", "duplicated")]
    return family["state"], counts
