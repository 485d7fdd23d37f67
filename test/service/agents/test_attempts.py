import json
import random
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import orjson
import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from reqmgr.model.lumis import LumiSet, Overlay
from reqmgr.recovery.facts import MemoryKill, SucceededJob
from reqmgr.recovery.tally import Tally, count_facts
from reqmgr.recovery.usage import PACE_FACTS, work_by_hour
from reqmgr.recovery.verdicts import jobs_in
from reqmgr.store.attempts.couch import CouchAttempts
from reqmgr.store.attempts.interface import Different
from reqmgr.store.attempts.sqlite import SqliteAttempts
from support import examples
from support.attempts import ALPHA, BETA, entry, failed, succeeded, summary_of
from support.server import Server
from support.steps import assigned, refusal

TASK = "DataProcessing"


@pytest.fixture(scope="module")
def name(server):
    return assigned(server.client, examples.rereco())


def post(server, name, body, **query):
    return requests.post(f"{server.data}/attempts/{name}", data=body, params=query, timeout=60)


def test_sending_again_changes_nothing_and_a_different_record_refuses_the_batch(either_server):
    client = either_server.client
    name = assigned(client, examples.rereco())
    assert client.report_attempts(name, [succeeded(1), failed(2, 8020), succeeded(1)]) == 2
    client.update(name, {"Memory": 5000})
    assert client.report_attempts(name, [failed(2, 8020), succeeded(3)]) == 1
    assert refusal(client.report_attempts, name, [succeeded(4), succeeded(2)]) == (409, {"[1].attempt": "different"})
    assert refusal(client.report_attempts, name, [succeeded(5), failed(5, 1)]) == (409, {"[1].attempt": "different"})
    assert post(either_server, name, orjson.dumps([succeeded(6)]), dry_run="true").json()["result"][0]["stored"] == 1
    assert [(job["job"], job["verdict"]) for job in client.jobs(name)] == [
        ("1", "succeeded"),
        ("2", "failed"),
        ("3", "succeeded"),
    ]


def test_the_summary_counts_jobs_sites_memory_and_missing_work(either_server):
    client = either_server.client
    name = assigned(client, examples.rereco(Memory=2000))
    successes = [succeeded(job, 10 * job, peak_rss_mb=1000 + 50 * job) for job in range(1, 11)]
    setbacks = [failed(19, 50660, peak_rss_mb=2100), failed(20, 4242, site=BETA), failed(30, 8020, final=False)]
    client.report_attempts(name, [*successes, *setbacks, failed(1, 8020, attempt=0, final=False)])

    summary = summary_of(client, name)
    assert (summary["attempts"], summary["jobs"]) == (14, {"succeeded": 10, "failed": 2, "retrying": 1})
    assert summary["causes"] == {"memory": 1, "unknown": 1}
    assert {each["code"]: each["attempts"] for each in summary["exit_codes"]} == {8020: 2, 50660: 1, 4242: 1}
    assert [(each["site"], each["succeeded"], each["causes"]) for each in summary["sites"]] == [
        (ALPHA, 10, {"input": 2, "memory": 1}),
        (BETA, 0, {"unknown": 1}),
    ]
    assert [summary["memory_mb"][key] for key in ("limit", "p50", "max")] == [2000, 1350, 2100]
    assert summary["memory_mb"]["histogram"][-1] == {"from": 2100, "to": 2150, "succeeded": 0, "failed": 1}
    assert [summary["wall_s"][key] for key in ("limit", "p50", "max")] == [129600, 70, 600]
    assert [summary["missing"][key] for key in ("files", "lumis", "events", "events_exact")] == [
        ["/store/data/1.root", "/store/data/2.root"],
        {"1": [[19, 20]]},
        200,
        True,
    ]
    assert [job["job"] for job in client.jobs(name, TASK, "Retrying")] == ["30"]


@pytest.mark.parametrize(
    "changes, field",
    [
        ({"end": None}, "end"),
        ({"end": "done"}, "end"),
        ({"agent": ""}, "agent"),
        ({"job": "a\nb"}, "job"),
        ({"attempt": 1.5}, "attempt"),
        ({"attempt": True}, "attempt"),
        ({"task": "Nope"}, "task"),
        ({"peak_rss_mb": -1}, "peak_rss_mb"),
        ({"peak_rss_mb": "NaN"}, "peak_rss_mb"),
        ({"peak_rss": 1}, "peak_rss"),
        ({"final": "perhaps"}, "final"),
        ({"work": {"file": []}}, "work.file"),
        ({"work": {"files": [1]}}, "work.files[0]"),
        ({"work": {"lumis": {"x": [[1, 2]]}}}, "work.lumis"),
        ({"work": {"lumis": {"1": [[2, 1]]}}}, "work.lumis"),
        ({"work": {"lumis": {"1": [[2 * n, 2 * n] for n in range(4000)]}, "files": ["f"] * 4000}}, "work.files"),
    ],
)
def test_a_batch_with_a_bad_record_is_refused_whole_naming_the_record_and_the_field(client, name, changes, field):
    status, problems = refusal(client.report_attempts, name, [succeeded(1), succeeded(2) | changes])
    assert (status, list(problems)) == (400, [f"[1].{field}"])
    assert client.failures(name) == []


