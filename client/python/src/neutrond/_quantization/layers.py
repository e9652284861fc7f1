"""One view of everything that has weights: convolutions, linear layers and per-channel affine maps."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of, size_of
from neutrond._quantization.operators import Kind, kind_of

aten = torch.ops.aten

# In the meta of an addcmul that `affine` made: the axis of its channels.
_AXIS_KEY = "neutrond_axis"


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    return vector.reshape([-1 if i == axis else 1 for i in range(rank)])


def affine(edit: Editor, x: Node, axis: int, factors: Tensor, offsets: Tensor | None = None) -> Node:
    """Adds `x * factors + offsets`, with one of each for every index of `axis`.

    It stays one node until it is known whether it is quantized, and so a depthwise convolution, or in float.
    """
    shape = shape_of(x)
    weight, bias = (
        edit.constant(along(term.float().flatten().expand(shape[axis]), axis, len(shape)))
        for term in (factors, torch.zeros_like(factors) if offsets is None else offsets)
    )
    node = edit(aten.addcmul.default, bias, x, weight)
    node.meta[_AXIS_KEY] = axis
    return node


def is_affine(node: Node) -> bool:
    return _AXIS_KEY in node.meta


@dataclass(frozen=True)
class Layer:
    edit: Editor
    node: Node

    @staticmethod
    def of(edit: Editor, node: Node) -> "Layer | None":
        if kind_of(node) is not Kind.WEIGHTED or not is_float(node) or edit.is_constant(node):
            return None
        if operator_name(node) == "addcmul" and not is_affine(node):
            return None
        layer = Layer(edit, node)
        terms = [term for term in (layer.weight, layer.bias) if term is not None]
        is_usual = layer.bias is None or size_of(layer.bias) == layer.channels
        return (
            layer
            if all(map(edit.is_constant, terms))
            and is_usual
            and len(shape_of(layer.weight)) >= (1 if is_affine(node) else 2)
            else None
        )

    @property
    def source(self) -> Node:
        return self._operand("input", "tensor1")  # type: ignore[no-any-return]

    @property
    def weight(self) -> Node:
        return self._operand("weight", "tensor2")  # type: ignore[no-any-return]

    @property
    def bias(self) -> Node | None:
        return self._operand("bias", "self")  # type: ignore[no-any-return]

    @property
    def is_linear(self) -> bool:
        return operator_name(self.node) == "linear"

    @property
    def is_transposed(self) -> bool:
        return "transpose" in operator_name(self.node)

    @property
    def axis(self) -> int:
        """That of the channels, in the input and in the result."""
        if is_affine(self.node):
            return int(self.node.meta[_AXIS_KEY])
        return len(shape_of(self.node)) + 1 - max(len(shape_of(self.weight)), 2)

    @property
    def channels(self) -> int:
        return shape_of(self.node)[self.axis]

    @property
    def groups(self) -> int:
        return self.channels if is_affine(self.node) else int(named_arguments(self.node).get("groups", 1))

    @property
    def pads(self) -> bool:
        padding = named_arguments(self.node).get("padding", [0])
        return padding != "valid" and any(padding)

    @property
    def multiply_accumulates(self) -> int:
        return size_of(self.node) * size_of(self.weight) // self.channels

    def weights(self) -> Tensor:
        """As [groups, outputs of a group, inputs of a group, taps]."""
        return self.arrange(self.edit.evaluate(self.weight))

    def biases(self) -> Tensor:
        return torch.zeros(self.channels) if self.bias is None else self.edit.evaluate(self.bias).flatten()

    def arrange(self, weights: Tensor) -> Tensor:
        outputs, inputs = (shape_of(node)[self.axis] // self.groups for node in (self.node, self.source))
        if self.is_transposed:
            return weights.reshape(self.groups, inputs, outputs, -1).transpose(1, 2)
        return weights.reshape(self.groups, outputs, inputs, -1)

    def restore(self, arranged: Tensor) -> Tensor:
        """The inverse of `arrange`."""
        return (arranged.transpose(1, 2) if self.is_transposed else arranged).reshape(shape_of(self.weight))

    def rescale(self, *, inputs: Tensor | None = None, outputs: Tensor | None = None) -> None:
        """Multiplies the weights of each input channel, and the result's channels.

        The parameters stay as they are and the factors are nodes of their own, so a layer that shares the
        parameters is not affected, and training takes steps of the size that the model was made for.
        """
        edit = self.edit
        factors = torch.ones(self.groups, 1, 1, 1)
        if inputs is not None:
            factors = factors * inputs.reshape(self.groups, 1, -1, 1)
        if outputs is not None:
            factors = factors * outputs.reshape(self.groups, -1, 1, 1)
        shape = shape_of(self.weight)
        if not is_affine(self.node):
            shape[2:] = [1] * len(shape[2:])
        factors = factors.expand(*self.weights().shape[:3], 1)
        factors = (factors.transpose(1, 2) if self.is_transposed else factors).reshape(shape)
        with edit.before(self.node):
            bias = self.bias
            if bias is not None and outputs is not None:
                bias = edit(aten.mul.Tensor, bias, edit.constant(outputs.float().reshape(shape_of(bias))))
            self.set_terms(edit(aten.mul.Tensor, self.weight, edit.constant(factors.float())), bias)

    def shift(self, offsets: Tensor) -> None:
        edit = self.edit
        with edit.before(self.node):
            if self.bias is None:
                bias = edit.constant(offsets.float(), trainable=True)
            else:
                shaped = edit.constant(offsets.float().reshape(shape_of(self.bias)))
                bias = edit(aten.add.Tensor, self.bias, shaped)
        self.set_terms(self.weight, bias)

    def set_terms(self, weight: Node, bias: Node | None) -> None:
        if is_affine(self.node):
            self.node.args = (bias, self.source, weight)
        else:
            arguments = named_arguments(self.node) | {"weight": weight, "bias": bias}
            self.node.args, self.node.kwargs = tuple(arguments.values()), {}

    def as_dense(self) -> "Layer":
        """Makes an affine map on the last axis a linear layer, in place. Any other layer stays as it is."""
        if is_affine(self.node):
            with self.edit.before(self.node):
                terms = map(self.edit.constant, (self.weights().flatten().diag(), self.biases()))
                self.node.args = (self.source, *terms)
            self.node.target = aten.linear.default
            del self.node.meta[_AXIS_KEY]
        return self

    def as_convolution(self, weight: Node, bias: Node | None) -> Node:
        """Adds an affine map or a linear layer as a 1x1 convolution, which has a scale for each channel.

        `weight` and `bias` have the convolution's shapes.
        """
        edit, shape, axis = self.edit, shape_of(self.source), self.axis
        before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        is_image = len(shape) == 4 and axis == 1
        # Rows become pixels of one image, not a batch, and the daemon's layout absorbs the transposes.
        is_swapped = not is_image and before > 1
        x = self.source
        # The batch size is left open, since a trained model may be converted with another.
        if is_swapped:
            x = edit(aten.transpose.int, edit(aten.reshape.default, x, [1, -1, shape[axis], after]), 1, 2)
        elif not is_image:
            x = edit(aten.reshape.default, x, [-1, shape[axis], 1, after])
        result = edit(aten.conv2d.default, x, weight, bias, [1, 1], [0, 0], [1, 1], self.groups)
        if is_swapped:
            result = edit(aten.transpose.int, result, 1, 2)
        return result if is_image else edit(aten.reshape.default, result, [-1, *shape_of(self.node)[1:]])

    def as_arithmetic(self) -> Node:
        """Adds an affine map in the form for the CPU."""
        assert self.bias is not None
        edit, result = self.edit, self.source
        if (self.weights() != 1).any():
            result = edit(aten.mul.Tensor, result, edit.constant(edit.evaluate(self.weight)))
        if self.biases().any():
            result = edit(aten.add.Tensor, result, edit.constant(edit.evaluate(self.bias)))
        return result

    def _operand(self, name: str, name_in_affine: str) -> Any:
        return named_arguments(self.node)[name_in_affine if is_affine(self.node) else name]


def layers_of(edit: Editor) -> dict[Node, Layer]:
    return {node: layer for node in edit.graph.nodes if (layer := Layer.of(edit, node))}


def tied_layers(edit: Editor) -> set[Node]:
    """Those whose weights another layer uses too, as the steps of a recurrent layer do."""
    weights = {node: edit.identity(layer.weight) for node, layer in layers_of(edit).items()}
    uses = Counter(weights.values())
    return {node for node, weight in weights.items() if uses[weight] > 1}
