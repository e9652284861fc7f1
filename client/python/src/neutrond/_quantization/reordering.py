"""Puts a change in the order of a sensor's channels, as from BGR to RGB, into the first layer's weights."""

import torch
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of
from neutrond._quantization.folding import as_affine
from neutrond._quantization.job import Job
from neutrond._quantization.layers import affine, tied_layers
from neutrond._quantization.moves import axis_after, dense_layer, mix_inputs
from neutrond._quantization.ports import integer_entrances

aten = torch.ops.aten

# A camera's. Where no layer takes the order, each costs a slice.
_MOST_CHANNELS = 4


def as_reordering(edit: Editor, node: Node) -> tuple[int, list[int]] | None:
    """The axis along which a flip or a constant index picks a few channels, and those channels."""
    name, arguments = operator_name(node), named_arguments(node)
    if name not in ("flip", "index", "index_select"):
        return None
    shape = shape_of(arguments["self"])
    if name == "flip":
        picks = [(axis, None) for axis in arguments["dims"]]
    elif name == "index":
        picks = [(axis, index) for axis, index in enumerate(arguments["indices"]) if index is not None]
    else:
        picks = [(arguments["dim"], arguments["index"])]
    if len(picks) != 1 or not shape:
        return None
    ((axis, index),) = picks
    if index is not None and not edit.is_constant(index):
        return None
    order = torch.arange(shape[axis]).flip(0) if index is None else edit.evaluate(index)
    if order.dim() != 1 or order.dtype not in (torch.int32, torch.int64):
        return None
    return (axis % len(shape), (order % shape[axis]).tolist()) if 0 < len(order) <= _MOST_CHANNELS else None


def remove_reorderings(job: Job) -> None:
    """Those that come before any layer. After the rewrites."""
    edit = job.edit
    early = set(integer_entrances(edit))
    for node in list(edit.graph.nodes) if early else ():
        if node._erased or early.isdisjoint(node.all_input_nodes) or dense_layer(edit, node, set()):
            continue
        found = as_reordering(edit, node) if is_float(node) and not job.stays_in_float(node) else None
        if found is None:
            early.add(node)
            continue
        (axis, order), source = found, node.all_input_nodes[0]
        is_permutation = sorted(order) == list(range(shape_of(source)[axis]))
        if not (is_permutation and _move_into_layer(edit, node, axis, order)):
            with edit.before(node):
                pieces = [edit(aten.slice.Tensor, source, axis, i, i + 1) for i in order]
                source = edit(aten.cat.default, pieces, axis) if len(pieces) > 1 else pieces[0]
        early.add(source)
        edit.replace(node, source)
    edit.finish()


def _move_into_layer(edit: Editor, tensor: Node, axis: int, order: list[int]) -> bool:
    """If it can, makes all up to the next layer expect the channels as they were before `tensor`."""
    steps = []
    while len(tensor.users) == 1:
        (tensor,) = tensor.users
        if layer := dense_layer(edit, tensor, tied_layers(edit)):
            break
        if found := as_affine(edit, tensor):
            steps += [tensor] if found[1] == axis else []
        elif (moved := axis_after(tensor, axis)) is not None:
            axis = moved
        else:
            return False
    else:
        return False
    if layer.axis != axis:
        return False
    back = torch.tensor(order).argsort()
    for step in steps:
        found = as_affine(edit, step)
        assert found is not None and found[1] is not None
        with edit.before(step):
            reordered = affine(edit, found[0], found[1], found[2][back], found[3][back])
        edit.replace(step, reordered)
    mix_inputs(layer, torch.eye(len(order), device=tensor.meta["val"].device)[order])
    return True
