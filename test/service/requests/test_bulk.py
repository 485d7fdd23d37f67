from reqmgr.service.core.writes import row_of
from support.examples import PLACEMENT, rereco
from support.in_process import advanced, created, running_service
from support.server import Server
from support.steps import approved, refusal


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
