"""ExecuTorch's CPU kernels, played by PyTorch."""

from functools import cache
from typing import Any

import torch

from tests.harness.pte import SCALAR_TYPES, BadProgram, require

_MEMORY_FORMATS = {0: torch.contiguous_format, 1: torch.preserve_format, 2: torch.channels_last}


@cache
def _aten(op: str, overload: str) -> Any:
    return getattr(getattr(torch.ops.aten, op.removeprefix("aten::")), overload or "default")


def along(vector: torch.Tensor, axis: int, rank: int) -> torch.Tensor:
    return vector.reshape([-1 if a == axis % rank else 1 for a in range(rank)])


def quantize(x: torch.Tensor, scale: Any, zero_point: Any, low: int, high: int) -> torch.Tensor:
    """The integer codes of `x`, still in floating point."""
    return ((x * (1.0 / scale)).round() + zero_point).clamp(low, high)  # type: ignore[no-any-return]


def dequantize(codes: torch.Tensor, scale: Any, zero_point: Any) -> torch.Tensor:
    real: torch.Tensor = (codes.to(torch.float32) - zero_point) * scale
    return real.to(torch.float32)


def _memory_order(tensor: torch.Tensor) -> list[int]:
    return sorted((a for a in range(tensor.dim()) if tensor.shape[a] > 1), key=lambda a: -tensor.stride()[a])


def _run_quantized(name: str, arguments: list[Any]) -> None:
    source, scale, zero_point, *limits, out = arguments
    # The runtime's kernels walk both tensors' memory in step.
    require(source.shape == out.shape, f"{name} changes the shape")
    require(_memory_order(source) == _memory_order(out), f"{name} changes the dim order")
    if name.endswith("per_channel"):
        axis = limits.pop(0)
        scale = along(scale, axis, source.dim())
        zero_point = 0 if zero_point is None else along(zero_point, axis, source.dim())
    low, high, code_type = limits[:3]
    codes = out if name.startswith("quantize") else source
    require(codes.dtype == getattr(torch, SCALAR_TYPES[code_type]), f"{name} names another type than it has")
    if codes is out:
        out.copy_(quantize(source, scale, zero_point, low, high))
    else:
        out.copy_(dequantize(source, scale, zero_point))


def _run_aten(op: str, overload: str, arguments: list[Any]) -> None:
    kernel = _aten(op, overload)
    formals = kernel._schema.arguments
    require(len(arguments) == len(formals), f"{op}.{overload} has {len(arguments)} arguments")
    positional, keywords = [], {}
    outs: list[tuple[torch.Tensor, torch.Tensor]] = []
    for formal, value in zip(formals, arguments, strict=True):
        if value is not None and formal.name == "dtype":
            value = getattr(torch, SCALAR_TYPES[value])
        elif value is not None and formal.name == "memory_format":
            value = _MEMORY_FORMATS[value]
        elif formal.is_out:
            # PyTorch would resize a wrong out tensor, over its neighbours in the arena.
            targets = value if isinstance(value, list) else [value]
            fresh = [torch.empty(0, dtype=target.dtype) for target in targets]
            if isinstance(value, list):
                fresh = [torch.empty_like(target) for target in targets]
            outs += zip(targets, fresh, strict=True)
            value = fresh if isinstance(value, list) else fresh[0]
        if formal.kwarg_only:
            keywords[formal.name] = value
        else:
            positional.append(value)
    kernel(*positional, **keywords)
    for target, result in outs:
        require(target.shape == result.shape, f"{op} gives {result.shape}, but {target.shape} is planned")
        target.copy_(result)


def _resize_bilinear(
    x: torch.Tensor, _size: Any, align_corners: bool, factors: list[float] | None, out: torch.Tensor
) -> None:
    """In the order of ExecuTorch's arithmetic. Many results lie halfway between two steps of the next
    quantize node, so PyTorch's order would round them the other way by a difference in the last bit."""
    for axis in (3, 2):
        before, after = x.shape[axis], out.shape[axis]
        places = torch.arange(after, dtype=torch.float32)
        if align_corners:
            places *= (before - 1) / max(after - 1, 1)
        elif before != after:
            places = ((places + 0.5) * (1 / (factors[axis - 2] if factors else after / before)) - 0.5).relu()
        low = places.long().clamp(max=before - 1)
        share = along((places - low).clamp(0, 1), axis, 4)
        high = (low + 1).clamp(max=before - 1)
        x = x.index_select(axis, low) * (1 - share) + x.index_select(axis, high) * share
    out.copy_(x)


def run(op: str, overload: str, arguments: list[Any]) -> None:
    """`arguments` end with the out tensors."""
    namespace, _, name = op.partition("::")
    if op == "aten::upsample_bilinear2d":
        _resize_bilinear(*arguments)
    elif namespace == "aten":
        _run_aten(op, overload, arguments)
    elif namespace == "quantized_decomposed":
        _run_quantized(name, arguments)
    elif namespace == "dim_order_ops" and name in ("_to_dim_order_copy", "_clone_dim_order"):
        require(arguments[0].shape == arguments[-1].shape, f"{name} changes the shape")
        arguments[-1].copy_(arguments[0])
    else:
        raise BadProgram(f"the test runner has no kernel {op}")
