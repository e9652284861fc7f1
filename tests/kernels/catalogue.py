"""A call of every kernel that ExecuTorch lists, and of everything that the compiler rewrites or refuses."""

from collections.abc import Iterator
from typing import Any

import executorch.exir.passes.dim_order_ops_registry  # noqa: F401 - defines dim_order_ops
import torch
import torch.ao.quantization.fx._decomposed  # Defines the quantize operators.

from tests.kernels.calls import Call

_generator = torch.Generator().manual_seed(0)
_SHAPE = (2, 4, 5, 6)


def floats(*shape: int) -> torch.Tensor:
    return torch.randn(shape, generator=_generator)


def ints(low: int, high: int, *shape: int) -> torch.Tensor:
    return torch.randint(low, high, shape, generator=_generator)


def call(op: str, *args: Any, **kwargs: Any) -> Call:
    return Call(op if "." in op else f"{op}.default", args, kwargs)


X, Y, VOLUME = floats(*_SHAPE), floats(*_SHAPE), floats(2, 4, 3, 5, 6)
FRACTION = X.sigmoid()
TIES = (X * 2).round() / 2
WHOLE, SMALL = ints(-9, 10, *_SHAPE), ints(1, 4, *_SHAPE)
MASK, OTHER_MASK = X > 0, Y > 0
CHANNELS, MATRIX = floats(4), floats(4, 6)
# With an axis of size 1, a tensor's bytes fit both dim orders, and kernels compare the orders all the same.
GREY, POOLED = floats(2, 1, 5, 6), floats(2, 4, 1, 1)

_UNARY = """_conj_physical abs alias_copy asinh atan ceil clone cos cosh detach_copy elu erf exp expm1
    floor gelu hardtanh isinf isnan leaky_relu lift_fresh_copy neg reciprocal relu round sigmoid
    sign sin sinh tanh trunc"""
_OF_FRACTIONS = "acos asin atanh log log10 log1p log2 logit rsqrt sqrt tan"
_WITH_SCALAR = "add sub mul div eq ne ge gt le lt fmod remainder"


def _elementwise() -> Iterator[Call]:
    yield from (call(op, X) for op in _UNARY.split())
    yield from (call(op, FRACTION) for op in _OF_FRACTIONS.split())
    yield from (call("acosh", FRACTION + 1), call("abs", GREY), call("abs", POOLED), call("exp", VOLUME))
    for other in (Y, floats(4, 1, 1), floats(6), POOLED, GREY, floats()):
        yield from (call(f"{op}.Tensor", X, other) for op in _WITH_SCALAR.split())
        yield from (call(op, X, other) for op in ("atan2", "floor_divide", "maximum", "minimum"))
        yield call("div.Tensor_mode", other, X, rounding_mode="floor")
        yield call("pow.Tensor_Tensor", FRACTION, other)
        yield call("clamp.Tensor", X, other)
        yield call("where.self", MASK, other, X)
        yield call("copy", X, other)
    yield from (call(f"{op}.Scalar", TIES, 1.5) for op in [*_WITH_SCALAR.split(), "rsub", "fill"])
    yield from (call("div.Scalar_mode", X, 0.3, rounding_mode="trunc"), call("clamp", X, -0.5, 1))
    yield from (call("pow.Scalar", 2, X), call("pow.Tensor_Scalar", X, 2), call("fill.Tensor", X, floats()))
    for op in ("and", "or", "xor"):
        yield from (call(f"bitwise_{op}.Tensor", WHOLE, SMALL), call(f"bitwise_{op}.Scalar", WHOLE, 5))
        yield call(f"logical_{op}", MASK, OTHER_MASK)
    for op in ("bitwise_left_shift", "bitwise_right_shift"):
        yield from (call(f"{op}.Tensor", WHOLE, SMALL), call(f"{op}.Tensor_Scalar", WHOLE, 2))
    yield from (call("bitwise_not", WHOLE), call("logical_not", MASK), call("full_like", X, 2.5))
    yield from (call("masked_fill.Scalar", X, mask, -torch.inf) for mask in (MASK, GREY > 0))
    yield from (
        call("bucketize.Tensor", X, CHANNELS.sort().values),
        call("bucketize.Scalar", 0.1, CHANNELS.sort().values),
    )
    yield call("native_dropout", X, 0.5, False)


