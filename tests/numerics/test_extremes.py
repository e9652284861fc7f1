"""Scales that a poor calibration gives. A node may stay on the CPU, but its numbers must be right."""

import random

import numpy as np
import pytest
import torch

from tests.numerics.graph import Grid, Value
from tests.numerics.layers import batch_norm, conv, linear, silu
from tests.numerics.quantized import call, dq, q, quantized_constant, sample
from tests.numerics.slack import DERIVED_RANGE
from tests.numerics.workbench import graph_of, write_pte

CASES = 40


def grid_near(rng, scale, fewest_bits, most_bits):
    zero_point = rng.choice([-128, 0, 126, rng.randint(-128, 126)])
    return Grid(float(np.float32(scale * 2 ** rng.uniform(fewest_bits, most_bits))), zero_point)


def every_code(grid):
    real = (torch.randperm(256) - 128 - grid.zero_point) * grid.scale
    return q(Value(real.reshape(1, 4, 8, 8), is_input=True), grid)


def other(rng, x):
    return every_code(grid_near(rng, x.grid.scale, -6, 6))


LAYERS = {
    **{
        name: lambda _, x, name=name: call(name, x)
        for name in ["abs", "exp", "hardsigmoid", "hardswish", "log", "neg", "relu", "rsqrt", "sigmoid"]
    },
    "add": lambda rng, x: call("add.Tensor", x, other(rng, x), alpha=rng.choice([1, -3])),
    "mul": lambda rng, x: call("mul.Tensor", x, other(rng, x)),
    "silu": lambda _, x: silu(x),
    "leaky_relu": lambda rng, x: call("leaky_relu", x, rng.choice([0.0, 0.01, -0.5, 3.0])),
    "requantize": lambda _, x: dq(x),
    "sum": lambda _, x: call("sum.dim_IntList", x, [3], True),
    "convolution": lambda _, x: conv(x, 3, 3),
    "linear": lambda _, x: linear(x, 5),
    "batch norm": lambda _, x: batch_norm(x),
}


@pytest.mark.parametrize("name", LAYERS)
def test_any_scales_give_right_numbers(workbench, name):
    rng = random.Random(name)
    reals, results = [], []
    for _ in range(CASES):
        real = LAYERS[name](rng, every_code(grid_near(rng, 1, -20, 4)))
        peak = float(real.data[real.data.isfinite()].abs().max().clamp(1e-6, 1e6))
        reals.append(real)
        results.append(q(real, grid_near(rng, peak, *rng.choice([(-20, -8), (-8, 16)]))))
    graph = graph_of(results)
    program, _ = workbench.compile(write_pte(graph.text(), workbench.folder / "graph.pte"))
    method = program.methods["forward"]
    assert method.partitions

    outputs = method.run([value.data.numpy() for value in graph.inputs], [])
    for real, result, got in zip(reals, results, outputs, strict=True):
        grid = result.grid
        exact = (real.data.double() / grid.scale).clamp(-128 - grid.zero_point, 127 - grid.zero_point)
        assert np.nanmax(np.abs(got / grid.scale - exact.numpy())) <= DERIVED_RANGE, grid


@pytest.mark.parametrize(("steps", "cpu_work"), [(31_900, []), (32_100, ["mul"])])
def test_a_product_far_beyond_its_range_saturates(workbench, steps, cpu_work):
    a, b = every_code(Grid(1.0, -128)), every_code(Grid(1.0, -128))
    grid = Grid(float(np.float32(255 * 255 / steps)), 127)
    assert workbench.check(q(call("mul.Tensor", a, b), grid)).cpu_work == cpu_work


@pytest.mark.parametrize(("name", "neutral"), [("add", 0.0), ("sub", 0.0), ("mul", 1.0)])
def test_arithmetic_that_the_converter_would_drop_is_not_emitted(workbench, name, neutral):
    x = sample(2, 5)
    result = call(f"{name}.Tensor", x, quantized_constant(torch.full([5], neutral), Grid(1 / 64, 3)))
    assert not workbench.check(q(result, x.grid)).method.partitions
    assert workbench.check(q(result)).method.npu_operators["DEPTHWISE_CONV_2D"] == 1
    assert not workbench.check(q(result), "--no-rewrites").method.partitions


def test_a_mean_avoids_the_kernel_that_the_converter_fails_on(workbench):
    compiled = workbench.check(q(call("mean.dim", sample(1, 80, 32, 24), [2, 3], True)))
    compiled.assert_one_partition()
    assert compiled.method.npu_operators["DEPTHWISE_CONV_2D"] == 0


def test_bmm_of_a_tensor_and_a_free_copy_has_two_operands(workbench):
    x = sample(2, 4, 4, grid=Grid(1 / 32, 0))
    copy = call("permute_copy", call("permute_copy", x, [0, 2, 1]), [0, 2, 1])
    [partition] = workbench.check(q(call("bmm", x, copy))).method.partitions
    [product] = [op for op in partition.model.operators if op.name == "BATCH_MATMUL"]
    assert product.inputs[0].index != product.inputs[1].index


def total():
    return q(call("sum.dim_IntList", sample(3, 4), [], False))


ODD_GRAPHS = {
    "rank 0 throughout": lambda: q(
        call("clamp", q(call("mul.Scalar", q(call("abs", total())), -2.0)), -30, 1)
    ),
    "rank 0 broadcast": lambda: q(call("sub.Tensor", total(), sample(2, 3, 4, 5))),
    "rank 0 maximum": lambda: q(call("maximum", sample(2, 5), q(call("mean.dim", sample(7), [0], False)))),
    "crossed bounds": lambda: q(call("clamp", sample(3, 5), 2.0, 0.5)),
    "bounds beyond the range": lambda: q(call("clamp", sample(3, 5), 50.0, 1e30), Grid(0.1, 5)),
    "narrow range": lambda: q(conv(sample(1, 3, 5, 4), 4), Grid(0.01, 9, lowest=-8)),
    "padding beyond the range": lambda: q(call("constant_pad_nd", sample(3, 5), [1, 2], -1e30), Grid(0.1, 5)),
}


@pytest.mark.parametrize("flags", [[], ["--int8-inputs", "--int8-outputs"]], ids=["float", "int8"])
@pytest.mark.parametrize("name", ODD_GRAPHS)
def test_odd_graphs_run_on_the_npu(workbench, name, flags):
    workbench.check(ODD_GRAPHS[name](), *flags).assert_one_partition()
