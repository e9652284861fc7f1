"""Compares a compiled program with the models that it came from."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from neutrond._errors import ModelError, OptionError
from neutrond._fidelity import DEFAULT_MIN_SNR_DB, Fidelity, require_floor
from neutrond._files import PathLike
from neutrond._interface import argument_names, fed_back, feedback_of, interface_of, traced_arguments
from neutrond._programs import loaded
from neutrond._result import Result
from neutrond._runtime import reference, traces
from neutrond._runtime.comparison import Comparison
from neutrond._runtime.int8 import Int8Ports
from neutrond._runtime.partitions import Partitions
from neutrond._runtime.program import Method, Program, bytes_of, flatten, method_outline
from neutrond._runtime.reference import Reference
from neutrond._runtime.simulator import Runner
from neutrond._runtime.verification import Check, Verification
from neutrond._samples import Part, each_sample, each_sequence
from neutrond._serial.board import Board
from neutrond.v1 import report_pb2


def verify(
    program: Program,
    samples: Iterable[Any],
    *,
    inputs: Part = None,
    model: torch.nn.Module | ExportedProgram | PathLike | None = None,
    quantized: ExportedProgram | PathLike | None = None,
    method: str = "forward",
    runner: Runner | Board | None = None,
    tolerance: float = 1.0,
    min_snr_db: float | None = DEFAULT_MIN_SNR_DB,
    metric: Callable[[Any, Any], float] | None = None,
    min_metric: float | None = None,
) -> Verification:
    """Runs `program` on `samples`, and compares it with the quantized graph and with the float `model`.

    `samples` and `inputs` are as for `quantize`: with state, each item is a sequence of steps, and the
    program and the float model each get their own state back.
    A result of `compile` knows its quantized graph. For a .pte file pass `quantized`; then only the outputs
    are compared. A `neutron` program needs a `runner`: a `Board`, or the path or the command line of
    nxp_executor_runner.
    A tensor drifts if its error exceeds twice the graph's own rounding noise plus `tolerance` steps.
    An output must be at least `min_snr_db` from the float model's. `metric(expected, actual)` gets the float
    model's outputs and the program's, joined over all samples along their first axis: a tensor each, or a
    tuple of them if the model has several. Its result must be at least `min_metric`.
    """
    require_floor(min_snr_db)
    if (metric is not None and model is None) or (min_metric is not None and metric is None):
        raise OptionError("`min_metric` needs a `metric`, and that needs the float `model`.")
    if not 0 <= tolerance < math.inf:
        raise OptionError(f"`tolerance` is {tolerance}. Give a number of quantization steps, such as 1.")
    module = None if model is None else _float_module(loaded(model))
    report = program.report.message if isinstance(program, Result) else report_pb2.Report()
    compiled_graph = program.programs.get(method) if isinstance(program, Result) else None
    graph: ExportedProgram | None = loaded(quantized) or compiled_graph
    if graph is None:
        raise OptionError(f"The quantized graph of {method!r} is not known. Pass it as `quantized`.")
    interface = interface_of(graph)
    feedback = feedback_of(interface)
    sequences = _sequences(graph, samples, inputs, feedback)
    count = sum(map(len, sequences))
    if not count:
        raise OptionError("There are no samples to compare on. A generator is empty after its first use.")

    on_board = None
    tracer: traces.Tracer
    if runner is None:
        ran_on = "ExecuTorch's runtime with LiteRT for the NPU"
        tracer = partial(traces.in_executorch, Method(program, method))
    elif isinstance(runner, Board):
        ran_on, on_board = f"NXP's model runner on {runner.port}", Method(program, method, runner)
        tracer = partial(traces.on_board, on_board)
    elif feedback and reference.has_state(graph):
        raise OptionError("The runner starts anew to get state back, and would lose the model's buffers.")
    else:
        ran_on = "the given runner"
        # A program that is cut short never updates its state.
        traced = 0 if compiled_graph is None else 1 if reference.has_state(graph) else count
        tracer = partial(traces.in_simulator, runner, bytes_of(program), method, traced)

    ports = Int8Ports(method_outline(bytes_of(program), method), report, interface)
    overall = _Outputs(graph, module, keeps_values=metric is not None)
    inside = None if compiled_graph is None or on_board else Partitions(compiled_graph, report, method)
    for steps in sequences:
        stored = map(ports.stored_inputs, steps)
        runs = traces.in_a_loop(tracer, stored, feedback) if feedback else tracer(stored)
        own, exact = None, None
        for step, trace in zip(steps, runs, strict=True):
            # The quantized graph gets the program's state, so that only this step's error counts as drift.
            given = step if own is None else fed_back(step, own, feedback)
            own = ports.real_outputs(trace.outputs, overall.examples)
            exact = overall.run_model(step if exact is None else fed_back(step, exact, feedback))
            overall.add(given, own, exact)
            if inside and trace.partitions is not None:
                inside.add(given, trace.partitions)
    measured = None if metric is None else float(metric(*overall.joined()))
    return Verification(
        samples=count,
        ran_on=ran_on,
        outputs=overall.checks(tolerance, min_snr_db),
        partitions=inside.checks(tolerance) if inside else [],
        notes=inside.notes
        if inside
        else ["A board shows only the outputs."]
        if on_board
        else ["Partitions are compared only in a result compiled from a live program."],
        metric=measured,
        timing=on_board.timing if on_board else None,
        misses_metric=measured is not None and min_metric is not None and not measured >= min_metric,
    )


def _float_module(model: object) -> torch.nn.Module:
    if isinstance(model, ExportedProgram):
        model = model.module()
    if not isinstance(model, torch.nn.Module):
        raise OptionError(f"`model` is a {type(model).__name__}. Pass a module, a program or a .pt2 path.")
    if model.training and not isinstance(model, GraphModule):
        raise ModelError("The float model is in training mode. Call model.eval() first.")
    return model


def _sequences(
    graph: ExportedProgram, samples: Iterable[Any], part: Part, feedback: Mapping[int, int]
) -> list[list[list[Any]]]:
    """Each step has the flattened inputs. Without state, all samples are one sequence."""
    example, names = traced_arguments(graph), argument_names(graph)
    sequences: Iterable[Iterable[tuple[Any, ...]]] = (
        each_sequence(samples, example, names, part, feedback)
        if feedback
        else [each_sample(samples, example, names, part)]
    )
    return [list(map(pytree.tree_leaves, steps)) for steps in sequences]


class _Outputs:
    def __init__(self, graph: ExportedProgram, model: torch.nn.Module | None, *, keeps_values: bool) -> None:
        self._quantized, self._unrounded = Reference(graph), Reference(graph, rounds=False)
        self._model = copy.deepcopy(model) if reference.has_state(graph) else model
        self._nesting = graph.call_spec.in_spec
        everything, interface = self._quantized.user_results(), interface_of(graph)
        self.examples = [result.meta["val"] if isinstance(result, Node) else result for result in everything]
        results = [result for result in everything if isinstance(result, Node)]
        names = [p.name for p, r in zip(interface.outputs, everything, strict=True) if isinstance(r, Node)]
        self.comparisons = [
            Comparison(names[i] or f"output {i}", reference.step_of(r)) for i, r in enumerate(results)
        ]
        self._fidelities = [] if model is None else [Fidelity(result) for result in results]
        self._kept: list[tuple[Sequence[Any], list[torch.Tensor]]] | None = [] if keeps_values else None

    def run_model(self, sample: list[Any]) -> list[Any] | None:
        if self._model is None:
            return None
        arguments, keywords = self._nesting.unflatten(copy.deepcopy(sample))
        with torch.no_grad():
            return flatten(self._model(*arguments, **keywords))

    def add(self, sample: list[Any], outputs: list[Any], of_model: list[Any] | None) -> None:
        quantized, unrounded, compiled = (
            _tensors(o) for o in (self._quantized(sample), self._unrounded(sample), outputs)
        )
        exact: Sequence[Any] = [None] * len(quantized) if of_model is None else _tensors(of_model)
        if not len(compiled) == len(quantized) == len(exact):
            raise OptionError(
                "The program and the models have different outputs. Pass the models it was made from."
            )
        for i, comparison in enumerate(self.comparisons):
            comparison.add(compiled[i], quantized[i], unrounded[i], exact[i])
        for fidelity, expected, actual in zip(self._fidelities, exact, compiled, strict=False):
            fidelity.add(expected, actual)
        if self._kept is not None:
            self._kept.append((exact, [tensor.clone() for tensor in compiled]))

    def checks(self, tolerance: float, min_snr_db: float | None) -> list[Check]:
        checks = [comparison.check(tolerance) for comparison in self.comparisons]
        for i, fidelity in enumerate(self._fidelities):
            snr_db, part = fidelity.worst_part()
            checks[i] = replace(
                checks[i],
                is_far_from_float=min_snr_db is not None and not snr_db >= min_snr_db,
                worst_part_snr_db=snr_db,
                worst_part=part,
                top1_agreement=fidelity.top1_agreement,
            )
        return checks

    def joined(self) -> list[Any]:
        """The float model's outputs, and the program's."""
        sides = [
            tuple(torch.cat(torch.atleast_1d(list(output))) for output in zip(*side, strict=True))
            for side in zip(*self._kept or [], strict=True)
        ]
        return [side if len(side) > 1 else side[0] for side in sides]


def _tensors(values: Sequence[Any]) -> list[torch.Tensor]:
    return [value for value in values if isinstance(value, torch.Tensor)]
