"""Which kernel a node calls, or that it is an ATen operator for the daemon to decompose."""

import functools
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from neutrond import _executorch
from neutrond._edge import arguments

_QUANTIZATION = tuple(
    f"quantized_decomposed::{way}_per_{unit}"
    for way in ("quantize", "dequantize")
    for unit in ("tensor", "channel")
)
# Core operators that to_edge replaces all the same. It replaces the pads too, but those have kernels.
_REPLACED = ("_to_copy", "clone", "col2im", "copy", "empty", "empty_strided", "fill", "select_scatter")
_TENSOR_OPTIONS = ("dtype", "layout", "device", "pin_memory")


@dataclass(frozen=True)
class Kernel:
    op: str
    overload: str
    parameters: tuple[arguments.Parameter, ...]
    outputs_are_list: bool
    is_aten: bool = False


def _kernel(target: Any, schema: Any, *, overload: str | None = None, is_aten: bool = False) -> Kernel:
    returns_list = any(isinstance(result.type, torch.ListType) for result in target._schema.returns)
    return Kernel(
        schema.name, overload or schema.overload_name, arguments.parameters_of(schema), returns_list, is_aten
    )


@functools.cache
def of_edge_operator(target: Any) -> Kernel | None:
    from executorch.exir.dialects.edge.op.api import to_variant
    from torchgen.model import SchemaKind

    _executorch.bindings()
    try:
        variant = (
            target.to_out_variant()
            if hasattr(target, "to_out_variant")
            else to_variant(target, SchemaKind.out)
        )
    except RuntimeError:
        return None
    return _kernel(target, variant._schema)


@functools.cache
def undecided(target: Any, *, is_aten: bool) -> Kernel:
    """The operator under its own name and with its own arguments."""
    return _kernel(target, target._schema, is_aten=is_aten)


def of_aten_node(node: Node) -> Kernel:
    """Needs none of ExecuTorch's compiler, which takes seconds to import."""
    if (kernel := kept_by_to_edge(node.target)) and not any(
        (isinstance(declared, torch.TensorType) and not isinstance(value, Node))
        or value is torch.channels_last
        for value, declared in arguments.bind(node, kernel.parameters)
    ):
        return kernel
    return undecided(node.target, is_aten=True)


@functools.cache
def kept_by_to_edge(target: Any) -> Kernel | None:
    schema = target._schema
    if schema.name in _QUANTIZATION and not schema.overload_name:
        return _kernel(target, schema, overload="out")
    if (
        torch.Tag.core not in target.tags
        or schema.name.removeprefix("aten::") in _REPLACED
        or schema.name.endswith("_backward")
        or any(item.alias_info for item in (*schema.arguments, *schema.returns))
        or not torch._C._dispatch_has_kernel(target.name())
        or target.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
    ):
        return None
    packet = target.overloadpacket
    for variant in (getattr(packet, name)._schema for name in packet.overloads()):
        if any(item.is_out for item in variant.arguments) and _signature(variant) == _signature(schema):
            return _kernel(target, variant)
    return None


def _signature(schema: Any) -> list[tuple[str, str]]:
    """An out variant takes the result's type from its out tensor."""
    has_options = any(item.name == "layout" for item in schema.arguments)
    kept = (a for a in schema.arguments if not a.is_out and not (has_options and a.name in _TENSOR_OPTIONS))
    return [(item.name, str(item.type)) for item in kept]
