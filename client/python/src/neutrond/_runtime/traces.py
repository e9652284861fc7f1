"""Runs a compiled program on samples, and records what each of its partitions wrote."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from neutrond import _pte
from neutrond._errors import OptionError
from neutrond._runtime.program import Method, conform, method_outline
from neutrond._runtime.simulator import Runner, simulate
from neutrond._tensors import from_bytes


@dataclass(frozen=True)
class Trace:
    outputs: list[Any]
    partitions: list[list[torch.Tensor]] | None  # The int8 outputs of each, if they could be seen.


def in_executorch(program: bytes, name: str, samples: Iterable[Sequence[Any]]) -> Iterator[Trace]:
    method = Method(program, name)
    calls = [call for call in method._outline.delegate_calls if call.is_neutron]
    for sample in samples:
        seen: list[list[bytes]] = []
        outputs = method._execute(sample, seen.append)
        yield Trace(outputs, [_results(call, arguments) for call, arguments in zip(calls, seen, strict=True)])


def _results(call: _pte.DelegateCall, arguments: list[bytes]) -> list[torch.Tensor]:
    written = list(zip(arguments, call.arguments, strict=True))[call.input_count :]
    return [
        from_bytes(data, torch.int8, tensor.shape, tensor.dim_order) for data, tensor in written if tensor
    ]


def in_simulator(
    runner: Runner, program: bytes, name: str, samples: Iterable[Sequence[Any]], traced: int
) -> Iterator[Trace]:
    """The runner shows only a program's outputs, so each partition takes a run of a program that ends there.

    Only the first `traced` samples get those runs.
    """
    method = method_outline(program, name)
    if name != next(iter(_pte.outline(program))):
        raise OptionError(f"nxp_executor_runner runs only a program's first method, which {name} is not.")
    inputs = [conform(sample, method) for sample in samples]
    by_partition = [
        [
            arguments[call.input_count :]
            for arguments in simulate(runner, method.cut_after(call), inputs[:traced])
        ]
        for call in method.delegate_calls
        if call.is_neutron and traced
    ]
    for number, outputs in enumerate(simulate(runner, program, inputs)):
        yield Trace(outputs, [results[number] for results in by_partition] if number < traced else None)
