"""Makes programs with ExecuTorch's exporter, and runs them in its runtime."""

import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.runtime import Runtime

from tests.harness import GRAPH_TOOL


class Refused(Exception):
    """graph_tool's error message."""


class Function(torch.nn.Module):
    """A module whose forward is `body(self, *inputs)`, with the given buffers."""

    def __init__(self, body: Callable[..., Any], **buffers: torch.Tensor) -> None:
        super().__init__()
        self.body = body
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor)

    def forward(self, *inputs: Any) -> Any:
        return self.body(self, *inputs)


def export(
    module: torch.nn.Module, inputs: tuple[Any, ...], *, dynamic_shapes: Any = None, **config: Any
) -> bytes:
    program = torch.export.export(module.eval(), inputs, dynamic_shapes=dynamic_shapes)
    return lower(program, **config)


def lower(programs: Any, *, partitioner: Any = None, constant_methods: Any = None, **config: Any) -> bytes:
    edge = to_edge_transform_and_lower(programs, partitioner=partitioner, constant_methods=constant_methods)
    return bytes(edge.to_executorch(ExecutorchBackendConfig(**config)).buffer)


def _graph_tool(command: str, data: bytes) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in"), Path(folder, "out")
        source.write_bytes(data)
        last = "--brief" if command == "to-text" else str(target)
        done = subprocess.run([GRAPH_TOOL, command, source, last], capture_output=True, check=False)
        if done.returncode == 1:
            raise Refused(done.stderr.decode())
        done.check_returncode()
        return done.stdout if command == "to-text" else target.read_bytes()


def rewrite(program: bytes) -> bytes:
    return _graph_tool("rewrite", program)


def to_text(program: bytes) -> str:
    return _graph_tool("to-text", program).decode()


def to_pte(text: str) -> bytes:
    return _graph_tool("to-pte", text.encode())


def run(program: bytes, calls: Sequence[Sequence[Any]], method: str = "forward") -> list[Any]:
    """The outputs of each call, in one instance of the method."""
    loaded = Runtime.get().load_program(program)
    instance = loaded.load_method(method)
    return [instance.execute([_copy(value) for value in inputs]) for inputs in calls]


def _copy(value: Any) -> Any:
    return value.clone() if isinstance(value, torch.Tensor) else value


def assert_survives(program: bytes, *calls: Sequence[Any], method: str = "forward") -> bytes:
    """Checks that the program computes the same after one rewrite and after two. Returns the first."""
    expected = run(program, calls, method)
    once = rewrite(program)
    for rewritten in (once, rewrite(once)):
        torch.testing.assert_close(run(rewritten, calls, method), expected, rtol=0, atol=0, check_stride=True)
    return once
