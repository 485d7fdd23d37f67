import os
from pathlib import Path

import psutil
import pytest

from reqmgr.agent.inputs.file_list import ExampleFiles
from reqmgr.agent.inputs.finding import open_catalogue
from reqmgr.agent.settings import AgentSettings, load_settings
from reqmgr.model.problems import Invalid
from reqmgr.settings.reference import settings_table

ROOT = Path(__file__).parents[2]
LEAST = 'team = "t"\ncommand = ["true"]\n'


def loaded(folder, text, example=False, **options):
    (folder / "agent.toml").write_text(text)
    return load_settings(folder / "agent.toml", options, folder, example)


def test_the_example_settings_load_and_options_beat_them(tmp_path):
    settings = load_settings(ROOT / "etc/agent/agent.toml", {"slots": 5, "team": None}, tmp_path, example=True)
    assert (settings.team, settings.slots, settings.rest_s) == ("production", 5, 60)
    assert settings.storage.is_relative_to(tmp_path)
    assert open_catalogue(settings)


def test_local_jobs_share_the_machine_unless_told_otherwise(tmp_path):
    settings = loaded(tmp_path, LEAST)
    assert (settings.cores, settings.memory_mb) == (os.cpu_count(), psutil.virtual_memory().total // 2**20)
    assert loaded(tmp_path, f"{LEAST}cores = 1000").slots == 1000
    on_pool = loaded(tmp_path, LEAST, backend="htcondor")
    assert (on_pool.cores, on_pool.memory_mb, on_pool.processors) == (None, None, ())


def test_numbers_as_text_and_another_letter_case_mean_the_same(tmp_path):
    settings = loaded(tmp_path, 'team = "7"\nslots = "4"\nrest_s = "0.5"\nbackend = "Local"\ncommand = ["echo", "1"]')
    assert (settings.team, settings.slots, settings.rest_s, settings.backend) == ("7", 4, 0.5, "local")
    assert settings.command == ("echo", "1")


def test_one_dbs_reader_can_be_given_without_a_list(tmp_path):
    assert loaded(tmp_path, f'{LEAST}dbs_url = "http://127.0.0.1/dbs/"').dbs_url == ("http://127.0.0.1/dbs",)


def test_a_real_command_is_never_given_invented_files(tmp_path):
    assert open_catalogue(loaded(tmp_path, '\ufeffteam = "t"\r\ncommand = ["true"]\r\n')) is None
    assert isinstance(open_catalogue(loaded(tmp_path, 'team = "t"', example=True)), ExampleFiles)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "--team"),
        ("team = blue", "line 1"),
        ('team = "t"', "no program to run.*--example"),
        (f"{LEAST}slot = 2", "slot: not a setting"),
        (f"{LEAST}slots = 0", "slots"),
        ('team = "t"\ncommand = "run it"', "command"),
        ('team = "t"\ncommand = ["./absent"]', "absent is not a program"),
        (f'{LEAST}files = "f"\ndbs_url = "http://127.0.0.1"', "not both"),
        (f'{LEAST}site = "T2_XX_A"\nsites = ["T2_XX_B"]', "not both"),
        (f'{LEAST}backend = "htcondor"\ncores = 8', "no effect on HTCondor"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(Invalid, match=message):
        loaded(tmp_path, text)


def test_the_example_cannot_go_with_a_command(tmp_path):
    with pytest.raises(Invalid, match="--example"):
        loaded(tmp_path, LEAST, example=True)


def test_the_docs_list_the_settings_as_they_are_declared():
    assert settings_table(AgentSettings) in (ROOT / "docs/agent.md").read_text()