def _conversions() -> Iterator[Call]:
    yield call("_to_copy", X, dtype=torch.int32)
    for order in ([0, 1, 2, 3], [0, 2, 3, 1]):
        yield call("dim_order_ops::_to_dim_order_copy", WHOLE, dtype=torch.float32, dim_order=order)
        yield call("dim_order_ops::_clone_dim_order", X, dim_order=order)
    limits = (-128, 127, torch.int8)
    for real in (X, GREY):
        for way, x in (("quantize", real), ("dequantize", (real * 30).to(torch.int8))):
            yield call(f"quantized_decomposed::{way}_per_tensor", x, 0.03, 5, *limits)
            for axis in (0, 1, 3):
                scales, zeros = floats(x.shape[axis]).double().exp() / 30, ints(-5, 5, x.shape[axis])
                yield call(f"quantized_decomposed::{way}_per_channel", x, scales, zeros, axis, *limits)


def _movement() -> Iterator[Call]:
    index = ints(0, 4, *_SHAPE)
    for x in (X, GREY, POOLED):
        yield from (
            call("permute_copy", x, [3, 1, 0, 2]),
            call("view_copy", x, [2, -1]),
            call("flip", x, [-1, 1]),
        )
        yield from (
            call("cat", [x, x + 1], 1),
            call("unsqueeze_copy", x, 1),
            call("squeeze_copy.dims", x, [1, 2]),
        )
        yield from (call("slice_copy.Tensor", x, 0, 1), call("constant_pad_nd", x, [1, 2, 0, 1, 2, 0], 0.5))
    yield from (call("squeeze_copy.dim", GREY, 1), call("expand_copy", GREY, _SHAPE), call("t_copy", MATRIX))
    yield from (
        call("transpose_copy.int", X, 1, 3),
        call("stack", [X, Y], 2),
        call("repeat", X, [1, 2, 1, 2]),
    )
    yield from (call("roll", X, [1, 2], [1, 3]), call("tril", X), call("diagonal_copy", X, 0, 1, 2))
    yield from (call("slice_copy.Tensor", X, 2, 1, 5, 2), call("select_copy.int", X, 1, 2))
    yield from (
        call("narrow_copy", X, 1, 1, 2),
        call("unbind_copy.int", X, 1),
        call("unfold_copy", X, 3, 2, 2),
    )
    yield from (call("split_copy.Tensor", X, 3, 1), call("split_with_sizes_copy", X, [1, 4], 2))
    yield call("as_strided_copy", X, [2, 3, 4], [60, 7, 1])
    yield from (call("pixel_shuffle", X, 2), call("pixel_unshuffle", floats(2, 3, 4, 6), 2))
    for mode in ("reflection", "replication"):
        yield from (call(f"{mode}_pad1d", X[0], [1, 2]), call(f"{mode}_pad2d", X, [1, 2, 2, 0]))
        yield call(f"{mode}_pad3d", VOLUME, [1, 2, 2, 0, 1, 1])
    yield from (call("gather", X, 1, index), call("index_select", X, 2, ints(0, 5, 3)))
    yield from (call("index.Tensor", X, [None, ints(0, 4, 3)]), call("embedding", MATRIX, index))
    yield call("index_put", X, [torch.tensor([1])], Y[:1])
    yield from (call("scatter.src", X, 1, Y.argsort(1), Y), call("scatter.value", X, 1, index, 2.0))
    yield from (call("scatter_add", X, 1, index, Y), call("masked_scatter", X, MASK, Y))
    yield from (call("select_scatter", X, Y[:, 0].clone(), 1, 2), call("slice_scatter", X, GREY, 1, 2, 3))
    yield call("repeat_interleave.Tensor", torch.tensor([1, 0, 3]), output_size=4)
    yield from (call("arange", 5), call("arange.start_step", 1, 9, 2), call("scalar_tensor", 2.5))
    yield from (call("full", [2, 3], 1.5), call("ones", [2, 3]), call("zeros", [2, 3]))


