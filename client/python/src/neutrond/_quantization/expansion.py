"""Nodes that the NPU lacks, built from those that it has. Each part remembers the node that it stands for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx import Node

from neutrond._quantization.editing import ORIGIN_KEY, is_float
from neutrond._quantization.job import Job

aten = torch.ops.aten

# Applies an operator, to nodes or to values.
Call = Callable[..., Any]
# Takes a Call and the operands.
Form = Callable[..., Any]


def may_expand(job: Job, node: Node) -> bool:
    return is_float(node) and not job.edit.is_constant(node) and not job.stays_in_float(node)


@contextmanager
def expanding(job: Job, origin: Node, rewrite: str, *, before: Node | None = None) -> Iterator[Call]:
    """`rewrite` is the name in docs/operators.md, by which the report marks the parts."""
    origin.meta[ORIGIN_KEY] = origin.name
    origin.meta["custom"] = origin.meta.get("custom", {}) | {"neutrond_rewrite": rewrite}
    with job.edit.before(before or origin, like=origin):
        yield for_target(job, job.edit)


def for_target(job: Job, call: Call) -> Call:
    """Replaces RSQRT where the SDK lacks it."""

    def without_rsqrt(operator: Any, *operands: Any, **options: Any) -> Any:
        if operator is aten.rsqrt.default:
            return power(call, operands[0], -0.5)
        return call(operator, *operands, **options)

    return call if job.settings.has_newer_operators else without_rsqrt


def power(call: Call, x: Any, exponent: float) -> Any:
    return call(aten.exp.default, call(aten.mul.Tensor, call(aten.log.default, x), float(exponent)))


def failed_expansions(job: Job) -> dict[str, str]:
    """The names of the nodes of which int8 cannot hold some part, each with the reason."""
    return {node.meta[ORIGIN_KEY]: why for node, why in job.in_float.items() if ORIGIN_KEY in node.meta}
