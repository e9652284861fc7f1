"""Every operator that the NPU takes runs there, in one partition, with PyTorch's numbers."""

import math

import pytest

from tests.numerics.graph import SIGNED_UNIT, UNIT, Grid
from tests.numerics.layers import clone, conv, flatten, hardswish, linear, prelu, reflect_pad, view, weights
from tests.numerics.quantized import (
    call,
    move,
    q,
    quantized_constant,
    sample,
    symmetric,
    uniform,
)

BALANCED = Grid(1 / 64, 0, lowest=-127)


def image(channels=5):
    return sample(2, channels, 9, 7)


def features(channels=6):
    """A tensor that the NPU holds channels-last."""
    return q(conv(image(), channels))


def positive():
    return sample(3, 50, low=0.2, high=6)


def same_grid(name, x, y):
    return q(call(name, x, sample(*y, grid=x.grid)), x.grid)


def cat(x, other_shape, axis):
    return q(call("cat", [x, sample(*other_shape, grid=x.grid), x], axis), x.grid)


def matrix_product(name, **named):
    x, matrix = sample(3, 11), weights([11, 7])
    bias = [matrix.bias(x, 7)] if name == "addmm" else []
    return q(call(name, *bias, x, matrix.value, **named))


def bmm_of_features():
    rows = view(features(), [2, 6, 63])
    return q(call("bmm", q(rows, symmetric(rows)), sample(2, 63, 5, grid=BALANCED)))


