"""Seeded calls that PyTorch's samples leave out: odd windows and scales, ties, infinities and NaN."""

import random
import re
from collections import Counter
from collections.abc import Iterator

import torch

from tests.kernels.calls import Call

_SCALES = (0.3, 0.5, 0.7, 0.95, 1.0, 1.05, 1.1, 1.25, 1.5, 1.7, 2.0, 2.05, 2.2, 3.0, 3.3)
_CALLS_PER_OPERATOR = 6
# The operators that masks pass through, and those whose rewrites must order NaN as PyTorch does.
_MEETS_INFINITIES = re.compile(
    r"(add|sub|mul|div|where|_(log_)?softmax|exp|a?m(ax|in)(imum)?|sort|median|cum\w+)\."
)


def windows(count: int, seed: int = 0) -> Iterator[Call]:
    """PyTorch refuses some of these."""
    rng = random.Random(seed)
    generator = torch.Generator().manual_seed(seed)

    def ints(low: int, high: int, length: int = 2) -> list[int]:
        return [rng.randint(low, high) for _ in range(length)]

    def tensor(*shape: int) -> torch.Tensor:
        return (torch.randn(shape, generator=generator) * 2).round() / 2

    def flag() -> bool:
        return rng.random() < 0.5

    for _ in range(count):
        x = tensor(rng.randint(1, 2), rng.choice([1, 2, 4]), *ints(1, 12))
        large = tensor(1, 2, *ints(20, 90))
        for image in (x, large):
            for size, scales in ((ints(1, 100), None), (None, rng.choices(_SCALES, k=2))):
                yield Call("upsample_nearest2d.vec", (image, size, scales), {})
                yield Call("upsample_bilinear2d.vec", (image, size, flag(), scales), {})
        yield Call("_upsample_bilinear2d_aa.default", (x, ints(1, 20), flag()), {})
        yield Call("_upsample_bicubic2d_aa.default", (x, ints(1, 20), flag()), {})
        for axes, image in ((2, x), (3, tensor(1, 2, *ints(2, 7, 3)))):
            image = image[0] if rng.random() < 0.2 else image
            window = (image, ints(1, 4, axes), ints(1, 3, axes), ints(0, 1, axes))
            yield Call(f"avg_pool{axes}d.default", (*window, flag(), flag(), rng.choice([None, None, 3])), {})
            yield Call(f"max_pool{axes}d_with_indices.default", (*window, ints(1, 2, axes), flag()), {})
            yield Call(f"adaptive_max_pool{axes}d.default", (image, ints(1, 6, axes)), {})
            yield Call(f"_adaptive_avg_pool{axes}d.default", (image, ints(1, 6, axes)), {})
        for axes in (1, 2, 3):
            groups, transposed = rng.choice([1, 2]), flag()
            weights = tensor(4, 4 // groups, *ints(1, 3, axes))
            steps = (ints(1, 3, axes), ints(0, 2, axes), ints(1, 2, axes))
            extra = ints(0, int(transposed), axes)
            operands = (tensor(2, 4, *ints(3, 6, axes)), weights, tensor(4) if flag() else None)
            yield Call("convolution.default", (*operands, *steps, transposed, extra, groups), {})
        yield Call("constant_pad_nd.default", (x, ints(-1, 2, rng.choice([2, 4, 6])), 0.5), {})
        for mode in ("reflection", "replication"):
            yield Call(f"{mode}_pad2d.default", (x, ints(-1, 2, 4)), {})


def awkward_numbers(calls: list[Call]) -> Iterator[Call]:
    """Some calls of each operator again, with other floats in their first tensor."""

    def sprinkled(tensor: torch.Tensor, value: float) -> torch.Tensor:
        return tensor.masked_fill(torch.arange(tensor.numel()).reshape(tensor.shape) % 7 == 3, value)

    counts: Counter[str] = Counter()
    for call in calls:
        x = call.args[0] if call.args else None
        if not torch.is_tensor(x) or x.dtype != torch.float32 or x.numel() < 8:
            continue
        counts[call.op] += 1
        if counts[call.op] <= _CALLS_PER_OPERATOR:
            others = [(x * 2).round() / 2, x * 30]
            if _MEETS_INFINITIES.match(call.op):
                others += [sprinkled(x, -torch.inf), sprinkled(x, torch.nan)]
            for other in others:
                yield Call(call.op, (other, *call.args[1:]), call.kwargs)


def mixed_types(calls: list[Call]) -> Iterator[Call]:
    """A call of each elementwise operator again, with a last operand of another type, and of no axes."""
    seen = set()
    for call in calls:
        kind = (call.op, *(tensor.dtype for tensor in call.inputs))
        last = call.args[-1] if call.args else None
        if torch.Tag.pointwise not in call.target.tags or len(call.inputs) < 2 or not torch.is_tensor(last):
            continue
        if kind in seen or last.numel() < 2 or last.dtype not in (torch.float32, torch.int32, torch.bool):
            continue
        seen.add(kind)
        for dtype in (torch.bool, torch.int8, torch.int64, torch.float32, torch.float64):
            other = (last.float().abs().clamp(max=2) + 1).to(dtype)
            for operand in (other, other.flatten()[0].clone()):
                yield Call(call.op, (*call.args[:-1], operand), call.kwargs)
