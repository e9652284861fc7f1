"""Between real values and the int8 that a program's inputs and outputs may hold."""

from collections.abc import Sequence
from typing import Any

import torch

from neutrond import _pte
from neutrond._interface import feedback_of
from neutrond._tensors import DTYPES
from neutrond.v1 import report_pb2
from neutrond.v1.graph_pb2 import Interface


class Int8Ports:
    """Those of a method. Without a report, only its state's parameters are known."""

    def __init__(self, method: _pte.MethodOutline, report: report_pb2.Report, interface: Interface) -> None:
        described = next((m for m in report.methods if m.name == method.name), report_pb2.MethodReport())
        self._inputs = _by_position(method.inputs, described.inputs)
        self._outputs = _by_position(method.outputs, described.outputs)
        for fed, feeding in feedback_of(interface).items():
            if interface.inputs[fed].HasField("quantization") and _is_int8(method.inputs[fed]):
                self._inputs[fed] = self._outputs[feeding] = interface.inputs[fed].quantization

    def stored_inputs(self, inputs: Sequence[Any]) -> list[Any]:
        return [
            to_int8(item, self._inputs[i]) if i in self._inputs and _is_real(item) else item
            for i, item in enumerate(inputs)
        ]

    def real_outputs(self, outputs: Sequence[Any], examples: Sequence[Any]) -> list[Any]:
        """`examples` are the model's outputs, some of which may be int8 themselves."""
        real = self._outputs.keys() & {i for i, example in enumerate(examples) if _is_real(example)}
        return [to_real(item, self._outputs[i]) if i in real else item for i, item in enumerate(outputs)]


def _by_position(
    ports: Sequence[_pte.Tensor | None], reports: Sequence[report_pb2.TensorReport]
) -> dict[int, report_pb2.Quantization]:
    tensors = zip((i for i, port in enumerate(ports) if port), reports, strict=False)
    return {i: own.quantization for i, own in tensors if _is_int8(ports[i]) and own.HasField("quantization")}


def _is_int8(port: _pte.Tensor | None) -> bool:
    return port is not None and DTYPES[port.scalar_type] == torch.int8


def _is_real(item: Any) -> bool:
    return isinstance(item, torch.Tensor) and item.is_floating_point()


def steps_of(real: torch.Tensor, parameters: report_pb2.Quantization) -> torch.Tensor:
    """Clipped, but not rounded."""
    zero_point = parameters.zero_point
    return (real * (1 / parameters.scale)).clamp(-128 - zero_point, 127 - zero_point) + zero_point


def to_int8(real: torch.Tensor, parameters: report_pb2.Quantization) -> torch.Tensor:
    steps = (real * (1 / parameters.scale)).round() + parameters.zero_point
    return steps.clamp(-128, 127).to(torch.int8)


def to_real(stored: torch.Tensor, parameters: report_pb2.Quantization) -> torch.Tensor:
    return (stored.float() - parameters.zero_point) * parameters.scale
