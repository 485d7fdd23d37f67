"""What a dry run shows is what the real write then does, and it stores nothing."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reqmgr.client import Refused
from support.examples import PLACEMENT, rereco, task_chain
from support.steps import advance, assigned, tasks

TASKS = st.sampled_from(["Gen", "Digi", "Reco", "GenMergeSIMout"])
MEMORY = st.sampled_from([1500, 6000, "+500", 0])
FIELDS = st.fixed_dictionaries(
    {},
    optional={
        "Memory": MEMORY | st.dictionaries(TASKS, MEMORY, min_size=1, max_size=2),
        "TimePerEvent": st.sampled_from([2, 400]),
        "Multicore": st.integers(1, 8),
        "ScaleWithCores": st.booleans(),
        "SplitFactor": st.integers(1, 3),
    },
)
WRITES = {
    "create": lambda client, name, task, fields, **options: client.create(
        task_chain(ProcessingString="S", **fields), **options
    ),
    "clone": lambda client, name, task, fields, **options: client.clone(name, fields, **options),
    "resubmit": lambda client, name, task, fields, **options: client.resubmit(name, task, fields, **options),
    "assign": lambda client, name, task, fields, **options: client.assign(name, PLACEMENT | fields, **options),
    "edit": lambda client, name, task, fields, **options: client.update(name, fields, **options),
    "bulk": lambda client, name, task, fields, **options: client.bulk(fields, names=[name, "nobody"], **options),
    "cancel": lambda client, name, task, fields, **options: client.cancel(name, **options),
    "splitting": lambda client, name, task, fields, **options: client.change_splitting(
        name, [{"taskName": task, "splitParams": {"events_per_job": 300}}], **options
    ),
}


def reply_to(write, *arguments, **options):
    """Without the moment and the random number that end a new request's name."""
    try:
        reply = write(*arguments, **options).reply
    except Refused as refused:
        reply = [refused.status, str(refused)]
    return json.loads(re.sub(r"_\d{6}_\d{6}_\d+", "", json.dumps(reply)))


@settings(max_examples=80)
@given(st.sampled_from(["assignment-approved", "assigned", "acquired"]), st.sampled_from(sorted(WRITES)), TASKS, FIELDS)
def test_a_dry_run_gives_the_reply_of_the_real_write_and_stores_nothing(server, status, write, task, fields):
    client = server.client
    name = client.create(task_chain()).name
    advance(client, name, status)
    _, cursor = client.changes("now")
    rehearsed = reply_to(WRITES[write], client, name, task, fields, dry_run=True)
    # The controller may meanwhile finish the abort of an earlier request.
    assert [each for each in client.changes(cursor)[0] if each["status"] != "aborted-completed"] == []
    plan = rehearsed.pop("plan") if isinstance(rehearsed, dict) else None
    real = reply_to(WRITES[write], client, name, task, fields, plan=plan)
    if plan:
        del real["write_id"]
    assert real == rehearsed
    if write in ("assign", "edit") and isinstance(rehearsed, dict):
        stored = tasks(client, name)
        assert all(stored[c["task"]]["memory_mb"] == c["after"] for c in rehearsed["changes"] if c["field"] == "Memory")
        assert all({"task": job["task"], **stored[job["task"]]["job"]} == job for job in rehearsed["jobs"])


@pytest.mark.parametrize(
    ("fields", "codes"),
    [
        ({"SizePerEvent": 20_000}, []),
        ({"SizePerEvent": 20_001}, ["large-job"]),
        ({"TimePerEvent": 129}, []),
        ({"TimePerEvent": 130}, ["long-job"]),
        ({"TimePerEvent": 162, "SoftTimeout": 169_200}, []),
        ({"TimePerEvent": 163, "SoftTimeout": 169_200}, ["long-job"]),
        ({"Memory": 3999}, ["lower-memory"]),
        ({"Multicore": 2}, ["cores-without-memory"]),
        ({"Multicore": 2, "Memory": 4000}, []),
    ],
)
def test_risky_values_draw_warnings(client, fields, codes):
    name = assigned(client, rereco(Memory=4000, EventsPerJob=1000))
    assert [warning.code for warning in client.update(name, fields, dry_run=True).warnings] == codes
