import re
import tomllib
from dataclasses import fields
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest

from reqmgr.model.problems import Invalid
from reqmgr.settings import Settings
from reqmgr.settings.declaring import json_schema
from reqmgr.settings.loading import load_settings
from reqmgr.settings.reference import example_file, with_current_tables


@pytest.fixture
def load(tmp_path):
    def loaded(text="", environment=None, **options):
        (tmp_path / "s.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(tmp_path / "s.toml", environment or {}, options)

    return loaded


def problems(load, *arguments, **options):
    with pytest.raises(Invalid) as caught:
        load(*arguments, **options)
    return {problem.field.rpartition("s.toml: ")[2]: problem.message for problem in caught.value.problems}


def test_the_command_line_beats_the_environment_which_beats_the_file(load):
    environment = {"REQMGR_PORT": "2", "REQMGR_LEASE_S": "2.5", "REQMGR_STAGING_SERVICE": ""}
    settings = load("port = 1\nlease_s = 1\njob_target_s = 1\nstaging_service = 'x'", environment, port=3, host=None)
    assert settings == Settings(port=3, lease_s=2.5, job_target_s=1)


def test_as_people_save_and_type_them(load, tmp_path):
    text = '\ufeffport = " 80"\r\nlog_level = "WARNING"\r\ndata_dir = "d"\r\npublic_url = "https://a.example.org/"\r\n'
    environment = {"REQMGR_SITES": "T1_XX_A, T2_XX_B", "REQMGR_RELEASES": '["CMSSW_1_0_0"]'}
    assert load(text, environment) == Settings(
        port=80,
        log_level="warning",
        data_dir=tmp_path / "d",
        public_url="https://a.example.org",
        sites=("T1_XX_A", "T2_XX_B"),
        releases=("CMSSW_1_0_0",),
    )


def test_every_problem_is_named_as_its_source_spells_it(load):
    text = "prot = 1\nlease_s = nan\nmemory_cap_mb = true\n[certificate_roles]\n'/CN=A' = 'boss'"
    assert problems(load, text, {"REQMGR_PORT": "many", "REQMGR_COUCHURL": "x"}, host="localhost:80") == {
        "prot": "not a setting; did you mean port?",
        "lease_s": "expected a number from 0.01 to 10000000, got 'nan'",
        "memory_cap_mb": "expected a whole number from 1 to 10000000, got true",
        "certificate_roles": "expected one of agent, reader, ppd, ops, admin, got 'boss'",
        "REQMGR_PORT": "expected a whole number from 0 to 65535, got 'many'",
        "REQMGR_COUCHURL": "not a setting; did you mean couch_url?",
        "--host": "expected a host or IP address, without a port, got 'localhost:80'",
    }


def test_variables_of_the_client_and_of_kubernetes_are_left_alone(load):
    names = {"REQMGR_URL": "x", "REQMGR_TOKEN": "x", "REQMGR_PORT": "tcp://127.0.0.1:80", "REQMGR_SERVICE_HOST": "x"}
    assert load("", names) == Settings()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "reqmgr.example.org"])
def test_a_dev_user_is_for_loopback_only(load, host):
    assert "loopback only" in problems(load, dev_user="ops", host=host)["--dev-user"]
    assert all(load(dev_user="ops", host=each) for each in ("127.0.0.2", "::1", "localhost"))


def test_settings_that_need_others_or_a_file(load):
    found = problems(load, "writer_url = 'http://a'\ntls_key = 's.toml'\nfrontend_key_file = 'absent'")
    assert [found["writer_url"], found["tls_key"]] == [
        f"needs the setting {n} too" for n in ("couch_url", "tls_certificate")
    ]
    assert "absent is not a file" in found["frontend_key_file"]


@pytest.mark.parametrize("url", ["http://a:hunter/2@host", "a:hunter2@host:5984", "http://a:hunter2@host/Upper"])
def test_a_password_is_never_repeated(load, url):
    assert "hunter" not in str(problems(load, couch_url=url, writer_url=url))
    assert "hunter" not in repr(load(couch_url="http://a:hunter@2@host:5984/db, https://[::1]/db"))


@pytest.mark.parametrize("content", [b"port = ", b"port: 1", "port = 1".encode("utf-16"), b"a = " + b"[" * 5000])
def test_a_file_that_is_not_toml(load, content):
    assert "expected TOML in UTF-8" in str(problems(load, content))


def test_the_docs_and_the_example_are_current():
    """If not, run `python -m reqmgr.settings.reference`."""
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert page == with_current_tables(page)
    assert files("reqmgr.etc").joinpath("settings.toml").read_text() == example_file()


def test_the_example_has_every_setting_and_fits_the_schema():
    example = tomllib.loads(re.sub(r"(?m)^# (?=\w+ = )", "", example_file()))
    assert set(example) == {field.name for field in fields(Settings)}
    jsonschema.validate(example, json_schema(Settings))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("COUCH_URL", "http://admin:SE\u2100KRET@127.0.0.1"),
        ("PUBLIC_URL", "http://[1]"),
        ("WRITER_URL", "http://a:99999"),
    ],
)
def test_an_address_that_cannot_be_split_is_named_without_its_password(name, value):
    with pytest.raises(Invalid, match=f"REQMGR_{name}: its host or port") as caught:
        load_settings(None, {f"REQMGR_{name}": value}, {})
    assert "KRET" not in str(caught.value)
