import pytest

from reqmgr.model.caller import Caller, Role
from reqmgr.model.problems import Forbidden
from reqmgr.web.auth.frontend import frontend_caller
from support.credentials import FRONTEND_KEY, signed


def caller(headers):
    as_wsgi = {name: value.decode("latin-1") if isinstance(value, bytes) else value for name, value in headers.items()}
    return frontend_caller(FRONTEND_KEY, as_wsgi)


def test_a_signature_that_reqmgr2_accepts():
    headers = {
        "cms-auth-status": "ok",
        "cms-authz-production-operator": "group:dataops",
        "cms-authn-method": "X509Cert",
        "cms-authn-login": "opsuser",
        "cms-authn-hmac": "6ae23068270c99313b3119809ed4772ccd2e42fd",
    }
    assert frontend_caller(b"test-key", headers) == Caller("opsuser", "/CN=opsuser", Role.OPS)


@pytest.mark.parametrize(
    ("roles", "expected"),
    [
        ({"authz_admin": "group:reqmgr"}, Role.ADMIN),
        ({"authz_web_service": "site:t2-xx-alpha group:facops"}, Role.ADMIN),
        ({"authz_developer": "group:dataops"}, Role.OPS),
        ({"authz_production_operator": "group:reqmgr"}, Role.OPS),
        ({"authz_data_manager": "group:reqmgr"}, Role.PPD),
        ({"authz_admin": "group:other", "authz_data_manager": "group:facops"}, Role.PPD),
        ({"authz_admin": "site:reqmgr group:reqmgr2", "authz_user": "group:reqmgr"}, Role.READER),
        ({"authz_agent": "group:reqmgr"}, Role.AGENT),
        ({"authz_agent": "group:other"}, Role.READER),
        ({}, Role.READER),
    ],
)
def test_a_role_counts_only_in_a_listed_group(roles, expected):
    assert caller(signed(authn_login="pat", **roles)).role is expected


@pytest.mark.parametrize(
    "change",
    [
        {"cms-authz-admin": "group:reqmgr"},
        {"cms-authn-login": "sam"},
        {"cms-authn-hmac": ""},
        {"cms-authn-hmac": "\xe9"},
        signed(FRONTEND_KEY.strip(), authn_login="pat"),
    ],
)
def test_headers_that_do_not_match_their_signature_are_refused(change):
    with pytest.raises(Forbidden):
        caller(signed(authn_login="pat") | change)


def test_the_front_ends_anonymous_user_is_nobody():
    assert caller(signed(authn_login="pat") | {"cms-auth-status": "NONE"}) is None
    assert caller(signed(authn_method="None")) is None


@pytest.mark.parametrize("tail", ["", "/emailAddress=ops@example.org"])
def test_a_service_with_no_login_goes_by_its_common_name(tail):
    assert caller(signed(authn_dn=f"/O=Grid/CN=host/agent.example.org{tail}")).login == "host/agent.example.org"
