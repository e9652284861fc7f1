"""A daemon with the SDK double, and the models that these tests give it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tests.harness import Daemon, Outcome
from tests.harness.runner import Program
from tests.numerics.graph import SIGNED_UNIT, Graph
from tests.numerics.layers import conv, view
from tests.numerics.quantized import call, call_all, move, q, sample
from tests.numerics.workbench import Workbench, graph_of, write_pte
from tests.sdk_double import SdkDouble, decode


@dataclass(frozen=True)
class Model:
    graph: Graph
    path: Path

    @staticmethod
    def of(graph: Graph, path: Path) -> "Model":
        return Model(graph, write_pte(graph.text(), path))


def chain(seed: int = 1) -> Graph:
    """One partition, in which the two pools and the tanh each occur once."""
    torch.manual_seed(seed)
    x = q(conv(sample(1, 3, 12, 8), 8, 3, padding=1))
    x = q(call_all("max_pool2d_with_indices", x, [2, 2], [2, 2])[0], x.grid)
    x = q(call("tanh", q(conv(x, 16))), SIGNED_UNIT)
    x = move("avg_pool2d", q(conv(x, 8)), [2, 2], [2, 2])
    return graph_of(q(conv(x, 5)))


def many_ports() -> Graph:
    """One partition with three inputs and three outputs. Two of each are alike, and the third is flat."""
    torch.manual_seed(2)
    first = q(conv(sample(1, 4, 6, 5), 4))
    second = q(call("sub.Tensor", first, sample(1, 4, 6, 5)))
    third = q(call("add.Tensor", q(view(second, [1, 120]), second.grid), sample(1, 120)))
    return graph_of([first, second, third])


class DoubleWorkbench(Workbench):
    """Judges the numbers of programs whose payloads come from the double."""

    def compile(self, model: Path, *flags: str) -> tuple[Program, dict[str, Any]]:
        report = self.folder / "report.json"
        self.cli.compile(model, self.output, "--no-cache", "--report", report, *flags)
        return Program(self.output.read_bytes(), decode), json.loads(report.read_text())


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@dataclass(frozen=True)
class Bench:
    sdk: SdkDouble
    daemon: Daemon
    folder: Path

    @property
    def output(self) -> Path:
        return self.folder / "out.pte"

    @property
    def workbench(self) -> Workbench:
        return DoubleWorkbench(self.daemon.cli, self.folder, in_runtime=False)

    def compile(self, model: Model, *flags: str | Path, status: int = 0) -> Outcome:
        return self.daemon.cli.compile(model.path, self.output, *flags, status=status)

    def error(self, model: Model, *flags: str | Path) -> str:
        """The message of a compile that must fail, write nothing and leave nothing behind."""
        message = self.compile(model, *flags, status=1).stderr
        assert not self.output.exists()
        assert self.daemon.alive
        assert self.leftovers() == []
        return message

    def leftovers(self) -> list[object]:
        return [*filter(is_running, self.sdk.process_ids), *(self.folder / "work").iterdir()]
