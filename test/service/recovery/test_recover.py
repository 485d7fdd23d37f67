from concurrent.futures import ThreadPoolExecutor

import pytest

from reqmgr.client import Client
from reqmgr.service.recovery import acdc, recovering
from reqmgr.service.requests import use_cases
from support import examples
from support.attempts import ALPHA, BETA, acdc_document, failed, succeeded, summary_of, upload_acdc
from support.in_process import WRITE, running_service
from support.steps import advance, assigned, declines, refusal, tasks, with_attempts

TASK = "DataProcessing"


def failed_chain(client):
    records = [failed(1, 50660, task="Digi"), failed(2, 60307, task="Reco")]
    return with_attempts(client, records, examples.task_chain(Memory=2000))


def memories(client, name):
    return {task: each["memory_mb"] for task, each in tasks(client, name).items() if each["memory_mb"]}


def test_jobs_killed_under_2000_mb_are_recovered_at_2600_in_that_task_alone(client):
    name = failed_chain(client)
    digi, reco = client.recover(name, status="assigned").result

    assert memories(client, digi["request"]) == {"Digi": 2600, "Reco": 2000}
    assert memories(client, reco["request"]) == {"Reco": 2000}
    assert memories(client, name) == {"Gen": 2000, "Digi": 2000, "Reco": 2000}
    assert [(each["field"], each["before"], each["after"]) for each in digi["reasons"]] == [("Memory", 2000, 2600)]
    assert [(each["job"], each["exit_code"]) for each in digi["evidence"]] == [("1", 50660)]
    document = client.document(digi["request"])
    assert [document[key] for key in ("RequestStatus", "Team", "RequestString")] == [
        "assigned",
        "blue",
        "ACDC0_taskchain",
    ]


@pytest.mark.parametrize(
    "task, body, limit",
    [("Gen", examples.step_chain(), 2300), ("DataProcessingMergeAODout", examples.rereco(), 2355.2)],
)
def test_a_step_chain_and_a_merge_get_more_memory_too(client, task, body, limit):
    name = with_attempts(client, [failed(1, 50660, task=task, memory_limit_mb=None)], body)
    assert 0 <= memories(client, client.recover(name).name)[task] - 1.3 * limit < 100


def test_a_dry_run_says_the_same_and_stores_nothing(client):
    name = failed_chain(client)
    planned = client.recover(name, status="assigned", dry_run=True).result
    assert client.names(parent=name) == []
    made = client.recover(name, status="assigned").result
    assert [row | {"request": ""} for row in planned] == [row | {"request": ""} for row in made]


@pytest.mark.parametrize(
    "fields, expected",
    [
        ({"Memory": "5000"}, {"Digi": 5000, "Reco": 5000}),
        ({"Memory": "+1000"}, {"Digi": 3000, "Reco": 3000}),
        ({"Memory": {"Reco": 4000}}, {"Digi": 2600, "Reco": 4000}),
        ({"Task2": {"Memory": 2200}}, {"Digi": 2200, "Reco": 2000}),
        ({"Memory": None}, {"Digi": 2600, "Reco": 2000}),
    ],
)
def test_the_callers_values_beat_the_proposal_and_are_applied_once(client, fields, expected):
    name = failed_chain(client)
    digi = client.recover(name, fields, tasks=["Digi"]).name
    assert client.recover(name, fields, tasks=["Digi"], status="assigned").name == digi
    assert memories(client, digi) == expected
    assert (client.names(parent=name), client.spec(digi)["status"]) == ([digi], "assigned")


def test_new_values_reach_a_waiting_resubmission_and_are_not_dropped_in_silence_later(client):
    name = with_attempts(client, [failed(1, 50660)])
    recovery = client.recover(name).name
    client.recover(name, {"Memory": 4000}, status="assigned")
    late = client.recover(name, {"Memory": 5000})
    assert memories(client, recovery) == {TASK: 4000}
    assert [(warning.field, warning.code) for warning in late.warnings] == [("Memory", "no-effect")]


@pytest.mark.parametrize("fields", [{"Multicore": 2}, {"SplitFactor": 2}, {"Task2": {"Memory": 3000}}])
def test_a_value_is_warned_of_only_if_it_reaches_no_task_of_any_resubmission(client, fields):
    records = [failed(1, 50660, task="Digi"), failed(2, 60307, task="RecoMergeAODout")]
    name = with_attempts(client, records, examples.task_chain())
    for_merge = client.recover(name, fields, tasks=["RecoMergeAODout"], dry_run=True)
    for_both = client.recover(name, fields, dry_run=True)
    assert "no-effect" in [warning.code for warning in for_merge.warnings]
    assert len(for_both.result) == 2
    assert "no-effect" not in [warning.code for warning in for_both.warnings]


