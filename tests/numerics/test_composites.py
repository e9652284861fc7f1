"""Operators that the NPU lacks, or takes only in some sizes. Each must run on the CPU too."""

import pytest
import torch

from tests.numerics.graph import UNIT, Grid, Value
from tests.numerics.layers import conv, mish, softplus
from tests.numerics.quantized import call, constant, grid_for, move, q, quantized_constant, sample, uniform
from tests.numerics.slack import APPROXIMATE, ONE_KERNEL


def image():
    return sample(2, 5, 9, 7)


def line(length):
    return sample(1, 3, 1, length)


def nearest(x, size=None, factors=None):
    return move("upsample_nearest2d.vec", x, size, factors)


def bilinear(x, size=None, factors=None, corners=False, slack=2.51):
    return q(call("upsample_bilinear2d.vec", x, size, corners, factors), x.grid, slack)


def narrow_average(x, size):
    return q(call("_adaptive_avg_pool2d", x, size), Grid(x.grid.scale / 5, -128), ONE_KERNEL)


def max_pool(*window):
    return move("max_pool2d_with_indices", sample(2, 5, 13, 11), *window)


def transposed(x, *window, channels=6, **options):
    return q(conv(x, channels, *window, transposed=True, **options))


SHAPES = {
    "nearest, thrice": lambda: nearest(image(), None, [3.0, 3.0]),
    "nearest, down": lambda: nearest(sample(1, 3, 20, 21), [5, 14]),
    "nearest, by a fraction": lambda: nearest(image(), None, [1.1, 2.05]),
    "nearest, irregular": lambda: nearest(sample(1, 2, 41, 150), [100, 211]),
    "nearest, long": lambda: nearest(line(4000), [1, 6000]),
    "bilinear, up": lambda: bilinear(image(), [15, 15]),
    "bilinear, down": lambda: bilinear(sample(1, 3, 20, 21), [7, 4]),
    "bilinear, by a fraction": lambda: bilinear(image(), None, [2.05, 0.6]),
    "bilinear, one axis by a fraction": lambda: bilinear(image(), None, [1.1, 3.0]),
    "bilinear, corners": lambda: bilinear(image(), None, [2.0, 2.0], corners=True),
    "bilinear, corners, to one": lambda: bilinear(image(), [1, 3], corners=True),
    "bilinear, from one": lambda: bilinear(sample(2, 5, 1, 1), [15, 6]),
    "bilinear, fine weights": lambda: bilinear(sample(1, 1, 128, 129), [256, 256], corners=True),
    "bilinear, long": lambda: bilinear(line(1000), [1, 3000], slack=ONE_KERNEL),
    "bilinear, long and down": lambda: bilinear(line(1600), [1, 441]),
    "adaptive average": lambda: q(
        call("_adaptive_avg_pool2d", x := sample(1, 8, 15, 15), [6, 2]), x.grid, APPROXIMATE
    ),
    "adaptive average, up": lambda: q(
        call("_adaptive_avg_pool2d", x := sample(5, 3, 4), [7, 4]), x.grid, ONE_KERNEL
    ),
    "adaptive average, narrow": lambda: narrow_average(sample(2, 4, 29, 23, low=0, high=1), [3, 4]),
    "adaptive average, long": lambda: move("_adaptive_avg_pool2d", line(2500), [1, 1000]),
    "adaptive max": lambda: move("adaptive_max_pool2d", sample(2, 5, 15, 11), [6, 4]),
    "adaptive max, up": lambda: move("adaptive_max_pool2d", sample(5, 3, 200), [7, 47]),
    "dilated max pool": lambda: max_pool([3, 2], [1, 1], [0, 0], [2, 3]),
    "dilated, strided and padded": lambda: max_pool([3, 3], [2, 3], [1, 1], [3, 2], True),
    "dilated along one axis": lambda: max_pool([2, 3], [2, 1], [1, 0], [1, 4]),
    "transposed, stride 4": lambda: transposed(image(), 4, 4),
    "transposed, overlapping": lambda: transposed(image(), [8, 5], [4, 3], [2, 4], output_padding=[3, 1]),
    "transposed, with gaps": lambda: transposed(image(), 2, 5, 0, [1, 2], bias=False),
    "transposed, 1-D": lambda: transposed(sample(2, 5, 17), 16, 8, 4),
    "transposed, one channel": lambda: transposed(sample(2, 1, 9, 7), 3, 2, 1),
    "transposed, grouped": lambda: transposed(sample(2, 4, 9, 7), 6, 3, 1, groups=2),
    "transposed, depthwise": lambda: transposed(sample(2, 6, 9, 7), 4, 2, 1, groups=6, per_channel=False),
    "max along an axis": lambda: move("max.dim", image(), 1, True),
    "min along an axis": lambda: move("min.dim", image(), -1, False),
    "repeat": lambda: move("repeat", sample(3, 1, 4), [2, 1, 3, 5]),
    "shuffled indices": lambda: move("index_select", sample(2, 300, 3), 1, constant(torch.randperm(300))),
    "softmax, many rows": lambda: q(call("_softmax", sample(1, 3, 70, 61), 1, False), UNIT),
    "log_softmax": lambda: q(call("_log_softmax", sample(40, 10, low=-4, high=4), 1, False), slack=2.51),
}


