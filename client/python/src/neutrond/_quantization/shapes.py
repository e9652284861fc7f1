"""Pools, resizes and extremes, in forms with one result that the quantizer and the daemon take."""

from typing import Any

import torch
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, operator_name, shape_of

aten = torch.ops.aten

# Each slice is an input of one concatenation.
_MOST_SLICES = 255


def extremum(edit: Editor, node: Node) -> Node | list[Node] | None:
    """torch.min and torch.max of two tensors, of all elements, or along an axis if only the values count."""
    is_max, arguments = operator_name(node) == "max", named_arguments(node)
    if "other" in arguments:
        return edit(aten.maximum.default if is_max else aten.minimum.default, *node.args)
    reduce = aten.amax.default if is_max else aten.amin.default
    if "dim" not in arguments:
        return edit(reduce, arguments["self"])
    if _reads_indices(node):
        return None
    values = edit(reduce, arguments["self"], [arguments["dim"]], arguments["keepdim"])
    return [values, values]


def adaptive_max_pool(edit: Editor, node: Node) -> list[Node] | None:
    """A plain max pool, over the windows laid side by side where they overlap."""
    x, counts = named_arguments(node).values()
    axes = range(-len(counts), 0)
    windows = [_windows(shape_of(x)[axis], count) for axis, count in zip(axes, counts, strict=True)]
    if _reads_indices(node) or any(len(runs) > _MOST_SLICES for _, runs in windows):
        return None
    for axis, (_, runs) in zip(axes, windows, strict=True):
        if len(runs) > 1:
            x = edit(aten.cat.default, [edit(aten.slice.Tensor, x, axis, *run) for run in runs], axis)
    kernel = [length for length, _ in windows]
    pooled = edit(aten.max_pool1d.default if len(counts) == 1 else aten.max_pool2d.default, x, kernel, kernel)
    return [pooled, pooled]


def resize_as_image(edit: Editor, node: Node) -> Node | None:
    """The NPU has resizing operators for images only."""
    x, size, *corners, factors = named_arguments(node).values()
    # PyTorch's kernels for lines and for images round other factors differently.
    if node.target not in (aten.upsample_nearest1d.vec, aten.upsample_linear1d.vec) or (
        factors and factors[0] % 1
    ):
        return None
    resize: Any = aten.upsample_bilinear2d.vec if corners else aten.upsample_nearest2d.vec
    image = edit(aten.unsqueeze.default, x, 2)
    resized = edit(resize, image, size and [1, *size], *corners, factors and [1.0, *factors])
    return edit(aten.squeeze.dim, resized, 2)


def _reads_indices(node: Node) -> bool:
    return any(user.args[1] == 1 and user.users for user in node.users)


def _windows(size: int, count: int) -> tuple[int, list[tuple[int, int]]]:
    """The longest window's length, and the slices that hold all windows. A short one repeats its end."""
    bounds = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
    length = max(end - start for start, end in bounds)
    runs: list[tuple[int, int]] = []
    for start, end in bounds:
        for first, last in [(start, end)] + [(end - 1, end)] * (length - (end - start)):
            runs.append((runs.pop()[0] if runs and runs[-1][1] == first else first, last))
    return length, runs
