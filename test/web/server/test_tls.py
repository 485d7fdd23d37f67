import socket
import ssl
import time
import uuid
from contextlib import ExitStack

import orjson
import pytest
import requests
import trustme

from support.credentials import Certificate, bearer, configured_server
from support.examples import CONFIGS

AUTHORITY = Certificate("/DC=org/DC=grid/CN=Authority")
OPERATOR = Certificate("/DC=org/DC=grid/CN=zoe/CN=4711/CN=Zo\u00eb", AUTHORITY)
ROLES = {OPERATOR.subject: "ops", "/DC=org/DC=grid/CN=sam": "reader", "/DC=org/DC=grid/CN=sam/CN=Robot": "admin"}
ROLES["/DC=org/DC=grid/CN=agent"] = "agent"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, own_authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    own_authority.cert_pem.write_to_path(folder / "trusted.pem")
    own_authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    (folder / "grid.pem").write_bytes(AUTHORITY.pem)
    tls = {"tls_certificate": folder / "server.pem", "tls_key": folder / "server.pem"}
    with configured_server(folder, **tls, tls_client_ca=folder / "grid.pem", certificate_roles=ROLES) as running:
        running.trusted = str(folder / "trusted.pem")
        running.admin = (running.data_dir / "admin-token").read_text().strip()
        yield running


@pytest.fixture
def whoami(server, tmp_path):
    def call(certificate=None, **options):
        path = certificate and certificate.save(tmp_path / f"{uuid.uuid4()}.pem")
        response = requests.get(f"{server.data}/whoami", cert=path, verify=server.trusted, **options)
        return tuple(response.json()["result"][0].values()) if response.ok else response.json()["errors"][0]["code"]

    return call


@pytest.mark.parametrize("certificate", [OPERATOR, OPERATOR.proxy(), OPERATOR.proxy().proxy("proxy")])
def test_a_certificate_and_its_proxies_have_its_role(whoami, certificate):
    assert whoami(certificate) == ("Zo\u00eb", OPERATOR.subject, "ops")


@pytest.mark.parametrize("policy", ["limited", "inherit all, with a path length"])
def test_the_grids_usual_proxies_inherit_the_role(whoami, policy):
    assert whoami(OPERATOR.proxy(policy=policy))[2] == "ops"


@pytest.mark.parametrize("policy", ["independent", "any language"])
def test_a_proxy_that_does_not_inherit_has_no_role_and_passes_none_on(whoami, policy):
    restricted = OPERATOR.proxy(policy=policy)
    assert whoami(restricted) == whoami(restricted.proxy("2")) == "restricted-proxy"
    assert whoami(OPERATOR.proxy().proxy("2", policy=policy)) == "restricted-proxy"


def test_a_certificate_can_have_the_role_agent(whoami):
    assert whoami(Certificate("/DC=org/DC=grid/CN=agent", AUTHORITY))[2] == "agent"


def test_two_calls_in_one_record_are_both_answered(server):
    context = ssl.create_default_context(cafile=server.trusted)
    first = b"GET /healthz HTTP/1.1\r\nA: ".ljust(8188, b"a") + b"\r\n\r\n"  # It fills the read buffer exactly.
    plain = socket.create_connection(("127.0.0.1", server.port), timeout=20)
    with context.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
        connection.sendall(first + b"GET /healthz HTTP/1.0\r\n\r\n")
        assert connection.makefile("rb").read().count(b'{"status":"ok"}') == 2


def test_a_connection_ends_with_the_closing_message_of_tls(server):
    context = ssl.create_default_context(cafile=server.trusted)
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    plain = socket.create_connection(("127.0.0.1", server.port), timeout=20)
    with context.wrap_socket(plain, server_hostname="127.0.0.1", suppress_ragged_eofs=False) as connection:
        connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert connection.makefile("rb").read().endswith(b'{"status":"ok"}')


def test_a_proxy_cannot_take_a_longer_subjects_role(whoami):
    assert whoami(Certificate("/DC=org/DC=grid/CN=sam", AUTHORITY).proxy("Robot"))[2] == "reader"


