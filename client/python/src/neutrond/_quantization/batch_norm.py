"""Folds batch norm into the layer before it, or else makes it a depthwise convolution."""

from typing import Any

import torch
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of

aten = torch.ops.aten

NAMES = ("batch_norm", "_native_batch_norm_legit_no_training")
_FOLDABLE = ("conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "linear")


def rewrite(edit: Editor, node: Node) -> Node | list[Node] | None:
    """The running statistics are frozen, also in a graph that was exported for training."""
    arguments = named_arguments(node)
    source = arguments["input"]
    given = [arguments[name] for name in ("running_mean", "running_var", "weight", "bias")]
    if (
        given[0] is None
        or not is_float(source)
        or not all(edit.is_constant(g) for g in given if g is not None)
    ):
        return None
    mean, variance, gain, offset = (None if g is None else edit.evaluate(g).detach() for g in given)
    assert mean is not None and variance is not None
    factor = torch.rsqrt(variance + arguments["eps"]) * (1 if gain is None else gain)
    shift = (0 if offset is None else offset) - mean * factor
    build = _fold if _can_fold_into(edit, source) else _as_convolution
    result = build(edit, source, factor, shift)
    return result if operator_name(node) == "batch_norm" else [result]


def _can_fold_into(edit: Editor, layer: Node) -> bool:
    if operator_name(layer) not in _FOLDABLE or len(layer.users) != 1:
        return False
    arguments = named_arguments(layer)
    parameters = [arguments[name] for name in ("weight", "bias") if arguments[name] is not None]
    # Batch norm scales axis 1. That holds the layer's channels only if the layer's result has this rank.
    has_batch = len(shape_of(layer)) == len(shape_of(arguments["weight"]))
    return has_batch and all(map(edit.is_constant, parameters))


def _fold(edit: Editor, layer: Node, factor: torch.Tensor, shift: torch.Tensor) -> Node:
    """Makes new parameters, because other layers may share the old ones."""
    arguments: dict[str, Any] = named_arguments(layer)
    weight = edit.evaluate(arguments["weight"]).detach()
    if "transpose" in operator_name(layer):
        groups = arguments["groups"]
        grouped = weight.reshape(groups, -1, weight.shape[1], weight[0, 0].numel())
        weight = (grouped * factor.reshape(groups, 1, -1, 1)).reshape(weight.shape)
    else:
        weight = (weight.flatten(1) * factor[:, None]).reshape(weight.shape)
    if arguments["bias"] is not None:
        shift = shift + edit.evaluate(arguments["bias"]).detach() * factor
    with edit.before(layer):
        arguments["weight"] = edit.constant(weight, trainable=True)
        arguments["bias"] = edit.constant(shift, trainable=True)
    layer.args, layer.kwargs = tuple(arguments.values()), {}
    return layer


def _as_convolution(edit: Editor, source: Node, factor: torch.Tensor, shift: torch.Tensor) -> Node:
    shape = shape_of(source)
    image = source if len(shape) == 4 else edit(aten.reshape.default, source, [*shape[:2], 1, -1])
    weight = edit.constant(factor.reshape(-1, 1, 1, 1), trainable=True)
    bias = edit.constant(shift, trainable=True)
    result = edit(aten.conv2d.default, image, weight, bias, [1, 1], [0, 0], [1, 1], shape[1])
    return result if len(shape) == 4 else edit(aten.reshape.default, result, shape)
