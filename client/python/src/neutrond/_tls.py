"""The causes of failed handshakes, which gRPC buries or does not report."""

import contextlib
import os
import re
import ssl
from typing import NoReturn

from neutrond._errors import OptionError
from neutrond._files import PathLike

_TELL_THE_OPERATOR = "Tell its operator, or check this machine's clock"
# By gRPC's words, first match first.
_ADVICE = {
    "certificate has expired": f"has a certificate that has expired. {_TELL_THE_OPERATOR}",
    "certificate is not yet valid": f"has a certificate that is not yet valid. {_TELL_THE_OPERATOR}",
    "CERTIFICATE_VERIFY_FAILED": "has a certificate that is not trusted. Name its authority with `server_ca`",
    "Hostname Verification|not in peer certificate": "has a certificate for another name. Use that name",
    "WRONG_VERSION_NUMBER": "cannot be reached: it does not speak TLS. Leave out grpcs:// and the PEM files",
}
# A daemon that refuses the handshake's last step does not say so.
_HUNG_UP = "Socket closed|reset by peer|Broken pipe|_ALERT_"
# By OpenSSL's X509_V_ERR codes.
_FAULTS_IN_TIME = {9: "is not yet valid", 10: "has expired"}


def handshake_advice(details: str, uses_tls: bool, has_certificate: bool) -> str | None:
    """A predicate for the server, if TLS may be why it gave no answer."""
    for words, advice in _ADVICE.items():
        if re.search(words, details):
            return advice
    if not re.search(_HUNG_UP, details):
        return None
    if not uses_tls:
        return "cannot be reached: it hung up. If it has TLS, write grpcs://HOST:PORT"
    if has_certificate:
        return "cannot be reached: it hung up. It may not accept the client certificate; ask its operator"
    return "cannot be reached: it hung up. It may want a client certificate; give one as `client_cert`"


def check_identity(certificate: PathLike, key: PathLike, chain: bytes) -> None:
    """Raises OptionError unless the key is the certificate's, and that is valid now. `chain` is its file."""

    def refuse_passphrase() -> NoReturn:
        raise OptionError(f"{key} is encrypted. `openssl pkey` removes its passphrase.")

    paths = os.path.expanduser(certificate), os.path.expanduser(key)
    if not all(map(os.path.isfile, paths)):  # The ssl module takes only paths, and a pipe has been read.
        return
    holder = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        holder.load_cert_chain(*paths, password=refuse_passphrase)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise OptionError(f"The key in {key} does not match the certificate in {certificate}.") from None
        raise OptionError(f"{certificate} and {key} are no usable certificate and key: {error}") from None
    if fault := _fault_in_time(holder, chain):
        raise OptionError(f"The certificate in {certificate} {fault}.")


def _fault_in_time(holder: ssl.SSLContext, chain: bytes) -> str | None:
    """The ssl module reads a certificate's dates only in a handshake, so this makes one in memory."""
    judge = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    judge.check_hostname = False
    judge.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    judge.load_verify_locations(cadata=chain.decode("ascii", errors="ignore"))
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = judge.wrap_bio(back, there), holder.wrap_bio(there, back, server_side=True)
    try:
        for side in (client, server, client):
            with contextlib.suppress(ssl.SSLWantReadError):
                side.do_handshake()
    except ssl.SSLError as error:
        return _FAULTS_IN_TIME.get(getattr(error, "verify_code", 0))
    return None
