"""Quantize and dequantize nodes, placed as ExecuTorch's Neutron quantizer places them.

    x = sample(2, 5, 9, 7)
    y = q(call("avg_pool2d", x, [3, 2]), x.grid)

Values travel between layers as int8 codes, and each user gets a dequantize node of its own.
Random numbers come from PyTorch's global generator.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tests.harness import kernels
from tests.numerics import slack as slack_rules
from tests.numerics.graph import Grid, Node, Value, aten_node, emit, in_format, substitute

SMALLEST_SCALE = 2.0**-12
INT8, INT32, FLOAT32 = 1, 3, 6  # ExecuTorch's ScalarType.


def uniform(shape: list[int], low: float, high: float) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def grid_for(low: float, high: float) -> Grid:
    low, high = min(low, 0), max(high, 0)
    scale = float(np.float32(max((high - low) / 255, SMALLEST_SCALE)))
    return Grid(scale, max(-128, min(127, -128 - round(low / scale))))


def observe(value: Value) -> Grid:
    """One end of the range clips a little and the other is roomy, so the zero point is far from 0."""
    tight, roomy = float(uniform([], 0.85, 1.05)), float(uniform([], 1.3, 2.2))
    low, high = (float(end) for end in value.data.nan_to_num(0, 0, 0).aminmax())
    return grid_for(low * tight, high * roomy) if high > -low else grid_for(low * roomy, high * tight)


def symmetric(value: Value) -> Grid:
    """What the operands of bmm get."""
    return Grid(grid_for(0, float(value.data.abs().max()) * 255 / 127).scale, 0, lowest=-127)


def _quantize(x: Tensor, scale: float, zero_point: int, low: int, high: int, _type: int) -> Tensor:
    return kernels.quantize(x, scale, zero_point, low, high).to(torch.int8)


def _dequantize(codes: Tensor, scale: Any, zero_point: Any, *_: Any) -> Tensor:
    return kernels.dequantize(codes, scale, zero_point)


def _dequantize_channels(codes: Tensor, scales: Tensor, zero_points: Tensor, axis: int, *_: Any) -> Tensor:
    return kernels.dequantize(codes, *(kernels.along(v, axis, codes.dim()) for v in (scales, zero_points)))


def quantized_node(name: str, *arguments: Any) -> Node:
    functions: dict[str, Any] = {
        "quantize_per_tensor": _quantize,
        "dequantize_per_tensor": _dequantize,
        "dequantize_per_channel": _dequantize_channels,
    }
    return Node(f"quantized_decomposed::{name}", "out", functions[name], list(arguments))


def q(value: Value, grid: Grid | None = None, slack: float | None = None) -> Value:
    """Quantizes, with an observed grid unless one is given. Codes are requantized."""
    value = dq(value)
    grid = grid or observe(value)
    limits = grid.scale, grid.zero_point, grid.lowest, 127, INT8
    [codes] = emit(quantized_node("quantize_per_tensor", value, *limits), value.channels_last)
    codes.grid = grid
    codes.slack = slack or slack_rules.allowed(value, grid)
    return codes


def dq(value: Value) -> Value:
    """Dequantizes codes, and leaves other values as they are."""
    if not (grid := value.grid):
        return value
    limits = grid.scale, grid.zero_point, grid.lowest, 127, INT8, None
    return emit(quantized_node("dequantize_per_tensor", value, *limits), value.channels_last)[0]


def call_all(name: str, *arguments: Any, **named: Any) -> list[Value]:
    """An ATen operator's outputs, in float."""
    return emit(aten_node(name, *substitute(arguments, dq), **named))


def call(name: str, *arguments: Any, **named: Any) -> Value:
    return call_all(name, *arguments, **named)[0]


def move(name: str, x: Value, *arguments: Any, **named: Any) -> Value:
    """An operator whose output shares the grid of its input."""
    return q(call(name, x, *arguments, **named), x.grid)


def float_input(*shape: int, low: float = -1, high: float = 3, channels_last: bool = False) -> Value:
    return Value(in_format(uniform(list(shape), low, high), channels_last), channels_last, is_input=True)


def sample(
    *shape: int, low: float = -1, high: float = 3, channels_last: bool = False, grid: Grid | None = None
) -> Value:
    """A quantized input."""
    return q(
        float_input(*shape, low=low, high=high, channels_last=channels_last), grid or grid_for(low, high)
    )


def constant(data: Tensor | float) -> Value:
    """A constant that the quantizer has left alone."""
    return Value(torch.as_tensor(data))


def quantized_constant(data: Tensor, grid: Grid | None = None) -> Value:
    grid = grid or grid_for(float(data.min()), float(data.max()))
    return Value(_quantize(data, grid.scale, grid.zero_point, grid.lowest, 127, INT8), grid=grid)


def parameter(
    real: Tensor, scales: Tensor, code_type: int, axis: int = 0, channels_last: bool = False
) -> Value:
    """Weights or a bias behind their dequantize node, which is per channel if `scales` is a vector."""
    dtype, largest = (torch.int8, 127) if code_type == INT8 else (torch.int32, 2**31 - 1)
    steps = kernels.along(scales, axis, real.dim()) if scales.dim() else scales
    data = (real.double() / steps).round().clamp(-largest, largest).to(dtype)
    codes = Value(in_format(data, channels_last), channels_last)
    limits = -largest, largest, code_type, None
    if scales.dim():
        vectors = Value(scales), Value(torch.zeros(len(scales), dtype=torch.int64))
        node = quantized_node("dequantize_per_channel", codes, *vectors, axis, *limits)
    else:
        node = quantized_node("dequantize_per_tensor", codes, float(scales), 0, *limits)
    return emit(node, channels_last)[0]
