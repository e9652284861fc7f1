"""Expands composite operators into ones that have a quantized form on the NPU."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import torch
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization import attention, recurrent, shapes
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of
from neutrond._quantization.folding import BATCH_NORMS, Folder
from neutrond._quantization.layers import is_affine
from neutrond._quantization.norm_spellings import (
    cosine_similarity,
    library_norm,
    lone_spread,
    written_out_norm,
)
from neutrond._quantization.settings import Settings

aten = torch.ops.aten

# Returns the node's replacement, or None to leave it. What it adds is rewritten in turn.
Rewrite = Callable[[Editor, Node], Node | list[Node] | None]


def rewrite(edit: Editor, settings: Settings) -> None:
    """Changes no result of the float model. Running it again changes nothing."""
    _free_from_strides(edit)
    _apply(
        edit, settings, _EXPANSIONS | ({} if settings.has_newer_operators else {"hardswish": expand_gated})
    )
    # After the expansions, which make layers and constant operands.
    folder = Folder(edit)
    folds = _table(
        (BATCH_NORMS, folder.batch_norm),
        (("add", "sub", "mul"), folder.arithmetic),
        (("hardsigmoid",), folder.hard_sigmoid),
    )
    _apply(edit, settings, folds)
    if settings.no_rewrites:
        _apply(edit, settings, {"hardsigmoid": _hard_sigmoid})
    edit.finish()


def unify_norms(edit: Editor, settings: Settings) -> None:
    """After `rewrite`."""
    library = ("layer_norm", "rms_norm", "group_norm", "instance_norm")
    _apply(edit, settings, _table((library, library_norm), (("mul", "div"), written_out_norm)))
    edit.finish()
    spreads = ("var", "std", "linalg_vector_norm")
    _apply(edit, settings, _table((spreads, lone_spread), (("cosine_similarity",), cosine_similarity)))
    rewrite(edit, settings)


def _free_from_strides(edit: Editor) -> None:
    """A view demands strides that a rewritten or quantized tensor need not have."""
    for node in list(edit.graph.nodes):
        if node.target in (aten.view.default, aten._unsafe_view.default):
            node.target = aten.reshape.default
        elif node.target is aten._assert_tensor_metadata.default:
            edit.graph.erase_node(node)


def _apply(edit: Editor, settings: Settings, rewrites: dict[str, Rewrite]) -> None:
    pending = list(reversed(edit.graph.nodes))
    while pending:
        node = pending.pop()
        if node._erased or node.op != "call_function":
            continue
        name = operator_name(node)
        chosen = rewrites.get(name)
        edit.classify(node)
        if edit.is_constant(node):
            chosen = None if node.all_input_nodes else _materialize
        elif not node.all_input_nodes or not is_float(node.all_input_nodes[0]):
            continue
        # torchao folds any batch norm that is left, even where that is wrong.
        if chosen is None or (settings.excludes(node) and name not in BATCH_NORMS):
            continue
        previous = node.prev
        with edit.before(node):
            replacement = chosen(edit, node)
        if replacement is not None:
            pending += reversed(edit.added_since(previous, node))
            edit.replace(node, replacement)


def _materialize(edit: Editor, node: Node) -> Node | None:
    """torchao does not fold what comes from torch.zeros and its like."""
    return edit.constant(edit.evaluate(node)) if is_float(node) else None


def _filled_like(edit: Editor, node: Node) -> Node:
    like, value = node.meta["val"], named_arguments(node).get("fill_value", "ones" in operator_name(node))
    return edit.constant(torch.full(like.shape, value, dtype=like.dtype, device=like.device))


def _identity(edit: Editor, node: Node) -> Node | None:
    source = node.all_input_nodes[0]
    unchanged = is_float(node) and shape_of(node) == shape_of(source)
    return source if unchanged and not named_arguments(node).get("train") else None


def _copy(edit: Editor, node: Node) -> Node | None:
    """What a functionalizing trace makes of an assignment."""
    source = node.all_input_nodes[-1]
    return source if is_float(source) and shape_of(source) == shape_of(node) else None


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
    if (
        is_float(divisor)
        and edit.is_constant(divisor)
        and edit.evaluate(divisor).reciprocal().isfinite().all()
    ):
        return edit(aten.mul.Tensor, dividend, edit(aten.reciprocal.default, divisor))
    return None


def _whole_power(edit: Editor, node: Node) -> Node | None:
    x, exponent = node.all_input_nodes[0], named_arguments(node).get("exponent", 2)
    if isinstance(exponent, Node) or exponent not in (1, 2, 3, 4):
        return None
    square = x if exponent == 1 else edit(aten.mul.Tensor, x, x)
    return square if exponent <= 2 else edit(aten.mul.Tensor, square, x if exponent == 3 else square)


def expand_gated(edit: Editor, node: Node) -> Node:
    """SiLU and hardswish."""
    x = node.all_input_nodes[0]
    gate = aten.sigmoid.default if operator_name(node) == "silu" else aten.hardsigmoid.default
    return edit(aten.mul.Tensor, x, edit(gate, x))


def _hard_sigmoid(edit: Editor, node: Node) -> Node:
    scaled = edit(aten.mul.Tensor, node.all_input_nodes[0], _operand(edit, 1 / 6, node))
    return edit(aten.hardtanh.default, edit(aten.add.Tensor, scaled, _operand(edit, 0.5, node)), 0.0, 1.0)


def _product_and_sum(edit: Editor, node: Node) -> Node | None:
    if is_affine(node):
        return None
    addend, left, right, factor = named_arguments(node).values()
    return edit(aten.add.Tensor, edit(aten.mul.Tensor, edit(aten.mul.Tensor, left, right), factor), addend)


def _clamp_by_tensors(edit: Editor, node: Node) -> Node | None:
    arguments = named_arguments(node)
    result: Node = arguments["self"]
    for name, extremum in (("min", aten.maximum.default), ("max", aten.minimum.default)):
        if isinstance(arguments.get(name), Node):
            result = edit(extremum, result, arguments[name])
    return None if result is arguments["self"] else result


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


def _table(*entries: tuple[tuple[str, ...], Rewrite]) -> dict[str, Rewrite]:
    return {name: rewrite for names, rewrite in entries for name in names}


_EXPANSIONS = _table(
    (recurrent.LAYER_NAMES, recurrent.rewrite_layer),
    (recurrent.CELL_NAMES, recurrent.rewrite_cell),
    (("add", "sub", "rsub", "mul"), _arithmetic),
    (("addcmul",), _product_and_sum),
    (("copy",), _copy),
    (("div",), _division),
    (("pow", "square"), _whole_power),
    (("silu",), expand_gated),
    (("glu",), _glu),
    (("min", "max"), shapes.extremum),
    (("clamp", "clip", "clamp_min", "clamp_max"), _clamp_by_tensors),
    (("adaptive_max_pool1d", "adaptive_max_pool2d"), shapes.adaptive_max_pool),
    (("upsample_nearest1d", "upsample_linear1d"), shapes.resize_as_image),
    (("split", "split_with_sizes", "chunk", "unsafe_split", "unsafe_chunk"), _split),
    (("unbind",), _unbind),
    (("stack",), _stack),
    (("matmul", "mm"), attention.matmul),
    (("einsum",), attention.einsum),
    (("addmm", "baddbmm"), attention.matmul_and_add),
    (("scaled_dot_product_attention",), attention.attention),
    (("dropout", "feature_dropout", "alias", "detach", "expand", "slice", "to", "type_as"), _identity),
    (("new_zeros", "new_ones", "new_full", "zeros_like", "ones_like", "full_like"), _filled_like),
)
