"""Runs the real neutrond on a private socket."""

import json
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from tests.harness.cli import Cli, Word, clean_environment
from tests.harness.paths import NEUTROND

PATIENCE_SECONDS = 120


def wait_until(condition: Callable[[], object], what: str, timeout: float = PATIENCE_SECONDS) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class DaemonFailed(Exception):
    """The daemon exited while starting. The message holds its status and log."""


class Metrics:
    """One reading of /metrics."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = [
            (name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^(\w+)(\{.*\})? (\S+)$", text, re.MULTILINE)
        ]

    def total(self, name: str, /, **labels: str) -> float:
        """The sum of the series of `name` that carry `labels`; 0 if there are none yet."""
        return sum(value for n, have, value in self.samples if n == name and labels.items() <= have.items())


class Daemon:
    """A neutrond with its own socket, cache and HTTP port. Use it in a `with` statement.

    `flags` follow --listen, --cache-dir and --http. `listen` may be a loopback HOST:PORT.
    """

    def __init__(
        self,
        *flags: Word,
        env: Mapping[str, str] | None = None,
        cache_dir: Path | None = None,
        listen: str | None = None,
        http_port: int = 0,
    ) -> None:
        # Not under pytest's tmp_path: a socket's path has at most 107 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix="neutrond-test-"))
        self.flags = flags
        self.env = dict(env or {})
        self.cache_dir = cache_dir or self.folder / "cache"
        self.address = listen or f"unix:{self.folder}/socket"
        self.cli = Cli(self.address)
        self.http_port = self._chosen_http_port = http_port
        self.process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def pid(self) -> int:
        assert self.process, "the daemon was never started"
        return self.process.pid

    @property
    def alive(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def log(self) -> str:
        """What all its runs have printed."""
        return (self.folder / "log").read_text(errors="replace")

    def events(self, name: str) -> list[dict[str, Any]]:
        """Those lines of the log."""
        lines = (json.loads(line) for line in self.log.split("\n")[:-1])
        return [line for line in lines if line["event"] == name]

    def start(self) -> None:
        """Returns once the daemon accepts connections."""
        assert not self.alive, "the daemon is running"
        self.http_port = self._chosen_http_port or free_port()
        http = f"127.0.0.1:{self.http_port}"
        command = [NEUTROND, "--listen", self.address, "--cache-dir", self.cache_dir, "--http", http]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in (*command, *self.flags)],
                env=clean_environment(self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: not self.alive or (_accepts(self.address) and _accepts(http)), "neutrond to start")
        if not self.alive:
            raise DaemonFailed(f"neutrond exited with {self.process.returncode}\n{self.log}")

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        """Signals the daemon, waits for it and returns its exit status."""
        assert self.process, "the daemon was never started"
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self) -> None:
        if self.alive:
            self.stop(signal.SIGKILL)

    def restart(self, *flags: Word) -> None:
        """Starts again on the same socket and cache, with other flags if any are given."""
        self.stop()
        self.flags = flags or self.flags
        self.start()

    def http_get(self, path: str) -> tuple[int, str]:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(f"http://127.0.0.1:{self.http_port}{path}", timeout=PATIENCE_SECONDS) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read().decode()

    def metrics(self) -> Metrics:
        status, text = self.http_get("/metrics")
        assert status == 200, text
        return Metrics(text)

    def settle(self) -> None:
        """Waits for the cache writes that follow a reply."""
        wait_until(lambda: self.metrics().total("neutrond_jobs_running") == 0, "the jobs to end")

    def peak_memory_bytes(self) -> int:
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text())
        assert found, "the daemon has exited"
        return int(found[1]) * 1024


def _accepts(address: str) -> bool:
    if address.startswith("unix:"):
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(address.removeprefix("unix:")) == 0
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), PATIENCE_SECONDS).close()
    except OSError:
        return False
    return True