@pytest.mark.parametrize(
    "more",
    [
        '"final": true, "final": false',
        '"reason": "a", "reason": "\\u003a"',
        '"cpu_s": NaN',
        '"outputs": [{"size": 99999999999999999999999}]',
        '"outputs": [{"a": ' + "[" * 40 + "]" * 40 + "}]",
        '"outputs": [{"a": ' + "[" * 5000 + "]" * 5000 + "}]",
    ],
    ids=lambda text: text[:24],
)
def test_the_limits_on_all_json_hold_for_a_batch(server, name, more):
    body = f'[{{"agent": "a", "task": "{TASK}", "job": "1", "attempt": 1, "end": "lost", {more}}}]'
    assert post(server, name, body).status_code == 400


def test_a_record_as_people_type_it_is_the_same_record(server, client):
    name = assigned(client, examples.rereco())
    client.report_attempts(name, [succeeded(7, work={"lumis": {"1": [[1, 3]]}})])
    loose = {"job": 7, "attempt": "1", "end": "Exited", "final": "true", "task": f"/{name}/{TASK}", "signal": None}
    record = succeeded(7, work={"lumis": {"1": [[3, 3], [1, 2]]}, "files": None}) | loose
    reply = post(server, name, json.dumps([record], indent=1).replace("\n", "\r\n").encode("utf-8-sig"))
    assert reply.json()["result"] == [{"stored": 0, "repeated": 1}]


def test_only_the_key_and_the_end_are_required_and_any_job_name_can_be_read_back(either_server):
    client, job = either_server.client, "a/b é%2F?"
    name = assigned(client, examples.rereco())
    client.report_attempts(name, [{"agent": "a/1", "task": TASK, "job": job, "attempt": 0, "end": "exited"}])
    assert client.job(name, TASK, job)["verdict"] == "retrying"
    assert refusal(client.job, name, TASK, "other") == (404, {"job": "not-found"})
    assert refusal(client.job, name, "Other", job) == (404, {"task": "not-found"})


def test_acknowledged_attempts_survive_a_kill(both_stores, tmp_path):
    with Server(tmp_path, "--dev-user", "ops", *both_stores()) as server:
        name = assigned(server.client, examples.rereco())
        server.client.report_attempts(name, [failed(job, 8020) for job in range(1, 2101)])
        server.kill()
        server.start()
        assert summary_of(server.client, name)["missing"]["lumis"] == {"1": [[1, 2100]]}
        assert len(server.client.jobs(name)) == 2100


def counted(tally):
    return {fact: amount for fact, amount in tally.items() if amount}


def random_entries(chance):
    def record(job, number, agent):
        how = {"seconds": chance.choice((1, 600)), "site": chance.choice((ALPHA, BETA)), "final": chance.random() < 0.5}
        how |= {"exit_code": chance.choice((0, 0, 1, 8020, 50660, 50664)), "peak_rss_mb": chance.randrange(1, 3000)}
        return succeeded(chance.choice((job, job, 99)), attempt=number, agent=agent, **how) | {"job": str(job)}

    return [
        entry(record(job, n, agent)) for job in range(6) for n in range(3) for agent in "ab" if chance.random() < 0.6
    ]


