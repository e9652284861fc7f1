"""Small models whose nodes have source lines."""

from pathlib import Path

import torch
from torch import Tensor, nn

import neutrond


class Wave(nn.Module):
    """Two partitions, with one sine on the CPU between them."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(16, 16)
        self.second = nn.Linear(16, 16)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        x = torch.sin(x)
        return torch.relu(self.second(x))


def save_wave(path: Path, trace: str | None = None) -> Path:
    """`trace` replaces the sine's stack trace."""
    torch.manual_seed(0)
    samples = [(torch.randn(1, 16),) for _ in range(4)]
    program = neutrond.quantize(Wave().eval(), samples[0], samples)
    if trace is not None:
        (sine,) = program.graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default)
        sine.meta["stack_trace"] = trace
    neutrond.save(program, path)
    return path


def frame(file: str | Path, line: int, text: str) -> str:
    return f'  File "{file}", line {line}, in forward\n    {text}\n'
