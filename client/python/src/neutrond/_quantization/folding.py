"""Folds batch norm and other per-channel constants into the layer before them, or makes them one node."""

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of
from neutrond._quantization.layers import Layer, affine, is_affine, tied_layers
from neutrond._units import keep_units

aten = torch.ops.aten

BATCH_NORMS = ("batch_norm", "_native_batch_norm_legit_no_training")


class Folder:
    """Rewrites for one graph."""

    def __init__(self, edit: Editor) -> None:
        # Folding into these would store their weights once for each use.
        self._tied = tied_layers(edit)

    def batch_norm(self, edit: Editor, node: Node) -> Node | list[Node] | None:
        """The running statistics are frozen, also in a graph that was exported for training."""
        arguments = named_arguments(node)
        given = [arguments[name] for name in ("running_mean", "running_var", "weight", "bias")]
        if given[0] is None or not all(edit.is_constant(g) for g in given if g is not None):
            return None
        mean, variance, gain, offset = (None if g is None else edit.evaluate(g) for g in given)
        assert mean is not None and variance is not None
        factors = torch.rsqrt(variance + arguments["eps"]) * (1 if gain is None else gain)
        offsets = (0 if offset is None else offset) - mean * factors
        source = arguments["input"]
        result = _fold(_sole_layer(edit, source), 1, factors, offsets) or affine(
            edit, source, 1, factors, offsets
        )
        return result if operator_name(node) == "batch_norm" else [result]

    def arithmetic(self, edit: Editor, node: Node) -> Node | None:
        found = as_affine(edit, node)
        if found is None:
            return None
        source, axis, factors, offsets = found
        if source not in self._tied and (folded := _fold(_sole_layer(edit, source), axis, factors, offsets)):
            return folded
        return None if axis is None else affine(edit, source, axis, factors, offsets)

    def hard_sigmoid(self, edit: Editor, node: Node) -> Node | None:
        source = node.all_input_nodes[0]
        layer = None if source in self._tied else _sole_layer(edit, source)
        folded = _fold(layer, None, torch.tensor([1 / 6]), torch.tensor([0.5]))
        return folded and edit(aten.hardtanh.default, folded, 0.0, 1.0)


def as_affine(edit: Editor, node: Node) -> tuple[Node, int | None, Tensor, Tensor] | None:
    """A node that computes `source * factors + offsets`, and the one axis along which those vary, if any."""
    if is_affine(node):
        layer = Layer(edit, node)
        return layer.source, layer.axis, layer.weights().flatten(), layer.biases()
    name, operands = operator_name(node), node.all_input_nodes
    if (
        name not in ("add", "sub", "mul")
        or len(operands) != 2
        or node.kwargs
        or not all(map(is_float, operands))
    ):
        return None
    source, constant = sorted(operands, key=edit.is_constant)
    if not edit.is_constant(constant) or shape_of(source) != shape_of(node):
        return None
    values = edit.evaluate(constant)
    axes = [len(shape_of(node)) - values.dim() + i for i, size in enumerate(values.shape) if size > 1]
    if len(axes) > 1 or not values.isfinite().all():
        return None
    values, axis = values.flatten(), axes[0] if axes else None
    if name == "mul":
        return source, axis, values, torch.zeros_like(values)
    if name == "sub" and constant is node.args[0]:
        return source, axis, -torch.ones_like(values), values
    return source, axis, torch.ones_like(values), -values if name == "sub" else values


def _sole_layer(edit: Editor, source: Node) -> Layer | None:
    return Layer.of(edit, source) if len(source.users) == 1 else None


def _fold(layer: Layer | None, axis: int | None, factors: Tensor, offsets: Tensor) -> Node | None:
    if layer is None or axis not in (None, layer.axis):
        return None
    if axis is not None and is_affine(layer.node):
        keep_units(layer.node, False)  # These constants may give each channel units of its own.
    if (factors != 1).any():
        layer.rescale(outputs=factors.expand(layer.channels))
    if offsets.any():
        layer.shift(offsets.expand(layer.channels))
    return layer.node
