"""Runs a compiled program on samples, and records what each of its partitions wrote."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from neutrond import _pte
from neutrond._errors import OptionError
from neutrond._interface import fed_back
from neutrond._runtime.program import Method, conform, method_outline
from neutrond._runtime.simulator import Runner, simulate
from neutrond._tensors import from_bytes
from neutrond.v1.graph_pb2 import Interface


@dataclass(frozen=True)
class Trace:
    outputs: list[Any]
    partitions: list[list[torch.Tensor]] | None  # The int8 outputs of each, if they could be seen.


Tracer = Callable[[Iterable[Sequence[Any]]], Iterator[Trace]]


def in_a_loop(tracer: Tracer, steps: Iterable[Sequence[Any]], feedback: Mapping[int, int]) -> Iterator[Trace]:
    """As firmware runs a streaming model: each step gets the state of the one before, as it is stored."""
    trace = None
    for step in steps:
        (trace,) = tracer([fed_back(step, trace.outputs, feedback) if trace else step])
        yield trace


def on_board(method: Method, samples: Iterable[Sequence[Any]]) -> Iterator[Trace]:
    return (Trace(method._execute(sample, None), None) for sample in samples)


def in_executorch(method: Method, samples: Iterable[Sequence[Any]]) -> Iterator[Trace]:
    calls = [call for call in method._outline.delegate_calls if call.is_neutron]
    for sample in samples:
        seen: list[list[bytes]] = []
        outputs = method._execute(sample, seen.append)
        partitions = [_results(call, arguments) for call, arguments in zip(calls, seen, strict=True)]
        yield Trace(outputs, partitions)


def _results(call: _pte.DelegateCall, arguments: list[bytes]) -> list[torch.Tensor]:
    written = list(zip(arguments, call.arguments, strict=True))[call.input_count :]
    return [
        from_bytes(data, torch.int8, tensor.shape, tensor.dim_order) for data, tensor in written if tensor
    ]


def in_simulator(
    runner: Runner, program: bytes, name: str, traced: int, samples: Iterable[Sequence[Any]]
) -> Iterator[Trace]:
    """The runner shows only a program's outputs, so each partition takes a run of a program that ends there.

    Only the first `traced` samples get those runs.
    """
    method = method_outline(program, name)
    if name != next(iter(_pte.outline(program))):
        raise OptionError(f"nxp_executor_runner runs only a program's first method, which {name} is not.")
    inputs = [conform(sample, method, Interface()) for sample in samples]
    by_partition = [
        [
            arguments[call.input_count :]
            for arguments in simulate(runner, method.cut_after(call), inputs[:traced])
        ]
        for call in method.delegate_calls
        if call.is_neutron and traced
    ]
    for number, outputs in enumerate(simulate(runner, program, inputs)):
        partitions = [results[number] for results in by_partition] if number < traced else None
        yield Trace(outputs, partitions)
