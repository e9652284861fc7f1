"""Expands composite operators into ones that have a quantized form on the NPU."""

import math
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import torch
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization import batch_norm, recurrent
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of
from neutrond._quantization.operators import WINDOW_KEY

aten = torch.ops.aten

# Returns the node's replacement, or None to leave it. What it adds is rewritten in turn.
Rewrite = Callable[[Editor, Node], Node | list[Node] | None]

# x * sigmoid(1.702 x) is within 0.021 of GELU, and within 0.005 for |x| < 1.
_GELU_SLOPE = 1.702
# Below this, a sigmoid rounds to 0 in int8.
_SIGMOID_FLOOR = -6.5


def apply(edit: Editor, is_excluded: Callable[[Node], bool]) -> None:
    pending = list(reversed(edit.graph.nodes))
    while pending:
        node = pending.pop()
        if node._erased or node.op != "call_function":
            continue
        rewrite = _REWRITES.get(operator_name(node))
        if edit.is_constant(node):
            rewrite = None if node.all_input_nodes else _materialize
        elif not node.all_input_nodes or not is_float(node.all_input_nodes[0]):
            continue
        # torchao folds any batch norm that is left, even where that is wrong.
        if rewrite is None or (is_excluded(node) and rewrite is not batch_norm.rewrite):
            continue
        previous = node.prev
        with edit.before(node):
            replacement = rewrite(edit, node)
        if replacement is not None:
            added = node.prev
            while added is not previous:
                pending.append(added)
                added = added.prev
            edit.replace(node, replacement)


def _materialize(edit: Editor, node: Node) -> Node | None:
    """torchao does not fold what comes from torch.zeros and its like."""
    return edit.constant(edit.evaluate(node)) if is_float(node) else None


def _filled_like(edit: Editor, node: Node) -> Node | None:
    if not is_float(node):
        return None
    arguments = named_arguments(node)
    value = arguments.get("fill_value", float("ones" in operator_name(node)))
    return edit.constant(torch.full(shape_of(node), float(value), device=node.meta["val"].device))


def _identity(edit: Editor, node: Node) -> Node | None:
    source = node.all_input_nodes[0]
    unchanged = is_float(node) and shape_of(node) == shape_of(source)
    return source if unchanged and not named_arguments(node).get("train") else None


def _operand(edit: Editor, value: Any, result: Node) -> Node:
    if isinstance(value, Node):
        return value
    return edit.constant(
        torch.full([1] if shape_of(result) else [], float(value), device=result.meta["val"].device)
    )


def _arithmetic(edit: Editor, node: Node) -> Node | None:
    """Gives add, sub, rsub and mul two tensors and no alpha."""
    name, arguments = operator_name(node), named_arguments(node)
    left, right, alpha = arguments["self"], arguments["other"], arguments.get("alpha", 1)
    if name == "rsub":
        name, left, right = "sub", right, left
    elif isinstance(right, Node) and alpha == 1:
        return None
    if alpha != 1:
        right = edit(aten.mul.Tensor, right, alpha) if isinstance(right, Node) else right * alpha
    if (name != "mul" and right == 0) or (name == "mul" and right == 1):
        return _operand(edit, left, node)
    return edit(getattr(aten, name).Tensor, _operand(edit, left, node), _operand(edit, right, node))


def _division(edit: Editor, node: Node) -> Node | None:
    arguments = named_arguments(node)
    dividend, divisor = arguments["self"], arguments["other"]
    if arguments.get("rounding_mode") is not None:
        return None
    if not isinstance(divisor, Node):
        return edit(aten.mul.Tensor, dividend, 1 / divisor) if divisor else None
    if is_float(divisor) and edit.is_constant(divisor) and edit.evaluate(divisor).abs().min() > 1e-12:
        return edit(aten.mul.Tensor, dividend, edit(aten.reciprocal.default, divisor))
    return None


def _square(edit: Editor, node: Node) -> Node | None:
    arguments = named_arguments(node)
    is_square = arguments.get("exponent", 2) == 2
    return edit(aten.mul.Tensor, arguments["self"], arguments["self"]) if is_square else None


def _gated(edit: Editor, node: Node) -> Node:
    """SiLU and GELU."""
    x = node.all_input_nodes[0]
    slope = _GELU_SLOPE if operator_name(node) == "gelu" else 1
    scaled = x if slope == 1 else edit(aten.mul.Tensor, x, _operand(edit, slope, node))
    result = edit(aten.mul.Tensor, x, edit(aten.sigmoid.default, scaled))
    for user in x.users:
        if user is result or user is scaled or (scaled is x and user is result.args[1]):
            user.meta[WINDOW_KEY] = (_SIGMOID_FLOOR / slope, math.inf)
    return result


