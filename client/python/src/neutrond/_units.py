"""Which elements of an output are in the same units, as far as the graph that computes it shows."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node, map_arg

from neutrond._checks import named_arguments
from neutrond._quantization.editing import operator_name, shape_of, size_of
from neutrond._quantization.operators import Kind, kind_of

# How an exported program names its buffers, constants and parameters.
_STORED = ("b_", "c_", "p_")
_MOVES = {
    "expand",
    "flip",
    "permute",
    "repeat",
    "roll",
    "select",
    "slice",
    "squeeze",
    "stack",
    "unsqueeze",
    "view",
}
_GATHERS = {"gather", "index", "index_select", "take_along_dim"}
_REDUCTIONS = {"amax", "amin", "mean", "sum"}
_ARITHMETIC = {
    "add",
    "clamp",
    "clip",
    "div",
    "masked_fill",
    "maximum",
    "minimum",
    "mul",
    "neg",
    "sub",
    "where",
}
# An activation's channels share their units, and a rare class or a quiet feature among them is no fault.
_ACTIVATIONS = {"abs", "clamp_max", "clamp_min", "hardtanh", "leaky_relu", "relu", "relu6"}
_RESTORES_KEY = "neutrond_restores_units"
_ODD_MULTIPLIER = 6364136223846793005


class Labels(NamedTuple):
    """Equal for elements from one node, and from one of its channels. They broadcast to the tensor."""

    pieces: Tensor
    channels: Tensor


def labels_of(result: Node) -> Labels:
    """In the result's shape, numbered from 0."""
    result = _unquantized(result)
    needed, pending = {result}, [result]
    while pending:
        fresh = set(_sources(pending.pop())) - needed
        needed |= fresh
        pending += fresh
    known: dict[Node, Labels] = {}
    for position, node in enumerate(result.graph.nodes):
        if node in needed:
            known[node] = _derived(node, known, torch.tensor(position << 32))
    return Labels(*(own.unique(return_inverse=True)[1].expand(shape_of(result)) for own in known[result]))


def keep_units(node: Node, keeps: bool = True) -> Node:
    """Marks a map that parts no channels: it gives an output its units back, or is a part of a norm."""
    node.meta["custom"] = node.meta.get("custom", {}) | {_RESTORES_KEY: keeps}
    return node


def _restores(node: Node) -> bool:
    is_map = _name(node) == "mul" or _name(node).startswith("conv")
    return is_map and bool((node.meta.get("custom") or {}).get(_RESTORES_KEY))


def moves_data(node: Node) -> bool:
    """Whether it only rearranges its operands' values, whatever their type."""
    return (kind_of(node) is Kind.MOVEMENT or _name(node) in _MOVES) and "pad" not in _name(node)


def _name(node: Node) -> str:
    return operator_name(node).removesuffix("_copy").removesuffix("_")


def _sources(node: Node) -> list[Node]:
    """The operands whose units the result has."""
    name = _name(node)
    operands = [_unquantized(n) for n in node.all_input_nodes if isinstance(n.meta.get("val"), Tensor)]
    if not isinstance(node.meta.get("val"), Tensor):
        return []
    if _restores(node):
        return operands[:1]
    if moves_data(node):
        return operands
    if name in _ARITHMETIC:
        return [operand for operand in operands if operand.meta["val"].dtype != torch.bool]
    is_spatial = any(word in name for word in ("pad", "pool", "upsample"))
    return operands[:1] if is_spatial or name in _GATHERS | _REDUCTIONS | _ACTIVATIONS else []


def _derived(node: Node, known: dict[Node, Labels], own: Tensor) -> Labels:
    name, sources = _name(node), _sources(node)
    if not sources:
        return Labels(own, own + _numbered(_channel_shape(node)))
    if _restores(node):
        return known[sources[0]]
    if moves_data(node):
        return Labels(*(_moved(node, {source: known[source][i] for source in sources}) for i in range(2)))
    if name in _ARITHMETIC:
        return _combined(node, {source: known[source] for source in sources})
    first = known[sources[0]]
    if name in _ACTIVATIONS:
        return first if _name(sources[0]) in ("div", "mul") else Labels(first.pieces, first.pieces)
    return Labels(*(_resized(node, labels.expand(shape_of(sources[0])), own) for labels in first))