def test_a_subject_that_extends_a_listed_one_is_no_proxy_of_it(whoami):
    assert whoami(Certificate(f"{OPERATOR.subject}/CN=123456", AUTHORITY)) == "unknown-certificate"


@pytest.mark.parametrize(
    "certificate",
    [
        Certificate(OPERATOR.subject),
        Certificate(OPERATOR.subject, Certificate(AUTHORITY.subject)),
        Certificate(OPERATOR.subject, Certificate("/DC=org/DC=grid/CN=sam", AUTHORITY)),
        Certificate(OPERATOR.subject, AUTHORITY, days=-1),
        OPERATOR.proxy(days=-1),
    ],
    ids=["self-signed", "other authority", "signed by a user", "expired", "expired proxy"],
)
def test_a_certificate_that_does_not_verify_gets_no_connection(whoami, certificate):
    with pytest.raises(requests.ConnectionError):
        whoami(certificate)


def test_without_a_certificate_a_token_is_needed(server, whoami):
    assert whoami(headers={"reqmgr.client_subject": "/DC=org/DC=grid/CN=sam"}) == "unauthenticated"
    assert whoami(headers=bearer(server.admin))[0] == "admin"


def test_plain_http_is_told_to_use_https(server):
    response = requests.get(server.url.replace("https:", "http:"))
    assert (response.status_code, response.text) == (400, "This port speaks only https.\n")


def test_the_session_cookie_is_for_https_only(server):
    link = f"{server.url}/reqmgr2/signin?token={server.admin}"
    assert "; Secure" in requests.get(link, verify=server.trusted, allow_redirects=False).headers["Set-Cookie"]


def test_a_body_of_many_records_arrives_whole(server):
    body = {"docs": [CONFIGS[0] | {"description": "x" * 500_000}]}
    address, options = f"{server.url}/couchdb/reqmgr_config_cache", {"verify": server.trusted}
    with requests.Session() as session:
        session.headers.update(bearer(server.admin))
        assert session.post(f"{address}/_bulk_docs", json=body, **options).status_code == 201
        assert len(session.get(f"{address}/gen", **options).json()["description"]) == 500_000


def test_a_slow_client_is_waited_for(server):
    body = orjson.dumps(CONFIGS[0] | {"_id": "slow", "description": "x" * 8_000_000})
    address = b"/couchdb/reqmgr_config_cache"
    token = b"Authorization: Bearer %s\r\n" % server.admin.encode()
    context = ssl.create_default_context(cafile=server.trusted)
    plain = socket.create_connection(("127.0.0.1", server.port), timeout=20)
    with context.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
        connection.sendall(b"POST %s HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n" % (address, token, len(body)))
        time.sleep(0.2)
        connection.sendall(body + b"GET %s/slow HTTP/1.0\r\n%s\r\n" % (address, token))
        time.sleep(0.5)  # The reply is more than the sockets can buffer.
        assert connection.makefile("rb").read().count(b"x") >= 8_000_000


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_resumed_session_keeps_its_proxys_owner(server, tmp_path, version):
    context = ssl.create_default_context(cafile=server.trusted)
    context.load_cert_chain(OPERATOR.proxy().save(tmp_path / "proxy.pem"))
    context.maximum_version, session = version, None
    for is_resumed in (False, True):
        plain = socket.create_connection(("127.0.0.1", server.port), timeout=60)
        with context.wrap_socket(plain, server_hostname="127.0.0.1", session=session) as connection:
            connection.sendall(b"GET /reqmgr2/data/whoami HTTP/1.0\r\n\r\n")
            assert b'"role":"ops"' in connection.makefile("rb").read()
            assert connection.session_reused is is_resumed
            session = connection.session


def test_peers_that_fall_silent_stall_nobody(server, whoami):
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port))) for _ in range(80)]
        for connection in silent[::2]:
            connection.sendall(b"\x16\x03\x01\x02\x00\x01")  # The start of a ClientHello.
        assert whoami(OPERATOR)[2] == "ops"
        # The first is still open, so our answer did not have to wait for it to time out.
        silent[0].setblocking(False)
        with pytest.raises(BlockingIOError):
            silent[0].recv(1)
