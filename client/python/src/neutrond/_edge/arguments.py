"""An operator's arguments, as its kernel takes them."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from neutrond._errors import ModelError
from neutrond._tensors import SCALAR_TYPES
from neutrond.v1.graph_pb2 import EdgeGraph

_ENUMERATIONS: dict[Any, int] = {
    **SCALAR_TYPES,
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
}


def bind(node: Node, schema: Any) -> list[tuple[Any, Any]]:
    """The value and the declared type of each of the schema's arguments, but for the out tensors."""
    bound = []
    for position, parameter in enumerate(schema.arguments):
        if parameter.is_out:
            continue
        if parameter.name in node.kwargs:
            value = node.kwargs[parameter.name]
        elif position < len(node.args) and not parameter.kwarg_only:
            value = node.args[position]
        else:
            value = parameter.default_value
        bound.append((value, parameter.type))
    return bound


def encode(value: Any, declared: Any, index_of: Callable[[Node], int]) -> EdgeGraph.Argument:
    """`declared` may be None."""
    if isinstance(declared, torch.OptionalType):
        declared = declared.getElementType()
    match value:
        case None | torch.device():
            return EdgeGraph.Argument()
        case Node():
            return EdgeGraph.Argument(tensor=index_of(value))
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
        case torch.dtype() | torch.layout() | torch.memory_format() if value in _ENUMERATIONS:
            return EdgeGraph.Argument(integer=_ENUMERATIONS[value])
    raise ModelError(f"ExecuTorch has no argument such as {value!r}.")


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
