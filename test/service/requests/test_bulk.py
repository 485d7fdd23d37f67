from dataclasses import replace

from reqmgr.model.problems import Clash, Problem
from reqmgr.service.core.writes import row_of
from reqmgr.service.requests import use_cases
from reqmgr.service.requests.bulk import bulk_update
from support.examples import PLACEMENT, rereco
from support.families import ran_in_part
from support.in_process import WRITE, advanced, created, running_service
from support.server import Server
from support.steps import approved, assigned, refusal


def test_a_bulk_change_of_a_thousand_applies_the_legal_ones_and_names_the_rest(tmp_path):
    with running_service(tmp_path) as service:
        plans = [created(service, rereco(RequestString=f"r{number}")) for number in range(1000)]
        plans = [
            advanced(service, plan, "rejected" if number % 77 == 0 else "assignment-approved")
            for number, plan in enumerate(plans)
        ]
        service.store.commit([row_of(plan.after, None) for plan in plans])
    illegal = {plan.name for plan in plans[::77]}
    with Server(tmp_path, "--dev-user", "ops", configs=None) as server:
        run = server.cli("bulk", "assign", "--requestor", "ops", "--team", "blue", "--sites", "T2_XX_Alpha")
        assert (run.returncode, run.stdout) == (1, "987 of 1000 accepted, 13 refused\n")
        assert {line.split(": ")[1] for line in run.stderr.splitlines() if line.startswith("refused")} == illegal
        assert server.client.page()["by_status"] == {"assigned": 987, "rejected": 13}


def test_the_highest_priority_gets_a_contested_dataset_in_a_dry_run_too(client):
    body = rereco()
    low, high = (approved(client, body | {"RequestPriority": priority}) for priority in (1, 2))
    assignment, query = PLACEMENT | {"RequestStatus": "assigned"}, {"name": [low, high]}
    for dry_run in (True, False):
        rows = client.bulk(assignment, query=query, dry_run=dry_run).result
        assert [(row["request"], row["ok"]) for row in rows] == [(high, True), (low, False)]
        assert rows[1]["errors"][0]["code"] == "dataset-taken"


def test_a_repeat_under_one_key_gets_the_first_reply_though_the_query_now_finds_nothing(client):
    name = client.create(rereco()).name
    call = {"query": {"name": name, "status": "new"}, "idempotency_key": name}
    first = client.bulk({"RequestStatus": "assignment-approved"}, **call)
    assert client.bulk({"RequestStatus": "assignment-approved"}, **call) == first
    assert first.result == [{"request": name, "ok": True, "errors": []}]


def test_an_empty_query_does_not_mean_everything(client):
    for query in ({}, {"text": " "}):
        assert refusal(client.bulk, {"RequestPriority": 1}, query=query) == (400, {"query": "invalid"})


def test_a_blank_filter_beside_another_does_not_widen_the_choice(client):
    query = {"status": "new", "text": " "}
    assert refusal(client.bulk, {"RequestPriority": 1}, query=query, dry_run=True) == (400, {"query": "invalid"})


def test_large_values_give_a_small_reply_and_one_id_across_batches(client):
    names = [client.create(rereco(Memory=2000 + number)).name for number in range(7)]
    call = {"names": names, "idempotency_key": names[0]}
    fields = {"Memory": "+100", "Comments": "x" * 300_000, "MaxRSS": 1}
    written = client.bulk(fields, **call)
    assert client.bulk(fields, **call) == written
    assert len(str(written.reply)) < 600_000
    assert written.reply["left_out"]["changes"] > 0
    digest = {row["field"]: row for row in written.reply["digest"]}
    assert (digest["Memory"]["requests"], digest["Comments"]["requests"]) == (7, 7)
    assert (digest["Memory"]["after"]["least"], digest["Memory"]["after"]["most"]) == (2100, 2106)
    assert [(row["requests"], row["first"]["field"]) for row in written.reply["warning_digest"]] == [(7, "MaxRSS")]
    assert len(client.undo(written.write_id).result) == 7
    assert [client.document(name)["Memory"] for name in names] == list(range(2000, 2007))


def test_a_refusal_at_the_commit_costs_only_its_own_request_and_is_not_repeated(service):
    names = [use_cases.create(service, WRITE, rereco(Memory=2000))["result"][0]["request"] for _ in range(3)]

    def refuse_the_second(draft, plans):
        if names[1] in [plan.name for plan in plans]:
            raise Clash(Problem("", "refused", "by a hook"))

    write = replace(WRITE, idempotency_key=names[0])
    body = {"names": names, "set": {"Memory": "+100"}}
    service.commit_hooks.append(refuse_the_second)
    try:
        first = bulk_update(service, write, body)
    finally:
        service.commit_hooks.remove(refuse_the_second)
    assert [row["ok"] for row in first["result"]] == [True, False, True]
    assert bulk_update(service, write, body)["result"] == first["result"]
    assert [service.load(name).spec.top.memory_mb for name in names] == [2100, 2000, 2100]


def test_a_bulk_recovery_resubmits_each_family_once_and_skips_cancelled_ones(client):
    failed = [ran_in_part(client) for _ in range(2)]
    rejected = ran_in_part(client)
    client.cancel(rejected)
    call = {"names": [*failed, rejected, "nobody"], "status": "assigned"}
    preview = client.bulk_recover(**call, dry_run=True)
    rows = client.bulk_recover(**call, plan=preview.plan).result
    assert [(row["ok"], len(row.get("created", ()))) for row in rows] == [(True, 1), (True, 1), (True, 0), (False, 0)]
    assert rows[2]["skipped"][0]["status"] == "rejected"
    child = rows[0]["created"][0]
    assert client.spec(child)["status"] == "assigned"
    assert len(client.missing_work(child)) > 0
    again = client.bulk_recover(names=[child, failed[0]]).result
    assert [(row["request"], row["created"]) for row in again] == [(failed[0], [])]


def test_a_bulk_cancellation_ends_a_named_resubmission_with_its_parent(client):
    parent = assigned(client, rereco())
    child = client.resubmit(parent, "DataProcessing").name
    other = client.create(rereco()).name
    names = [child, parent, other]
    stale = client.bulk_cancel(names=names, dry_run=True).plan
    late_child = client.resubmit(parent, "DataProcessing").name
    assert refusal(client.bulk_cancel, names=names, plan=stale) == (412, {"plan": "stale"})
    rows = client.bulk_cancel(names=names, plan=client.bulk_cancel(names=names, dry_run=True).plan).result
    assert [[move["request"] for move in row["moved"]] for row in rows] == [[parent, child, late_child], [other]]


def test_a_bulk_clone_sees_two_clones_that_want_one_dataset_in_a_dry_run_too(client):
    body = rereco()
    sources = [client.create(body).name for _ in range(2)]
    call = {"names": sources, "assignment": PLACEMENT, "cancel_source": True}
    preview = client.bulk_clone({"Memory": 4321}, **call, dry_run=True)
    real = client.bulk_clone({"Memory": 4321}, **call, plan=preview.plan)
    for written in (preview, real):
        assert [row["ok"] for row in written.result] == [True, False]
        assert written.result[1]["errors"][0]["code"] == "dataset-taken"
    clone = client.spec(real.result[0]["created"][0])
    assert (clone["status"], clone["tasks"][0]["memory_mb"]) == ("assigned", 4321)
    assert [client.spec(name)["status"] for name in sources] == ["rejected", "new"]