# The LiteRT operator that a case must use, then the cases.
CASES = {
    "CONV_2D": {
        "plain": lambda: q(conv(image(), 6, [3, 2])),
        "padded and strided": lambda: q(conv(image(), 6, [3, 2], [2, 1], [2, 1])),
        "padding beyond the kernel": lambda: q(conv(image(), 6, 2, 1, 3)),
        "dilated": lambda: q(conv(image(), 6, 3, 1, 2, [2, 3])),
        "no bias": lambda: q(conv(image(), 6, 3, bias=False)),
        "per tensor": lambda: q(conv(image(), 6, 3, per_channel=False)),
        "channels-last": lambda: q(conv(sample(2, 5, 9, 7, channels_last=True), 6, [3, 2])),
        "from one channel": lambda: q(conv(image(1), 6, 3)),
        "to one channel": lambda: q(conv(image(), 1, 3)),
        "then relu": lambda: q(call("relu", conv(image(), 6, 3))),
        "then relu6": lambda: q(call("hardtanh", conv(sample(2, 5, 9, 7, low=-9, high=20), 6, 3), 0.0, 6.0)),
    },
    "DEPTHWISE_CONV_2D": {
        "plain": lambda: q(conv(image(), 5, [3, 2], groups=5)),
        "padded and dilated": lambda: q(conv(image(), 5, 3, [1, 2], [2, 1], [2, 1], groups=5)),
        "per tensor, no bias": lambda: q(conv(image(), 5, 3, groups=5, per_channel=False, bias=False)),
    },
    "TRANSPOSE_CONV": {
        "plain": lambda: q(conv(image(), 6, [3, 2], transposed=True)),
        "padded and strided": lambda: q(conv(image(), 6, [4, 3], [2, 1], [1, 2], transposed=True)),
        "no bias": lambda: q(conv(image(), 3, 2, 2, transposed=True, bias=False)),
    },
    "FULLY_CONNECTED": {
        "linear": lambda: q(linear(sample(3, 11), 7)),
        "no bias": lambda: q(linear(sample(3, 11), 7, bias=False)),
        "rank 3": lambda: q(linear(sample(2, 3, 11), 7)),
        "on features": lambda: q(linear(features(), 4)),
        "then relu": lambda: q(call("relu", linear(sample(3, 11), 7))),
        "addmm": lambda: matrix_product("addmm"),
        "mm": lambda: matrix_product("mm"),
        "after flatten": lambda: q(linear(q(flatten(x := features()), x.grid), 7)),
    },
    "BATCH_MATMUL": {
        "plain": lambda: q(call("bmm", sample(2, 3, 11, grid=BALANCED), sample(2, 11, 5, grid=BALANCED))),
    },
    "AVERAGE_POOL_2D": {
        "plain": lambda: move("avg_pool2d", image(), [3, 2], [2, 1]),
        "default stride": lambda: move("avg_pool2d", image(), [3, 2]),
        "padded": lambda: move("avg_pool2d", image(), [3, 2], [2, 1], [1, 1]),
        "adaptive": lambda: move("_adaptive_avg_pool2d", sample(2, 5, 12, 10), [4, 2]),
    },
    "MAX_POOL_2D": {
        "plain": lambda: move("max_pool2d_with_indices", image(), [3, 2], [2, 1]),
        "default stride": lambda: move("max_pool2d_with_indices", image(), [3, 2]),
        "padded, all negative": lambda: move(
            "max_pool2d_with_indices", sample(2, 5, 9, 7, low=-3, high=-1), [3, 2], [2, 1], [1, 1]
        ),
    },
    "ADD": {
        "plain": lambda: q(call("add.Tensor", image(), sample(2, 5, 9, 7, low=-5, high=1))),
        "to itself": lambda: q(call("add.Tensor", x := image(), x)),
        "row to features": lambda: q(call("add.Tensor", features(), sample(7))),
        "constant plane": lambda: q(
            call("add.Tensor", features(), quantized_constant(uniform([9, 7], -1, 4)))
        ),
    },
    "SUB": {
        "plain": lambda: q(call("sub.Tensor", image(), sample(2, 5, 9, 7, low=-5, high=1))),
        "features from channels": lambda: q(call("sub.Tensor", sample(6, 1, 1), features())),
        "neg": lambda: q(call("neg", image())),
    },
    "MUL": {
        "plain": lambda: q(call("mul.Tensor", image(), sample(2, 5, 9, 7, low=-5, high=1))),
        "gate": lambda: q(call("mul.Tensor", features(), sample(2, 6, 1, 1))),
    },
    "MAXIMUM": {
        "plain": lambda: same_grid("maximum", image(), [2, 5, 9, 7]),
        "clamp from below": lambda: move("clamp", image(), 0.7),
    },
    "MINIMUM": {
        "plain": lambda: same_grid("minimum", features(), [2, 6, 9, 7]),
        "clamp from above": lambda: move("clamp", image(), None, 2),
        "clamp": lambda: move("clamp", image(), -0.4, 2.2),
        "hardtanh": lambda: move("hardtanh", image(), -0.5, 1.5),
    },
    "RELU": {
        "plain": lambda: q(call("relu", image())),
        "clamp": lambda: q(call("clamp", image(), 0)),
        "hardtanh": lambda: q(call("hardtanh", image(), 0.0, math.inf)),
    },
    "RELU6": {"hardtanh": lambda: q(call("hardtanh", sample(3, 50, low=-3, high=9), 0.0, 6.0))},
    "RELU_0_TO_1": {"clamp": lambda: q(call("clamp", image(), 0, 1))},
    "RELU_N1_TO_1": {"hardtanh": lambda: q(call("hardtanh", sample(3, 50, low=-2, high=5)))},
    "ABS": {"plain": lambda: q(call("abs", image())), "same grid": lambda: move("abs", image())},
    "EXP": {"plain": lambda: q(call("exp", image()))},
    "LOG": {"plain": lambda: q(call("log", positive()))},
    "RSQRT": {"plain": lambda: q(call("rsqrt", positive()))},
    "LOGISTIC": {"plain": lambda: q(call("sigmoid", image()), UNIT)},
    "TANH": {"plain": lambda: q(call("tanh", image()), SIGNED_UNIT)},
    "HARD_SWISH": {
        "decomposed": lambda: hardswish(sample(2, 5, 9, 7, low=-4, high=7)),
        "whole": lambda: q(call("hardswish", sample(2, 5, 9, 7, low=-4, high=7))),
    },
    "LEAKY_RELU": {
        "default slope": lambda: q(call("leaky_relu", image())),
        "steep": lambda: q(call("leaky_relu", image(), 0.4)),
    },
    "PRELU": {
        "one slope": lambda: prelu(image(), per_channel=False),
        "per channel": lambda: prelu(features()),
        "rank 2": lambda: prelu(sample(3, 11)),
        "rank 3": lambda: prelu(sample(2, 5, 9)),
    },
    "SOFTMAX": {
        "last axis": lambda: q(call("_softmax", sample(3, 11), -1, False), UNIT),
        "channels": lambda: q(call("_softmax", features(), 1, False), UNIT),
    },
    "MEAN": {
        "global": lambda: move("mean.dim", features(), [-1, -2], True),
        "drops the height": lambda: move("mean.dim", features(), [2]),
        "all axes": lambda: move("mean.dim", image(), None),
    },
    "SUM": {
        "channels": lambda: move("sum.dim_IntList", sample(2, 3, 9, 7, low=-1, high=1.5), [1]),
        "keeps the width": lambda: move("sum.dim_IntList", features(2), [0, 1], True),
    },
    "REDUCE_MAX": {
        "drops batch and width": lambda: move("amax", features(), [0, 3]),
        "empty list": lambda: move("amax", sample(2, 3), []),
    },
    "REDUCE_MIN": {"height": lambda: move("amin", features(), [2], True)},
    "CONCATENATION": {
        "channels": lambda: cat(features(), [2, 3, 9, 7], 1),
        "width": lambda: cat(features(), [2, 6, 9, 2], -1),
        "rows": lambda: cat(sample(3, 11), [2, 11], 0),
    },
    "SLICE": {
        "channels": lambda: move("slice_copy.Tensor", features(), 1, 1, 4),
        "from the end": lambda: move("slice_copy.Tensor", features(), -2, -6, -1),
        "open end": lambda: move("slice_copy.Tensor", image(), 3, 2, 2**63 - 1),
    },
    "PAD|PADV2": {
        "zeros": lambda: move("constant_pad_nd", features(), [1, 2, 3, 0], 0.0),
        "channels and batch": lambda: move("constant_pad_nd", features(), [0, 0, 0, 1, 2, 1, 1, 0], 0.0),
        "a number": lambda: move("constant_pad_nd", image(), [2, 1], 1.7),
    },
    "MIRROR_PAD": {
        "image": lambda: q(reflect_pad(x := features(), [1, 2, 3, 1]), x.grid),
        "signal": lambda: q(reflect_pad(x := sample(2, 5, 9), [3, 2]), x.grid),
    },
    "TRANSPOSE": {
        "features": lambda: move("permute_copy", features(), [2, 0, 3, 1]),
        "rank 5": lambda: move("permute_copy", sample(2, 3, 4, 5, 6), [4, 0, -2, 1, 2]),
    },
    "RESHAPE": {
        "between convolutions": lambda: q(conv(q(view(x := features(), [2, 18, 7, 3]), x.grid), 4, 2)),
        "only height and width": lambda: q(conv(q(view(x := features(), [2, 6, 21, 3]), x.grid), 4, 2)),
    },
    "RESIZE_NEAREST_NEIGHBOR": {
        "sizes": lambda: move("upsample_nearest2d.vec", features(), [18, 28], None),
        "factors": lambda: move("upsample_nearest2d.vec", image(), None, [1.0, 8.0]),
    },
    "RESIZE_BILINEAR": {
        "half pixel": lambda: move("upsample_bilinear2d.vec", features(), [18, 28], False, None),
        "aligned corners": lambda: move("upsample_bilinear2d.vec", image(), [17, 25], True, None),
    },
}
FLAT_CASES = [
    pytest.param(operators, build, id=f"{operators}: {name}")
    for operators, cases in CASES.items()
    for name, build in cases.items()
]


@pytest.mark.parametrize(("operators", "build"), FLAT_CASES)
def test_runs_on_the_npu(workbench, operators, build):
    compiled = workbench.check(build())
    compiled.assert_one_partition()
    assert compiled.method.npu_operators.keys() & operators.split("|"), compiled.method.npu_operators


def test_dropout_between_layers_costs_nothing(workbench):
    x = features()
    compiled = workbench.check(q(conv(q(clone(x), x.grid), 4)))
    compiled.assert_one_partition()
    assert compiled.method.npu_operators == {"CONV_2D": 2, "TRANSPOSE": 2}


def test_bmm_takes_reshaped_features(workbench):
    workbench.check(bmm_of_features()).assert_one_partition()
