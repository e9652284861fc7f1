"""Softmax from EXP, for masks, and for the many small weights that SOFTMAX's step of 1/256 would lose."""

from typing import Any

import torch

from neutrond._quantization.expansion import Call

aten = torch.ops.aten

# Powers up to this sum keep their steps.
_FEW_TOKENS = 5


def powers_of(call: Call, scores: Any, axis: int) -> Any:
    return call(
        aten.exp.default, call(aten.sub.Tensor, scores, call(aten.amax.default, scores, [axis], True))
    )


def normalized(call: Call, powers: Any, axis: int) -> Any:
    return call(aten.mul.Tensor, powers, _inverse_of_sum(call, powers, axis, 1))


def _normalized_last(call: Call, powers: Any, values: Any, least_sum: float = 1) -> Any:
    """Weights over many tokens are mostly below a softmax's step, but not beside their row's largest."""
    product = call(aten.bmm.default, powers, values)
    return call(aten.mul.Tensor, product, _inverse_of_sum(call, powers, -1, least_sum))


def _normalized_twice(call: Call, powers: Any, values: Any) -> Any:
    """Rows that attend to many tokens are normalized first, or their products would set the range for all."""
    weights = call(aten.mul.Tensor, powers, _inverse_of_sum(call, powers, -1, _FEW_TOKENS))
    return _normalized_last(call, weights, values, 1 / _FEW_TOKENS)


def _inverse_of_sum(call: Call, weights: Any, axis: int, least: float) -> Any:
    """Powers sum to at least 1, unless their row is masked whole."""
    total = call(aten.clamp.default, call(aten.sum.dim_IntList, weights, [axis], True), float(least))
    root = call(aten.rsqrt.default, total)
    return call(aten.mul.Tensor, root, root)


# Each takes the powers and the values.
ATTENTION_FORMS = (
    (_normalized_last, "attention that normalizes after its product"),
    (_normalized_twice, "attention that normalizes before its product and after"),
)
