"""The NPU has no GELU. These forms stand for it, in the order of their cost."""

from collections.abc import Callable
from typing import Any

import torch

aten = torch.ops.aten


def _sigmoid(call: Callable[..., Any], x: Any) -> Any:
    """Within 0.021, but off to one side all along the negative tail, where most activations lie."""
    return call(aten.mul.Tensor, x, call(aten.sigmoid.default, call(aten.mul.Tensor, x, 1.702)))


def _cubic(call: Callable[..., Any], x: Any) -> Any:
    """GELU's tanh form, which is within 0.0005 of the other, as x * sigmoid(u (u^2 + c)).

    The sigmoid is flat beyond the bounds. They are -128 and 127 steps, so the clamp needs no operator.
    """
    u = call(aten.hardtanh.default, call(aten.mul.Tensor, x, 0.41477), -1.792, 1.778)
    polynomial = call(aten.mul.Tensor, u, call(aten.add.Tensor, call(aten.mul.Tensor, u, u), 3.84736))
    return call(aten.mul.Tensor, x, call(aten.sigmoid.default, polynomial))


FORMS = ((_sigmoid, "GELU as x * sigmoid(1.702 x)"), (_cubic, "GELU in its tanh form"))
