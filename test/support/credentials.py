"""Credentials of every kind, and a server that takes them all."""

import hashlib
import hmac
import json
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support.server import Server

FRONTEND_KEY = b"not stripped \xff\n"
_OIDS = {"DC": x509.NameOID.DOMAIN_COMPONENT, "O": x509.NameOID.ORGANIZATION_NAME, "CN": x509.NameOID.COMMON_NAME}
# RFC 3820's proxyCertInfo in DER, by its policy.
_PROXY_INFO = {
    "inherit all": "300c300a06082b06010505071501",
    "inherit all, with a path length": "300f020101300a06082b06010505071501",
    "limited": "300f300d060b2b060104019b5001010109",
    "independent": "300c300a06082b06010505071502",
    "any language": "300c300a06082b06010505071500",
}


def configured_server(folder, *arguments, env=None, configs=(), **settings):
    folder.mkdir(exist_ok=True)
    path = folder / "settings.toml"
    path.write_text("".join(f"{name} = {_toml(value)}\n" for name, value in settings.items()), encoding="utf-8")
    return Server(folder / "data", "--config", str(path), *arguments, env=env, configs=configs)


def frontend_key_file(folder):
    (folder / "frontend.key").write_bytes(FRONTEND_KEY)
    return folder / "frontend.key"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def signed(key=FRONTEND_KEY, **said):
    """As the front end sends them: `signed(authn_login="pat")`."""
    headers = {f"cms-{name.replace('_', '-')}": value.encode() for name, value in said.items()}
    pairs = [(name.encode(), value) for name, value in sorted(headers.items())]
    lengths = b"".join(b"h%xv%x" % (len(name), len(value)) for name, value in pairs)
    message = lengths + b"#" + b"".join(name + value for name, value in pairs)
    return headers | {"cms-auth-status": "OK", "cms-authn-hmac": hmac.new(key, message, hashlib.sha1).hexdigest()}


class Certificate:
    """With no issuer it is an authority. `subject` is written as in /O=Grid/CN=Name."""

    def __init__(self, subject, issuer=None, extension=None, days=1):
        self.subject, self.key = subject, ec.generate_private_key(ec.SECP256R1())
        parts = (part.split("=") for part in subject.split("/")[1:])
        self.name = x509.Name([x509.NameAttribute(_OIDS[kind], value) for kind, value in parts])
        signer, now = issuer or self, datetime.now(UTC)
        builder = x509.CertificateBuilder(
            signer.name, self.name, self.key.public_key(), x509.random_serial_number(),
            now - timedelta(days=2), now + timedelta(days=days),
        )  # fmt: skip
        builder = builder.add_extension(extension or x509.BasicConstraints(issuer is None, None), critical=True)
        self.pem = builder.sign(signer.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        self.chain = self.pem + issuer.chain if issuer else b""

    def proxy(self, name="123456", days=1, policy="inherit all"):
        info = x509.UnrecognizedExtension(
            x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14"), bytes.fromhex(_PROXY_INFO[policy])
        )
        return Certificate(f"{self.subject}/CN={name}", self, info, days)

    def save(self, path):
        """The key and the chain in one file, as a grid proxy is kept."""
        encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        path.write_bytes(
            self.key.private_bytes(encoding, form, serialization.NoEncryption()) + (self.chain or self.pem)
        )
        return str(path)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, default=str, ensure_ascii=False)
