"""The commands that act on many requests print little, and their dry runs see the requests together."""

import json
import re

from support.examples import PLACEMENT, rereco
from support.families import ran_in_part
from support.steps import assigned


def test_a_bulk_change_prints_a_line_for_each_field_and_the_command_that_undoes_it(server, client):
    names = [assigned(client, rereco(Memory=2000 + number)) for number in range(7)]
    ran = server.cli("bulk", "set", *names, "--memory", "9000")
    assert re.search(r"^Memory +7 +7 +2000 to 2006 +9000$", ran.stderr, re.MULTILINE)
    assert names[0] not in ran.stderr
    write_id = re.search(r"reqmgr undo (\w+)", ran.stderr)[1]
    assert server.cli("undo", write_id).stdout == "7 of 7 accepted, 0 refused\n"
    assert client.document(names[3])["Memory"] == 2003


def test_a_bulk_recovery_prints_each_new_resubmission(server, client):
    parent = ran_in_part(client)
    ran = server.cli("bulk", "recover", "--family", parent, "--approve")
    (child,) = client.names(parent=parent, status="assignment-approved")
    assert ran.returncode == 0
    assert ran.stdout.splitlines()[0] == f"{parent} -> {child}"


def test_a_dry_run_of_two_files_that_want_one_dataset_refuses_the_second(server, tmp_path):
    sections = json.dumps({"createRequest": rereco(), "assignRequest": PLACEMENT})
    files = [tmp_path / "first.json", tmp_path / "second.json"]
    for file in files:
        file.write_text(sections)
    for options in (["--dry-run"], []):
        ran = server.cli("submit", *files, "--json", *options)
        errors = {(error["file"], error["code"]) for error in json.loads(ran.stdout)["errors"]}
        assert (ran.returncode, errors) == (1, {(str(files[1]), "dataset-taken")})
