"""Functions that the NPU lacks, in forms made of those that it has, in the order of their cost."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import is_float, operator_name, shape_of
from neutrond._quantization.expansion import Call, Form, power
from neutrond._quantization.norm_spellings import exponent_of
from neutrond._quantization.operators import Bounds

aten = torch.ops.aten

# Each with its words for the report.
Forms = Sequence[tuple[Form, str]]

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# Further below 0, these functions are within half a step of their limit.
_ELU_REACH, _MISH_REACH = 6.5, 8.0


def _gelu_by_sigmoid(call: Call, x: Any) -> Any:
    """Within 0.021, but off to one side all along the negative tail, where most activations lie."""
    return call(aten.mul.Tensor, x, call(aten.sigmoid.default, call(aten.mul.Tensor, x, 1.702)))


def _gelu_by_cubic(call: Call, x: Any) -> Any:
    """GELU's tanh form, which is within 0.0005 of the other, as x * sigmoid(u (u^2 + c)).

    The sigmoid is flat beyond the bounds. They are -128 and 127 steps, so the clamp needs no operator.
    """
    u = call(aten.hardtanh.default, call(aten.mul.Tensor, x, 0.41477), -1.792, 1.778)
    polynomial = call(aten.mul.Tensor, u, call(aten.add.Tensor, call(aten.mul.Tensor, u, u), 3.84736))
    return call(aten.mul.Tensor, x, call(aten.sigmoid.default, polynomial))


def _elu(call: Call, x: Any, alpha: float, scale: float = 1, input_scale: float = 1) -> Any:
    below = _times(call, call(aten.clamp.default, x, -_ELU_REACH / input_scale, 0.0), input_scale)
    tail = _times(call, call(aten.sub.Tensor, call(aten.exp.default, below), 1.0), alpha)
    return _times(call, call(aten.add.Tensor, call(aten.relu.default, x), tail), scale)


def _softplus(call: Call, x: Any, beta: float = 1) -> Any:
    """relu(x) - log(sigmoid(|x|)). Only the second term is rounded, and it is at most 0.7."""
    gate = call(aten.sigmoid.default, _times(call, call(aten.abs.default, x), beta))
    return call(
        aten.sub.Tensor, call(aten.relu.default, x), _times(call, call(aten.log.default, gate), 1 / beta)
    )


def _log_sigmoid(call: Call, x: Any) -> Any:
    gate = call(aten.sigmoid.default, call(aten.abs.default, x))
    return call(aten.add.Tensor, call(aten.clamp.default, x, None, 0.0), call(aten.log.default, gate))


def _mish(call: Call, x: Any) -> Any:
    x = call(aten.clamp.default, x, -_MISH_REACH)
    return call(aten.mul.Tensor, x, call(aten.tanh.default, _softplus(call, x)))


def _log_softmax(call: Call, x: Any, axis: int) -> Any:
    distances = call(aten.sub.Tensor, x, call(aten.amax.default, x, [axis], True))
    powers = call(aten.exp.default, distances)
    return call(
        aten.sub.Tensor, distances, call(aten.log.default, call(aten.sum.dim_IntList, powers, [axis], True))
    )


def _quotient(call: Call, *operands: Any, sign: float, least: float) -> Any:
    """Of two operands, or the reciprocal of one."""
    root = call(aten.rsqrt.default, call(aten.clamp.default, _times(call, operands[-1], sign), least))
    left = root if len(operands) == 1 else call(aten.mul.Tensor, operands[0], root)
    return _times(call, call(aten.mul.Tensor, left, root), sign)


def _root(call: Call, x: Any, exponent: float, least: float) -> Any:
    return power(call, call(aten.clamp.default, x, least), exponent)


def _times(call: Call, x: Any, factor: float) -> Any:
    return x if factor == 1 else call(aten.mul.Tensor, x, float(factor))


def activation_forms(node: Node) -> tuple[str, Forms] | None:
    """With the name of their rewrite."""
    name, arguments = operator_name(node), named_arguments(node)
    form: Form
    if name == "gelu":
        return "activation", (
            (_gelu_by_sigmoid, "GELU as x * sigmoid(1.702 x)"),
            (_gelu_by_cubic, "GELU in its tanh form"),
        )
    if name in ("log_softmax", "_log_softmax") and (rank := len(shape_of(node))):
        return "log_softmax", (
            (partial(_log_softmax, axis=arguments["dim"] % rank - rank), "log_softmax in int8"),
        )
    if name == "elu" and arguments["input_scale"] > 0:
        form = partial(_elu, **{key: arguments[key] for key in ("alpha", "scale", "input_scale")})
    elif name == "celu" and arguments["alpha"] > 0:
        form = partial(_elu, alpha=arguments["alpha"], input_scale=1 / arguments["alpha"])
    elif name == "selu":
        form = partial(_elu, alpha=_SELU_ALPHA, scale=_SELU_SCALE)
    elif name == "softplus" and arguments["beta"] > 0:
        form = partial(_softplus, beta=arguments["beta"])
    elif name in ("log_sigmoid", "mish"):
        form = _mish if name == "mish" else _log_sigmoid
    else:
        return None
    return "activation", ((form, f"{name} in int8"),)


def base_of(node: Node) -> Node | None:
    """The divisor of a division, or the base of a power, whose sign and size decide the form."""
    is_quotient = (
        node.target is aten.div.Tensor and all(map(is_float, node.args)) and len(node.all_input_nodes) == 2
    )
    return node.all_input_nodes[-1] if is_quotient or exponent_of(node) else None


def quotient_forms(node: Node, extremes: Bounds) -> tuple[str, Forms] | None:
    """`extremes` are those of the node's base."""
    (low, high), exponent = extremes, exponent_of(node) or -1
    form: Form
    if exponent == -1 and (low > 0 or high < 0) and math.isfinite(high - low):
        # A base below half a step would round to 0.
        form = partial(_quotient, sign=math.copysign(1, low), least=max(high, -low) / 400)
    elif exponent > 0 and 0 <= low < high < math.inf:
        form = partial(_root, exponent=exponent, least=high * 512 ** (-1 / exponent))
    elif 0 < low <= high < math.inf:
        form = partial(_root, exponent=exponent, least=high / 400)
    else:
        return None
    return "quotient", ((form, f"{operator_name(node)} in int8"),)
