"""Short ways to bring a request to where a test starts, through a client."""

import uuid

import pytest

from reqmgr.client import Refused
from reqmgr.model.status import route
from support.examples import PLACEMENT, rereco


def approved(client, body):
    name = client.create(body).name
    client.approve(name)
    return name


def assigned(client, body, **fields):
    name = approved(client, body)
    client.assign(name, PLACEMENT | fields)
    return name


def advance(client, name, status):
    for step in route(client.document(name)["RequestStatus"], status):
        client.update(name, {"RequestStatus": step, **(PLACEMENT if step == "assigned" else {})})


def tasks(client, name):
    return {task["name"]: task for task in client.spec(name)["tasks"]}


def refusal(call, *arguments, **options):
    """The status, and each problem's code by its field."""
    with pytest.raises(Refused) as caught:
        call(*arguments, **options)
    return caught.value.status, {problem.field: problem.code for problem in caught.value.problems}


def warned(written):
    return {warning.field: warning.code for warning in written.warnings}


def standing(client, name):
    """The code of each warning that stays with the request, by its field."""
    return {row["field"]: row["code"] for row in client.warnings(name)}


def imported(client, document):
    """Import the document under a new name, and return its row."""
    name = f"old_{uuid.uuid4().hex}"
    entry = {"document": document | {"_id": name, "RequestName": name}}
    return client.call("POST", "import", {"requests": [entry]})["result"][0]


def declines(written):
    return [each["code"] for each in written.reply["declined"]]


def with_attempts(client, records, body=None, **assignment):
    name = assigned(client, body or rereco(Memory=2000), **assignment)
    client.report_attempts(name, records)
    return name
