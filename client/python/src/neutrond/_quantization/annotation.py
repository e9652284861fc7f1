"""Decides which tensors are quantized, and which of them share their parameters."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node
from torchao.quantization.pt2e.quantizer import (
    DerivedQuantizationSpec,
    QuantizationAnnotation,
    SharedQuantizationSpec,
)
from torchao.quantization.pt2e.quantizer.quantizer import Q_ANNOTATION_KEY

from neutrond._checks import named_arguments
from neutrond._quantization import observers, operators
from neutrond._quantization.editing import Editor, is_float, operator_name
from neutrond._quantization.operators import Kind

# A constant this large stands for infinity, as in an attention mask.
_MASK_MAGNITUDE = 1e4

Edge = tuple[Node, Node]  # A tensor and one of its users.


@dataclass(eq=False)
class Group:
    """Tensors with the same parameters."""

    tensors: list[Node] = field(default_factory=list)
    fixed: tuple[float, int] | None = None
    symmetric: bool = False


def is_annotated(node: Node) -> bool:
    return Q_ANNOTATION_KEY in node.meta and node.meta[Q_ANNOTATION_KEY]._annotated


class Annotator:
    def __init__(self, edit: Editor, specs: observers.Specs, is_excluded: Callable[[Node], bool]) -> None:
        self._edit = edit
        self._specs = specs
        masked = _masked_tensors(edit)
        self._kinds = {
            node: kind
            for node in edit.graph.nodes
            if (kind := self._kind_if_quantizable(node))
            and not is_excluded(node)
            and masked.isdisjoint([node, *node.all_input_nodes])
        }
        self._groups: dict[Node, Group] = {}
        # Edges on which a tensor is requantized, or on which a constant takes on a group's parameters.
        self._edge_groups: dict[Edge, Node | Group] = {}
        self._first_places: dict[Hashable, Node | Edge] = {}

    def annotate(self) -> None:
        for node, kind in self._kinds.items():
            self._constrain(node, kind)
        self._drop_idle_movement()
        for node, kind in self._kinds.items():
            annotation = QuantizationAnnotation(allow_implicit_sharing=False, _annotated=True)
            for source in node.all_input_nodes:
                if not self._is_fused(source):
                    annotation.input_qspec_map[source] = self._input_spec(source, node, kind)
            if not self._is_fused(node):
                annotation.output_qspec = self._group_spec(self._group_of(node), node)
            node.meta[Q_ANNOTATION_KEY] = annotation

    def configure(self, observer_at: dict[Any, Any]) -> None:
        """Tells the observers, once torchao has made them, what specs cannot express."""
        for group, place in self._first_places.items():
            if isinstance(group, Group) and len(group.tensors) == 1 and not group.fixed:
                lows, highs = zip(*map(operators.window_of, group.tensors[0].users), strict=True)
                observers.inner(observer_at[place]).window = (min(lows), max(highs))
        for node, kind in self._kinds.items():
            if kind is Kind.WEIGHTED and (bias := named_arguments(node)["bias"]) is not None:
                weights = observers.inner(observer_at[node.args[1], node])
                weights.uses += ((observer_at[node.args[0], node], self._edit.evaluate(bias).detach().abs()),)

    def _kind_if_quantizable(self, node: Node) -> Kind | None:
        kind, sources = operators.kind_of(node), node.all_input_nodes
        if is_annotated(node) or self._edit.is_constant(node) or not all(map(is_float, [node, *sources])):
            return None
        if kind is Kind.WEIGHTED and not all(map(self._edit.is_constant, sources[1:] or sources)):
            return None
        return kind

    def _is_fused(self, node: Node) -> bool:
        """Whether a layer's result goes to a ReLU with no rounding in between."""
        if self._kinds.get(node) is not Kind.WEIGHTED or len(node.users) != 1:
            return False
        (user,) = node.users
        return user in self._kinds and operators.fuses_with_producer(user)

    def _group_of(self, tensor: Node) -> Group:
        if tensor not in self._groups:
            self._groups[tensor] = Group([tensor])
        return self._groups[tensor]

    def _constrain(self, node: Node, kind: Kind) -> None:
        if kind is Kind.FIXED:
            self._group_of(node).fixed = operators.FIXED_PARAMETERS[operator_name(node)]
        elif kind in (Kind.SHARED, Kind.MOVEMENT):
            self._share(node)
        elif operator_name(node) == "bmm":
            for source in node.all_input_nodes:
                group = self._group_of(source)
                if not group.fixed:
                    group.symmetric = True
                elif group.fixed[1] != 0:
                    self._edge_groups[source, node] = Group(symmetric=True)

    def _share(self, node: Node) -> None:
        sources = node.all_input_nodes
        # A fixed range suits the result only if all of the result's values come from within it.
        fixed = {self._group_of(source).fixed for source in sources}
        low, high = operators.window_of(node)
        keeps_range = len(fixed) == 1 and not named_arguments(node).get("value") and low < 1 and high > 0
        for source in sources:
            if self._edit.is_constant(source) or (self._group_of(source).fixed and not keeps_range):
                self._edge_groups[source, node] = node
            else:
                self._merge(self._group_of(source), self._group_of(node))

    def _merge(self, first: Group, second: Group) -> None:
        small, large = sorted((first, second), key=lambda group: len(group.tensors))
        if small is not large:
            large.tensors += small.tensors
            large.fixed = large.fixed or small.fixed
            large.symmetric |= small.symmetric
            self._groups.update(dict.fromkeys(small.tensors, large))

    def _drop_idle_movement(self) -> None:
        """Movement between float operators would gain nothing but rounding errors."""
        wanted = {
            self._group_of(tensor)
            for node, kind in self._kinds.items()
            for tensor in ([node, *node.all_input_nodes] if kind is not Kind.MOVEMENT else [])
        }
        wanted |= {self._group_of(user) for (source, user) in self._edge_groups if source in self._kinds}
        self._kinds = {node: kind for node, kind in self._kinds.items() if self._group_of(node) in wanted}

    def _input_spec(self, source: Node, node: Node, kind: Kind) -> Any:
        edge = (source, node)
        if owner := self._edge_groups.get(edge):
            return self._group_spec(owner if isinstance(owner, Group) else self._group_of(owner), edge)
        if not self._edit.is_constant(source):
            return self._group_spec(self._group_of(source), edge)
        name = operator_name(node)
        # One scale for each output channel needs an axis that holds them all.
        per_channel = name.startswith("conv") and (
            "transpose" not in name or named_arguments(node)["groups"] == 1
        )
        axis = int("transpose" in name) if per_channel else None
        if kind is Kind.WEIGHTED and source is not node.args[1]:
            return _bias_spec(node, per_channel)
        symmetric = kind is Kind.WEIGHTED or name in ("prelu", "bmm")
        spec = self._specs.constant(symmetric=symmetric, axis=axis)
        return self._shared((source, symmetric, axis), edge, spec)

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


