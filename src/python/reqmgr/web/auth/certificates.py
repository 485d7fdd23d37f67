"""This module says whom a client certificate, or a grid proxy, stands for."""

import re
from collections.abc import Sequence

from cryptography import x509

from reqmgr.web.auth.identity import NOBODY

_PROXY_INFO = x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14")  # RFC 3820
# The DER of two policy languages. A job on the grid gets Globus's limited proxy, which still stands for its issuer.
_INHERIT_ALL = bytes.fromhex("06082b06010505071501")
_LIMITED = bytes.fromhex("060b2b060104019b5001010109")
# ProxyCertInfo is a sequence of an optional path length and the policy, whose language is the first group.
_PROXY_POLICY = re.compile(rb"\x30.(?:\x02\x01.|\x02\x02..)?\x30.(.*)", re.DOTALL)
_LONG_NAMES = {x509.NameOID.EMAIL_ADDRESS: "emailAddress", x509.NameOID.SERIAL_NUMBER: "serialNumber"}


def owner_of(chain: Sequence[x509.Certificate]) -> str:
    """Return the subject of the first certificate in a verified chain that is no proxy.

    A proxy whose issuer kept their rights back, as with the policy id-ppl-independent, stands for `NOBODY`. Its own
    subject cannot count either, since that is for its maker to choose.
    """
    for certificate in chain:
        try:
            proxy_info = certificate.extensions.get_extension_for_oid(_PROXY_INFO)
        except x509.ExtensionNotFound:
            return _subject_text(certificate.subject)
        policy = _PROXY_POLICY.fullmatch(proxy_info.value.public_bytes())
        if policy is None or policy[1] not in (_INHERIT_ALL, _LIMITED):
            break
    return NOBODY


def _subject_text(subject: x509.Name) -> str:
    parts = []
    for attribute in subject:
        name = _LONG_NAMES.get(attribute.oid, attribute.rfc4514_attribute_name)
        parts.append(f"/{name}={attribute.value!s}")
    return "".join(parts)
