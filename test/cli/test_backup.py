"""`reqmgr backup` and `restore`, and the frozen data of each format."""

import gzip
import stat
from copy import deepcopy

import orjson
import pytest
from click.testing import CliRunner

from reqmgr.cli import main
from support.examples import PLACEMENT
from support.families import progress
from support.frozen import BACKUP_LINES as LINES
from support.frozen import FROZEN
from support.server import Server
from support.steps import tasks

SPECS = [orjson.loads(line) for line in (FROZEN / "specs.jsonl").read_bytes().splitlines()]


def run(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)


def packed(path, lines):
    path.write_bytes(gzip.compress(b"".join(lines)))
    return path


def contents(path):
    return sorted(gzip.decompress(path.read_bytes()).splitlines(keepends=True)[1:])


def as_far_as(frozen, now):
    """`now` without the members that were added since."""
    if isinstance(frozen, dict) and isinstance(now, dict):
        return {key: as_far_as(frozen[key], value) for key, value in now.items() if key in frozen}
    if isinstance(frozen, list) and isinstance(now, list) and len(frozen) == len(now):
        return [as_far_as(*pair) for pair in zip(frozen, now, strict=True)]
    return now


@pytest.fixture(scope="module")
def restored(both_stores, tmp_path_factory):
    """Under a longer job length than the requests were made with."""
    folder, store = tmp_path_factory.mktemp("restored"), both_stores()
    assert run("restore", packed(folder / "frozen.gz", LINES), "--data-dir", folder, *store).exit_code == 0
    with Server(folder, "--dev-user", "ops", *store, env={"REQMGR_JOB_TARGET_S": "86400"}, configs=()) as server:
        yield server


def test_format_1_compiles_as_it_did_and_can_be_worked_on(restored):
    client = restored.client
    for frozen in deepcopy(SPECS):
        if frozen["recovery"]:
            frozen["recovery"]["server"] = f"{restored.url}/couchdb"  # Our own address follows the server.
        assert as_far_as(frozen, client.spec(frozen["name"])) == frozen
    waiting, running = (client.names(text=f"ops_{word}_")[0] for word in ("waiting", "running"))
    client.approve(waiting)
    client.assign(waiting, PLACEMENT)
    assert tasks(client, waiting)["DataProcessing"]["splitting"]["events_per_job"] == 2880
    assert tasks(client, client.clone(running).name)["DataProcessing"]["memory_mb"] == 9500
    assert tasks(client, client.resubmit(running, "Pick", {"Memory": 100}).name)["Pick"]["memory_mb"] == 100
    assert client.job(running, "DataProcessing", 1)["cause"] == "memory"


def test_a_backup_beside_a_running_server_has_its_latest_write(restored, tmp_path):
    restored.client.upload_configs([{"_id": "latest"}])
    done = restored.cli("backup", tmp_path / "b.gz", *restored.arguments[2:])
    assert (done.returncode, "100%" in done.stderr) == (0, True)
    assert any(b'"key":"latest"' in line for line in contents(tmp_path / "b.gz"))
    assert stat.S_IMODE((tmp_path / "b.gz").stat().st_mode) == 0o600


def test_from_sqlite_to_couchdb_and_out_again_nothing_changes(couch, tmp_path):
    file = packed(tmp_path / "frozen.gz", LINES)
    for number, store in enumerate([(), ("--couch-url", couch.new_url())]):
        assert run("restore", file, "--data-dir", tmp_path / "in", *store).exit_code == 0
        file = tmp_path / f"{number}.gz"
        assert run("backup", file, "--data-dir", tmp_path / ("out" if store else "in"), *store).exit_code == 0
        assert contents(file) == sorted(LINES[1:])


def test_an_interrupted_restore_can_be_repeated_but_other_data_is_never_overwritten(tmp_path):
    part = packed(tmp_path / "part.gz", [*LINES[: len(LINES) // 2], LINES[-1]])
    for file in (part, packed(tmp_path / "whole.gz", LINES)):
        assert run("restore", file, "--data-dir", tmp_path).exit_code == 0
    assert "restore into a new data folder" in run("restore", part, "--data-dir", tmp_path).stderr
    assert "exists already" in run("backup", part, "--data-dir", tmp_path).stderr
    run("backup", part, "--data-dir", tmp_path, "--force")
    assert contents(part) == sorted(LINES[1:])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is not a gzipped file made by"),
        (b"".join(LINES), "is not a gzipped file made by"),
        (gzip.compress(b"".join(LINES))[:-5], "is damaged"),
        (gzip.compress(b"".join(LINES[:-1])), "is damaged"),
        (gzip.compress(b"".join([*LINES[:-1], b'{"request": 5}\n', LINES[-1]])), f"line {len(LINES)} of the backup"),
        (gzip.compress(b'{"reqmgr_backup": 2}\n'), "in format 2, and this reqmgr reads up to 1"),
        (gzip.compress(b'"format":99'.join(b"".join(LINES).rsplit(b'"format":1', 1))), "in format 99"),
    ],
    ids=["empty", "unzipped", "cut short", "no end", "odd line", "newer file", "newer record"],
)
def test_a_file_that_cannot_be_restored_writes_nothing(tmp_path, content, message):
    (tmp_path / "bad.gz").write_bytes(content)
    refused = run("restore", tmp_path / "bad.gz", "--data-dir", tmp_path)
    assert (refused.exit_code, message in refused.stderr) == (1, True)
    assert "0 requests, 0 documents" in run("backup", tmp_path / "after.gz", "--data-dir", tmp_path).stdout


def test_a_mistyped_store_gives_an_error_and_not_an_empty_backup(both_stores, tmp_path):
    refused = run("backup", tmp_path / "b.gz", "--data-dir", tmp_path / "typo", *both_stores())
    assert (refused.exit_code, "no store" in refused.stderr, (tmp_path / "b.gz").exists()) == (1, True, False)


def test_records_of_format_2_mean_what_they_did(both_stores, tmp_path):
    store = both_stores()
    assert (
        run("restore", FROZEN.with_name("format2") / "backup.jsonl.gz", "--data-dir", tmp_path, *store).exit_code == 0
    )
    with Server(tmp_path, "--dev-user", "ops", *store, configs=()) as server:
        client = server.client
        recovering, removed, undone = (
            client.names(text=f"ops_{word}_")[0] for word in ("recovering", "removed", "undone")
        )
        assert progress(client, recovering) == ("running", [6, 4, 2, 0, 0])
        assert progress(client, removed) == ("incomplete", [6, 0, 0, 6, 0])
        document = client.document(undone)
        assert (document["Memory"], document["SiteBlacklist"]) == (2000, ["T2_XX_Gamma"])
        assert [(hold["name"], hold["reason"]) for hold in client.holds()] == [(undone, "wrong conditions")]