def test_a_second_waiting_resubmission_is_named_when_the_first_gets_the_work(client):
    name = with_attempts(client, [failed(1, 50660)])
    older, newer = client.recover(name).name, client.resubmit(name, TASK).name
    for _ in range(2):
        reply = client.recover(name, status="assigned")
        assert [row["request"] for row in reply.result] == [older]
        assert [warning.code for warning in reply.warnings if newer in warning.message] == ["left-waiting"]


def test_it_makes_all_or_none(client):
    # Only the second resubmission would pass the largest Memory.
    records = [failed(1, 60307, task="GenMergeSIMout"), failed(2, 60307, task="RecoMergeAODout")]
    name = with_attempts(client, records, examples.task_chain(), Memory={"RecoMergeAODout": 9_999_999})
    client.recover(name, {"Memory": "+2"}, tasks=["GenMergeSIMout"], dry_run=True)
    assert refusal(client.recover, name, {"Memory": "+2"})[0] == 400
    assert client.names(parent=name) == []


def test_calls_at_once_make_no_duplicates(either_server):
    name = failed_chain(either_server.client)
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: Client(either_server.url).recover(name, status="assigned"), range(6)))
    made = either_server.client.names(parent=name)
    assert len(made) == 2 == sum(row["created"] for reply in replies for row in reply.result)
    assert all({row["request"] for row in reply.result} == set(made) for reply in replies)


def test_a_resubmission_made_by_hand_is_not_doubled_but_a_rejected_one_is_replaced(client):
    name = with_attempts(client, [failed(1, 50660)])
    by_hand = client.resubmit(name, TASK).name
    assert client.recover(name).name == by_hand
    client.cancel(by_hand)
    assert client.recover(name).name != by_hand


@pytest.mark.parametrize(
    "records, code",
    [
        ([succeeded(1), failed(2, 8001)], "payload"),
        ([failed(1, 60322)], "stage-out"),
        ([failed(1, 8021, final=False), failed(1, 8021, attempt=2, site=BETA)], "bad-input"),
        ([failed(1, 50660, memory_limit_mb=16000)], "memory-cap"),
        ([succeeded(job, signal=6) for job in range(3)], "all-alike"),
    ],
)
def test_it_declines_where_a_retry_cannot_help_unless_overruled(client, records, code):
    name = with_attempts(client, records)
    written = client.recover(name)
    assert (written.result, declines(written), written.warnings[0].code) == ([], [code], "declined")
    forced = client.recover(name, force=True)
    assert client.names(parent=name) == [forced.name] and code in {warning.code for warning in forced.warnings}


def test_one_job_that_can_be_helped_recovers_the_whole_task(client):
    written = client.recover(with_attempts(client, [failed(1, 8001), failed(2, 50660)]))
    assert len(client.missing_work(written.name)) == 2 and "payload" in {warning.code for warning in written.warnings}


def test_memory_stops_at_the_cap_which_grows_with_cores(client):
    def killed(limit, cores):
        body = examples.rereco(Memory=limit, Multicore=cores)
        return with_attempts(client, [failed(1, 50660, memory_limit_mb=limit)], body)

    assert memories(client, client.recover(killed(15000, 1)).name) == {TASK: 16000}
    assert memories(client, client.recover(killed(16000, 8)).name) == {TASK: 20800}
    assert memories(client, client.recover(killed(16000, 1), {"Memory": 18000}).name) == {TASK: 18000}


def test_memory_raised_since_the_kill_is_not_lowered(client):
    name = with_attempts(client, [failed(1, 50660)])
    client.update(name, {"Memory": 6000})
    assert memories(client, client.recover(name).name) == {TASK: 6000}


def test_three_generations_are_the_most_and_long_names_still_fit(client):
    name, memory = assigned(client, examples.rereco(Memory=2000, RequestString="x" * 77)), 2000
    for expected in (2600, 3400, 4500):
        client.report_attempts(name, [failed(1, 50660, memory_limit_mb=memory)])
        name = client.recover(name, status="assigned").name
        memory = memories(client, name)[TASK]
        assert memory == expected
    assert name.startswith("ops_ACDC2_xxx") and len(name) <= 100
    client.report_attempts(name, [failed(1, 50660, memory_limit_mb=memory)])
    assert declines(client.recover(name)) == ["generations"]


