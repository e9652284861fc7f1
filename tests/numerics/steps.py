"""The steps of which random graphs are made. Each takes a value and returns what it made of it.

Their arguments stray beyond what the NPU takes, so that both sides of the compiler's decisions are met.
"""

import math
from collections.abc import Callable

import torch

from tests.numerics import layers
from tests.numerics.graph import SIGNED_UNIT, UNIT, Grid, Value
from tests.numerics.quantized import (
    INT32,
    call,
    call_all,
    constant,
    dq,
    parameter,
    q,
    quantized_constant,
    sample,
    symmetric,
    uniform,
)
from tests.numerics.scene import Scene, need

Step = Callable[[Scene, Value], Value | list[Value]]
STEPS: dict[Step, int] = {}


def step(weight: int) -> Callable[[Step], Step]:
    def register(function: Step) -> Step:
        STEPS[function] = weight
        return function

    return register


def codes(x: Value) -> Value:
    return x if x.grid else q(x)


@step(12)
def convolution(s: Scene, x: Value) -> Value:
    need(x.rank in (3, 4))
    x, count, channels = codes(x), x.rank - 2, x.shape[1]
    groups = s.choice([1, 1, channels, s.choice([g for g in range(1, channels + 1) if channels % g == 0])])
    per_group = channels // groups if s.chance(0.4) else s.randint(1, 8 if groups == 1 else 3)
    kernel, stride = s.numbers(count, 1, 1, 2, 3, 3), s.numbers(count, 1, 1, 1, 2, 2, 3, 4)
    padding, dilation = s.numbers(count, 0, 0, 1, 1, 2), s.numbers(count, 1, 1, 1, 1, 1, 2)
    transposed = s.chance(0.15)
    extra = [s.randrange(n) if transposed and s.chance(0.3) else 0 for n in stride]
    outer = [channels, per_group] if transposed else [per_group * groups, channels // groups]
    filters = s.some_weights(outer + kernel, int(transposed) if s.chance(0.8) else None, x.channels_last)
    window = kernel, stride, padding, dilation
    real = layers.conv(
        x,
        per_group * groups,
        *window,
        groups=groups,
        bias=s.chance(0.8),
        transposed=transposed,
        output_padding=extra,
        shared=filters,
    )
    return s.activate(real)


@step(5)
def linear(s: Scene, x: Value) -> Value:
    need(x.rank)
    x = codes(x)
    if x.rank > 2 and s.chance(0.6):
        x = q(layers.flatten(x), x.grid)
    features = s.choice([1, 3, 4, 8, min(x.shape[-1], 12)])
    matrix = s.some_weights([features, x.shape[-1]], 0 if s.chance(0.1) else None)
    return s.activate(layers.linear(x, features, bias=s.chance(0.7), shared=matrix))


@step(2)
def unusual_layer(s: Scene, x: Value) -> Value:
    """Weights and biases as other quantizers, or none, leave them."""
    need(x.rank in (2, 4))
    shape = [x.shape[1], 4] if x.rank == 2 else [4, x.shape[1], 1, 1]
    real, offsets = uniform(shape, -1, 0.5), uniform([4], -1, 1)
    matrices = [constant(real), quantized_constant(real), sample(*shape), *[layers.weights(shape).value] * 4]
    biases = [
        constant(offsets),
        quantized_constant(offsets),
        parameter(offsets, torch.tensor(0.001), INT32),
        sample(4),
    ]
    matrix, bias = s.choice(matrices), s.choice(biases)
    if x.rank == 4:
        return s.activate(call("convolution", x, matrix, bias, [1, 1], [0, 0], [1, 1], False, [0, 0], 1))
    return s.activate(
        call("addmm", bias, x, matrix, beta=s.choice([1, 1, 0, -2]), alpha=s.choice([1, 1, 0.5, -1]))
    )


@step(2)
def matrix_product(s: Scene, x: Value) -> Value:
    need(x.rank in (2, 3))
    other = s.partner(lambda v: v.shape[:-1] == x.shape[:-2] + x.shape[-1:], [*x.shape[:-2], x.shape[-1], 3])
    if s.chance(0.8):
        x, other = (q(real, symmetric(real)) for real in (dq(x), dq(other)))
    return s.finish(call("bmm" if x.rank == 3 else "mm", x, other))


@step(6)
def pool(s: Scene, x: Value) -> Value:
    need(x.rank in (3, 4))
    kernel, ceil_mode = s.numbers(2, 1, 2, 2, 3, 3, 4), s.chance(0.3)
    stride = [] if s.chance(0.2) else s.numbers(2, 1, 2, 2, 3)
    window = kernel, stride, [s.randint(0, size // 2) for size in kernel]
    if s.chance(0.45):
        real = call("max_pool2d_with_indices", x, *window, s.numbers(2, 1, 1, 1, 1, 2, 3), ceil_mode)
        need(real.data.isfinite().all())  # The compiler refuses a window that holds only padding.
    elif s.chance(0.55):
        real = call("avg_pool2d", x, *window, ceil_mode, s.chance(0.7), 3 if s.chance(0.1) else None)
    else:
        real = call(s.choice(["_adaptive_avg_pool2d", "adaptive_max_pool2d"]), x, s.numbers(2, 1, 2, 3, 5))
    return s.follow(real, x)


@step(4)
def resize(s: Scene, x: Value) -> Value:
    need(x.rank == 4)
    factors, corners = s.numbers(2, 1, 2, 2, 2, 3, 4), s.chance(0.3)
    sizes = [(size - corners) * factor + corners for size, factor in zip(x.shape[2:], factors, strict=True)]
    if s.chance(0.4):
        sizes = [s.randint(1, 3 * size + 20) for size in x.shape[2:]]
    given = (sizes, None) if s.chance(0.5) else (None, [f + s.choice([0.0, 0.0, 0.0, 0.1]) for f in factors])
    if s.chance(0.5):
        return s.follow(call("upsample_nearest2d.vec", x, *given), x)
    return s.follow(call("upsample_bilinear2d.vec", x, given[0], corners, given[1]), x)


def _broadcasts(a: list[int], b: list[int]) -> bool:
    return all(m == n or 1 in (m, n) for m, n in zip(reversed(a), reversed(b), strict=False))


@step(10)
def binary(s: Scene, x: Value) -> Value:
    name = s.choice(["add.Tensor", "add.Tensor", "sub.Tensor", "mul.Tensor", "maximum", "minimum"])
    selects = "." not in name
    shape = x.shape if s.chance(0.5) else [s.choice([1, n]) for n in x.shape[s.randint(0, x.rank) :]]
    other = s.partner(lambda v: _broadcasts(v.shape, x.shape), shape, x.grid if selects else None)
    operands = s.sample([x, other], 2)
    if selects:
        return s.follow(call(name, *operands), x)
    alpha = {"alpha": s.choice([2, 0.3, -1.5, 0])} if name != "mul.Tensor" and s.chance(0.2) else {}
    return s.finish(call(name, *operands, **alpha))


@step(4)
def arithmetic_with_a_constant(s: Scene, x: Value) -> Value:
    name, number = s.choice(["add", "sub", "mul", "div"]), s.choice([2, -3, 1, 0.37, -1.7, 40.0, 0.01])
    if s.chance(0.25):
        return s.finish(call(f"{name}.Scalar", x, number))
    if s.chance(0.25):
        vector = constant(number * uniform([s.choice([1, n]) for n in x.shape], 0.3, 2))
        return q(call(f"{name}.Tensor", x, vector), slack=3)
    operands = [x, layers.scalar(number)]
    return s.finish(call(f"{name}.Tensor", *(operands if name == "div" else s.sample(operands, 2))))


@step(8)
def activation(s: Scene, x: Value) -> Value:
    choices: list[Callable[[], Value]] = [
        lambda: s.finish(call("relu", x), s.choice([None, x.grid])),
        lambda: s.finish(
            call("hardtanh", x, *s.choice([(0.0, 6.0), (-1.0, 1.0), (0.0, 1.0), (0.0, math.inf)]))
        ),
        lambda: s.follow(call("clamp", x, s.choice([None, -0.3, 0, 0.2]), s.choice([0.1, 0.7, 6, 100.0])), x),
        lambda: s.finish(call("leaky_relu", x, s.choice([0.01, 0.3, -0.5, 2.0]))),
        lambda: s.finish(call("sigmoid", x), UNIT),
        lambda: s.finish(call("tanh", x), SIGNED_UNIT),
        lambda: s.finish(call(s.choice(["abs", "neg"]), x), s.choice([None, x.grid])),
        lambda: s.finish(call("exp", q(call("clamp", x, None, 4), x.grid))),
        lambda: s.finish(call(s.choice(["log", "rsqrt"]), _positive(x))),
        lambda: s.finish(call("_softmax", x, s.axis(x), False), UNIT),
        lambda: s.finish(layers.hardsigmoid(x), s.choice([None, UNIT])),
        lambda: s.finish(layers.silu(x)),
        lambda: layers.hardswish(codes(x)),
        lambda: layers.prelu(codes(x), s.chance(0.7)),
    ]
    return s.choice(choices)()


@step(4)
def function_that_the_npu_lacks(s: Scene, x: Value) -> Value:
    choices: list[Callable[[], Value]] = [
        lambda: call("gelu", x, approximate=s.choice(["none", "tanh"])),
        lambda: call("elu", x, s.choice([1.0, 0.4]), s.choice([1, 1.05]), s.choice([1, 2])),
        lambda: call(s.choice(["sqrt", "reciprocal", "log1p"]), _positive(x)),
        lambda: call("pow.Tensor_Scalar", x, s.choice([2, 3])),
        lambda: call("_log_softmax", x, s.axis(x), False),
        lambda: layers.softplus(x),
        lambda: layers.mish(x),
    ]
    return s.finish(s.choice(choices)())


@step(3)
def indexing(s: Scene, x: Value) -> Value:
    axis = s.axis(x) % x.rank
    size = x.shape[axis]
    if s.chance(0.2):
        return s.follow(call("repeat", x, s.numbers(x.rank + s.chance(0.2), 1, 1, 2, 3)), x)
    count = s.choice([1, 3, 2 * size, 3 * size, 40])
    positions = [i * size // count if s.chance(0.9) else s.randrange(size) for i in range(count)]
    return s.follow(call("index_select", x, axis, constant(torch.tensor(positions))), x)


def _positive(x: Value) -> Value:
    x = codes(x)
    need(x.grid and x.grid.zero_point < 100)
    assert x.grid
    return q(call("clamp", x, 3 * x.grid.scale), x.grid)


@step(2)
def batch_norm(s: Scene, x: Value) -> Value:
    need(x.rank >= 2)
    return s.activate(layers.batch_norm(x))


@step(4)
def reduction(s: Scene, x: Value) -> Value:
    need(x.rank)
    if s.chance(0.15):
        return s.follow(call(s.choice(["max.dim", "min.dim"]), x, s.axis(x), s.chance(0.5)), x)
    name = s.choice(["mean.dim", "mean.dim", "sum.dim_IntList", "amax", "amin"])
    axes = [a - s.choice([0, x.rank]) for a in s.sample(range(x.rank), s.randint(1, min(x.rank, 3)))]
    real = call(name, x, [] if s.chance(0.05) else axes, s.chance(0.6))
    return s.finish(real) if name.startswith("sum") and s.chance(0.5) else s.follow(real, x)


@step(5)
def concatenation(s: Scene, x: Value) -> Value:
    axis = s.axis(x)

    def others(shape: list[int]) -> list[int]:
        return [size for a, size in enumerate(shape) if a != axis % x.rank]

    shape, grid = x.shape, x.grid if s.chance(0.8) else None
    shape[axis] = s.randint(1, 3)
    parts = [x]
    for _ in range(s.choice([0, 1, 1, 1, 2])):
        parts.append(s.partner(lambda v: v.rank == x.rank and others(v.shape) == others(shape), shape, grid))
    return s.follow(call("cat", s.sample(parts, len(parts)), axis), x)


@step(5)
def part(s: Scene, x: Value) -> Value | list[Value]:
    axis = s.axis(x)
    size = x.shape[axis]
    start = s.randrange(size)
    if s.chance(0.25):
        return s.follow(call("select_copy.int", x, axis, start - s.choice([0, size])), x)
    if s.chance(0.6):
        end = s.choice([s.randint(start + 1, size), None, 2**63 - 1, -1])
        real = call(
            "slice_copy.Tensor", x, axis, s.choice([start, start - size, None]), end, s.choice([1] * 7 + [2])
        )
        need(real.data.numel())
        return s.follow(real, x)
    if s.chance(0.5):
        pieces = call_all("split_copy.Tensor", x, (size + 2) // s.choice([2, 3]), axis)
    else:
        pieces = call_all("split_with_sizes_copy", x, [n for n in (start, size - start) if n], axis)
    return [q(piece, s.choice([None, x.grid])) for piece in s.sample(pieces, s.randint(1, len(pieces)))]


@step(3)
def padding(s: Scene, x: Value) -> Value:
    need(x.rank)
    if x.rank in (3, 4) and s.chance(0.3):
        pads = [s.randrange(min(size, 3)) for size in reversed(x.shape[2:]) for _ in range(2)]
        return s.follow(layers.reflect_pad(x, pads), x)
    pads = s.numbers(2 * s.randint(1, x.rank), 0, 0, 0, 1, 1, 2, -1)
    return s.follow(call("constant_pad_nd", x, pads, s.choice([0.0, 0.0, 0, 0.6, -50.0])), x)


@step(9)
def rearrangement(s: Scene, x: Value) -> Value:
    match s.choice(["permute"] * 4 + ["view"] * 4 + ["unsqueeze", "squeeze", "clone", "expand", "shuffle"]):
        case "permute":
            real = call("permute_copy", x, s.sample(range(x.rank), x.rank))
        case "view":
            real = layers.view(x, _factors(s, x.data.numel(), s.choice([1, 2, 3, 3, 4, 4, 4, 4, 5])))
        case "unsqueeze":
            real = call("unsqueeze_copy", x, s.randint(-x.rank - 1, x.rank))
        case "squeeze":
            real = call("squeeze_copy.dims", x, [s.axis(x)])
        case "clone":
            real = layers.clone(x, x.rank == 4 and s.chance(0.5))
        case "expand":
            real = call(
                "expand_copy", x, [s.choice([1, 3]) if n == 1 else s.choice([n, -1]) for n in x.shape]
            )
        case _:
            need(x.rank == 4 and x.shape[1] % 4 == 0)
            real = layers.pixel_shuffle(x, 2)
    return s.follow(real, x)


def _factors(s: Scene, product: int, count: int) -> list[int]:
    sizes = []
    for _ in range(count - 1):
        sizes.append(s.choice([n for n in range(1, 13) if product % n == 0]))
        product //= sizes[-1]
    return s.sample([*sizes, product], count)


@step(2)
def requantization(s: Scene, x: Value) -> Value:
    return q(x, s.choice([None, None, x.grid, Grid(1 / 256, 0)]))


@step(4)
def cpu_operator(s: Scene, x: Value) -> Value | list[Value]:
    if x.rank == 4 and s.chance(0.2):
        pooled, indices = call_all("max_pool2d_with_indices", x, [2, 1], [1, 1])
        return [s.follow(pooled, x), q(call("mul.Scalar", indices, 0.5))]
    name = s.choice(["sin", "flip", "cumsum"])
    arguments: dict[str, list[object]] = {"flip": [[s.axis(x)]], "cumsum": [s.axis(x)]}
    return s.finish(call(name, x, *arguments.get(name, [])))
