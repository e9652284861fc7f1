"""Repeats a run in ExecuTorch's own runtime.

The harness plays CPU kernels with PyTorch, which takes types and dim orders that ExecuTorch's kernels refuse.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import neutrond
from tests.harness.pte import BadProgram, require


def check(program: Path, method: str, inputs: list[NDArray[Any]], wanted: list[NDArray[Any]] | None) -> None:
    """With no `wanted`, the program need only run."""
    try:
        outputs = neutrond.run(program, [np.asarray(x) for x in inputs], method=method)
    except neutrond.RunError as error:
        raise BadProgram(str(error)) from None
    if wanted is None:
        return
    for i, (got, expected) in enumerate(zip(outputs, wanted, strict=True)):
        size = float(np.abs(expected.astype(np.float32)).max())
        is_close = np.allclose(got.numpy(), expected, rtol=0, atol=1e-4 * size + 1e-6)
        require(is_close, f"output {i} differs in ExecuTorch's runtime")