def _bias_spec(layer: Node, per_channel: bool) -> Any:
    return DerivedQuantizationSpec(
        derived_from=[(layer.args[0], layer), (layer.args[1], layer)],
        derive_qparams_fn=observers.bias_parameters,
        dtype=torch.int32,
        quant_min=-(2**31) + 1,
        quant_max=2**31 - 1,
        qscheme=torch.per_channel_symmetric if per_channel else torch.per_tensor_symmetric,
        ch_axis=0 if per_channel else None,
    )


def _masked_tensors(edit: Editor) -> set[Node]:
    """Tensors that may hold a mask's minus infinity, beside which int8 would lose all other values."""

    def is_mask(value: Any) -> bool:
        if is_float(value) and edit.is_constant(value):
            value = edit.evaluate(value).min().item()
        return isinstance(value, int | float) and value <= -_MASK_MAGNITUDE

    masked: set[Node] = set()
    for node in edit.graph.nodes:
        name, kind = operator_name(node), operators.kind_of(node)
        carries = name in ("add", "sub", "mul", "where", "masked_fill", "to") or kind is Kind.MOVEMENT
        if not carries or not is_float(node) or edit.is_constant(node):
            continue
        if not masked.isdisjoint(node.all_input_nodes) or any(map(is_mask, named_arguments(node).values())):
            masked.add(node)
    return masked
