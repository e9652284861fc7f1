"""Follows elements and channels through the nodes that only move data."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, operator_name, shape_of
from neutrond._quantization.layers import Layer, along, is_affine
from neutrond._quantization.operators import Kind, kind_of

aten = torch.ops.aten


def only_moves(node: Node) -> bool:
    """Whether all its elements are those of one operand."""
    is_unary = len(node.all_input_nodes) == 1
    return is_unary and kind_of(node) is Kind.MOVEMENT and "pad" not in operator_name(node)


def replay(node: Node, labels: Tensor) -> Tensor:
    """Moves `labels` as the node moves its operand."""
    target: Any = node.target
    arguments: Any = map_arg((node.args, node.kwargs), lambda _: labels)
    moved: Tensor = target(*arguments[0], **arguments[1])
    return moved


def axis_after(node: Node, axis: int) -> int | None:
    """Where an axis of the operand is after a movement, or a mean over other axes, if it stays whole."""
    shape = shape_of(node.all_input_nodes[0])
    if operator_name(node) == "mean":
        reduced = {other % len(shape) for other in named_arguments(node).get("dim") or range(len(shape))}
        dropped = 0 if len(shape_of(node)) == len(shape) else sum(other < axis for other in reduced)
        return None if axis in reduced else axis - dropped
    if not only_moves(node):
        return None
    channels = torch.arange(shape[axis], dtype=torch.int32)
    moved = replay(node, along(channels, axis, len(shape)).expand(shape))
    alike = (
        i
        for i, size in enumerate(moved.shape)
        if size == len(channels) and (moved == along(channels, i, moved.dim())).all()
    )
    return next(alike, None)


def dense_layer(edit: Editor, node: Node, tied: set[Node]) -> Layer | None:
    """A layer whose weights can take any mixture of its channels, on either side."""
    layer = None if node in tied or is_affine(node) else Layer.of(edit, node)
    return layer if layer and layer.groups == 1 and not layer.is_transposed else None


def dense_readers(edit: Editor, readers: list[Node], axis: int, tied: set[Node]) -> list[Layer] | None:
    """The layers at which these readers of a tensor end, if nothing else sees its channels."""
    found = []
    for reader in readers:
        if layer := dense_layer(edit, reader, tied):
            layers = [layer] if layer.axis == axis else None
        else:
            moved = axis_after(reader, axis) if reader.op == "call_function" else None
            layers = None if moved is None else dense_readers(edit, list(reader.users), moved, tied)
        if layers is None:
            return None
        found += layers
    return found


def mixed(edit: Editor, tensor: Node, axis: int, matrix: Node) -> Node:
    """Adds `matrix` times each vector along `axis`. On a constant, training still finds the parameter."""
    if axis % len(shape_of(tensor)) == len(shape_of(tensor)) - 1:
        return edit(aten.linear.default, tensor, matrix)
    rows = edit(aten.movedim.int, tensor, axis, -1)
    return edit(aten.movedim.int, edit(aten.linear.default, rows, matrix), -1, axis)


def mix_inputs(layer: Layer, matrix: Tensor) -> None:
    """The layer then computes what it did for `matrix` times its input."""
    edit = layer.edit
    with edit.before(layer.node):
        layer.set_terms(mixed(edit, layer.weight, 1, edit.constant(matrix.T.float())), layer.bias)


def mix_results(layer: Layer, matrix: Tensor) -> None:
    edit = layer.edit
    with edit.before(layer.node):
        constant = edit.constant(matrix.float())
        bias = layer.bias and mixed(edit, layer.bias, -1, constant)
        layer.set_terms(mixed(edit, layer.weight, 0, constant), bias)
