"""The fake tensors by which a graph's nodes tell their shapes. PyTorch takes a millisecond to infer one."""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx import Node, map_arg


class Examples:
    """Infers each kind of call once. What it gives shares no storage, even where the call is a view."""

    def __init__(self, mode: FakeTensorMode) -> None:
        self._mode = mode
        self._results: dict[Hashable, Any] = {}

    def like(self, tensor: Tensor) -> Tensor:
        return self._with(_layout(tensor))

    def of_call(self, node: Node) -> Any:
        arguments: Any = node.args
        is_slice = node.target is torch.ops.aten.slice.Tensor and len(node.all_input_nodes) == 1
        if is_slice and _is_static(whole := node.all_input_nodes[0].meta["val"]):
            # A sequence has many, all different, and PyTorch slices a meta tensor at once.
            part = torch.ops.aten.slice(_on_meta(_layout(whole)), *arguments[1:], **node.kwargs)
            return self._with((*_layout(part)[:-1], whole.device))
        if getattr(node.target, "namespace", "") == "quantized_decomposed":
            # A scale and a zero point change no shape.
            arguments = [argument for argument in arguments if not isinstance(argument, int | float)]
        key = node.target, _key((arguments, tuple(node.kwargs.items())))
        if key in self._results:
            return self._with(self._results[key])
        target: Any = node.target
        arguments = map_arg((node.args, node.kwargs), lambda source: source.meta["val"])
        with self._mode:
            result = target(*arguments[0], **arguments[1])
        if isinstance(result, Tensor) and _is_static(result):
            self._results[key] = _layout(result)
        return result

    def _with(self, layout: tuple[Any, ...]) -> Tensor:
        return FakeTensor(self._mode, _on_meta(layout), layout[-1])


def _is_static(tensor: Tensor) -> bool:
    return all(isinstance(size, int) for size in tensor.shape)


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device


def _on_meta(layout: tuple[Any, ...]) -> Tensor:
    shape, strides, dtype, _ = layout
    return torch.empty_strided(shape, strides, dtype=dtype, device="meta")


def _key(argument: Any) -> Hashable:
    if isinstance(argument, Node):
        return _key(argument.meta["val"])
    if isinstance(argument, Tensor):
        return repr(_layout(argument))
    return tuple(map(_key, argument)) if isinstance(argument, list | tuple) else repr(argument)
