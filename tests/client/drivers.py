"""The three clients behind one interface.

The Python and the VS Code client each run in a process that lasts. It reads a request from each line, and
answers with a line that has either `cache` or `error`.
"""

import json
import os
import select
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple, Protocol

from tests.harness import NEUTRONC, ROOT
from tests.harness.daemon import PATIENCE_SECONDS


class Answer(NamedTuple):
    cache: str = ""
    error: str = ""


class Driver(Protocol):
    def begin(self, model: Path, environment: dict[str, str], retry: float | None) -> None: ...

    def answer(self, timeout: float = PATIENCE_SECONDS) -> Answer: ...

    def close(self) -> None: ...


class Neutronc:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None

    def begin(self, model: Path, environment: dict[str, str], retry: float | None) -> None:
        flags = ["-o", os.devnull, "--format", "json", *([] if retry is None else ["--retry", str(retry)])]
        self._process = subprocess.Popen(
            [NEUTRONC, "compile", model, *flags],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def answer(self, timeout: float = PATIENCE_SECONDS) -> Answer:
        assert self._process
        stdout, stderr = self._process.communicate(timeout=timeout)
        if self._process.returncode != 0:
            return Answer(error=stderr)
        return Answer(json.loads(stdout)["run"]["cache"].removeprefix("CACHE_OUTCOME_").lower())

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()


class Resident:
    def __init__(self, *command: str | Path) -> None:
        environment = os.environ | {"PYTHONPATH": str(ROOT / "client/python/src")}
        self._process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def begin(self, model: Path, environment: dict[str, str], retry: float | None) -> None:
        request = {"model": str(model), "environment": environment, "retry": retry}
        print(json.dumps(request), file=self._process.stdin, flush=True)

    def answer(self, timeout: float = PATIENCE_SECONDS) -> Answer:
        assert self._process.stdout
        assert select.select([self._process.stdout], [], [], timeout)[0], "the client hangs"
        return Answer(**json.loads(self._process.stdout.readline()))

    def close(self) -> None:
        with self._process:
            self._process.kill()


def bundle_vscode_driver(folder: Path) -> Path:
    client, script = ROOT / "client", folder / "driver.cjs"
    esbuild = client / "node_modules/.bin/esbuild"
    assert esbuild.exists(), "run scripts/setup node"
    subprocess.run(["npm", "run", "--silent", "generate"], cwd=client, check=True)
    flags = ["--bundle", "--platform=node", "--log-level=warning", f"--outfile={script}"]
    subprocess.run([esbuild, "vscode/test/driver.ts", *flags], cwd=client, check=True)
    return script


class Clients:
    """One of each client. They take every request at the same time."""

    def __init__(self, vscode_script: Path) -> None:
        self.drivers: dict[str, Driver] = {
            "neutronc": Neutronc(),
            "python": Resident(sys.executable, Path(__file__).with_name("python_driver.py")),
            "vscode": Resident("node", vscode_script),
        }

    def begin(self, server: str, model: Path, retry: float | None = None, **variables: str | Path) -> None:
        """The clients see no other variables, so no proxy or token of the developer's."""
        environment = {"NEUTROND_SERVER": server} | {name: str(value) for name, value in variables.items()}
        for driver in self.drivers.values():
            driver.begin(model, environment, retry)

    def expect(self, *, error: str = "", timeout: float = PATIENCE_SECONDS) -> dict[str, Answer]:
        """All succeed, or all fail with a message that has `error` in it."""
        answers = {name: driver.answer(timeout) for name, driver in self.drivers.items()}
        for name, answer in answers.items():
            assert error in answer.error.lower() if error else answer.cache, f"{name}: {answer}"
        return answers

    def close(self) -> None:
        for driver in self.drivers.values():
            driver.close()
