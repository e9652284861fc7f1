"""Expands matrix products and attention into linear layers, `bmm` and softmax."""

import math

import torch
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of, size_of

aten = torch.ops.aten

SOFTMAXES = ("softmax", "_softmax", "_safe_softmax")


def matmul(edit: Editor, node: Node) -> Node | None:
    left, right = named_arguments(node).values()
    left_shape, right_shape = shape_of(left), shape_of(right)
    if len(right_shape) == 2 and edit.is_constant(right):
        return edit(aten.linear.default, left, edit(aten.t.default, right))
    if len(right_shape) == 1 and len(left_shape) > 1:
        return edit.reshape(
            edit(aten.matmul.default, left, edit(aten.unsqueeze.default, right, 1)), shape_of(node)
        )
    if min(len(left_shape), len(right_shape)) < 2:
        return None
    # Where the last batch axes share their right operand, as heads may share keys, their rows join.
    batch = [1] * (len(left_shape) - len(right_shape)) + right_shape[:-2]
    while batch and batch[-1] == 1:
        batch.pop()
    if len(left_shape) < len(right_shape) or left_shape[: len(batch)] != batch:
        return None
    count = math.prod(batch)
    left = edit.reshape(left, [count, size_of(left) // count // left_shape[-1], left_shape[-1]])
    right = edit.reshape(right, [count, *right_shape[-2:]])
    return edit.reshape(edit(aten.bmm.default, left, right), shape_of(node))


def einsum(edit: Editor, node: Node) -> Node | None:
    """Of two operands, as one matrix product."""
    arguments = named_arguments(node)
    terms, arrow, wanted = arguments["equation"].replace(" ", "").partition("->")
    operands = arguments["tensors"]
    if len(operands) != 2 or not arrow:
        return None
    sizes: dict[str, int] = {}
    names = []
    for term, tensor in zip((*terms.split(","), wanted), (*operands, node), strict=True):
        # An ellipsis stands for axes that are counted from its end.
        hidden = len(shape_of(tensor)) - len(term.replace("...", ""))
        names.append(term.replace("...", "".join(map(str, reversed(range(hidden))))))
        for letter, size in zip(names[-1], shape_of(tensor), strict=False):
            if sizes.setdefault(letter, size) != size or names[-1].count(letter) > 1:
                return None
    left, right, result = names
    batch, inner = ([c for c in left if c in right and (c in result) == kept] for kept in (True, False))
    rows, columns = [c for c in left if c not in right], [c for c in right if c not in left]
    if not inner or not set(rows + columns) <= set(result):
        return None

    def arranged(tensor: Node, letters: str, *groups: list[str]) -> Node:
        moved = edit.permute(tensor, [letters.index(letter) for group in groups for letter in group])
        shape = [math.prod(map(sizes.__getitem__, group)) for group in groups]
        return edit.reshape(moved, shape[not batch :])

    pair = (
        arranged(operands[0], left, batch, rows, inner),
        arranged(operands[1], right, batch, inner, columns),
    )
    letters = batch + rows + columns
    product = edit.reshape(edit(aten.matmul.default, *pair), [sizes[letter] for letter in letters])
    return edit.permute(product, list(map(letters.index, result)))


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
    if arguments["dropout_p"]:
        return None
    scale = shape_of(query)[-1] ** -0.5 if arguments["scale"] is None else arguments["scale"]
    scores = _by_groups(edit, query, edit(aten.transpose.int, key, -2, -1))
    scores = edit(aten.mul.Tensor, scores, scale)
    if arguments["is_causal"]:
        mask = edit.constant(torch.ones(shape_of(scores)[-2:], dtype=torch.bool).tril())
    return _by_groups(edit, _weights(edit, scores, mask), arguments["value"])


def _by_groups(edit: Editor, left: Node, right: Node) -> Node:
    """A product in which each head of `right` may serve several of `left`."""
    shape, others = shape_of(left), shape_of(right)
    if min(len(shape), len(others)) < 3 or shape[-3] <= others[-3]:
        return edit(aten.matmul.default, left, right)
    rows = edit.reshape(left, [*shape[:-3], others[-3], shape[-3] // others[-3] * shape[-2], shape[-1]])
    product = edit(aten.matmul.default, rows, right)
    return edit.reshape(product, [*shape_of(product)[:-3], *shape[-3:-1], others[-1]])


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
    if len(rows.users) != 1 or operator_name(rows) not in SOFTMAXES:
        return None
    shape = shape_of(rows)
    is_along_rows = named_arguments(rows)["dim"] in (-1, len(shape) - 1)
    return rows if is_along_rows and shape[-1] == shape_of(product.all_input_nodes[0])[-1] else None
