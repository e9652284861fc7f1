"""Runs neutronc."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tests.harness.paths import NEUTRONC

Word = str | int | Path


def clean_environment(extra: Mapping[str, str]) -> dict[str, str]:
    """This process's environment without the developer's own neutrond settings, plus `extra`."""
    return {k: v for k, v in os.environ.items() if not k.startswith("NEUTROND_")} | dict(extra)


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str


@dataclass
class Cli:
    """neutronc with a fixed environment. With no server, it uses the per-user daemon."""

    server: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)

    def start(self, *words: Word, cwd: Path | None = None) -> subprocess.Popen[str]:
        server = {"NEUTROND_SERVER": self.server} if self.server else {}
        return subprocess.Popen(
            [NEUTRONC, *map(str, words)],
            cwd=cwd,
            env=clean_environment(server | dict(self.env)),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )

    def run(
        self, *words: Word, status: int | None = 0, cwd: Path | None = None, timeout: float = 300
    ) -> Outcome:
        """Runs one command and asserts its exit status, unless `status` is None."""
        with self.start(*words, cwd=cwd) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                process.kill()
        if status is not None and process.returncode != status:
            command = " ".join(map(str, words))
            raise AssertionError(
                f"neutronc {command} exited with {process.returncode}, not {status}\n{stdout}{stderr}"
            )
        return Outcome(process.returncode, stdout, stderr)

    def compile(self, model: Path, output: Path, *flags: Word, status: int | None = 0) -> Outcome:
        return self.run("compile", *flags, model, "-o", output, status=status)
