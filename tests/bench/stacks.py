"""Residual stacks too deep for the exporter, written as graph text."""

from pathlib import Path

import torch

from tests.numerics.layers import conv
from tests.numerics.quantized import call, q, sample
from tests.numerics.workbench import graph_of, write_pte


def write_stack(path: Path, nodes: int, with_cpu_nodes: bool) -> Path:
    """Five nodes a block. With CPU nodes, every second block has a sine in place of its last relu."""
    torch.manual_seed(0)
    x = sample(1, 8, 8, 8)
    grid = x.grid  # Fixed, or the sums would overflow.
    for block in range(nodes // 5):
        y = conv(q(call("relu", conv(x, 8, 3, 1, 1))), 8)
        y = call("sin", q(y)) if with_cpu_nodes and block % 2 else call("relu", y)
        x = q(call("add.Tensor", q(y), x), grid)
    return write_pte(graph_of(x).text(), path)
