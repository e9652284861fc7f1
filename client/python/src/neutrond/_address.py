"""A server's address, in the forms that neutronc takes."""

import ipaddress
import os
import re
from dataclasses import dataclass
from urllib.parse import quote

from neutrond._errors import OptionError

_MAX_SOCKET_PATH_BYTES = 107
_HOST_AND_PORT = re.compile(r"(?:(grpcs?)://)?([\w.-]+|\[[^\]]+\]):([0-9]{1,5})", re.ASCII)


@dataclass(frozen=True)
class Address:
    text: str
    target: str  # As gRPC takes it.
    leads_here: bool  # A connection to it stays on this machine.
    wants_tls: bool = False
    socket_path: str = ""


def parse_address(text: str) -> Address:
    text = text.strip()
    if text.startswith("unix:") and text != "unix:":
        return _socket(text)
    parts = _HOST_AND_PORT.fullmatch(text)
    try:
        if parts and parts[2] != "unix" and 0 < int(parts[3]) <= 65535:
            scheme, host, port = parts.groups()
            # Without a scheme, gRPC would take a host called "dns" for one.
            return Address(f"{host}:{port}", f"dns:///{host}:{port}", _leads_here(host), scheme == "grpcs")
    except ipaddress.AddressValueError:
        pass
    raise OptionError(f"{text!r} is not an address. Write unix:PATH, HOST:PORT or grpcs://HOST:PORT.")


def _socket(text: str) -> Address:
    path = re.sub("^/+", "/", os.path.expanduser(text.removeprefix("unix:")))
    encoded = os.fsencode(path)
    if len(encoded) > _MAX_SOCKET_PATH_BYTES:
        raise OptionError(f"The socket path {path} is longer than {_MAX_SOCKET_PATH_BYTES} bytes.")
    return Address(text, f"unix:{quote(encoded)}", leads_here=True, socket_path=path)


def _leads_here(host: str) -> bool:
    number: ipaddress.IPv4Address | ipaddress.IPv6Address
    if host.startswith("["):
        long = ipaddress.IPv6Address(host[1:-1])
        number = long.ipv4_mapped or long
    elif re.fullmatch("[0-9.]+", host):
        number = ipaddress.IPv4Address(host)
    else:
        return host.lower() == "localhost"
    return number.is_loopback or number.is_unspecified
