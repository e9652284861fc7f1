"""Runs tests.bench.from_python, so that this process stays small and idle."""

import json
import subprocess
import sys
import tempfile
from typing import Self

from tests.bench.timing import Clock, Figures
from tests.harness import ROOT

_COMMAND = [sys.executable, "-m", "tests.bench.from_python"]


def export(network: str) -> bytes:
    done = subprocess.run([*_COMMAND, "export", network], capture_output=True, cwd=ROOT)
    if done.returncode:
        sys.exit(f"{done.stderr.decode(errors='replace')}\nexport failed on {network}")
    return done.stdout


class Worker:
    """A process that holds a quantized network, and times one side on it whenever it is asked."""

    def __init__(self, side: str, network: str, clock: Clock) -> None:
        self._failure = f"{side} failed on {network}"
        self._command = [*_COMMAND, side, network, f"--clock={clock}"]

    def __enter__(self) -> Self:
        self._log = tempfile.TemporaryFile("w+", errors="replace")
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, cwd=ROOT
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()
        self._log.close()

    def wait_until_ready(self) -> None:
        self._read_line()

    def measure(self) -> Figures:
        assert self._process.stdin
        self._process.stdin.write(b"\n")
        self._process.stdin.flush()
        return dict(json.loads(self._read_line()))

    def _read_line(self) -> bytes:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return bytes(line)
        self._log.seek(0)
        sys.exit(f"{self._log.read()}\n{self._failure}")
