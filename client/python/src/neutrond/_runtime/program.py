"""`run` and `load`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from neutrond import _pte
from neutrond._errors import OptionError, RunError
from neutrond._files import MAX_PROGRAM_BYTES, PathLike, read_bounded
from neutrond._result import Result
from neutrond._runtime import delegate
from neutrond._tensors import DTYPES

Program = Result | bytes | PathLike


def run(program: Program, inputs: Any, *, method: str = "forward") -> list[Any]:
    """Runs a reference program once in ExecuTorch's runtime, and returns its flattened outputs.

    `inputs` is a tensor or an array, or a tuple of the model's arguments.
    """
    return load(program, method=method)(*(inputs if isinstance(inputs, tuple | list) else [inputs]))


def load(program: Program, *, method: str = "forward") -> "Method":
    """Loads a method for many runs. Its mutable buffers last from one run to the next."""
    return Method(program, method)


class Method:
    """Call it with the model's arguments. One thread at a time may."""

    def __init__(self, program: Program, name: str = "forward") -> None:
        data = bytes_of(program)
        self._outline = method_outline(data, name)
        if any(call.backend == _pte.NEUTRON_BACKEND for call in self._outline.delegate_calls):
            raise RunError(
                "This program holds NPU microcode, which runs only on a board or in NXP's simulator. "
                'Compile with toolchain="reference", or give `verify` the simulator as its `runner`.'
            )
        runtime = delegate.runtime()
        with delegate.calling(f"load {name}"):
            self._program = runtime.load_program(data)
            self._method = self._program.load_method(name)

    def __call__(self, *inputs: Any) -> list[Any]:
        return self._execute(inputs, None)

    def _execute(self, inputs: Sequence[Any], observer: delegate.Observer | None) -> list[Any]:
        arguments = conform(inputs, self._outline)
        with delegate.calling(f"run {self._outline.name}", observer):
            return list(self._method.execute(arguments))


def bytes_of(program: Program) -> bytes:
    if isinstance(program, Result):
        return program.pte
    if isinstance(program, bytes | bytearray | memoryview):
        return bytes(program)
    return read_bounded(program, MAX_PROGRAM_BYTES)


def method_outline(data: bytes, name: str) -> _pte.MethodOutline:
    methods = _pte.outline(data)
    if name not in methods:
        raise OptionError(f"The program has no method {name!r}. It has: {', '.join(map(repr, methods))}.")
    return methods[name]


def flatten(inputs: Any) -> list[Any]:
    leaves = pytree.tree_leaves(inputs)
    return [torch.from_numpy(leaf.copy()) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]


def conform(inputs: Any, method: _pte.MethodOutline) -> list[Any]:
    """Checks the inputs, and copies them in the dim order of the method, which may overwrite them."""
    leaves = flatten(inputs)
    if len(leaves) != len(method.inputs):
        raise OptionError(f"{method.name} takes {len(method.inputs)} inputs, but was given {len(leaves)}.")
    for position, (leaf, wanted) in enumerate(zip(leaves, method.inputs, strict=True)):
        if wanted is None:
            continue
        dtype = DTYPES[wanted.scalar_type]
        is_tensor = isinstance(leaf, torch.Tensor)
        if not is_tensor or leaf.dtype != dtype or leaf.shape != wanted.shape:
            given = f"{leaf.dtype} {list(leaf.shape)}" if is_tensor else f"a {type(leaf).__name__}"
            raise OptionError(f"Input {position} must be {dtype} {list(wanted.shape)}, but is {given}.")
        stored = torch.empty_permuted(wanted.shape, wanted.dim_order, dtype=dtype)
        leaves[position] = stored.copy_(leaf.detach())
    return leaves
