"""Operators that reach the NPU only by a rewrite."""

import pytest

from tests.numerics.graph import SIGNED_UNIT, UNIT, Grid
from tests.numerics.layers import (
    batch_norm,
    conv,
    hardsigmoid,
    linear,
    pixel_shuffle,
    scalar,
    silu,
)
from tests.numerics.quantized import (
    call,
    call_all,
    constant,
    move,
    q,
    sample,
    uniform,
)


def image(channels=6):
    return sample(2, channels, 10, 7)


def features(channels=6):
    return q(conv(image(), channels))


def pieces(name, *arguments, unused=None):
    """Each piece gets a grid of its own, as the quantizer gives it, and a user."""
    parts = call_all(name, features(), *arguments)
    return [q(conv(q(part), 3)) for i, part in enumerate(parts) if i != unused]


def requantized_between_layers():
    x = features()
    return [x, q(conv(q(x, Grid(x.grid.scale * 0.7, 31)), 4))]


# ExecuTorch's own backend leaves these on the CPU, or gets them wrong.
REWRITES = {
    "ceil-mode max pool": lambda: move("max_pool2d_with_indices", image(), [3, 2], [2, 2], ceil_mode=True),
    "ceil-mode padded max pool": lambda: move(
        "max_pool2d_with_indices",
        sample(2, 6, 10, 8, low=-3, high=-1),
        [3, 3],
        [2, 2],
        [1, 1],
        ceil_mode=True,
    ),
    "ceil-mode average pool": lambda: move("avg_pool2d", image(), [3, 2], [2, 2], ceil_mode=True),
    "grouped convolution": lambda: q(conv(image(), 9, [3, 2], 1, 1, groups=3)),
    "twelve groups": lambda: q(call("relu", conv(image(24), 36, 2, groups=12))),
    "depth multiplier": lambda: q(conv(image(), 18, [3, 2], 2, 1, groups=6)),
    "split": lambda: pieces("split_with_sizes_copy", [1, 3, 2], 1),
    "split with an unused piece": lambda: pieces("split_with_sizes_copy", [2, 5, 3], 2, unused=0),
    "chunk": lambda: pieces("split_copy.Tensor", 3, -1),
    "select a channel": lambda: move("select_copy.int", features(), 1, 4),
    "select from the end": lambda: move("select_copy.int", features(), -2, -3),
    "softmax over the height": lambda: q(call("_softmax", features(), 2, False), UNIT),
    "softmax over rows": lambda: q(call("_softmax", sample(5, 11), 0, False), UNIT),
    "add with alpha": lambda: q(call("add.Tensor", image(), sample(2, 6, 10, 7, low=-5), alpha=2.5)),
    "add with a negative alpha": lambda: q(
        call("add.Tensor", image(), sample(2, 6, 10, 7, low=-5), alpha=-2)
    ),
    "sub with alpha": lambda: q(call("sub.Tensor", features(), sample(7), alpha=3)),
    "SiLU": lambda: q(silu(features())),
    "batch norm": lambda: q(batch_norm(image())),
    "batch norm of rows": lambda: q(batch_norm(sample(4, 11))),
    "batch norm of a signal": lambda: q(batch_norm(sample(2, 5, 9))),
    "negative padding": lambda: move("constant_pad_nd", features(), [-1, -2, 0, -3], 0.0),
    "padding of both signs": lambda: move("constant_pad_nd", features(), [2, -2, -1, 3], 0.5),
    "requantization": requantized_between_layers,
    "sum with its own range": lambda: q(call("sum.dim_IntList", image(), [1], True)),
}

# ExecuTorch's own backend has a rewrite for these, in its quantizer or in a later release.
SHARED_REWRITES = {
    "unbatched max pool": lambda: move("max_pool2d_with_indices", sample(6, 10, 7), [3, 2], [2, 1]),
    "unbatched average pool": lambda: move("avg_pool2d", sample(6, 10, 7), [3, 2], [2, 1]),
    "1-D convolution": lambda: q(conv(sample(2, 5, 17), 6, 3, 2, 2, 2)),
    "1-D depthwise convolution": lambda: q(conv(sample(2, 5, 17), 5, 4, 1, 1, groups=5)),
    "1-D transposed convolution": lambda: q(conv(sample(2, 5, 17), 6, 3, 2, 1, transposed=True)),
    "add a float": lambda: q(call("add.Tensor", image(), scalar(1.3))),
    "subtract an int": lambda: q(call("sub.Tensor", image(), scalar(2))),
    "multiply by a float": lambda: q(call("mul.Tensor", image(), scalar(0.37))),
    "multiply by a negative scalar": lambda: q(call("mul.Scalar", image(), -1.5)),
    "divide by an int": lambda: q(call("div.Tensor", image(), scalar(3))),
    "divide by a negative float": lambda: q(call("div.Tensor", features(), scalar(-0.7))),
    "divide by channels": lambda: q(
        call("div.Tensor", features(), constant(uniform([6, 1, 1], 0.7, 1.4))), slack=3
    ),
    "hardsigmoid": lambda: q(hardsigmoid(sample(2, 6, 10, 7, low=-4, high=7)), UNIT),
    "pixel shuffle": lambda: q(pixel_shuffle(x := features(12), 2), x.grid),
    "convolution then sigmoid": lambda: q(call("sigmoid", conv(image(), 5, 3)), UNIT),
    "linear then tanh": lambda: q(call("tanh", linear(sample(5, 11), 7)), SIGNED_UNIT),
    "squeeze and unsqueeze": lambda: q(
        conv(move("unsqueeze_copy", move("squeeze_copy.dims", features(1), [1]), 2), 3, 1)
    ),
}


@pytest.mark.parametrize("name", REWRITES)
def test_runs_on_the_npu_and_is_marked(workbench, name):
    compiled = workbench.check(REWRITES[name]())
    compiled.assert_one_partition()
    assert compiled.rewrites


@pytest.mark.parametrize("name", REWRITES)
def test_stays_on_the_cpu_with_rewrites_off(workbench, name):
    compiled = workbench.check(REWRITES[name](), "--no-rewrites")
    assert not compiled.rewrites
    assert compiled.reasons


@pytest.mark.parametrize("name", SHARED_REWRITES)
def test_runs_on_the_npu(workbench, name):
    workbench.check(SHARED_REWRITES[name]()).assert_one_partition()


@pytest.mark.parametrize("name", SHARED_REWRITES)
def test_is_right_with_rewrites_off(workbench, name):
    assert not workbench.check(SHARED_REWRITES[name](), "--no-rewrites").rewrites