def _reductions() -> Iterator[Call]:
    for x, axis, keeps in ((X, 1, True), (X, 2, False), (X, 3, True), (GREY, 2, True), (POOLED, 1, False)):
        yield from (call(op, x, [axis], keeps) for op in ("amax", "amin", "mean.dim", "sum.dim_IntList"))
        yield from (
            call(op, x, axis, keeps) for op in ("argmax", "argmin", "max.dim", "min.dim", "prod.dim_int")
        )
        yield from (call(op, x, [axis], keepdim=keeps) for op in ("var.correction", "var_mean.correction"))
        yield from (call("any.dim", x > 1, axis, keeps), call("any.dims", x > 1, [axis], keeps))
        yield from (call("_softmax", x, axis, False), call("_log_softmax", x, axis, False))
        yield from (call("cumsum", x, axis), call("cummin", x, axis), call("topk", x, 2, axis))
    yield from (call(op, POOLED) for op in ("max", "min", "mean", "prod"))
    yield from (call("any", MASK), call("var.dim", X, [1]), call("glu", X, 1))


def _layers() -> Iterator[Call]:
    for outputs, groups in ((6, 1), (4, 4), (1, 1)):
        weights = floats(outputs, 4 // groups, 3, 2)
        yield call("convolution", X, weights, floats(outputs), [1, 2], [1, 0], [1, 1], False, [0, 0], groups)
    yield call("convolution", X, floats(4, 3, 3, 2), None, [2, 1], [1, 0], [1, 1], True, [1, 0], 1)
    yield call("convolution", X[0], floats(3, 5, 2), None, [1], [1], [1], False, [0], 1)
    steps = ([1, 1], [0, 0], [1, 1], False, [0, 0], 1)
    yield call("convolution_backward", Y, X, floats(4, 4, 1, 1), [4], *steps, [True] * 3)
    window = ([3, 2], [2, 2], [1, 0], [1, 1], True)
    pooled, places = torch.ops.aten.max_pool2d_with_indices(X, *window)
    yield from (call("max_pool2d_with_indices", x, *window) for x in (X, TIES, GREY))
    yield call("max_pool2d_with_indices_backward", pooled, X, *window, places)
    yield from (call("avg_pool2d", X, [3, 2], [2, 2], [1, 1]), call("_adaptive_avg_pool2d", X, [3, 4]))
    yield from (
        call("upsample_nearest2d.vec", X, [7, 9], None),
        call("upsample_bilinear2d.vec", X, [7, 9], False, None),
    )
    yield from (call(f"_upsample_{mode}2d_aa", X, [3, 4], False) for mode in ("bilinear", "bicubic"))
    yield call("grid_sampler_2d", X, floats(2, 3, 4, 2), 0, 0, False)
    affine = (CHANNELS, floats(4))
    yield call("_native_batch_norm_legit_no_training", X, *affine, floats(4), CHANNELS.exp(), 0.1, 1e-5)
    yield call("_native_batch_norm_legit", X, *affine, floats(4), CHANNELS.exp(), False, 0.1, 1e-5)
    yield call("_native_batch_norm_legit.no_stats", X, *affine, True, 0.1, 1e-5)
    yield call("native_group_norm", X, *affine, 2, 4, 30, 2, 1e-5)
    yield call("native_layer_norm", X, [6], floats(6), floats(6), 1e-5)
    yield from (call("mm", MATRIX, floats(6, 3)), call("addmm", floats(3), MATRIX, floats(6, 3), beta=2))
    yield from (call("bmm", X[0], floats(4, 6, 3)), call("_pdist_forward", MATRIX))
    yield call("_cdist_forward", X, Y, 2.0, None)


def kernels() -> list[Call]:
    return [*_elementwise(), *_conversions(), *_movement(), *_reductions(), *_layers()]


def rewritten() -> list[Call]:
    """Each has no kernel in some release, or meets a fault of its kernel."""
    gappy = TIES.masked_fill(Y > 1.5, torch.nan)
    calls = [
        *(call("adaptive_max_pool2d", TIES, size) for size in ([1, 1], [5, 3], [3, 4], [7, 9])),
        call("adaptive_max_pool3d", VOLUME.round(), [2, 3, 4]),
        call("max_pool3d_with_indices", VOLUME.round(), [2, 3, 2], [1, 2, 2], [1, 1, 0], [1, 1, 2], True),
        call("avg_pool3d", VOLUME, [2, 3, 2], [1, 2, 2], [1, 1, 0], True, False),
        call("avg_pool3d", VOLUME, [2], [], [0], False, True, 3),
        call("_adaptive_avg_pool3d", VOLUME, [2, 3, 4]),
        *(call(op, TIES) for op in ("median", "hardswish", "silu")),
        call("linear", X, MATRIX, CHANNELS),
        *(call("upsample_nearest2d.vec", X, None, scales) for scales in ([1.1, 1.1], [2.1, 1.0], [1.1, 1.7])),
        *(call("remainder.Tensor", WHOLE, other) for other in (SMALL, -SMALL.int(), torch.tensor(-4))),
        call("remainder.Scalar", WHOLE, -3),
        call("constant_pad_nd", X, [-1, 2, 1, -2], 0.5),
        call(
            "convolution",
            VOLUME,
            floats(6, 2, 2, 3, 2),
            floats(6),
            [2, 1, 2],
            [1, 1, 0],
            [2, 1, 1],
            False,
            [0] * 3,
            2,
        ),
        call("narrow_copy", X, -1, 1, 2),
        call("gather", X, 1, SMALL.int()),
        call("scatter.value", X, 1, SMALL.int(), 2.0),
        call("scatter_add", X, 1, SMALL.int(), Y),
        *(call(op, WHOLE, 0.5) for op in ("add.Scalar", "sub.Scalar")),
        call("where.self", MASK, X, floats().double()),
        call("cumsum", floats(), 0),
        call("unfold_copy", floats(), 0, 1, 1),
        call("copy", X, Y, True),
        call("_to_copy", X, dtype=torch.float64, non_blocking=True),
        call("dim_order_ops::_to_dim_order_copy", X, dtype=torch.float64, non_blocking=True),
        *(call(op, X, memory_format=torch.channels_last) for op in ("clone", "_to_copy")),
        call("clone", X, memory_format=torch.preserve_format),
        call("full_like", X, 2, memory_format=torch.channels_last),
        call("amax", floats(5, 0, 5), [0]),
    ]
    for x, axis in ((TIES, 1), (gappy, -1), (WHOLE, 2), (floats(), 0)):
        calls += [call("sort", x, axis), call("sort.stable", x, stable=True, dim=axis, descending=True)]
        calls += [call(op, x, axis) for op in ("median.dim", "cumprod", "cummax", "cummin")]
    return [*calls, call("median", gappy), call("kthvalue", X, 2, 1)]


def refused() -> list[Call]:
    return [
        *(call(op, FRACTION) for op in ("erfinv", "lgamma", "mode", "nanmedian")),
        call("scatter_reduce.two", X, 1, SMALL, Y, "amax"),
        call("_upsample_bilinear2d_aa", SMALL.to(torch.uint8), [3, 3], False),
        call("max_pool2d_with_indices", floats(2, 1, 1, 9), [2, 2], [1, 1], [1, 0], [2, 2], True),
        call("hardtanh", SMALL.to(torch.uint8), -1, 1),
    ]
