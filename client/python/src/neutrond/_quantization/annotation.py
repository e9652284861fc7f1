"""Writes a scheme into a graph as annotations, from which torchao makes observers or fake quantizers."""

from collections.abc import Container, Hashable, Mapping
from typing import Any

import torch
from torch.fx import Node
from torchao.quantization.pt2e.quantizer import (
    DerivedQuantizationSpec,
    QuantizationAnnotation,
    SharedQuantizationSpec,
)
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from neutrond._quantization import observers
from neutrond._quantization.channels import Edge
from neutrond._quantization.editing import Editor, operator_name
from neutrond._quantization.layers import Layer, is_affine, layers_of
from neutrond._quantization.operators import PICKING, UNBOUNDED, Bounds, adds_values
from neutrond._quantization.scheme import Group, Scheme
from neutrond._quantization.weights import may_have_channel_scales
from neutrond._quantization.windows import find_windows

aten = torch.ops.aten


def is_annotated(node: Node) -> bool:
    return Q_ANNOTATION_KEY in node.meta and node.meta[Q_ANNOTATION_KEY]._annotated


def spell_out_layers(
    edit: Editor, quantized: Container[Node], per_channel: Container[Node]
) -> dict[Node, list[Node]]:
    """Gives affine maps, and linear layers in `per_channel`, their final forms.

    Returns the nodes that stand for each, of which the last has its result.
    """
    spelled = {}
    shaped: dict[Hashable, Node] = {}
    for node, layer in layers_of(edit).items():
        if is_affine(node) or (layer.is_linear and node in per_channel):
            previous = node.prev
            with edit.before(node):
                if node in quantized:
                    key = edit.identity(layer.weight)
                    if key not in shaped:
                        shaped[key] = edit(aten.reshape.default, layer.weight, [layer.channels, -1, 1, 1])
                    result = layer.as_convolution(shaped[key], layer.bias and edit.reshape(layer.bias, [-1]))
                else:
                    result = layer.as_arithmetic()
            spelled[node] = edit.added_since(previous, node) or [result]
            edit.replace(node, result)
    edit.finish()
    return spelled


def windows_of(edit: Editor, scheme: Scheme) -> dict[Node, Bounds]:
    return {
        node: window.bounds
        for node, window in find_windows(edit, lambda node: node not in scheme.kinds).items()
    }


class Annotator:
    def __init__(self, edit: Editor, scheme: Scheme, specs: observers.Specs) -> None:
        self._edit, self._scheme, self._specs = edit, scheme, specs
        self._first_places: dict[Hashable, Node | Edge] = {}
        self._windows: dict[Group, Bounds] = {}
        self._layers = [layer for node, layer in layers_of(edit).items() if node in scheme.kinds]

    def annotate(self, windows: Mapping[Node, Bounds]) -> None:
        scheme = self._scheme
        for node, kind in scheme.kinds.items():
            annotation = QuantizationAnnotation(allow_implicit_sharing=False, _annotated=True)
            for source in node.all_input_nodes:
                if not self._edit.is_constant(source):
                    if not scheme.is_fused(source):
                        group = scheme.operand_group(source, node)
                        annotation.input_qspec_map[source] = self._group_spec(group, (source, node))
                # The daemon rounds a selection's constants to its result's steps.
                elif kind not in PICKING:
                    annotation.input_qspec_map[source] = self._constant_spec(source, node)
            if not scheme.is_fused(node):
                annotation.output_qspec = self._group_spec(scheme.group_of(node), node)
            node.meta[Q_ANNOTATION_KEY] = annotation
        for group in scheme.groups:
            members = [tensor for tensor in group.tensors if scheme.rounds(tensor) or adds_values(tensor)]
            members = members or [tensor for tensor, _ in group.edges] or group.tensors
            lows, highs = zip(*(windows.get(tensor, UNBOUNDED) for tensor in members), strict=True)
            self._windows[group] = (min(lows), max(highs))

    def configure(self, observer_at: dict[Any, Any]) -> dict[Group, Any]:
        """Tells the observers, once torchao has made them, what specs cannot. Returns each group's."""
        found = {
            group: observer_at[place]
            for group, place in self._first_places.items()
            if isinstance(group, Group)
        }
        for group, observer in found.items():
            observers.inner(observer).window = self._windows[group]
        for layer in self._layers:
            if layer.bias is not None:
                weights = observers.inner(observer_at[layer.weight, layer.node])
                weights.uses += ((observer_at[layer.source, layer.node], layer.biases().abs()),)
        return found

    def _constant_spec(self, source: Node, node: Node) -> Any:
        layer = Layer.of(self._edit, node)
        per_channel = layer is not None and not layer.is_linear and may_have_channel_scales(layer)
        if layer and source is not layer.weight:
            return _bias_spec(layer, per_channel)
        axis = int(layer.is_transposed) if layer and per_channel else None
        symmetric = layer is not None or operator_name(node) in ("prelu", "bmm")
        spec = self._specs.constant(symmetric=symmetric, axis=axis)
        return self._shared((source, symmetric, axis), (source, node), spec)

    def _group_spec(self, group: Group, place: Node | Edge) -> Any:
        spec = (
            self._specs.fixed(*group.fixed)
            if group.fixed
            else self._specs.activation(symmetric=group.symmetric)
        )
        return self._shared(group, place, spec)

    def _shared(self, key: Hashable, place: Node | Edge, spec: Any) -> Any:
        """torchao makes the observer at the first place in graph order, and the others refer to that one."""
        first = self._first_places.setdefault(key, place)
        return spec if first == place else SharedQuantizationSpec(first)


def _bias_spec(layer: Layer, per_channel: bool) -> Any:
    return DerivedQuantizationSpec(
        derived_from=[(layer.source, layer.node), (layer.weight, layer.node)],
        derive_qparams_fn=observers.bias_parameters,
        dtype=torch.int32,
        quant_min=-(2**31) + 1,
        quant_max=2**31 - 1,
        qscheme=torch.per_channel_symmetric if per_channel else torch.per_tensor_symmetric,
        ch_axis=0 if per_channel else None,
    )
