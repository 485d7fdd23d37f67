"""What expires, with the clock moved on."""

import time

import pytest

from reqmgr.model.caller import Role
from reqmgr.model.problems import Invalid
from reqmgr.service.auth import sessions
from reqmgr.service.auth.tokens import token_for
from reqmgr.service.core import timers
from reqmgr.service.core.admin_token import LINK_LIFE_S, AdminToken
from reqmgr.service.startup import open_service
from reqmgr.settings import Settings
from reqmgr.web.auth.identity import CLIENT_SUBJECT, Identities


@pytest.fixture
def service(tmp_path):
    service = open_service(Settings(data_dir=tmp_path))
    yield service
    service.close()


@pytest.fixture
def wait(monkeypatch):
    def move_on(seconds):
        later, steady_later = time.time() + seconds, timers.steady_time() + seconds
        monkeypatch.setattr(time, "time", lambda: later)
        monkeypatch.setattr(timers, "steady_time", lambda: steady_later)

    return move_on


@pytest.mark.parametrize("step_s", [10**7, -(10**7)])
def test_a_step_of_the_wall_clock_neither_ends_nor_prolongs_what_expires(service, wait, monkeypatch, step_s):
    admin, replica_pass = service.admin_token, sessions.ReplicaPass(service)
    session, first_pass = sessions.open_session(service, token_for(service, admin.secret)), replica_pass.secret()

    def in_force():
        return [
            bool(token_for(service, admin.link_secret)),
            sessions.is_replica_pass(service, first_pass),
            bool(sessions.session_caller(service, session)),
        ]

    stepped = time.time() + step_s
    monkeypatch.setattr(time, "time", lambda: stepped)
    assert in_force() == [True, True, True]
    wait(sessions.SESSION_LIFE_S + 1)
    assert in_force() == [False, False, False]
    assert sessions.is_replica_pass(service, replica_pass.secret())


def test_the_printed_link_expires_before_the_session_that_it_opened(service, wait):
    admin = service.admin_token
    session = sessions.open_session(service, token_for(service, admin.link_secret))
    wait(LINK_LIFE_S + 1)
    assert token_for(service, admin.link_secret) is None
    assert sessions.session_caller(service, session).login == "admin"
    wait(sessions.SESSION_LIFE_S)
    assert sessions.session_caller(service, session) is None
    sessions.open_session(service, token_for(service, admin.secret))
    assert len(list(service.store.documents("session"))) == 1


def test_one_session_too_many_ends_the_oldest(service, wait, monkeypatch):
    monkeypatch.setattr(sessions, "MOST_SESSIONS", 2)
    opened = []
    for _ in range(3):
        wait(1)
        opened.append(sessions.open_session(service, token_for(service, service.admin_token.secret)))
    assert [bool(sessions.session_caller(service, each)) for each in opened] == [False, True, True]


def test_a_replica_renews_its_pass_while_the_old_one_still_holds(service, wait):
    replica_pass = sessions.ReplicaPass(service)
    first = replica_pass.secret()
    wait(sessions.PASS_LIFE_S * 0.6)
    second = replica_pass.secret()
    assert [sessions.is_replica_pass(service, each) for each in (first, second)] == [True, True]
    wait(sessions.PASS_LIFE_S * 0.6)
    assert [sessions.is_replica_pass(service, each) for each in (first, second)] == [False, True]


def test_the_admin_token_lasts_until_its_file_is_emptied(service, tmp_path):
    first, path = AdminToken(tmp_path).secret, tmp_path / "admin-token"
    path.chmod(0o644)
    assert AdminToken(tmp_path).secret == first
    assert path.stat().st_mode & 0o777 == 0o600
    path.write_text("\n")
    assert AdminToken(tmp_path).secret not in (first, "")
    path.write_text(first, encoding="utf-16")
    with pytest.raises(Invalid, match="admin-token"):
        AdminToken(tmp_path)


def test_a_star_gives_unlisted_certificates_a_role(tmp_path):
    service = open_service(Settings(data_dir=tmp_path, certificate_roles={"*": "reader", "/CN=pat": "ops"}))
    callers = [Identities(service).identify({}, {CLIENT_SUBJECT: dn}) for dn in ("/CN=pat", "/CN=sam", None)]
    assert [caller and caller.role for caller in callers] == [Role.OPS, Role.READER, None]
    service.close()


def test_an_empty_front_end_key_is_refused(tmp_path):
    (tmp_path / "key").write_text("\n")
    service = open_service(Settings(data_dir=tmp_path, frontend_key_file=tmp_path / "key"))
    with pytest.raises(Invalid, match="frontend_key_file"):
        Identities(service)
    service.close()
