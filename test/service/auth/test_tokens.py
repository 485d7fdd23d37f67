"""What using a token costs, and when one expires."""

import time

import pytest

from reqmgr.model.caller import Caller, Role
from reqmgr.service.auth.tokens import create_token, token_for
from reqmgr.service.core import timers
from reqmgr.service.core.writes import Write
from reqmgr.service.startup import open_service
from reqmgr.settings import Settings

ADMIN = Write(Caller("admin", "/CN=admin", Role.ADMIN))


@pytest.fixture
def service(tmp_path):
    service = open_service(Settings(data_dir=tmp_path))
    yield service
    service.close()


def test_only_the_first_of_many_uses_is_stored(service):
    secret = create_token(service, ADMIN, "pat", "ops")["result"][0]["token"]
    token_for(service, secret)
    after_the_first = list(service.store.documents("token-use"))
    assert all(token_for(service, secret) for _ in range(20))
    assert list(service.store.documents("token-use")) == after_the_first != []


@pytest.mark.parametrize("step_s", [10**7, -(10**7)])
def test_a_step_of_the_wall_clock_neither_ends_nor_prolongs_a_token(service, monkeypatch, step_s):
    secret = create_token(service, ADMIN, "pat", "ops", expires_in_s=3600)["result"][0]["token"]
    stepped = time.time() + step_s
    monkeypatch.setattr(time, "time", lambda: stepped)
    assert token_for(service, secret)
    later = timers.steady_time() + 3602
    monkeypatch.setattr(timers, "steady_time", lambda: later)
    assert token_for(service, secret) is None