@settings(max_examples=40)
@given(st.randoms(use_true_random=True))
def test_counts_follow_from_the_records_however_they_arrive(chance):
    entries = random_entries(chance)
    jobs = [job for name in "012345" for job in jobs_in([each for each in entries if each.record.job == name])]
    arriving = entries + chance.sample(entries, len(entries) // 2)
    chance.shuffle(arriving)
    with closing(SqliteAttempts(None)) as store:
        for start in range(0, len(arriving), 5):
            store.add("r", arriving[start : start + 5])
        expected = Tally(count_facts(jobs).items())
        assert counted(store.tallies("r")[TASK]) == counted(expected)
        for verdict in ("failed", "retrying"):
            assert len(list(store.unfinished_jobs("r", TASK, verdict))) == sum(job.verdict == verdict for job in jobs)
        assert store.counts() == {"r": store.count("r")} == {"r": len(entries)}
        assert store.lumis("r")[TASK].keys() == {job.verdict for job in jobs}
        for verdict, lumis in store.lumis("r")[TASK].items():
            held = [LumiSet.of(job.work.lumis) for job in jobs if job.verdict == verdict]
            assert lumis == (Overlay.of(held), len(held), 0)


def test_counts_made_under_other_rules_are_made_again(tmp_path):
    with closing(SqliteAttempts(tmp_path / "attempts")) as store:
        store.add("r", random_entries(random.Random(1)))
        before = counted(store.tallies("r")[TASK])
    with closing(sqlite3.connect(tmp_path / "attempts")) as database:
        database.executescript("UPDATE tallies SET amount = 99; PRAGMA user_version=0")
    with closing(SqliteAttempts(tmp_path / "attempts")) as store:
        assert counted(store.tallies("r")[TASK]) == before


def test_replicas_see_each_others_attempts_and_the_earlier_of_two_rivals_counts(couch):
    url = couch.new_url()
    with closing(CouchAttempts(url)) as one, closing(CouchAttempts(url)) as other:
        assert other.tallies("r") == {}
        one.add("r", [entry(succeeded(1), received=20)])
        assert other.job("r", TASK, "1")[0].verdict == "succeeded"
        one.add("unread", [entry(succeeded(1)), entry(succeeded(2))])
        assert other.counts() == {"r": 1, "unread": 2}
        with pytest.raises(Different):
            other.add("r", [entry(failed(1, 8020))])

        # What a cluster is left with when two nodes take the same id. CouchDB's own winner is the later record.
        document = requests.get(f"{url}_attempts/r%2F{TASK}%2F1%2Fa1%2F1", timeout=60).json()
        earlier = orjson.loads(document["entry"]) | {"record": failed(1, 8020), "received": 10}
        rival = document | {"_rev": "1-" + "0" * 32, "entry": orjson.dumps(earlier).decode()}
        requests.post(f"{url}_attempts/_bulk_docs", json={"docs": [rival], "new_edits": False}, timeout=60)
        with closing(CouchAttempts(url)) as fresh:
            for store in (one, other, fresh):
                assert [job.verdict for job in store.jobs("r", TASK)] == ["failed"]
                assert store.tallies("r")[TASK].total(SucceededJob) == 0
        assert [each.received for request, each in one.everything() if request == "r"] == [10]


def test_the_first_copying_of_one_request_holds_up_no_other_and_misses_nothing(couch, monkeypatch):
    url, copying, go_on = couch.new_url(), threading.Event(), threading.Event()
    with closing(CouchAttempts(url)) as one, closing(CouchAttempts(url)) as other, ThreadPoolExecutor(1) as thread:
        one.add("large", [entry(succeeded(1))])
        pages = other._pages

        def slow_pages(prefix):
            yield from pages(prefix)
            if prefix == "large/":
                copying.set()
                assert go_on.wait(60)

        monkeypatch.setattr(other, "_pages", slow_pages)
        first_call = thread.submit(other.tallies, "large")
        assert copying.wait(60)
        one.add("large", [entry(succeeded(2))])
        assert other.add("small", [entry(succeeded(1))]) == 1
        go_on.set()
        first_call.result()
        assert other.tallies("large")[TASK].total(SucceededJob) == 2


def test_a_store_of_the_first_release_opens_whole(tmp_path):
    records = [succeeded(1, 3600), failed(2, 50660, final=False), failed(2, None, attempt=2, end="lost")]
    with closing(sqlite3.connect(tmp_path / "attempts")) as database, database:
        database.executescript(f"""
            CREATE TABLE tasks (id INTEGER PRIMARY KEY, request TEXT, name TEXT, UNIQUE (request, name));
            CREATE TABLE attempts (task INTEGER, job TEXT, entry BLOB);
            CREATE TABLE facts (task INTEGER, fact BLOB, count INTEGER, PRIMARY KEY (task, fact)) WITHOUT ROWID;
            INSERT INTO tasks VALUES (1, 'r', '{TASK}'); INSERT INTO facts VALUES (1, '[0]', 1);
            PRAGMA user_version=2""")
        for record in records:
            stored = {"record": record, "received": 7, "has_output": True, "task_limit_mb": 2000}
            database.execute("INSERT INTO attempts VALUES (1, ?, ?)", (record["job"], orjson.dumps(stored)))
    with closing(SqliteAttempts(tmp_path / "attempts")) as store:
        assert (store.counts(), store.last_received("r")) == ({"r": 3}, 7)
        assert [kill.needed_mb for kill in store.tallies("r")[TASK][MemoryKill]] == [2600]
        assert work_by_hour(store.tallies("r", PACE_FACTS)[TASK]) == [(3600, 1, 100, 1)]
        assert store.lumis("r")[TASK]["failed"].overlay.lumis.mask() == {"1": [(2, 2)]}
        assert store.add("r", [entry(record) for record in records]) == 0


def test_the_largest_numbers_that_a_record_may_hold_can_be_added_up(client):
    work = {"lumis": {"999999999999999": [[0, 2**53]]}, "events": 2**53}
    name = assigned(client, examples.rereco())
    assert client.report_attempts(name, [succeeded(job, 10**11, work=work) for job in range(1100)]) == 1100
    assert summary_of(client, name)["jobs"]["succeeded"] == 1100
