"""The scheme for a graph that no data has run through, from what the graph alone shows."""

from typing import Any

from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.annotation import is_annotated
from neutrond._quantization.editing import Editor, is_float, operator_name
from neutrond._quantization.exactness import exact_nodes
from neutrond._quantization.operators import PICKING, Kind, adds_values, kind_of
from neutrond._quantization.scheme import Scheme
from neutrond._quantization.settings import Settings

# A constant this large stands for infinity, as in an attention mask.
_MASK_MAGNITUDE = 100


def unmeasured_scheme(edit: Editor, settings: Settings) -> Scheme:
    masked, exact = _masked_tensors(edit), exact_nodes(edit)

    def stays_in_float(node: Node) -> bool:
        return is_annotated(node) or node in exact or not masked.isdisjoint([node, *node.all_input_nodes])

    # Sharing a concatenation's range might cost an operand's other readers all their precision.
    apart = {
        (source, node)
        for node in edit.graph.nodes
        if kind_of(node) in PICKING and adds_values(node) and not settings.no_rewrites
        for source in node.all_input_nodes
        if len(source.users) > 1
    }
    return Scheme(edit, settings, stays_in_float, apart)


def _masked_tensors(edit: Editor) -> set[Node]:
    """Scores for a softmax that may hold a mask, beside which int8 would lose all other values."""

    def is_mask(value: Any) -> bool:
        if is_float(value) and edit.is_constant(value):
            value = edit.evaluate(value).abs().max().item()
        return isinstance(value, int | float) and abs(value) >= _MASK_MAGNITUDE

    def carries(node: Node) -> bool:
        is_pointwise = operator_name(node) in ("add", "sub", "mul", "where", "masked_fill", "to")
        return (
            (is_pointwise or kind_of(node) is Kind.MOVEMENT) and is_float(node) and not edit.is_constant(node)
        )

    scores: set[Node] = set()
    for node in reversed(edit.graph.nodes):
        if "softmax" in operator_name(node) or (node in scores and carries(node)):
            scores.update(node.all_input_nodes)
    masked: set[Node] = set()
    for node in edit.graph.nodes:
        constants = [] if kind_of(node) is Kind.MOVEMENT else named_arguments(node).values()
        if (
            node in scores
            and carries(node)
            and (not masked.isdisjoint(node.all_input_nodes) or any(map(is_mask, constants)))
        ):
            masked.add(node)
    return masked
