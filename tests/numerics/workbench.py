"""Compiles a graph with the real programs, runs the result and has the oracle judge it."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tests.harness import GRAPH_TOOL, Cli
from tests.harness.pte import Tensor, require
from tests.harness.runner import Codes, Method, Program
from tests.numerics import oracle, runtime
from tests.numerics.graph import Graph, Value
from tests.numerics.quantized import dq

Outputs = Value | list[Value]


def graph_of(outputs: Outputs) -> Graph:
    return Graph(map(dq, outputs if isinstance(outputs, list) else [outputs]))


def write_pte(text: str, path: Path) -> Path:
    source = path.with_suffix(".txt")
    source.write_text(text)
    done = subprocess.run([GRAPH_TOOL, "to-pte", source, path], capture_output=True, text=True, check=False)
    if done.returncode:
        raise ValueError(f"graph_tool refuses the graph: {done.stderr}")
    return path


@dataclass(frozen=True)
class Compiled:
    method: Method
    report: dict[str, Any]

    @property
    def cpu_work(self) -> list[str]:
        """The CPU's kernel calls in order, as "add", without quantize and dequantize."""
        names = [call.op.partition("::")[2] for call in self.method.kernels]
        return [name for name in names if "quantize_per" not in name]

    @property
    def rewrites(self) -> set[str]:
        return {rewrite for node in self.report["nodes"] for rewrite in node.get("rewrites", [])}

    @property
    def reasons(self) -> list[str]:
        """Why nodes are on the CPU, as "aten::add: RULE (VALUE SEEN)"."""
        broken = [(node, reason) for node in self.report["nodes"] for reason in node.get("reasons", [])]
        return [f"{node['op']}: {reason['rule']} ({reason.get('seen', '')})" for node, reason in broken]

    def assert_one_partition(self) -> None:
        """The CPU only quantizes the inputs and dequantizes the outputs."""
        method = self.method
        assert (self.cpu_work, len(method.partitions)) == ([], 1), self.reasons
        assert len(method.kernels) <= len(method.inputs) + len(method.outputs), method.cpu_operators


@dataclass(frozen=True)
class Workbench:
    cli: Cli
    folder: Path
    in_runtime: bool = True  # Whether ExecuTorch's own runtime can run the result too.

    @property
    def output(self) -> Path:
        return self.folder / "compiled.pte"

    def compile(self, model: Path, *flags: str) -> tuple[Program, dict[str, Any]]:
        report = self.folder / "report.json"
        self.cli.compile(model, self.output, "--no-cache", "--report", report, *flags)
        return Program(self.output.read_bytes()), json.loads(report.read_text())

    def check(self, outputs: Outputs | Graph, *flags: str) -> Compiled:
        """Raises unless the compiled program is valid and computes the graph's numbers."""
        graph = outputs if isinstance(outputs, Graph) else graph_of(outputs)
        return self.check_program(write_pte(graph.text(), self.folder / "graph.pte"), graph, *flags)

    def check_program(self, model: Path, graph: Graph, *flags: str, name: str = "forward") -> Compiled:
        """`graph` is the method `name` of `model`."""
        program, report = self.compile(model, *flags)
        method = program.methods[name]
        [described] = [entry for entry in report["methods"] if entry["name"] == name]
        _check_ports(graph.inputs, method.inputs, "inputs", flags)
        _check_ports(graph.outputs, method.outputs, "outputs", flags)
        for node in report.get("nodes", []):
            on_cpu = node["placement"] == "PLACEMENT_CPU"
            require(
                on_cpu == bool(node.get("reasons")), f"{node['op']} needs reasons only if it is on the CPU"
            )

        inputs = [value.data.numpy() for value in graph.inputs]
        trace: list[Codes] = []
        for i, port in enumerate(method.inputs):
            if port.dtype == "int8":
                scale, zero_point = _grid(described["inputs"][i])
                inputs[i] = (np.round(inputs[i] / scale) + zero_point).clip(-128, 127).astype(np.int8)
                trace.append(Codes(inputs[i], scale, zero_point))
        raw = method.run(inputs, trace)
        results = list(raw)
        for i, port in enumerate(method.outputs):
            if port.dtype == "int8":
                scale, zero_point = _grid(described["outputs"][i])
                results[i] = (results[i].astype(np.float32) - zero_point) * scale
        oracle.judge(graph, results, trace)
        if self.in_runtime:
            runtime.check(self.output, name, inputs, None if method.met_a_tie else raw)
        return Compiled(method, report)


def _grid(port: dict[str, Any]) -> tuple[float, int]:
    require("quantization" in port, "the report gives no scale for an int8 port")
    return port["quantization"]["scale"], port["quantization"].get("zeroPoint", 0)


def _check_ports(values: list[Value], ports: list[Tensor], side: str, flags: tuple[str, ...]) -> None:
    require(len(values) == len(ports), f"the number of {side} changed")
    for value, port in zip(values, ports, strict=True):
        dtypes = {value.data.numpy().dtype.name} | ({"int8"} if f"--int8-{side}" in flags else set())
        channels_last = value.channels_last or (value.rank == 4 and f"--channels-last-{side}" in flags)
        order = (0, 2, 3, 1) if channels_last else tuple(range(value.rank))
        kept = port.dtype in dtypes and list(port.shape) == value.shape and port.dim_order == order
        require(kept, f"one of the {side} became {port.dtype} {port.shape} in the order {port.dim_order}")
