from importlib.resources import files
from pathlib import Path

import pytest

from reqmgr.agent.catalogues import open_catalogue
from reqmgr.agent.settings import load_settings
from reqmgr.model.problems import Invalid


def test_the_example_settings_load_and_options_beat_them(tmp_path):
    settings = load_settings(Path(files("reqmgr.etc") / "agent/agent.toml"), {"slots": 5, "team": None}, tmp_path)
    assert (settings.team, settings.slots, settings.rest_s) == ("production", 5, 60)
    assert settings.storage.is_relative_to(tmp_path)
    assert len(open_catalogue(settings)("/Muons/Run2030A-v1/RAW")) == 3


def test_numbers_as_text_and_another_letter_case_mean_the_same(tmp_path):
    (tmp_path / "agent.toml").write_text(
        'team = "7"\nslots = "4"\nrest_s = "0.5"\nbackend = "Local"\ncommand = ["echo", "1"]'
    )
    settings = load_settings(tmp_path / "agent.toml", {}, tmp_path)
    assert (settings.team, settings.slots, settings.rest_s, settings.backend) == ("7", 4, 0.5, "local")
    assert settings.command == ("echo", "1")


def test_a_real_command_is_never_given_invented_files(tmp_path):
    (tmp_path / "agent.toml").write_text('team = "t"\r\ncommand = ["true"]\r\n', encoding="utf-8-sig")
    assert open_catalogue(load_settings(tmp_path / "agent.toml", {}, tmp_path))("/Muons/Run2030A-v1/RAW") == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "--team"),
        ("team = blue", "line 1"),
        ('team = "t"\nslot = 2', "'slot' was unexpected"),
        ('team = "t"\nslots = 0', "slots"),
        ('team = "t"\ncommand = "run it"', "command"),
        ('team = "t"\ncommand = ["./absent"]', "absent is not a program"),
        ('team = "t"\nfiles = "f"\ndbs_url = "http://127.0.0.1"', "not both"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(tmp_path, text, said):
    (tmp_path / "agent.toml").write_text(text)
    with pytest.raises(Invalid, match=said):
        load_settings(tmp_path / "agent.toml", {}, tmp_path)