def timed_out(events, **changes):
    return failed(1, 50664, work={"lumis": {"1": [[1, 36]]}, "events": events}, **changes)


@pytest.mark.parametrize(
    "records, body, task, size",
    [
        ([timed_out(3600)], examples.rereco(), TASK, {"events_per_job": 1800}),
        ([timed_out(400)], examples.rereco(), TASK, {"events_per_job": 200}),
        ([timed_out(3600), succeeded(50, 4800)], examples.rereco(), TASK, {"events_per_job": 600}),
        ([timed_out(9)], examples.rereco(SplittingAlgo="LumiBased", LumisPerJob=7), TASK, {"lumis_per_job": 3}),
        (
            [timed_out(900, task="Gen")],
            examples.task_chain(Task1={"EventsPerJob": 900}),
            "Gen",
            {"events_per_job": 300, "events_per_lumi": 100},
        ),
    ],
)
def test_after_a_time_out_the_job_is_at_least_halved(client, records, body, task, size):
    name = with_attempts(client, records, body)
    recovery = tasks(client, client.recover(name).name)
    assert recovery[task]["splitting"].items() >= size.items()
    others = tasks(client, name)
    assert all(each["splitting"] == others[other]["splitting"] for other, each in recovery.items() if other != task)


def test_a_job_of_one_lumi_is_not_retried_at_the_same_size(client):
    name = with_attempts(client, [timed_out(9)], examples.rereco(SplittingAlgo="LumiBased", LumisPerJob=1))
    assert declines(client.recover(name)) == ["smallest-job"]


def sites_after(client, records, **assignment):
    document = client.document(client.recover(with_attempts(client, records, **assignment)).name)
    return document["SiteWhitelist"], document["SiteBlacklist"]


def test_a_bad_site_is_left_out_unless_it_is_the_last_or_alone_holds_the_input(client):
    crashes = [succeeded(9), *(failed(job, 127, seconds=1, site=BETA) for job in range(3))]
    assert sites_after(client, crashes) == ([ALPHA], [BETA])
    assert sites_after(client, [succeeded(9), *(failed(job, 8020, site=BETA) for job in range(3))]) == ([ALPHA], [BETA])
    assert sites_after(client, crashes, SiteWhitelist=[BETA]) == ([BETA], [])
    crashes[1]["work"]["locations"] = [f"{BETA}_Disk"]
    assert sites_after(client, crashes) == ([ALPHA, BETA], [])
    assert sites_after(client, crashes, TrustSitelists=True) == ([ALPHA], [BETA])


def test_a_job_that_was_left_retrying_is_recovered_once_the_request_has_ended(client):
    name = with_attempts(client, [succeeded(1), failed(2, 8020, final=False)])
    assert client.recover(name).result == []
    advance(client, name, "completed")
    assert [piece["lumis"] for piece in client.missing_work(client.recover(name).name)] == [{"1": [[2, 2]]}]


@pytest.mark.parametrize("first_failure", [50660, 8020])
def test_what_fails_after_a_resubmission_has_run_goes_to_the_next_one_at_its_own_size(client, first_failure):
    name = with_attempts(client, [failed(1, first_failure)])
    first = client.recover(name, status="assigned").name
    client.report_attempts(first, [succeeded(1)])
    client.report_attempts(name, [failed(2, 50660)])
    advance(client, first, "completed")
    assert summary_of(client, name)["missing"]["lumis"] == {"1": [[2, 2]]}
    second = client.recover(first).name
    assert [piece["lumis"] for piece in client.missing_work(second)] == [{"1": [[2, 2]]}]
    assert tasks(client, second)[TASK]["memory_mb"] == 2600


def test_failed_jobs_that_name_no_work_are_declined_with_a_warning(client):
    written = client.recover(with_attempts(client, [failed(1, 50660, work=None)]))
    assert declines(written) == ["no-work"] and "no-work" in {warning.code for warning in written.warnings}


def test_work_known_only_from_acdc_documents_is_recovered(client):
    name = assigned(client, examples.rereco())
    upload_acdc(client, acdc_document(name, [2, 3], locations=["T1_XX_Far_Disk", "T1_XX_Far_Tape"]))
    row = client.recover(name).result[0]
    assert row["failed_jobs"] == 1 and any("only at T1_XX_Far;" in each["message"] for each in row["reasons"])
    assert [piece["lumis"] for piece in client.missing_work(row["request"])] == [{"1": [[2, 3]]}]


