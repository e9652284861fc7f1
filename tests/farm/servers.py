"""The real Redis and HAProxy, on loopback."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from tests.harness import Daemon, free_port, wait_until

REDIS_PASSWORD = "farm-password"


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A program that listens on a port. It may be killed and started again."""

    def __init__(self, command: Sequence[str], port: int, env: Mapping[str, str] | None = None) -> None:
        self._command = command
        self._env = env
        self.port = port
        self.start()

    def start(self) -> None:
        name, *arguments = self._command
        program = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
        assert program, f"{name} is missing; scripts/setup installs it"
        self.process = subprocess.Popen([program, *arguments], env=self._env, stdin=subprocess.DEVNULL)
        wait_until(lambda: self.process.poll() is not None or _listens(self.port), f"{name} to start")
        assert self.process.returncode is None, f"{name} exited"

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Redis(Server):
    def __init__(self, folder: Path, *flags: str) -> None:
        port = free_port()
        self.url = f"redis://:{REDIS_PASSWORD}@127.0.0.1:{port}"
        # For a daemon that should never give up on it, however loaded the machine is.
        self.flags = ("--redis", self.url, "--redis-timeout", "60")
        settings = {
            "bind": "127.0.0.1",
            "port": port,
            "dir": folder,
            "save": "",
            "requirepass": REDIS_PASSWORD,
        }
        words = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
        super().__init__(["redis-server", *words, "--logfile", "redis.log", *flags], port)

    def run(self, *words: str, last: bytes | None = None) -> bytes:
        """`last` is one more word."""
        options = ["-p", str(self.port), "-e", *(["-x"] if last is not None else [])]
        environment = os.environ | {"REDISCLI_AUTH": REDIS_PASSWORD}
        done = subprocess.run(
            ["redis-cli", *options, *words], input=last, env=environment, check=True, capture_output=True
        )
        return done.stdout.removesuffix(b"\n")

    def get(self, name: str) -> bytes:
        return self.run("GET", name)

    def set(self, name: str, value: bytes) -> None:
        self.run("SET", name, last=value)

    def follow(self, primary: "Redis") -> None:
        self.run("CONFIG", "SET", "masterauth", REDIS_PASSWORD)
        self.run("REPLICAOF", "127.0.0.1", str(primary.port))


@contextmanager
def load_balancer(replicas: Sequence[Daemon]) -> Iterator[str]:
    """Runs HAProxy before three daemons, and gives its address."""
    port = free_port()
    addresses = {
        f"REPLICA{i}": replica.address.replace("unix:", "unix@") for i, replica in enumerate(replicas, 1)
    }
    addresses["FRONT"] = f"127.0.0.1:{port}"
    configuration = Path(__file__).with_name("haproxy.cfg")
    haproxy = Server(["haproxy", "-db", "-n", "1000", "-f", str(configuration)], port, addresses)
    try:
        yield addresses["FRONT"]
    finally:
        haproxy.kill()


def total(daemons: Sequence[Daemon], metric: str, **labels: str) -> float:
    return sum(daemon.metrics().total(f"neutrond_{metric}", **labels) for daemon in daemons)
