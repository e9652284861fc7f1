"""Credentials, and how a channel is opened. The settings are those of neutronc."""

import os
import re
from dataclasses import dataclass, field

import grpc

from neutrond._address import Address, parse_address
from neutrond._errors import LimitError, OptionError
from neutrond._files import PathLike, read_bounded
from neutrond._tls import check_identity
from neutrond._version import VERSION

_MAX_FILE_BYTES = 4 << 20
_CHANNEL_OPTIONS = {
    "grpc.primary_user_agent": f"neutrond-python/{VERSION}",
    "grpc.max_receive_message_length": 64 << 20,
    # gRPC's own retries would keep a copy of the upload, and could not start a per-user daemon.
    "grpc.enable_retries": 0,
    # A new channel then really connects anew, instead of inheriting an old one's back-off.
    "grpc.use_local_subchannel_pool": 1,
    # Despite its name, this is the time limit for connecting.
    "grpc.min_reconnect_backoff_ms": 8_000,
    # A stream is silent while the converter runs, so only pings tell a slow daemon from a dead one.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 10_000,
    "grpc.http2.ping_timeout_ms": 10_000,
    "grpc.http2.max_pings_without_data": 0,
}


@dataclass(frozen=True)
class Credentials:
    token: str | None = field(repr=False)
    server_ca: bytes | None
    client_cert: bytes | None
    client_key: bytes | None = field(repr=False)
    withheld_for: str | None = None  # The server that the environment's token is for, if that is another.

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()


NO_CREDENTIALS = Credentials(None, None, None, None)


def read_credentials(
    address: Address,
    token: str | None,
    server_ca: PathLike | None,
    client_cert: PathLike | None,
    client_key: PathLike | None,
) -> Credentials:
    withheld_for = None if token else _other_owner_of_token(address)
    if not token and not withheld_for:
        token = os.environ.get("NEUTROND_TOKEN")
        if not token and (path := os.environ.get("NEUTROND_TOKEN_FILE")):
            token = _read(path, "NEUTROND_TOKEN_FILE")
    token = (token or "").removeprefix("\ufeff").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise OptionError("The token must be one word of printable ASCII.")
    client_cert = client_cert or os.environ.get("NEUTROND_CLIENT_CERT")
    client_key = client_key or os.environ.get("NEUTROND_CLIENT_KEY")
    authorities = _read_pem(server_ca or os.environ.get("NEUTROND_SERVER_CA"), "NEUTROND_SERVER_CA")
    chain = _read_pem(client_cert, "NEUTROND_CLIENT_CERT")
    key = _read_pem(client_key, "NEUTROND_CLIENT_KEY")
    if client_cert and client_key and chain:
        check_identity(client_cert, client_key, chain)
    elif chain or key:
        raise OptionError("A client certificate and its key go together. Give both or neither.")
    return Credentials(token or None, authorities, chain, key, withheld_for)


def _other_owner_of_token(address: Address) -> str | None:
    owner = os.environ.get("NEUTROND_SERVER")
    if not owner or not (os.environ.get("NEUTROND_TOKEN") or os.environ.get("NEUTROND_TOKEN_FILE")):
        return None
    try:
        named = parse_address(owner)
    except OptionError:
        return owner
    is_same = (named.socket_path or named.target.lower()) == (address.socket_path or address.target.lower())
    return None if is_same else owner


def _read(path: PathLike, variable: str) -> str:
    try:
        content = read_bounded(os.path.expanduser(path), _MAX_FILE_BYTES)
    except OSError as error:
        raise OptionError(f"Cannot read {path} ({variable}): {error.strerror}.") from None
    except LimitError as error:
        raise OptionError(f"{variable}: {error}") from None
    if not (text := content.decode("utf-8-sig", errors="replace").strip()):
        raise OptionError(f"{path} ({variable}) is empty.")
    return text


def _read_pem(path: PathLike | None, variable: str) -> bytes | None:
    if not path:
        return None
    text = _read(path, variable)
    if "-----BEGIN " not in text:
        raise OptionError(f"{path} ({variable}) is not a PEM file: it has no -----BEGIN line.")
    return text.encode()


def uses_tls(address: Address, credentials: Credentials) -> bool:
    return bool(address.wants_tls or credentials.server_ca or credentials.client_cert)


def guard_token(address: Address, credentials: Credentials, insecure_token: bool | None) -> None:
    if insecure_token is None:
        insecure_token = os.environ.get("NEUTROND_INSECURE_TOKEN") in ("1", "true", "yes")
    if credentials.token and not (address.leads_here or uses_tls(address, credentials) or insecure_token):
        raise OptionError(
            f"The token would travel to {address.text} in the clear. Write grpcs://{address.text}, or accept "
            "that with Client(insecure_token=True) or NEUTROND_INSECURE_TOKEN=1."
        )


def open_channel(address: Address, credentials: Credentials) -> grpc.Channel:
    options = _CHANNEL_OPTIONS | {
        "grpc.enable_http_proxy": int(not address.leads_here),
        # A name with several addresses, such as a headless Service, is several replicas.
        "grpc.lb_policy_name": "pick_first" if address.leads_here else "round_robin",
    }
    if address.socket_path:
        options["grpc.default_authority"] = "localhost"
    if uses_tls(address, credentials):
        tls = grpc.ssl_channel_credentials(
            credentials.server_ca, credentials.client_key, credentials.client_cert
        )
        return grpc.secure_channel(address.target, tls, list(options.items()))
    return grpc.insecure_channel(address.target, list(options.items()))