def check_on_both_sides(workbench, result, *flags):
    workbench.check(result, *flags).assert_one_partition()
    operator = result.node.inputs[0].node.op
    assert not workbench.check(result, *flags, f"--exclude-operator={operator}").method.partitions


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(workbench, name):
    check_on_both_sides(workbench, SHAPES[name]())


def test_a_transposed_convolution_of_a_line_needs_no_shuffle(workbench):
    x = q(conv(transposed(q(conv(sample(1, 1, 32), 8, 3)), 8, 4, 2), 1, 3))
    assert "TRANSPOSE" not in workbench.check(x).method.npu_operators


def test_a_dilated_pool_needs_no_transpose(workbench):
    x = move(
        "max_pool2d_with_indices", sample(2, 5, 13, 11, channels_last=True), [3, 2], [1, 1], [0, 0], [2, 3]
    )
    assert "TRANSPOSE" not in workbench.check(x).method.npu_operators


@pytest.mark.parametrize("reach", [0.5, 3, 12])
@pytest.mark.parametrize("classes", [2, 10, 15])
def test_softmax_for_the_older_sdk(workbench, reach, classes):
    x = sample(200, classes, low=-reach, high=reach)
    check_on_both_sides(workbench, q(call("_softmax", x, 1, False), UNIT, slack=2.51), "--rules=3.1.3")


FUNCTIONS = {
    "gelu": lambda x: call("gelu", x),
    "gelu by tanh": lambda x: call("gelu", x, approximate="tanh"),
    "elu": lambda x: call("elu", x, 1.0),
    "selu": lambda x: call("elu", x, 1.6733, 1.0507),
    "softplus": softplus,
    "mish": mish,
    "root": lambda x: call("sqrt", call("abs", x)),
    "softsign": lambda x: call("div.Tensor", x, call("add.Scalar", call("abs", x), 1)),
}


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (-4, 7), (-60, 9)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_close_at_every_input(workbench, name, low, high):
    grid = grid_for(low, high)
    every = Value((torch.arange(-128.0, 128) - grid.zero_point).view(2, 8, 16) * grid.scale, is_input=True)
    real = FUNCTIONS[name](q(every, grid))
    is_smooth = name not in ("root", "softsign")
    result = q(
        real, grid_for(float(real.data.min()), float(real.data.max())), APPROXIMATE if is_smooth else 2.51
    )
    check_on_both_sides(workbench, result, "--rules=3.1.3")


def test_a_jump_is_several_ramps(workbench):
    x = sample(500, low=-1, high=1)
    workbench.check(q(call("erf", call("mul.Scalar", x, 1000)), slack=APPROXIMATE)).assert_one_partition()


@pytest.mark.parametrize("stored", [constant, quantized_constant])
@pytest.mark.parametrize("lookup", ["embedding", "index_select"])
def test_a_table_is_looked_up_in_int8(workbench, stored, lookup):
    table, ids = stored(uniform([500, 16], -1, 2)), Value(torch.randint(500, [6]), is_input=True)
    rows = call("embedding", table, ids) if lookup == "embedding" else call(lookup, table, 0, ids)
    compiled = workbench.check(q(call("abs", q(call("permute_copy", rows, [1, 0]), table.grid))))
    assert [kernel.op.partition("::")[2] for kernel in compiled.method.kernels] == [
        lookup,
        "dequantize_per_tensor",
    ]
    assert workbench.output.stat().st_size < 2 * 500 * 16


def test_a_table_stays_in_float_if_its_rows_are_read_so(workbench):
    rows = call("embedding", constant(uniform([50, 4], -1, 2)), Value(torch.randint(50, [6]), is_input=True))
    workbench.check([q(call("abs", q(rows))), call("sin", rows)])


def test_alpha_scales_the_second_operand_on_the_cpu_too(workbench):
    result = q(call("add.Tensor", sample(1, 1), sample(3, 6), alpha=0.3))
    check_on_both_sides(workbench, result)
