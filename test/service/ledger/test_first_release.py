"""Families that the first release stored, which kept no record of what a resubmission was given."""

import pytest
from click.testing import CliRunner

from reqmgr.cli import main
from support import examples
from support.attempts import failed
from support.families import AOD, TOP, progress
from support.frozen import FROZEN
from support.server import Server
from support.steps import advance, approved, refusal


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    restoring = ["restore", str(FROZEN / "families.jsonl.gz"), "--data-dir", str(folder)]
    assert CliRunner().invoke(main, restoring, catch_exceptions=False).exit_code == 0
    with Server(folder, "--dev-user", "ops", configs=()) as server:
        yield server.client


def family(client, label):
    return client.names(text=f"_{label}_", sort="created")


def lumis_of(client, name):
    return [first for work in client.missing_work(name) for first, _ in work["lumis"]["1"]]


@pytest.mark.parametrize(
    "label, before, resubmitted",
    [
        ("twice", ("complete", [6, 6, 0, 0, 1]), {}),
        ("merge", ("incomplete", [6, 5, 0, 1, 0]), {AOD: [6]}),
        ("late", ("incomplete", [6, 4, 0, 2, 0]), {TOP: [5, 6]}),
    ],
)
def test_an_ended_family_is_counted_right_and_recovers_just_what_is_missing(client, label, before, resubmitted):
    original = family(client, label)[0]
    assert progress(client, original) == before
    rows = client.recover(original, status="assigned").result
    assert {row["task"]: lumis_of(client, row["request"]) for row in rows} == resubmitted


@pytest.mark.parametrize("label, counts", [("running", [6, 5, 1, 0, 0]), ("waiting", [6, 4, 2, 0, 0])])
def test_a_resubmission_that_had_not_ended_keeps_its_work(client, label, counts):
    original, child = family(client, label)
    assert progress(client, original) == ("running", counts)
    assert [row["created"] for row in client.recover(original).result] == [False]
    advance(client, child, "running-closed")
    client.report_attempts(original, [failed(7, 8020)])
    assert (lumis_of(client, child), lumis_of(client, client.recover(original).name)) == ([5, 6], [7])


def test_a_rejected_request_keeps_the_datasets_that_it_wrote(client):
    (original,) = family(client, "rejected")
    again = approved(client, examples.rereco(ProcessingString=client.document(original)["ProcessingString"]))
    assert refusal(client.assign, again, examples.PLACEMENT) == (409, {"ProcessingVersion": "dataset-taken"})
