"""Addresses and credentials. The settings are those of neutronc."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from neutrond._errors import OptionError
from neutrond._files import PathLike
from neutrond._version import VERSION

_CHANNEL_OPTIONS = [
    ("grpc.primary_user_agent", f"neutrond-python/{VERSION}"),
    ("grpc.max_receive_message_length", 16 << 20),
    # A new channel then really connects anew, instead of inheriting an old one's back-off.
    ("grpc.use_local_subchannel_pool", 1),
    # A name with several addresses, such as a headless Service, is several replicas.
    ("grpc.lb_policy_name", "round_robin"),
]


@dataclass(frozen=True)
class Credentials:
    token: str | None = field(repr=False)
    server_ca: bytes | None
    client_cert: bytes | None
    client_key: bytes | None = field(repr=False)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()


NO_CREDENTIALS = Credentials(None, None, None, None)


def read_credentials(
    token: str | None, server_ca: PathLike | None, client_cert: PathLike | None, client_key: PathLike | None
) -> Credentials:
    token = token or os.environ.get("NEUTROND_TOKEN")
    if not token and (stored := _read(None, "NEUTROND_TOKEN_FILE")):
        token = stored.decode("utf-8-sig", errors="replace")
    if token and not re.fullmatch(r"[!-~]+", token.strip()):
        raise OptionError("The token must be one word of printable ASCII.")
    credentials = Credentials(
        token.strip() if token else None,
        _read(server_ca, "NEUTROND_SERVER_CA"),
        _read(client_cert, "NEUTROND_CLIENT_CERT"),
        _read(client_key, "NEUTROND_CLIENT_KEY"),
    )
    if (credentials.client_cert is None) != (credentials.client_key is None):
        raise OptionError("A client certificate and its key go together. Give both or neither.")
    return credentials


def _read(path: PathLike | None, variable: str) -> bytes | None:
    path = path or os.environ.get(variable)
    if not path:
        return None
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise OptionError(f"Cannot read {path} ({variable}): {error.strerror}.") from None
    if not content.strip():
        raise OptionError(f"{path} ({variable}) is empty.")
    return content


def check_address(address: str) -> None:
    if not re.fullmatch(r"unix:.+|(grpcs?://)?(\[[^\]]+\]|[^\s/:]+):[0-9]{1,5}", address):
        raise OptionError(
            f"The server's address is {address!r}. Write unix:PATH, HOST:PORT or grpcs://HOST:PORT."
        )


def open_channel(address: str, credentials: Credentials) -> grpc.Channel:
    target = re.sub(r"^grpcs?://", "", address)
    if address.startswith("grpcs://") or credentials.server_ca or credentials.client_cert:
        tls = grpc.ssl_channel_credentials(
            credentials.server_ca, credentials.client_key, credentials.client_cert
        )
        return grpc.secure_channel(target, tls, _CHANNEL_OPTIONS)
    return grpc.insecure_channel(target, _CHANNEL_OPTIONS)
