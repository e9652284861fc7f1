"""A daemon that several tenants share, and a converter that takes one step at a time."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import grpc

from neutrond.v1 import report_pb2
from tests.e2e.wire import Stream, job_for
from tests.harness import Cli, Daemon, wait_until
from tests.sdk_double import SdkDouble

OPERATOR = "operations"


def token_of(tenant: str) -> str:
    return f"{tenant}-0123456789abcdef"


def write_tokens(path: Path, tenants: Iterable[str] = ("audio", "vision")) -> Path:
    tables = (
        f'[[token]]\ntenant = "{name}"\nsecret = "{token_of(name)}"\nadmin = {json.dumps(name == OPERATOR)}\n'
        for name in (*tenants, OPERATOR)
    )
    path.write_text("format = 1\n" + "".join(tables))
    return path


def outcome(stream: Stream) -> str:
    """How the call ends: "hit", "miss" and so on, or its status."""
    if stream.finish().code != "OK":
        return stream.code
    return str(report_pb2.CacheOutcome.Name(stream.result.report.run.cache)).rpartition("_")[2].lower()


def usage(cli: Cli) -> dict[str, dict[str, Any]]:
    """What `neutronc status` shows of each account."""
    return {row["account"]: row for row in json.loads(cli.run("status", "--format", "json").stdout)["usage"]}


class Tenant:
    """Calls with the tenant's token, and never retries."""

    def __init__(self, name: str, daemon: Daemon, channel: grpc.Channel) -> None:
        self.name = name
        self.cli = Cli(daemon.address, {"NEUTROND_TOKEN": token_of(name)})
        self._daemon = daemon
        self._channel = channel

    def ask(self, model: bytes, *, proof: bool = True, **job: Any) -> Stream:
        return Stream(
            self._channel, job_for(model, **job), model if proof else None, token=token_of(self.name)
        )

    def submit(self, model: bytes, **job: Any) -> Stream:
        return self.ask(model, **job).upload(model)

    def flood(self, models: Iterable[bytes]) -> list[Stream]:
        """Submits one after the other, so that their order in the queue is known."""
        streams: list[Stream] = []
        for model in models:
            streams.append(self.submit(model))
            wait_until(
                lambda: self.count("jobs_running") + self.count("jobs_queued") >= len(streams), "a place"
            )
        return streams

    def count(self, metric: str, **labels: str) -> float:
        return self._daemon.metrics().total(f"neutrond_tenant_{metric}", tenant=self.name, **labels)

    def wait_for(self, metric: str, count: float, **labels: str) -> None:
        wait_until(lambda: self.count(metric, **labels) == count, f"{count} of {self.name}'s {metric}")


class SteppedSdk(SdkDouble):
    """An SDK double whose runs each wait to be let go."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._folder = folder
        self.behave(wait_for=str(folder / "go_{pid}"))

    def sizes(self, count: int) -> list[int]:
        """Waits for this many runs to have begun, and gives the number of operators in each."""
        wait_until(lambda: len(self.runs) >= count, f"{count} converter runs")
        return [len(run["operators"]) for run in self.runs]

    def let_go(self, run: int) -> None:
        self.sizes(run + 1)
        (self._folder / f"go_{self.runs[run]['pid']}").touch()
