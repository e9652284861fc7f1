"""Repeats a run in ExecuTorch's own runtime.

The harness plays CPU kernels with PyTorch, which takes types and dim orders that ExecuTorch's kernels refuse.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import neutrond
from tests.harness.pte import require


@dataclass(frozen=True)
class Run:
    program: Path
    method: str
    inputs: list[NDArray[Any]]
    outputs: list[NDArray[Any]]


def _difference(run: Run) -> str | None:
    try:
        outputs = neutrond.run(run.program, [np.asarray(x) for x in run.inputs], method=run.method)
    except neutrond.RunError as error:
        return str(error)
    for i, (got, expected) in enumerate(zip(outputs, run.outputs, strict=True)):
        size = float(np.abs(expected.astype(np.float32)).max())
        if not np.allclose(got.numpy(), expected, rtol=0, atol=1e-4 * size + 1e-6):
            return f"output {i} differs in ExecuTorch's runtime"
    return None


def check(compiled: Run, source: Run) -> None:
    """Excuses a program whose source fails there too: many kernels refuse channels-last tensors, and a few
    round or resize in their own way."""
    if difference := _difference(compiled):
        require(_difference(source), difference)
