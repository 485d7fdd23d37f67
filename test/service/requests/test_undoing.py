"""An undo gives values back where it can, and names or refuses the rest."""

import uuid

import orjson

from reqmgr.formats.record_json import dump_record
from reqmgr.service.core.writes import Write
from reqmgr.service.requests.undoing import plan_undo
from support.examples import PLACEMENT, rereco, task_chain
from support.in_process import WRITE, created, updated
from support.steps import advance, approved, assigned, refusal, tasks, warned

TOP = "DataProcessing"


def memory(client, name):
    return [tasks(client, name)[task]["memory_mb"] for task in ("Gen", "Digi", "Reco")]


def chain(client, **changes):
    return assigned(client, task_chain(Memory=2000, Task2={"Memory": 5000}, **changes))


def test_a_bulk_write_is_undone_in_each_task_but_those_changed_since(client):
    first = chain(client)
    second = chain(client)
    mistake = client.bulk({"Memory": 1200}, names=[first, second]).write_id
    client.update(second, {"Memory": {"Reco": 7000}})

    preview = client.undo(mistake, dry_run=True)
    assert memory(client, first) == [1200, 1200, 1200]
    undone = client.undo(mistake, plan=preview.plan)
    assert undone.changes == preview.changes
    assert memory(client, first) == [2000, 5000, 2000]
    assert memory(client, second) == [2000, 5000, 7000]
    named = [(row["request"], row["field"], row["code"]) for row in undone.reply["warnings"]]
    assert named == [(second, "Reco.Memory", "changed-since")]


def test_the_history_has_the_id_of_each_write_and_of_its_undo(client):
    name = chain(client)
    edit = client.update(name, {"RequestPriority": 5}).write_id
    generation = client.spec(name)["generation"]
    undo = client.undo(edit).write_id
    rows = client.history(name)
    assert [(row["kind"], row["write_id"]) for row in rows[-2:]] == [("edit", edit), ("undo", undo)]
    assert [row["kind"] for row in rows if row["can_undo"]] == ["assignment", "edit", "undo"]
    assert client.spec(name)["generation"] == generation + 1
    first, *later = [each["Priority"] for each in client.document(name)["PriorityTransition"]]
    assert later == [5, first]


def test_writes_are_undone_last_first_and_only_once(client):
    name = chain(client)
    first = client.update(name, {"Memory": "+100"}).write_id
    second = client.update(name, {"Memory": "+100"}).write_id
    assert set(warned(client.undo(first)).values()) == {"changed-since"}
    client.undo(second)
    client.undo(first)
    assert memory(client, name) == [2000, 5000, 2000]
    again = client.undo(first)
    assert not again.changes
    assert warned(again) == {"": "no-effect"}


def test_a_job_size_is_derived_again(client):
    name = assigned(client, rereco(TimePerEvent=10))
    derived = tasks(client, name)[TOP]["splitting"]["events_per_job"]
    client.undo(client.update(name, {"SplitFactor": 4}).write_id)
    client.update(name, {"TimePerEvent": 20})
    assert tasks(client, name)[TOP]["splitting"]["events_per_job"] == derived / 2


def test_a_lumi_size_stays_with_a_job_size_that_was_changed_since(client):
    name = chain(client)
    first = client.change_splitting(
        name, [{"taskName": "Gen", "splitParams": {"events_per_job": 600, "events_per_lumi": 60}}]
    )
    client.change_splitting(name, [{"taskName": "Gen", "splitParams": {"events_per_job": 120}}])
    left = warned(client.undo(first.write_id))
    assert left == {"Gen.EventsPerJob": "changed-since", "Gen.EventsPerLumi": "changed-since"}
    assert tasks(client, name)["Gen"]["splitting"]["events_per_lumi"] == 60


def test_an_assigned_request_keeps_its_status_team_and_sites(client):
    name = approved(client, rereco(Memory=2000))
    assignment = client.assign(name, PLACEMENT | {"Memory": 9000}).write_id
    left = warned(client.undo(assignment))
    assert (left["Team"], left["SiteWhitelist"]) == ("immutable", "immutable")
    spec = client.spec(name)
    assert (spec["status"], spec["team"], spec["tasks"][0]["memory_mb"]) == ("assigned", PLACEMENT["Team"], 2000)


def test_an_undone_ban_is_not_applied_to_the_campaigns_sites(client):
    campaign = f"C{uuid.uuid4().hex[:8]}"
    sites = ["T2_XX_Alpha", "T2_XX_Beta"]
    client.save_campaign(campaign, {"parameters": {"Team": "blue", "SiteWhitelist": sites}})
    name = approved(client, rereco(Campaign=campaign))
    client.undo(client.update(name, {"SiteBlacklist": {"add": ["T2_XX_Beta"]}}).write_id)
    client.assign(name)
    assert client.document(name)["SiteWhitelist"] == sites


def test_what_can_no_longer_change_is_refused(client):
    name = chain(client)
    size = client.change_splitting(name, [{"taskName": "Gen", "splitParams": {"events_per_job": 200}}]).write_id
    priority = client.update(name, {"RequestPriority": 5}).write_id
    advance(client, name, "running-open")
    assert refusal(client.undo, size) == (400, {"Gen.EventsPerJob": "immutable"})
    advance(client, name, "completed")
    assert refusal(client.undo, priority) == (400, {"RequestPriority": "immutable"})


def test_what_cannot_reach_the_jobs_of_wmcores_agents_is_refused(client):
    name = assigned(client, rereco(Memory=2000))
    edit = client.update(name, {"Memory": 3000}).write_id
    advance(client, name, "staged")
    client.update(name, {"total_jobs": 10})
    status, problems = refusal(client.undo, edit)
    assert (status, problems[f"{TOP}.Memory"]) == (400, "immutable")


def test_a_write_with_no_earlier_values_is_answered_with_the_reason(client):
    creation = client.create(rereco())
    assert refusal(client.undo, creation.write_id) == (400, {"write_id": "immutable"})
    assert warned(client.undo(client.approve(creation.name).write_id)) == {"": "no-effect"}
    assert refusal(client.undo, "unknown") == (404, {"write_id": "not-found"})


def test_only_a_record_that_needs_the_newer_format_is_stored_in_it(service):
    edit = Write(WRITE.caller)
    edited = updated(service, created(service, rereco()), {"Memory": 3000}, edit).after
    undone = plan_undo(service, Write(WRITE.caller), edited, edit.id).after
    assert [orjson.loads(dump_record(each.record))["format"] for each in (edited, undone)] == [1, 2]
