"""PyTorch's layers, in the form that the exporter gives them. They take codes and give floats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from tests.numerics.graph import Node, Value, emit
from tests.numerics.quantized import (
    INT8,
    INT32,
    SMALLEST_SCALE,
    call,
    call_all,
    constant,
    dq,
    parameter,
    q,
    uniform,
)
from tests.numerics.slack import APPROXIMATE, ONE_KERNEL

Sizes = int | Sequence[int]


@dataclass(frozen=True)
class Weights:
    value: Value
    scales: Tensor

    def bias(self, x: Value, size: int) -> Value:
        assert x.grid
        scales = self.scales * x.grid.scale
        if scales.dim():
            scales = scales.repeat(size // len(scales))
        return parameter(uniform([size], -1, 1) * 40 * x.grid.scale, scales, INT32)


def weights(shape: list[int], axis: int | None = None, channels_last: bool = False) -> Weights:
    """Per channel along `axis`, if there is one. The channels differ in size, as trained ones do."""
    real = uniform(shape, -2, 2) / math.sqrt(math.prod(shape[1:]))
    if axis is None:
        peaks = real.abs().max()
    else:
        real *= uniform([size if a == axis else 1 for a, size in enumerate(shape)], 0.3, 1)
        peaks = real.abs().transpose(0, axis).flatten(1).amax(1)
    scales = (peaks / 127).clamp(min=SMALLEST_SCALE)
    return Weights(parameter(real, scales, INT8, axis or 0, channels_last), scales)


def conv(
    x: Value,
    channels: int,
    kernel: Sizes = 1,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    *,
    groups: int = 1,
    bias: bool = True,
    per_channel: bool = True,
    transposed: bool = False,
    output_padding: Sizes = 0,
    shared: Weights | None = None,
) -> Value:
    def sizes(given: Sizes) -> list[int]:
        return [given] * (x.rank - 2) if isinstance(given, int) else list(given)

    outer = [x.shape[1], channels // groups] if transposed else [channels, x.shape[1] // groups]
    filters = shared or weights(
        outer + sizes(kernel), int(transposed) if per_channel else None, x.channels_last
    )
    window = sizes(stride), sizes(padding), sizes(dilation)
    offsets = filters.bias(x, channels) if bias else None
    return call("convolution", x, filters.value, offsets, *window, transposed, sizes(output_padding), groups)


def linear(x: Value, features: int, *, bias: bool = True, shared: Weights | None = None) -> Value:
    matrix = shared or weights([features, x.shape[-1]])
    rows = dq(x) if x.rank == 2 else view(x, [math.prod(x.shape[:-1]), x.shape[-1]])
    columns = call("permute_copy", matrix.value, [1, 0])
    product = call("addmm", matrix.bias(x, features), rows, columns) if bias else call("mm", rows, columns)
    return product if x.rank == 2 else view(product, [*x.shape[:-1], features])


def clone(x: Value, channels_last: bool = False) -> Value:
    order = [0, 2, 3, 1] if channels_last else list(range(x.rank))
    node = Node("dim_order_ops::_clone_dim_order", "out", lambda data, *_: data, [dq(x), False, order])
    return emit(node, channels_last)[0]


def view(x: Value, shape: list[int]) -> Value:
    return call("view_copy", clone(x) if x.channels_last else x, shape)


def flatten(x: Value) -> Value:
    return view(x, [x.shape[0], math.prod(x.shape[1:])])


def scalar(number: float) -> Value:
    """A Python number beside a tensor. The exporter stores an int as it is, and casts it."""
    if isinstance(number, float):
        return constant(number)
    cast = Node(
        "dim_order_ops::_to_dim_order_copy", "out", lambda n, *_: n.float(), [constant(number), False, []]
    )
    return emit(cast)[0]


def _relu6_of_plus_3(x: Value) -> Value:
    return call("clamp", call("clamp", call("add.Tensor", x, scalar(3)), 0), None, 6)


def hardsigmoid(x: Value) -> Value:
    return call("div.Tensor", _relu6_of_plus_3(dq(x)), scalar(6))


def hardswish(x: Value) -> Value:
    """Gives codes."""
    x = dq(x)
    return q(call("div.Tensor", call("mul.Tensor", x, _relu6_of_plus_3(x)), scalar(6)), slack=APPROXIMATE)


def silu(x: Value) -> Value:
    x = dq(x)
    return call("mul.Tensor", x, call("sigmoid", x))


def softplus(x: Value) -> Value:
    x = dq(x)
    curved = call("log1p", call("exp", x))
    return call("where.self", call("gt.Scalar", x, 20), x, curved)


def mish(x: Value) -> Value:
    x = dq(x)
    return call("mul.Tensor", x, call("tanh", softplus(x)))


def prelu(x: Value, per_channel: bool = True) -> Value:
    """Gives codes."""
    count = x.shape[1] if per_channel and x.rank > 1 else 1
    real = uniform([count], -0.3, 0.8)
    slopes = parameter(real, (real.abs().max() / 127).clamp(min=SMALLEST_SCALE), INT8)
    slopes = view(slopes, [count if axis == 1 else 1 for axis in range(x.rank)])
    x = dq(x)
    return q(call("where.self", call("gt.Scalar", x, 0), x, call("mul.Tensor", slopes, x)), slack=ONE_KERNEL)


def reflect_pad(x: Value, pads: list[int]) -> Value:
    """`pads` are pairs from the last axis backwards."""
    x = dq(x)
    for pair in reversed(range(len(pads) // 2)):
        axis = x.rank - 1 - pair
        last = x.shape[axis] - 1
        bounds = [-pads[2 * pair], last + 1 + pads[2 * pair + 1], 1]
        [indices] = emit(Node("aten::arange", "start_out", torch.arange, bounds))
        for _ in range(2):
            indices = call("sub.Tensor", constant(last), call("abs", indices))
        x = call("index.Tensor", x, [indices if a == axis else None for a in range(x.rank)])
    return x


def batch_norm(x: Value) -> Value:
    """One that follows no convolution, so the quantizer leaves it in float."""
    ranges = (-1.5, 1.5), (-1, 1), (-1, 1), (0.3, 2)  # Weight, bias, mean and variance.
    vectors = [constant(uniform([x.shape[1]], low, high)) for low, high in ranges]
    return call_all("_native_batch_norm_legit_no_training", x, *vectors, 0.1, 1e-5)[0]


def pixel_shuffle(x: Value, factor: int) -> Value:
    batch, channels, height, width = x.shape
    channels //= factor**2
    blocks = view(x, [batch, channels, factor, factor, height, width])
    woven = clone(call("permute_copy", blocks, [0, 1, 4, 2, 5, 3]))
    return clone(view(woven, [batch, channels, height * factor, width * factor]), x.channels_last)