def _glu(edit: Editor, node: Node) -> Node:
    x, axis = named_arguments(node).values()
    half = shape_of(node)[axis]
    value, gate = (edit(aten.slice.Tensor, x, axis, start, start + half) for start in (0, half))
    return edit(aten.mul.Tensor, value, edit(aten.sigmoid.default, gate))


def _split(edit: Editor, node: Node) -> list[Node]:
    x, axis = node.all_input_nodes[0], named_arguments(node)["dim"]
    sizes = [piece.shape[axis] for piece in node.meta["val"]]
    return [
        edit(aten.slice.Tensor, x, axis, end - size, end)
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]


def _unbind(edit: Editor, node: Node) -> list[Node]:
    x, axis = named_arguments(node).values()
    return [edit(aten.select.int, x, axis, index) for index in range(len(node.meta["val"]))]


def _stack(edit: Editor, node: Node) -> Node:
    tensors, axis = named_arguments(node).values()
    pieces = [edit(aten.unsqueeze.default, tensor, axis) for tensor in tensors]
    return edit(aten.cat.default, pieces, axis) if len(pieces) > 1 else pieces[0]


def _reshaped(edit: Editor, node: Node, shape: list[int]) -> Node:
    return node if shape_of(node) == shape else edit(aten.reshape.default, node, shape)


def _matmul(edit: Editor, node: Node) -> Node | None:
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
        _reshaped(edit, left, [batch, *left_shape[-2:]]),
        _reshaped(edit, right, [batch, *right_shape[-2:]]),
    )
    return _reshaped(edit, edit(aten.bmm.default, left, right), shape_of(node))


def _addmm(edit: Editor, node: Node) -> Node | None:
    bias, x, weight, beta, alpha = named_arguments(node).values()
    if (alpha, beta) != (1, 1):
        return None
    columns = shape_of(node)[1]
    if edit.is_constant(weight) and edit.is_constant(bias) and shape_of(bias) in ([columns], [1, columns]):
        return edit(aten.linear.default, x, edit(aten.t.default, weight), _reshaped(edit, bias, [columns]))
    return edit(aten.add.Tensor, edit(aten.matmul.default, x, weight), bias)


def _attention(edit: Editor, node: Node) -> Node | None:
    arguments = named_arguments(node)
    query, key, mask = arguments["query"], arguments["key"], arguments["attn_mask"]
    if mask is not None or arguments["dropout_p"] or arguments["enable_gqa"]:
        return None
    scale = shape_of(query)[-1] ** -0.5 if arguments["scale"] is None else arguments["scale"]
    scores = edit(aten.matmul.default, query, edit(aten.transpose.int, key, -2, -1))
    scores = edit(aten.mul.Tensor, scores, scale)
    if arguments["is_causal"]:
        future = torch.full(shape_of(scores)[-2:], -math.inf, device=scores.meta["val"].device).triu(1)
        scores = edit(aten.add.Tensor, scores, edit.constant(future))
    return edit(aten.matmul.default, edit(aten.softmax.int, scores, -1), arguments["value"])


def _table(*entries: tuple[tuple[str, ...], Rewrite]) -> dict[str, Rewrite]:
    return {name: rewrite for names, rewrite in entries for name in names}


_REWRITES = _table(
    (batch_norm.NAMES, batch_norm.rewrite),
    (recurrent.LAYER_NAMES, recurrent.rewrite_layer),
    (recurrent.CELL_NAMES, recurrent.rewrite_cell),
    (("add", "sub", "rsub", "mul"), _arithmetic),
    (("div",), _division),
    (("pow", "square"), _square),
    (("silu", "gelu"), _gated),
    (("glu",), _glu),
    (("split", "split_with_sizes", "chunk", "unsafe_split", "unsafe_chunk"), _split),
    (("unbind",), _unbind),
    (("stack",), _stack),
    (("matmul", "mm"), _matmul),
    (("addmm",), _addmm),
    (("scaled_dot_product_attention",), _attention),
    (("dropout", "feature_dropout", "alias", "expand", "slice"), _identity),
    (("new_zeros", "new_ones", "new_full", "zeros_like", "ones_like", "full_like"), _filled_like),
)
