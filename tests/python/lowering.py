"""The ways from a quantized program to a .pte file."""

import warnings
from collections.abc import Sequence
from typing import Any

from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower

import neutrond


def through_executorch(program: Any, partitioners: Sequence[Any], **arguments: Any) -> bytes:
    config = EdgeCompileConfig(_check_ir_validity=False)
    edge = to_edge_transform_and_lower(
        program, partitioner=list(partitioners), compile_config=config, **arguments
    )
    return bytes(edge.to_executorch().buffer)


def by_compile(program: Any, **options: Any) -> tuple[bytes, neutrond.Report]:
    result = neutrond.compile(program, **options)
    return result.pte, result.report


def by_partitioner(program: Any, **options: Any) -> tuple[bytes, neutrond.Report]:
    partitioner = neutrond.Partitioner(**options)
    return through_executorch(program, [partitioner]), partitioner.reports[0]


def by_partitioner_and_compile(program: Any, **options: Any) -> tuple[bytes, neutrond.Report]:
    """`compile` takes the place of to_executorch, and so can rewrite what stays on the CPU."""
    partitioner = neutrond.Partitioner(check_kernels=False, **options)
    config = EdgeCompileConfig(_check_ir_validity=False)
    edge = to_edge_transform_and_lower(program, partitioner=[partitioner], compile_config=config)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "nothing new runs on the NPU")
        return neutrond.compile(edge, **options).pte, partitioner.reports[0]


ROUTES = {"compile": by_compile, "partitioner": by_partitioner}
