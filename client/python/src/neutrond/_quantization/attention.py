"""Expands matrix products and attention into linear layers, `bmm` and softmax, in several forms."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of

aten = torch.ops.aten


def matmul(edit: Editor, node: Node) -> Node | None:
    left, right = named_arguments(node).values()
    left_shape, right_shape = shape_of(left), shape_of(right)
    if len(right_shape) == 2 and edit.is_constant(right):
        return edit(aten.linear.default, left, edit(aten.t.default, right))
    batch = math.prod(left_shape[:-2])
    if min(len(left_shape), len(right_shape)) < 2:
        return None
    if len(right_shape) == 2:
        batch, left_shape = 1, [math.prod(left_shape[:-1]), left_shape[-1]]
    elif left_shape[:-2] != right_shape[:-2]:
        return None
    left, right = (
        edit.reshape(left, [batch, *left_shape[-2:]]),
        edit.reshape(right, [batch, *right_shape[-2:]]),
    )
    return edit.reshape(edit(aten.bmm.default, left, right), shape_of(node))


def matmul_and_add(edit: Editor, node: Node) -> Node | None:
    """addmm and baddbmm."""
    addend, left, right, beta, alpha = named_arguments(node).values()
    if (alpha, beta) != (1, 1):
        return None
    columns = shape_of(node)[-1]
    is_layer = len(shape_of(right)) == 2 and edit.is_constant(right) and edit.is_constant(addend)
    if is_layer and shape_of(addend) in ([columns], [1, columns]):
        return edit(aten.linear.default, left, edit(aten.t.default, right), edit.reshape(addend, [columns]))
    return edit(aten.add.Tensor, edit(aten.matmul.default, left, right), addend)


def attention(edit: Editor, node: Node) -> Node | None:
    arguments = named_arguments(node)
    query, key, mask = arguments["query"], arguments["key"], arguments["attn_mask"]
    if arguments["dropout_p"] or arguments["enable_gqa"]:
        return None
    scale = shape_of(query)[-1] ** -0.5 if arguments["scale"] is None else arguments["scale"]
    scores = edit(aten.matmul.default, query, edit(aten.transpose.int, key, -2, -1))
    scores = edit(aten.mul.Tensor, scores, scale)
    if arguments["is_causal"]:
        mask = edit.constant(torch.ones(shape_of(scores)[-2:], dtype=torch.bool).tril())
    return edit(aten.matmul.default, _weights(edit, scores, mask), arguments["value"])


def _weights(edit: Editor, scores: Node, mask: Node | None) -> Node:
    if mask is None:
        return edit(aten.softmax.int, scores, -1)
    may_hide_row = True
    if edit.is_constant(mask):
        added = edit.evaluate(mask) if is_float(mask) else edit.evaluate(mask).float().log()
        mask, may_hide_row = edit.constant(added), bool(added.isneginf().all(-1).any())
    if is_float(mask):
        scores = edit(aten.add.Tensor, scores, mask)
    else:
        scores = edit(aten.masked_fill.Scalar, scores, edit(aten.logical_not.default, mask), -math.inf)
    # Attention gives zeros for a row that is masked whole, where softmax gives NaN.
    return edit(aten._safe_softmax.default if may_hide_row else aten.softmax.int, scores, -1)


def softmax_before(product: Node) -> Node | None:
    """The softmax whose rows only this bmm reads, as its first operand."""
    if operator_name(product) != "bmm" or len(product.all_input_nodes) != 2:
        return None
    rows = product.all_input_nodes[0]
    while len(rows.users) == 1 and operator_name(rows) in ("reshape", "clone"):
        rows = rows.all_input_nodes[0]
    if len(rows.users) != 1 or operator_name(rows) not in ("softmax", "_softmax"):
        return None
    shape = shape_of(rows)
    is_along_rows = named_arguments(rows)["dim"] in (-1, len(shape) - 1)
    return rows if is_along_rows and shape[-1] == shape_of(product.all_input_nodes[0])[-1] else None


def _by_softmax(call: Callable[..., Any], scores: Any, values: Any) -> Any:
    return call(aten.bmm.default, call(aten.softmax.int, scores, -1), values)


def _normalized_last(call: Callable[..., Any], scores: Any, values: Any) -> Any:
    """Weights over many tokens are mostly below a softmax's step, but not beside their row's largest."""
    return _weighted_mean(call, _powers(call, scores), values)


def _normalized_in_halves(call: Callable[..., Any], scores: Any, values: Any) -> Any:
    """Where some rows attend to all tokens and some to one, their sums differ too much for one range."""
    powers = _powers(call, scores)
    return _weighted_mean(call, call(aten.mul.Tensor, powers, _inverse_root_of_sum(call, powers)), values)


def _powers(call: Callable[..., Any], scores: Any) -> Any:
    return call(aten.exp.default, call(aten.sub.Tensor, scores, call(aten.amax.default, scores, [-1], True)))


def _inverse_root_of_sum(call: Callable[..., Any], weights: Any) -> Any:
    return call(aten.rsqrt.default, call(aten.sum.dim_IntList, weights, [-1], True))


def _weighted_mean(call: Callable[..., Any], weights: Any, values: Any) -> Any:
    root = _inverse_root_of_sum(call, weights)
    return call(aten.mul.Tensor, call(aten.bmm.default, weights, values), call(aten.mul.Tensor, root, root))


FORMS = (
    (_by_softmax, ""),
    (_normalized_last, "attention that normalizes after its product"),
    (_normalized_in_halves, "attention that normalizes half before its product and half after"),
)
