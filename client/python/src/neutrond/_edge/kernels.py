"""Which kernel a node calls, or that it is an ATen operator for the daemon to decompose."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from neutrond import _executorch
from neutrond._edge import arguments
from neutrond.v1.graph_pb2 import EdgeGraph

aten = torch.ops.aten

_QUANTIZATION = tuple(
    f"quantized_decomposed::{way}_per_{unit}"
    for way in ("quantize", "dequantize")
    for unit in ("tensor", "channel")
)
# Core operators that to_edge replaces all the same. It replaces the pads too, but those have kernels.
_REPLACED = ("_to_copy", "clone", "col2im", "copy", "empty", "empty_strided", "fill", "select_scatter")
# What compiler/aten decomposes, in its usual forms. Most calls of `to` are casts, which it does not.
_DAEMON_DECOMPOSES = frozenset(
    """abs adaptive_avg_pool1d adaptive_avg_pool2d add alias avg_pool1d batch_norm channel_shuffle chunk clamp
    clamp_max clamp_min clip clone concat concatenate contiguous conv1d conv2d conv_transpose1d
    conv_transpose2d detach div dropout exp expand expand_as feature_dropout flatten hardsigmoid hardswish
    hardtanh layer_norm leaky_relu lift_fresh_copy linear log_softmax matmul max_pool1d max_pool2d mean
    movedim mul narrow neg new_ones new_zeros ones pad permute pixel_shuffle pixel_unshuffle prelu relu relu6
    reshape reshape_as rsub select sigmoid silu slice softmax split split_with_sizes square squeeze stack sub
    sum swapaxes t tanh transpose unbind unflatten unsqueeze upsample_bilinear2d upsample_nearest2d view
    view_as zeros _unsafe_view""".split()  # noqa: SIM905
)
_TAKING_NUMBERS = (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor)
# Overloads that it lacks, of the names above.
_UNUSUAL = (
    "rsub.Tensor",
    "div.Tensor_mode",
    "clamp_min.Tensor",
    "clamp_max.Tensor",
    "clip.Tensor",
    "movedim.intlist",
)
_TENSOR_OPTIONS = ("dtype", "layout", "device", "pin_memory")


@dataclass(frozen=True)
class Kernel:
    op: str
    overload: str
    parameters: tuple[arguments.Parameter, ...]
    outputs_are_list: bool
    is_aten: bool = False

    @functools.cached_property
    def message(self) -> EdgeGraph.Kernel:
        return EdgeGraph.Kernel(
            op=self.op, overload=self.overload, outputs_are_list=self.outputs_are_list, is_aten=self.is_aten
        )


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


# The kernel that to_edge gives a cast. Its node must have these keywords.
CAST = Kernel(
    "dim_order_ops::_to_dim_order_copy",
    "out",
    tuple(
        arguments.Parameter(name, name == "self", None, None)
        for name in ("self", "non_blocking", "dim_order")
    ),
    outputs_are_list=False,
)


def of_aten_node(node: Node) -> Kernel | None:
    """None if the client must decompose it.

    Needs none of ExecuTorch's compiler, which takes seconds to import.
    """
    if (kernel := kept_by_to_edge(node.target)) and not (
        any(not isinstance(operand, Node) for operand in node.args[: _leading_tensors(node.target)])
        or node.kwargs.get("memory_format") is torch.channels_last
    ):
        return kernel
    if node.target is aten.matmul.default and _broadcasts(*(n.meta["val"].shape for n in node.args)):  # type: ignore[union-attr]
        return None
    return undecided(node.target, is_aten=True) if daemon_decomposes(node.target) else None


def _broadcasts(left: torch.Size, right: torch.Size) -> bool:
    return min(len(left), len(right)) < 2 or (len(right) > 2 and left[:-2] != right[:-2])


@functools.cache
def _leading_tensors(target: Any) -> int:
    """PyTorch takes numbers in their place."""
    types = (item.type for item in target._schema.arguments)
    return len(list(itertools.takewhile(lambda declared: isinstance(declared, torch.TensorType), types)))


@functools.cache
def daemon_decomposes(target: Any) -> bool:
    name = target._schema.name.removeprefix("aten::").removesuffix("_")
    return name in _DAEMON_DECOMPOSES and f"{name}.{target._overloadname}" not in _UNUSUAL


def takes_numbers(target: Any) -> bool:
    """Whether the daemon takes a number where the schema has a tensor."""
    return target in _TAKING_NUMBERS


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
    return out_variant(target)


@functools.cache
def out_variant(target: Any) -> Kernel | None:
    schema, packet = target._schema, target.overloadpacket
    for variant in (getattr(packet, name)._schema for name in packet.overloads()):
        if any(item.is_out for item in variant.arguments) and _signature(variant) == _signature(schema):
            return _kernel(target, variant)
    return None


def _signature(schema: Any) -> list[tuple[str, str]]:
    """An out variant takes the result's type from its out tensor."""
    has_options = any(item.name == "layout" for item in schema.arguments)
    kept = (a for a in schema.arguments if not a.is_out and not (has_options and a.name in _TENSOR_OPTIONS))
    return [(item.name, str(item.type)) for item in kept]
