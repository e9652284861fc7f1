"""An operator's arguments, as its kernel takes them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from neutrond._errors import ModelError
from neutrond._tensors import SCALAR_TYPES
from neutrond.v1.graph_pb2 import EdgeGraph

_ENUMERATIONS: dict[Any, int] = {
    **SCALAR_TYPES,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
}


class Parameter(NamedTuple):
    name: str
    is_positional: bool
    default: Any
    declared: Any


def parameters_of(schema: Any) -> tuple[Parameter, ...]:
    """All but the out tensors."""
    kept = (item for item in schema.arguments if not item.is_out)
    return tuple(Parameter(item.name, not item.kwarg_only, item.default_value, item.type) for item in kept)


def bind(node: Node, parameters: Sequence[Parameter]) -> list[tuple[Any, Any]]:
    """Each parameter's value and declared type."""
    given, named = node.args, node.kwargs
    return [
        (given[i] if is_positional and i < len(given) else named.get(name, default), declared)
        for i, (name, is_positional, default, declared) in enumerate(parameters)
    ]


def encode(value: Any, declared: Any, index_of: Callable[[Node], int]) -> EdgeGraph.Argument:
    """`declared` may be None. The result may be shared, so do not change it."""
    # Most arguments are tensors, or the few constants that quantize and dequantize nodes repeat.
    if isinstance(value, Node):
        return EdgeGraph.Argument(tensor=index_of(value))
    if type(value) is int and type(declared) is torch.IntType:
        return _integer(value)
    if isinstance(declared, torch.OptionalType):
        declared = declared.getElementType()
    match value:
        case None | torch.device() | torch.layout():
            return EdgeGraph.Argument()
        case list() | tuple():
            element = declared.getElementType() if isinstance(declared, torch.ListType) else None
            return _encode_list(list(value), element, index_of)
        case bool():
            return EdgeGraph.Argument(boolean=value)
        case int() if not isinstance(declared, torch.FloatType):
            return EdgeGraph.Argument(integer=value)
        case int() | float():
            return EdgeGraph.Argument(real=value)
        case str():
            return EdgeGraph.Argument(text=value)
        case torch.dtype() | torch.memory_format() if value in _ENUMERATIONS:
            return _integer(_ENUMERATIONS[value])
    raise ModelError(f"ExecuTorch has no argument such as {value!r}.")


@functools.lru_cache(maxsize=512)
def _integer(value: int) -> EdgeGraph.Argument:
    return EdgeGraph.Argument(integer=value)


def _encode_list(items: list[Any], element: Any, index_of: Callable[[Node], int]) -> EdgeGraph.Argument:
    if isinstance(element, torch.OptionalType):
        indices = [-1 if item is None else index_of(item) for item in items]
        return EdgeGraph.Argument(optional_tensors=EdgeGraph.Integers(items=indices))
    if isinstance(element, torch.TensorType) or any(isinstance(item, Node) for item in items):
        return EdgeGraph.Argument(tensors=EdgeGraph.Integers(items=[index_of(item) for item in items]))
    if isinstance(element, torch.FloatType) or any(isinstance(item, float) for item in items):
        return EdgeGraph.Argument(reals=EdgeGraph.Reals(items=items))
    if isinstance(element, torch.BoolType):
        return EdgeGraph.Argument(booleans=EdgeGraph.Booleans(items=items))
    return EdgeGraph.Argument(integers=EdgeGraph.Integers(items=items))
