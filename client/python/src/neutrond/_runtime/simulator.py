"""Runs a program with nxp_executor_runner, NXP's simulator in ExecuTorch's examples/nxp."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch

from neutrond import _pte
from neutrond._errors import OptionError, RunError
from neutrond._files import PathLike
from neutrond._tensors import DTYPES, from_bytes, to_bytes

Runner = PathLike | Sequence[PathLike]


def simulate(
    runner: Runner, program: bytes, samples: Sequence[Sequence[torch.Tensor]]
) -> list[list[torch.Tensor]]:
    """Runs the program's first method on each sample in turn."""
    method = next(iter(_pte.outline(program).values()))
    inputs, outputs = _tensors(method.inputs), _tensors(method.outputs)
    results = []
    with tempfile.TemporaryDirectory(prefix="neutrond-") as scratch:
        folder = Path(scratch)
        (folder / "model.pte").write_bytes(program)
        for number, sample in enumerate(samples):
            (folder / str(number)).mkdir()
            for position, (tensor, port) in enumerate(zip(sample, inputs, strict=True)):
                (folder / f"{number}/{position:04}.bin").write_bytes(to_bytes(tensor, port.dim_order))
        _run(runner, folder, ",".join(str(folder / str(number)) for number in range(len(samples))))
        for number in range(len(samples)):
            files = (folder / f"results/{number}/{position:04}.bin" for position in range(len(outputs)))
            results.append([_read(file, port) for file, port in zip(files, outputs, strict=True)])
    return results


def _tensors(ports: Sequence[_pte.Tensor | None]) -> list[_pte.Tensor]:
    if None in ports:
        raise OptionError(
            "nxp_executor_runner takes and returns only tensors, and this method has other values."
        )
    return [port for port in ports if port]


def _run(runner: Runner, folder: Path, inputs: str) -> None:
    words = [os.fspath(word) for word in ([runner] if isinstance(runner, str | os.PathLike) else runner)]
    command = [
        *words,
        "--model",
        str(folder / "model.pte"),
        "--inputs",
        inputs,
        "--output",
        str(folder / "results"),
    ]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
        )
    except OSError as error:
        raise RunError(
            f"Cannot run {command[0]}: {error.strerror}. Give the path of nxp_executor_runner."
        ) from None
    if done.returncode != 0:
        ending = done.stdout[-2000:].decode(errors="replace")
        raise RunError(f"{command[0]} ended with status {done.returncode}:\n{ending}")


def _read(file: Path, port: _pte.Tensor) -> torch.Tensor:
    dtype = DTYPES[port.scalar_type]
    data = file.read_bytes() if file.exists() else None
    if data is None or len(data) != port.elements * dtype.itemsize:
        raise RunError(f"The runner wrote no {file.name} of the right size for sample {file.parent.name}.")
    return from_bytes(data, dtype, port.shape, port.dim_order)