def test_a_recovery_points_agents_at_this_service_where_others_name_another_acdc_server(tmp_path):
    with running_service(tmp_path, acdc_server="http://127.0.0.1:1/couchdb") as service:
        name = use_cases.create(service, WRITE, examples.rereco())["result"][0]["request"]
        acdc.save(service, WRITE, [acdc_document(name, [1])])
        recovery = recovering.recover(service, WRITE, name, {})["result"][0]["request"]
        assert service.load(recovery).spec.recovery.server == f"{service.settings.url}/couchdb"


@pytest.mark.parametrize(
    "body, field",
    [
        ({"Memroy": 1}, "Memroy"),
        ({"tasks": ["Nope"]}, "tasks"),
        ({"tasks": []}, "tasks"),
        ({"force": "maybe"}, "force"),
        ({"RequestStatus": "completed"}, "RequestStatus"),
        ({"InitialTaskPath": TASK}, "InitialTaskPath"),
    ],
)
def test_a_bad_body_is_refused_even_with_nothing_to_recover(client, body, field):
    status, problems = refusal(client.recover, assigned(client, examples.rereco()), body)
    assert (status, list(problems)) == (400, [field])


def test_the_commands_show_failures_recover_them_and_apply_suggestions(server, client):
    name = with_attempts(client, [failed(1, 50660), *(succeeded(job, 3000, peak_rss_mb=1900) for job in range(2, 7))])
    printed = server.cli("failures", name).stdout
    assert all(text in printed for text in ("5 succeeded, 1 failed", "50660", "1:1", "TimePerEvent 12 -> 30"))

    assert server.cli("tune", name, "--only", "timeperevent").returncode == 0
    assert [tasks(client, name)[TASK][key] for key in ("time_per_event_s", "memory_mb")] == [30, 2000]

    done = server.cli("recover", name, "--assign", "--split", "4", "--priority", "500000")
    assert "Memory 2000 -> 2600" in done.stderr
    spec = client.spec(done.stdout.strip())
    assert (spec["status"], spec["priority"], spec["tasks"][0]["job"]["events"]) == ("assigned", 500000, 360)

    declined = server.cli("recover", with_attempts(client, [failed(1, 8001)]))
    assert (declined.returncode, declined.stdout) == (1, "") and "--force" in declined.stderr


@pytest.mark.parametrize(
    "records, expected",
    [
        ([succeeded(1), succeeded(2)], {}),
        ([succeeded(job, peak_rss_mb=900) for job in range(3)], {"Memory": 1100}),
        ([succeeded(job, 1200, peak_rss_mb=1650) for job in range(3)], {}),
        ([*(succeeded(job, 1200, peak_rss_mb=500) for job in range(20)), succeeded(30, 1200)], {"Memory": 1600}),
        ([*(succeeded(job) for job in range(3)), failed(8, 50660), failed(9, 50664)], {"Memory": 2600}),
    ],
)
def test_suggestions_never_go_below_what_a_job_is_known_to_need(client, records, expected):
    suggestions = summary_of(client, with_attempts(client, records))["suggestions"]
    assert {each["field"]: each["after"] for each in suggestions} == expected


def test_force_can_be_given_for_one_task_alone(client):
    records = [failed(1, 8001, task="Digi"), failed(2, 8001, task="Reco")]
    name = with_attempts(client, records, examples.task_chain())
    written = client.recover(name, {"force_tasks": ["Reco"]})
    assert [row["task"] for row in written.result] == ["Reco"]
    assert [row["task"] for row in written.reply["declined"]] == ["Digi"]
    assert refusal(client.recover, name, {"force_tasks": ["Rceo"]}) == (400, {"force_tasks": "invalid"})


def test_an_entry_of_a_map_is_warned_of_only_if_no_resubmission_has_its_task(client):
    name = failed_chain(client)

    def warnings_on_memory(memory):
        written = client.recover(name, {"Memory": memory}, dry_run=True)
        return [warning for warning in written.warnings if warning.field.startswith("Memory")]

    assert warnings_on_memory({"Gen": 3500})
    assert not warnings_on_memory({"Digi": 3500})
    digi, reco = client.recover(name, {"Memory": {"Digi": 3500}}).result
    assert memories(client, digi["request"]) == {"Digi": 3500, "Reco": 2000}
    assert memories(client, reco["request"]) == {"Reco": 2000}
