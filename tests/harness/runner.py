"""Runs a .pte from its bytes: CPU kernels in PyTorch, partitions in LiteRT.

    outputs = Program(path.read_bytes()).run([image])

Tensors live where the program's memory plan puts them. Loading checks the plan, the payload headers and
the NPU's limits. PyTorch is imported only when a CPU kernel runs.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tests.harness import memory_plan, npu, payload, pte, tflite
from tests.harness.payload import Decoder, Network, decode_reference
from tests.harness.pte import BadProgram, DelegateCall, KernelCall, Tensor, require, tensors_in

__all__ = ["BadProgram", "Codes", "Decoder", "Method", "Network", "Partition", "Program", "decode_reference"]

Array = NDArray[Any]

_SUMS = re.compile("mean|sum|avg_pool|bilinear")


@dataclass(frozen=True)
class Codes:
    """An int8 tensor that a run computed."""

    data: Array
    scale: float
    zero_point: int


class Partition:
    def __init__(self, call: DelegateCall, decode: Decoder) -> None:
        self.call = call
        self.keeps_results = True  # For results(). It may be cleared before the first run.
        self.payload = payload.split(call)
        self.network = decode(call.backend, self.payload.body)
        self.model = tflite.parse(self.network.litert)
        npu.check(self.model)
        counted = len(self.payload.inputs), len(self.payload.outputs)
        require(counted == (len(self.model.inputs), len(self.model.outputs)), "the header miscounts ports")

    @cached_property
    def _interpreter(self) -> Any:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        # XNNPACK would replace the integer kernels with its own, which round differently.
        resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        interpreter = Interpreter(
            model_content=self.network.litert,
            experimental_op_resolver_type=resolver,
            experimental_preserve_all_tensors=self.keeps_results,
        )
        interpreter.allocate_tensors()
        return interpreter

    def run(self, arrays: dict[Tensor, Array]) -> None:
        interpreter = self._interpreter
        inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
        for i, operand in enumerate(self.payload.inputs):
            port = inputs[self.network.input_ports[i] if self.network.input_ports else i]
            data = arrays[operand.tensor].transpose(operand.axes())
            interpreter.set_tensor(port["index"], data.flatten().reshape(port["shape"]))
        interpreter.invoke()
        for i, operand in enumerate(self.payload.outputs):
            port = outputs[self.network.output_ports[i] if self.network.output_ports else i]
            target = arrays[operand.tensor].transpose(operand.axes())
            target[...] = np.reshape(interpreter.get_tensor(port["index"]), target.shape)

    def results(self) -> list[Codes]:
        """What each operator gave in the last run."""
        outputs = [op.output for op in self.model.operators]
        return [Codes(self._interpreter.get_tensor(t.index), t.scales[0], t.zero_points[0]) for t in outputs]


class Method:
    """A loaded method. Its state lasts from one run to the next, and starts at zero unless stored."""

    def __init__(self, plan: pte.Method, decode: Decoder) -> None:
        self.plan = plan
        self.inputs, self.outputs = tensors_in(plan.inputs), tensors_in(plan.outputs)
        self.state = memory_plan.check(plan)
        self._steps = [Partition(c, decode) if isinstance(c, DelegateCall) else c for c in plan.calls]
        self.partitions = [step for step in self._steps if isinstance(step, Partition)]
        self.kernels = [step for step in self._steps if isinstance(step, KernelCall)]
        # Whether a run has quantized a float sum halfway between two codes, which other kernels may round
        # the other way.
        self.met_a_tie = False
        # As a float this filling is NaN, which shows up in the results if anything reads it.
        self._arenas = [np.full(size, 0xFF, np.uint8) for size in plan.arena_sizes]
        self._arrays = {tensor: self._allocate(tensor) for tensor in plan.tensors}
        for tensor in self.state:
            self._arrays[tensor][...] = 0
        for tensor in plan.tensors:
            if tensor.data:
                self._arrays[tensor][...] = _typed(np.frombuffer(tensor.data, np.uint8), tensor)
        views = [call.arguments[2] for call in self.kernels if call.op == memory_plan.VIEW]
        used = {tensor for call in plan.calls for tensor in tensors_in(call.arguments)}
        for tensor in used - {*self.inputs, *self.outputs, *views}:
            require(tensor.arena or tensor.data or not tensor.nbytes, f"tensor {tensor.index} has no memory")

    @property
    def cpu_operators(self) -> Counter[str]:
        """Kernel calls by name, such as "aten::add"."""
        return Counter(call.op for call in self.kernels)

    @property
    def npu_operators(self) -> Counter[str]:
        """LiteRT operators by name, such as "CONV_2D"."""
        return Counter(op.name for partition in self.partitions for op in partition.model.operators)

    @property
    def runtime_transposes(self) -> int:
        """How many ports NXP's runtime transposes on the CPU."""
        ports = [port for p in self.partitions for port in p.payload.inputs + p.payload.outputs]
        return sum(port.transposed_by_runtime for port in ports)

    def _allocate(self, tensor: Tensor) -> Array:
        if tensor.arena is None:
            return _typed(np.zeros(tensor.nbytes, np.uint8), tensor)
        return _typed(self._arenas[tensor.arena][tensor.offset : tensor.offset + tensor.nbytes], tensor)

    def _run_kernel(self, call: KernelCall) -> None:
        if call.op == memory_plan.VIEW:
            base, _, view = call.arguments[:3]
            stored = self._arrays[base].transpose(base.dim_order)
            self._arrays[view] = _typed(stored.reshape(-1).view(np.uint8), view)
            return
        import torch

        from tests.harness import kernels

        def bind(value: Any) -> Any:
            if isinstance(value, list):
                return [bind(item) for item in value]
            return torch.from_numpy(self._arrays[value]) if isinstance(value, Tensor) else value

        kernels.run(call.op, call.overload, bind(call.arguments[:-1]))

    def _results(self, step: Partition | KernelCall) -> list[Codes]:
        if isinstance(step, Partition):
            return step.results()
        if step.op == "quantized_decomposed::quantize_per_tensor":
            return [Codes(self._arrays[step.arguments[-1]].copy(), *step.arguments[1:3])]
        return []

    def _is_tied(self, step: Partition | KernelCall) -> bool:
        if isinstance(step, Partition) or step.op != "quantized_decomposed::quantize_per_tensor":
            return False
        source, scale = step.arguments[:2]
        is_sum = any(_SUMS.search(call.op) and source is call.arguments[-1] for call in self.kernels)
        return is_sum and bool((np.abs(self._arrays[source] / scale % 1 - 0.5) < 1e-4).any())

    def run(self, inputs: Sequence[ArrayLike], trace: list[Codes] | None = None) -> list[Array]:
        """Takes the tensor inputs and gives the tensor outputs, in their logical shapes.

        `trace` receives the result of every quantize kernel and every LiteRT operator.
        """
        for tensor, value in zip(self.inputs, inputs, strict=True):
            given = np.asarray(value)
            if given.shape != tensor.shape:
                raise ValueError(f"an input has the shape {given.shape}, not {tensor.shape}")
            np.copyto(self._arrays[tensor], given, casting="same_kind")
        for step in self._steps:
            self.met_a_tie |= self._is_tied(step)
            if isinstance(step, Partition):
                step.run(self._arrays)
            else:
                self._run_kernel(step)
            if trace is not None:
                trace += self._results(step)
        return [self._arrays[tensor].copy() for tensor in self.outputs]


class Program:
    """`decode` finds the LiteRT model in a payload; the default reads the reference toolchain's."""

    def __init__(self, data: bytes, decode: Decoder = decode_reference) -> None:
        self.methods = {name: Method(plan, decode) for name, plan in pte.parse(data).items()}

    @property
    def forward(self) -> Method:
        return self.methods["forward"]

    def run(self, inputs: Sequence[ArrayLike], method: str = "forward") -> list[Array]:
        return self.methods[method].run(inputs)


def _typed(raw: Array, tensor: Tensor) -> Array:
    stored = raw.view(tensor.dtype).reshape([tensor.shape[axis] for axis in tensor.dim_order])
    return stored.transpose([tensor.dim_order.index(axis) for axis in range(len(tensor.shape))])
