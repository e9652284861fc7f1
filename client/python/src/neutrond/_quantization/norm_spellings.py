"""Turns every spelling of a norm into `layer_norm` or `rms_norm` over the last axis."""

import math
from dataclasses import dataclass, replace

import torch
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of
from neutrond._quantization.folding import as_affine
from neutrond._quantization.layers import affine
from neutrond._quantization.operators import clamp_bounds
from neutrond._units import keep_units

aten = torch.ops.aten

# An epsilon outside the root, or as a bound, only keeps 0 from being divided by 0 if it is this small.
_NEGLIGIBLE = 1e-6


def library_norm(edit: Editor, node: Node) -> Node | None:
    name, arguments = operator_name(node), named_arguments(node)
    x, shape = arguments["input"], shape_of(node)
    terms = [arguments.get("weight"), arguments.get("bias")]
    if not all(edit.is_constant(term) for term in terms if term is not None):
        return None
    if name in ("layer_norm", "rms_norm"):
        count = len(arguments["normalized_shape"])
        if count == 1:
            return None
        rows = [*shape[:-count], math.prod(shape[-count:])]
        terms = [term and edit.reshape(term, rows[-1:]) for term in terms[: 1 + (name == "layer_norm")]]
        return edit.reshape(
            edit(node.target, edit.reshape(x, rows), rows[-1:], *terms, arguments["eps"]), shape
        )
    if not arguments.get("use_input_stats", True):
        statistics = arguments["running_mean"], arguments["running_var"]
        return edit(aten.batch_norm.default, x, *terms, *statistics, False, 0.0, arguments["eps"], False)
    if arguments.get("running_mean") is not None:
        return None
    groups = arguments.get("num_groups", shape[1])
    rows = [shape[0], groups, math.prod(shape[1:]) // groups]
    result = edit.reshape(_bare(edit, edit.reshape(x, rows), True, arguments["eps"]), shape)
    gains, offsets = (term and edit.evaluate(term) for term in terms)
    if gains is None and offsets is None:
        return result
    return keep_units(affine(edit, result, 1, torch.ones(shape[1]) if gains is None else gains, offsets))


@dataclass(frozen=True)
class _Spread:
    """`factor * mean(source ** 2) + eps`, to the power `exponent`."""

    source: Node
    axes: tuple[int, ...]
    is_centred: bool
    factor: float
    eps: float = 0
    exponent: float = 1


def written_out_norm(edit: Editor, node: Node) -> Node | None:
    """A tensor over the root of its own mean square, as in F.normalize or a hand-written RMS norm."""
    operands = [operand for operand in node.args if isinstance(operand, Node)]
    is_quotient = operator_name(node) == "div"
    if len(operands) != 2 or node.kwargs or not all(map(is_float, operands)):
        return None
    for x, other in (operands,) if is_quotient else (operands, operands[::-1]):
        spread = _spread_of(edit, other)
        if spread is None or spread.exponent != (0.5 if is_quotient else -0.5):
            continue
        uncentred = _before_centring(x, spread.axes)
        if spread.source is (uncentred if spread.is_centred else x):
            return _normalized(edit, uncentred or x, uncentred is not None, spread)
    return None


def _normalized(edit: Editor, x: Node, centres: bool, spread: _Spread) -> Node:
    shape = shape_of(x)
    others = [axis for axis in range(len(shape)) if axis not in spread.axes]
    order = [*others, *spread.axes]
    moved = edit.permute(x, order)
    rows = edit.reshape(moved, [*(shape[axis] for axis in others), math.prod(shape[a] for a in spread.axes)])
    result = _bare(edit, rows, centres, spread.eps / spread.factor)
    if spread.factor != 1:
        result = keep_units(affine(edit, result, len(others), torch.tensor(spread.factor**-0.5)))
    result = edit.reshape(result, shape_of(moved))
    return edit.permute(result, list(map(order.index, sorted(order))))


def _bare(edit: Editor, rows: Node, centres: bool, eps: float) -> Node:
    if centres:
        return edit(aten.layer_norm.default, rows, shape_of(rows)[-1:], None, None, eps)
    return edit(aten.rms_norm.default, rows, shape_of(rows)[-1:], None, eps)


def _spread_of(edit: Editor, node: Node) -> _Spread | None:
    name, arguments = operator_name(node), named_arguments(node)
    if not is_float(node) or not node.all_input_nodes:
        return None
    source = node.all_input_nodes[0]
    if (axes := _kept_axes(node)) is not None:
        count = math.prod(shape_of(source)[axis] for axis in axes)
        if name in ("mean", "sum") and operator_name(source) == "mul" and source.args[0] is source.args[1]:
            return _Spread(source.all_input_nodes[0], axes, False, 1 if name == "mean" else count)
        if name == "linalg_vector_norm" and arguments["ord"] == 2:
            return _Spread(source, axes, False, count, exponent=0.5)
        if name in ("var", "std") and count > (correction := _correction_of(node)):
            factor = count / (count - correction)
            return _Spread(source, axes, True, factor, exponent=1 if name == "var" else 0.5)
        return None
    terms, bounds = as_affine(edit, node), clamp_bounds(node)
    is_known = terms or bounds or name in ("expand", "expand_as") or exponent_of(node)
    if not is_known or (inner := _spread_of(edit, terms[0] if terms else source)) is None:
        return None
    if not terms and not bounds:
        return replace(inner, exponent=inner.exponent * (exponent_of(node) or 1))
    if (terms and (terms[1] is not None or terms[2] != 1)) or (bounds and bounds[1] != math.inf):
        return None
    eps = float(terms[3]) if terms else bounds[0]  # type: ignore[index]
    is_inside = terms is not None and inner.exponent == 1
    if eps < 0 or inner.exponent < 0 or not (is_inside or eps ** (0.5 / inner.exponent) <= _NEGLIGIBLE):
        return None
    return replace(inner, eps=inner.eps + eps ** (1 / inner.exponent))


def cosine_similarity(edit: Editor, node: Node) -> Node | None:
    *operands, axis, eps = named_arguments(node).values()
    shape = shape_of(operands[0])
    if shape != shape_of(operands[1]) or eps > _NEGLIGIBLE or not shape:
        return None
    axis %= len(shape)
    units = (_normalized(edit, x, False, _Spread(x, (axis,), False, shape[axis], eps**2)) for x in operands)
    return edit(aten.sum.dim_IntList, edit(aten.mul.Tensor, *units), [axis])


def lone_spread(edit: Editor, node: Node) -> Node | None:
    """A variance, a standard deviation or a length that is no part of a norm, as in statistics pooling."""
    name, arguments, x = operator_name(node), named_arguments(node), node.all_input_nodes[0]
    axes = list(arguments.get("dim") or range(len(shape_of(x))))
    if not axes or arguments.get("ord", 2) != 2 or not is_float(node):
        return None
    count = math.prod(shape_of(x)[axis] for axis in axes)
    factor = float(count)
    if name != "linalg_vector_norm":
        if count <= _correction_of(node):
            return None
        x = edit(aten.sub.Tensor, x, edit(aten.mean.dim, x, axes, True))
        factor = count / (count - _correction_of(node))
    squares = edit(aten.mean.dim, edit(aten.mul.Tensor, x, x), axes, bool(arguments.get("keepdim")))
    result = edit(aten.mul.Tensor, squares, factor)
    return result if name == "var" else edit(aten.sqrt.default, result)


def exponent_of(node: Node) -> float | None:
    """Of a power of a tensor."""
    if node.target is aten.pow.Tensor_Scalar:
        return float(named_arguments(node)["exponent"])
    return {"sqrt": 0.5, "rsqrt": -0.5, "reciprocal": -1.0}.get(operator_name(node))


def _correction_of(node: Node) -> float:
    """Of a variance or a standard deviation."""
    arguments = named_arguments(node)
    correction = arguments.get("correction", arguments.get("unbiased"))
    return 1.0 if correction is None else float(correction)


def _kept_axes(node: Node) -> tuple[int, ...] | None:
    """Those that a reduction reduces, if its result broadcasts to its operand as they stood."""
    arguments, rank = named_arguments(node), len(shape_of(node.all_input_nodes[0]))
    if operator_name(node) not in ("mean", "sum", "var", "std", "linalg_vector_norm") or not rank:
        return None
    axes = tuple(sorted(axis % rank for axis in arguments.get("dim") or range(rank)))
    return axes if arguments.get("keepdim") or len(axes) == rank else None


def _before_centring(x: Node, axes: tuple[int, ...]) -> Node | None:
    """u, if x is u - u.mean(axes)."""
    if operator_name(x) != "sub" or len(x.all_input_nodes) != 2 or x.kwargs:
        return None
    source, mean = x.all_input_nodes
    is_its_mean = operator_name(mean) == "mean" and mean.args[0] is source and _kept_axes(mean) == axes
    return source if is_its_mean else None