def _moved(node: Node, operands: dict[Node, Tensor]) -> Tensor:
    target: Any = node.target
    arguments: Any = map_arg(
        (node.args, node.kwargs), lambda n: operands[_unquantized(n)].expand(shape_of(n)).contiguous()
    )
    return _shrunk(target(*arguments[0], **arguments[1]))


def _combined(node: Node, operands: dict[Node, Labels]) -> Labels:
    """A constant may give each channel other units, and so may a statistic of the inputs."""
    units = [o for o in operands if _is_stored(o) or (size_of(o) < size_of(node) and not _follows_a_layer(o))]
    others = [operand for operand in operands if operand not in units]
    is_gated = _name(node) == "mul" and (len(others) > 1 or node.args[0] is node.args[1])
    pieces = channels = torch.tensor(0)
    for operand, labels in operands.items():
        pieces = pieces * _ODD_MULTIPLIER + labels.pieces
        channels = channels * _ODD_MULTIPLIER + (labels.pieces if is_gated else labels.channels)
        if operand in units:
            channels = channels + _numbered(shape_of(operand))
    return Labels(pieces, channels)


def _resized(node: Node, labels: Tensor, own: Tensor) -> Tensor:
    """Along an axis that the node mixes or picks from by the data, the first label stands for all."""
    name, shape = _name(node), shape_of(node)
    if "pad" in name:
        margins: Any = node.args[1]
        return _shrunk(torch.constant_pad_nd(labels, margins))
    if name in _REDUCTIONS:
        arguments = named_arguments(node)
        return _shrunk(labels.amin(arguments.get("dim") or [], bool(arguments.get("keepdim"))))
    if labels.dim() != len(shape):
        return own
    labels = _shrunk(labels)
    is_fixed_choice = name in _GATHERS and all(map(_is_stored, node.all_input_nodes[1:]))
    if is_fixed_choice:
        return own + _numbered([new if old > 1 else 1 for old, new in zip(labels.shape, shape, strict=True)])
    return labels[
        tuple(slice(None if old == new else 1) for old, new in zip(labels.shape, shape, strict=True))
    ]


def _shrunk(labels: Tensor) -> Tensor:
    for axis, size in enumerate(labels.shape):
        if size > 1 and torch.equal(labels, (first := labels.narrow(axis, 0, 1)).expand_as(labels)):
            labels = first
    return labels


def _numbered(shape: list[int]) -> Tensor:
    return 1 + torch.arange(torch.Size(shape).numel()).reshape(shape)


def _unquantized(node: Node) -> Node:
    while "quantize_per" in str(node.target) or "dim_order" in str(node.target):
        node = node.all_input_nodes[0]
    return node


def _is_stored(node: Node) -> bool:
    while moves_data(node) or _name(node) in ("detach", "lift_fresh"):
        node = node.all_input_nodes[0]
    return node.op == "get_attr" or (node.op == "placeholder" and node.name.startswith(_STORED))


def _follows_a_layer(node: Node) -> bool:
    seen, pending = {node}, [node]
    while pending:
        node = pending.pop()
        if _channel_shape(node):
            return True
        pending += [source for source in node.all_input_nodes if source not in seen]
        seen.update(node.all_input_nodes)
    return False


def _channel_shape(node: Node) -> list[int]:
    """A layer's channels may be in any units."""
    name = _name(node)
    if not isinstance(node.meta.get("val"), Tensor):
        return []
    if name in ("addmm", "linear", "matmul", "mm"):
        return shape_of(node)[-1:]
    if name.startswith("conv"):
        spatial = len(shape_of(node.all_input_nodes[1])) - 2
        return [shape_of(node)[-spatial - 1]] + [1] * spatial
    return shape_of(node)[1:2] + [1] * (len(shape_of(node)) - 2) if "batch_norm" in name else []
