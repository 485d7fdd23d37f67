"""Failures that other projects have reported, with their own numbers."""

from support import examples
from support.attempts import ALPHA, BETA, failed, succeeded, summary_of
from support.steps import assigned, tasks

TASK = "DataProcessing"


def test_crab_a_job_removed_for_its_virtual_size_is_recovered_with_no_more_memory(server, client):
    name = assigned(client, examples.rereco(Memory=2000))
    sites = ["T2_XX_First", "T2_XX_Second", "T2_XX_Third"]
    sizes = {"peak_rss_mb": 2018592 / 1024, "peak_vsize_mb": 2727460 / 1024}
    dropped = {"end": "lost", "exit_code": None, "staged_out": False, "final": False}
    starts = [
        succeeded(46, 33147, site=sites[0], end="lost", cpu_s=24343, final=False, **sizes),
        succeeded(46, 46, site=sites[1], attempt=2, **dropped),
        succeeded(46, 14, site=sites[2], attempt=3, end="removed", exit_code=None, reason="memory use", **sizes),
    ]
    client.report_attempts(name, starts[::-1])

    job = client.job(name, TASK, 46)
    assert (job["verdict"], job["cause"]) == ("failed", "unknown")
    assert [(each["site"], each["ended"] - each["started"], each["cpu_s"]) for each in job["attempts"]] == [
        *zip(sites, (33147, 46, 14), (24343, None, None), strict=True)
    ]
    assert [each["reason"] for each in job["attempts"]] == [None, None, "memory use"]
    printed = server.cli("job", name, TASK, 46).stdout
    assert printed.startswith("failed") and sorted(sites, key=printed.index) == sites
    assert "1971.28 MB stayed under the limit of 2000 MB" in printed

    recovery = client.recover(name).name
    assert tasks(client, recovery)[TASK]["memory_mb"] == 2000
    assert [piece["lumis"] for piece in client.missing_work(recovery)] == [{"1": [[46, 46]]}]


def test_radical_pilot_eight_jobs_that_exit_32_with_empty_logs_are_left_to_a_person(client):
    name = assigned(client, examples.rereco())
    client.report_attempts(name, [succeeded(job, 30, exit_code=32, log="") for job in range(8)])

    summary = summary_of(client, name)
    assert (summary["jobs"]["failed"], summary["causes"]) == (8, {"unknown": 8})
    assert [(each["code"], each["attempts"]) for each in summary["exit_codes"]] == [(32, 8)]
    written = client.recover(name)
    assert written.result == [] and client.names(parent=name) == []
    assert [(each["code"], "32" in each["message"]) for each in written.reply["declined"]] == [("all-alike", True)]
    assert client.recover(name, force=True).result[0]["created"]


def test_repex_only_the_failed_pieces_of_6000_are_recovered(client):
    name = assigned(client, examples.rereco(Memory=2000))
    never_ran = {"end": "not-started", "phase": "submit", "exit_code": None, "site": None, "node": None}
    setbacks = {
        10: succeeded(10, 0, reason="too many open files", **never_ran),
        20: succeeded(20, signal=15, staged_out=False),
        30: succeeded(30, staged_out=False),
        40: failed(40, 8021),
    }
    client.report_attempts(name, [setbacks.get(job) or succeeded(job) for job in range(1, 6001)])

    assert summary_of(client, name)["jobs"] == {"succeeded": 5996, "failed": 4, "retrying": 0}
    assert [client.job(name, TASK, job)["cause"] for job in setbacks] == ["site", "unknown", "stage-out", "input"]
    written = client.recover(name)
    assert written.result[0]["fields"] == {}
    assert [piece["lumis"]["1"] for piece in client.missing_work(written.name)] == [[[job, job]] for job in setbacks]


def test_arvados_failures_in_under_5_s_on_a_bad_node_are_not_charged_and_never_refunded_twice(client):
    name = assigned(client, examples.rereco())
    on_bad_node = [failed(job, 1, seconds=4, site=BETA, node="bad", final=False) for job in range(4)]
    slow = failed(9, 1, seconds=5, site=BETA, node="bad")
    client.report_attempts(name, [*on_bad_node, slow])
    assert client.job(name, TASK, 0)["charged"] == 1

    for _ in range(2):
        client.report_attempts(name, [*on_bad_node, *(succeeded(job, attempt=2, site=ALPHA) for job in range(3))])
        job = client.job(name, TASK, 0)
        assert (job["verdict"], job["charged"]) == ("succeeded", 1)
        assert [(each["cause"], each["charged"]) for each in job["attempts"]] == [("site", False), (None, True)]
        assert [client.job(name, TASK, 3)[key] for key in ("verdict", "cause", "charged")] == ["retrying", "site", 0]
        assert client.job(name, TASK, 9)["cause"] == "unknown"
        assert summary_of(client, name)["uncharged_attempts"] == 4
