"""An operator asked for 12000 MB in a recovery, the request said 12000, and the jobs still asked for 9000."""

import pytest

from support.examples import rereco
from support.steps import assigned, tasks


@pytest.mark.parametrize(("asked", "expected"), [({"Memory": 2300}, 2300), ({}, 9000), ({"Memory": 12000}, 12000)])
def test_a_recovery_gets_the_memory_that_was_asked_for_before_any_assignment(client, asked, expected):
    parent = assigned(client, rereco(Memory=9000))
    recovery = client.resubmit(parent, "DataProcessing", asked).name
    task = tasks(client, recovery)["DataProcessing"]
    assert client.document(recovery)["Memory"] == expected
    assert (task["memory_mb"], task["memory_limit_mb"], task["job"]["memory_mb"]) == (expected,) * 3
    assert client.document(parent)["Memory"] == tasks(client, parent)["DataProcessing"]["memory_mb"] == 9000


def test_time_per_event_reaches_the_task_and_its_job_size(client):
    parent = assigned(client, rereco(Memory=9000, TimePerEvent=20))
    recovery = client.resubmit(parent, "DataProcessing", {"TimePerEvent": 6}).name
    task = tasks(client, recovery)["DataProcessing"]
    assert (task["time_per_event_s"], task["splitting"]["events_per_job"]) == (6, 7200)
    assert client.document(recovery)["EventsPerJob"] == 7200
