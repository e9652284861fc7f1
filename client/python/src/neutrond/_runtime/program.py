"""`run` and `load`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from neutrond import _pte
from neutrond._errors import OptionError, RunError
from neutrond._files import MAX_PROGRAM_BYTES, PathLike, read_bounded
from neutrond._result import Result
from neutrond._runtime import delegate, names
from neutrond._runtime.int8 import to_int8
from neutrond._serial.board import Board, BoardMethod
from neutrond._serial.timing import Timing
from neutrond._tensors import DTYPES
from neutrond.v1.graph_pb2 import Interface

Program = Result | bytes | PathLike


class Outputs(list[Any]):
    """A run's flattened outputs. Those that the model names are found by name too."""

    timing: Timing | None = None  # Set by a board.

    def __init__(self, values: Iterable[Any], interface: Interface) -> None:
        super().__init__(values)
        self._positions = {port.name: i for i, port in enumerate(interface.outputs) if port.name}

    def keys(self) -> list[str]:
        return list(self._positions)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and key not in self._positions:
            raise KeyError(f"There is no output {key!r}. Those with names are {self.keys()}.")
        return super().__getitem__(self._positions[key] if isinstance(key, str) else key)


def run(program: Program, inputs: Any, *, method: str = "forward", runner: Board | None = None) -> Outputs:
    """Runs a reference program once in ExecuTorch's runtime, or a neutron program on the board `runner`.

    `inputs` is a tensor or an array, a tuple of the model's arguments, or a dict of them by name.
    """
    if runner is not None:
        # An upload is too slow to find a wrong input only after it.
        outline = method_outline(bytes_of(program), method)
        interface = names.interface_in(program, outline)
        conform(names.in_order(*names.as_call(inputs, interface), interface), outline, interface)
    loaded = load(program, method=method, runner=runner)
    return loaded._execute(names.in_order(*names.as_call(inputs, loaded._interface), loaded._interface), None)


def load(program: Program, *, method: str = "forward", runner: Board | None = None) -> "Method":
    """Loads a method for many runs. Its mutable buffers last from one run to the next."""
    return Method(program, method, runner)


class Method:
    """Call it with the model's arguments. One thread at a time may."""

    def __init__(self, program: Program, name: str = "forward", runner: Board | None = None) -> None:
        data = bytes_of(program)
        self._outline = method_outline(data, name)
        self._interface = names.interface_in(program, self._outline)
        self._on_board: BoardMethod | None = None
        if runner is not None:
            if not isinstance(runner, Board):
                raise OptionError(f"`runner` is {runner!r}. Give a neutrond.Board(port).")
            report = program.report.message if isinstance(program, Result) else None
            self._on_board = BoardMethod(runner, data, name, report)
            return
        if any(call.backend == _pte.NEUTRON_BACKEND for call in self._outline.delegate_calls):
            raise RunError(
                "This program holds NPU microcode, which runs only on a board or in NXP's simulator. "
                'Compile with toolchain="reference", or give a neutrond.Board as the `runner`, or give '
                "`verify` the simulator."
            )
        runtime = delegate.runtime()
        with delegate.calling(f"load {name}"):
            self._program = runtime.load_program(data)
            self._method = self._program.load_method(name)

    @property
    def timing(self) -> Timing | None:
        """Of all its runs on a board."""
        return self._on_board.timing if self._on_board else None

    def __call__(self, /, *inputs: Any, **keywords: Any) -> Outputs:
        return self._execute(names.in_order(inputs, keywords, self._interface), None)

    def _execute(self, inputs: Sequence[Any], observer: delegate.Observer | None) -> Outputs:
        arguments = conform(inputs, self._outline, self._interface)
        if self._on_board:
            outputs = Outputs(self._on_board.execute(arguments), self._interface)
            outputs.timing = self._on_board.last_timing
            return outputs
        with delegate.calling(f"run {self._outline.name}", observer):
            return Outputs(self._method.execute(arguments), self._interface)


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


def conform(inputs: Any, method: _pte.MethodOutline, interface: Interface) -> list[Any]:
    """Checks the inputs, and copies them in the dim order of the method, which may overwrite them."""
    leaves = flatten(inputs)
    if len(leaves) != len(method.inputs):
        raise OptionError(f"{method.name} takes {len(method.inputs)} inputs, but was given {len(leaves)}.")
    for position, (leaf, wanted) in enumerate(zip(leaves, method.inputs, strict=True)):
        if wanted is None:
            continue
        dtype = DTYPES[wanted.scalar_type]
        is_tensor = isinstance(leaf, torch.Tensor)
        port = interface.inputs[position] if interface.inputs else Interface.Port()
        # A loop starts from the model's own state, which is float.
        if is_tensor and leaf.is_floating_point() and dtype == torch.int8 and port.HasField("quantization"):
            leaf = to_int8(leaf, port.quantization)
        if not is_tensor or leaf.dtype != dtype or leaf.shape != wanted.shape:
            given = f"{leaf.dtype} {list(leaf.shape)}" if is_tensor else f"a {type(leaf).__name__}"
            raise OptionError(f"Input {position} must be {dtype} {list(wanted.shape)}, but is {given}.")
        stored = torch.empty_permuted(wanted.shape, wanted.dim_order, dtype=dtype)
        leaves[position] = stored.copy_(leaf.detach())
    return leaves
