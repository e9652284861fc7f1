"""Real certificates, from the openssl command."""

import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

_DAY = 86400
_SETTINGS = """
[ca]
default_ca = ours
[ours]
database = index
new_certs_dir = .
rand_serial = yes
unique_subject = no
default_md = sha256
copy_extensions = copy
policy = names
[names]
commonName = supplied
"""


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path
    expiry: int

    @property
    def server_flags(self) -> tuple[str | Path, ...]:
        return ("--tls-cert", self.certificate, "--tls-key", self.key)

    @property
    def client_variables(self) -> dict[str, str]:
        return {"NEUTROND_CLIENT_CERT": str(self.certificate), "NEUTROND_CLIENT_KEY": str(self.key)}


class Authority:
    """In a new folder of its own. With a `parent`, what it issues comes with the chain up to that."""

    def __init__(self, folder: Path, parent: "Authority | None" = None, ends: int = 90 * _DAY) -> None:
        folder.mkdir(parents=True)
        (folder / "settings").write_text(_SETTINGS)
        (folder / "index").touch()
        self._folder = folder
        self._own: Identity | None = None
        self._own = (parent or self)._sign(folder.name, "basicConstraints=critical,CA:TRUE", -2 * _DAY, ends)
        self.certificate = self._own.certificate
        self._chain = self.certificate.read_text() if parent else ""

    def issue(
        self, name: str, *, host: str = "IP:127.0.0.1", begins: int = -2 * _DAY, ends: int = 30 * _DAY
    ) -> Identity:
        """`begins` and `ends` are in seconds from now."""
        issued = self._sign(name, f"subjectAltName={host}", begins, ends)
        issued.certificate.write_text(issued.certificate.read_text() + self._chain)
        return issued

    def issue_for_clients_only(self, name: str) -> Identity:
        return self._sign(name, "extendedKeyUsage=clientAuth", -_DAY, _DAY)

    def _sign(self, name: str, extension: str, begins: int, ends: int) -> Identity:
        self._openssl(
            "req -new -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes "
            f"-subj /CN={name} -addext {extension} -keyout {name}.key -out request"
        )
        now = int(time.time())
        start, end = (time.strftime("%y%m%d%H%M%SZ", time.gmtime(now + offset)) for offset in (begins, ends))
        own = self._own
        signer = (
            ("-cert", own.certificate, "-keyfile", own.key)
            if own
            else ("-selfsign", "-keyfile", f"{name}.key")
        )
        self._openssl(
            f"ca -batch -notext -config settings -in request -out {name}.crt "
            f"-startdate {start} -enddate {end}",
            *signer,
        )
        return Identity(self._folder / f"{name}.crt", self._folder / f"{name}.key", now + ends)

    def _openssl(self, words: str, *more: str | Path) -> None:
        subprocess.run(["openssl", *words.split(), *more], cwd=self._folder, check=True, capture_output=True)
