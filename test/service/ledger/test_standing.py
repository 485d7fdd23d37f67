"""Progress for one family, and in lists."""

import threading
import time
from dataclasses import replace

import orjson

from reqmgr.service.agents import attempts
from reqmgr.service.ledger import standing
from reqmgr.service.recovery import failures, recovering
from reqmgr.service.requests import use_cases
from support import examples
from support.attempts import acdc_document, failed, upload_acdc
from support.families import call, claimed, merged, progress, ran_in_part, run, with_own_team
from support.in_process import WRITE, running_service
from support.steps import advance, refusal


def listed(client, name, **filters):
    return [(row["state"], row["fraction"]) for row in client.page(family=name, **filters)["result"]]


def test_every_member_gives_the_familys_progress(either_server):
    client = either_server.client
    name = ran_in_part(client)
    child = run(client, client.recover(name, status="assigned").name, merged(5, 6))
    (family,) = call(client, "GET", f"progress/{child}")
    assert [family] == call(client, "GET", f"progress/{name}")
    assert [family[key] for key in ("request", "state", "measured", "eta")] == [name, "complete", True, None]
    assert family["core_hours"] == round(20 * 600 / 3600, 3)


def test_a_list_follows_each_kind_of_change(either_server):
    client = either_server.client
    name = with_own_team(client)
    assert listed(client, name) == [("waiting", 0)]
    lease = claimed(client, name, 4)
    assert listed(client, name) == [("running", 0)]
    for records, fraction in ((merged(1), 0.25), ([*merged(2, 3), failed(4, 8020)], 0.75)):
        client.report_attempts(name, records)
        assert listed(client, name) == [("running", fraction)]
    call(client, "PUT", f"lease/{name}", {"lease": lease, "status": "completed"})
    assert (listed(client, name, state="Incomplete"), listed(client, name, state="complete")) == (
        [("incomplete", 0.75)],
        [],
    )
    child = client.recover(name, status="assigned").name
    assert listed(client, name) == [("running", 0.75)] * 2
    advance(client, child, "completed")
    assert listed(client, name, state=["complete", "unknown"], limit=1) == [("complete", 1)]
    upload_acdc(client, acdc_document(child, [4], lfn="/store/data/0.root"))
    assert (listed(client, name), progress(client, name)[0]) == ([("incomplete", 0.75)] * 2, "incomplete")
    assert refusal(client.page, state="finished") == (400, {"state": "invalid"})


def test_the_command_lists_by_state_and_the_time_in_a_status_outlasts_other_writes(server, client):
    name = with_own_team(client)
    client.update(name, {"RequestPriority": 1234})
    (row,) = client.page(name=name)["result"]
    assert row["created"] < row["status_since"] < row["updated"] <= time.time()
    run(client, name, [*merged(1, 2), failed(3, 8020)], 3)
    printed = server.cli("list", "--family", name, "--state", "incomplete").stdout
    assert all(text in printed for text in (name, "incomplete", "66%"))


def running_with_reports(service):
    name = use_cases.create(service, WRITE, examples.rereco())["result"][0]["request"]
    for status in ("assignment-approved", "assigned"):
        use_cases.update(service, WRITE, name, {"RequestStatus": status, **examples.PLACEMENT})
    use_cases.update(service, WRITE, name, {"input_lumis": 4})
    attempts.report(service, name, orjson.dumps([*merged(1), failed(2, 8020)]))
    return name


def test_saved_digests_are_used_after_a_restart_unless_the_family_has_changed(tmp_path):
    with running_service(tmp_path) as service:
        same, changed = running_with_reports(service), running_with_reports(service)
        standing.progress_of_many(service, [same, changed])
        standing.save_digests(service)
        attempts.report(service, changed, orjson.dumps(merged(3)))
    with running_service(tmp_path) as service:
        assert standing.roots_to_read(service, [same, changed]) == [changed]
        found = standing.progress_of_many(service, [same, changed])
        assert [found[name].fraction for name in (same, changed)] == [0.25, 0.5]


def test_reads_and_a_rehearsed_recovery_do_not_wait_for_the_write_lock(service):
    name = running_with_reports(service)
    finished = []

    def read():
        standing.show_progress(service, name)
        standing.progress_of_many(service, [name])
        failures.summary(service, name)
        finished.append(recovering.recover(service, replace(WRITE, dry_run=True), name, {}))

    with service.write_lock:
        reader = threading.Thread(target=read)
        reader.start()
        reader.join(30)
        assert finished
