"""Compares a compiled program with the models that it came from."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node
from torch.utils import _pytree as pytree

from neutrond._errors import ModelError, OptionError
from neutrond._fidelity import DEFAULT_MIN_SNR_DB, Fidelity, require_floor
from neutrond._result import Result
from neutrond._runtime import reference, traces
from neutrond._runtime.program import Program, bytes_of, flatten
from neutrond._runtime.reference import Reference
from neutrond._runtime.simulator import Runner
from neutrond._runtime.verification import Check, PartitionCheck, Tally, Verification
from neutrond._samples import each_sample
from neutrond.v1 import report_pb2

# Two sound int8 runs each lie about one rounding noise from the unrounded result.
_NOISES_ALLOWED = 2


def verify(
    program: Program,
    samples: Iterable[Any],
    *,
    model: torch.nn.Module | None = None,
    quantized: ExportedProgram | None = None,
    method: str = "forward",
    runner: Runner | None = None,
    tolerance: float = 1.0,
    min_snr_db: float | None = DEFAULT_MIN_SNR_DB,
    metric: Callable[[Any, Any], float] | None = None,
    min_metric: float | None = None,
) -> Verification:
    """Runs `program` on `samples`, and compares it with the quantized graph and with the float `model`.

    A result of `compile` knows its quantized graph. For a .pte file pass `quantized`; then only the outputs
    are compared. `runner` is the path of nxp_executor_runner, or its command line, for a `neutron` program.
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
    if model is not None and model.training and not isinstance(model, GraphModule):
        raise ModelError("The float model is in training mode. Call model.eval() first.")
    report = program.report.message if isinstance(program, Result) else report_pb2.Report()
    compiled_graph = program.programs.get(method) if isinstance(program, Result) else None
    graph = quantized or compiled_graph
    if graph is None:
        raise OptionError(f"The quantized graph of {method!r} is not known. Pass it as `quantized`.")
    arguments, keywords = graph.call_spec.in_spec.unflatten(reference.example_inputs(graph))
    given = list(map(pytree.tree_leaves, each_sample(samples, (*arguments, *keywords.values()))))
    if not given:
        raise OptionError("There are no samples to compare on. A generator is empty after its first use.")

    ports = next((entry for entry in report.methods if entry.name == method), report_pb2.MethodReport())
    inputs = (_store_all(sample, ports.inputs) for sample in given)
    if runner is None:
        runs = traces.in_executorch(bytes_of(program), method, inputs)
    else:
        # A program that is cut short never updates its state.
        traced = 0 if compiled_graph is None else 1 if reference.has_state(graph) else len(given)
        runs = traces.in_simulator(runner, bytes_of(program), method, inputs, traced)

    overall = _Outputs(graph, model, ports.outputs, keeps_values=metric is not None)
    inside = None if compiled_graph is None else _Partitions(compiled_graph, report, method)
    for sample, trace in zip(given, runs, strict=True):
        overall.add(sample, trace.outputs)
        if inside and trace.partitions is not None:
            inside.add(sample, trace.partitions)
    measured = None if metric is None else float(metric(*overall.joined()))
    return Verification(
        samples=len(given),
        ran_on="ExecuTorch's runtime with LiteRT for the NPU" if runner is None else "the given runner",
        outputs=overall.checks(tolerance, min_snr_db),
        partitions=inside.checks(tolerance) if inside else [],
        notes=inside.notes
        if inside
        else ["Partitions are compared only in a result compiled from a live program."],
        metric=measured,
        misses_metric=measured is not None and min_metric is not None and not measured >= min_metric,
    )


@dataclass
class _Comparison:
    name: str
    step: float | None
    to_quantized: Tally = field(default_factory=Tally)
    noise: Tally = field(default_factory=Tally)
    to_float: Tally | None = None
    quantized_to_float: Tally | None = None
    largest_value: float = 0.0
    is_integer: bool = False

    def add(
        self, compiled: torch.Tensor, quantized: torch.Tensor, unrounded: torch.Tensor, exact: Any
    ) -> None:
        for other in (quantized, exact):
            if other is not None and other.shape != compiled.shape:
                raise OptionError(
                    f"The program's {self.name} has the shape {list(compiled.shape)}, and the model's has "
                    f"{list(other.shape)}. Pass the models that the program was made from."
                )
        self.to_quantized.add(quantized, compiled)
        self.noise.add(unrounded, quantized)
        self.is_integer = not quantized.is_floating_point()
        if not self.is_integer and quantized.numel():
            self.largest_value = max(self.largest_value, float(quantized.nan_to_num(0, 0, 0).abs().max()))
        if exact is not None:
            self.to_float, self.quantized_to_float = (
                self.to_float or Tally(),
                self.quantized_to_float or Tally(),
            )
            self.to_float.add(exact, compiled)
            self.quantized_to_float.add(exact, quantized)

    def check(self, tolerance: float) -> Check:
        error, noise = self.to_quantized.difference(), self.noise.difference()
        slack = tolerance * (self.step or self.largest_value / 128)
        drifts = (
            error.max_error > _NOISES_ALLOWED * noise.max_error + slack
            or error.rms_error > _NOISES_ALLOWED * noise.rms_error + slack
        )
        if self.is_integer:
            # An index such as argmax's jumps at a tie, however small the error behind it, so only count them.
            drifts = error.max_error > 0 and self.to_quantized.unequal_beyond(self.noise)
        to_float, baseline = (t.difference() if t else None for t in (self.to_float, self.quantized_to_float))
        return Check(self.name, self.step, error, to_float, baseline, drifts)


class _Outputs:
    def __init__(
        self,
        graph: ExportedProgram,
        model: torch.nn.Module | None,
        ports: Sequence[report_pb2.TensorReport],
        *,
        keeps_values: bool,
    ) -> None:
        self._quantized, self._unrounded = Reference(graph), Reference(graph, rounds=False)
        self._model = copy.deepcopy(model) if reference.has_state(graph) else model
        self._nesting = graph.call_spec.in_spec
        self._ports = ports
        results = [result for result in self._quantized.user_results() if isinstance(result, Node)]
        self.comparisons = [_Comparison(f"output {i}", reference.step_of(r)) for i, r in enumerate(results)]
        self._fidelities = [] if model is None else [Fidelity(result) for result in results]
        self._kept: list[tuple[Sequence[Any], list[torch.Tensor]]] | None = [] if keeps_values else None

    def add(self, sample: list[Any], outputs: list[Any]) -> None:
        quantized, unrounded, compiled = (
            _tensors(o) for o in (self._quantized(sample), self._unrounded(sample), outputs)
        )
        exact: Sequence[Any] = [None] * len(quantized)
        if self._model is not None:
            arguments, keywords = self._nesting.unflatten(copy.deepcopy(sample))
            with torch.no_grad():
                exact = _tensors(flatten(self._model(*arguments, **keywords)))
        if not len(compiled) == len(quantized) == len(exact):
            raise OptionError(
                "The program and the models have different outputs. Pass the models it was made from."
            )
        for i, comparison in enumerate(self.comparisons):
            if self._ports and compiled[i].dtype == torch.int8 and quantized[i].is_floating_point():
                compiled[i] = _real(compiled[i], self._ports[i].quantization)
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


@dataclass(frozen=True)
class _Probe:
    partition: int  # Among the method's.
    output: int
    node: Node
    quantization: report_pb2.Quantization
    comparison: _Comparison


class _Partitions:
    def __init__(self, graph: ExportedProgram, report: report_pb2.Report, method: str) -> None:
        self._quantized, self._unrounded = Reference(graph), Reference(graph, rounds=False)
        self._indices = [index for index, entry in enumerate(report.partitions) if entry.method == method]
        self._probes: list[_Probe] = []
        self.notes: list[str] = []
        nodes = {node.name: node for node in graph.graph.nodes}
        whole_of = _final_views(report)
        for position, index in enumerate(self._indices):
            written = _nodes_by_tensor(report.partitions[index])
            for output, port in enumerate(report.partitions[index].outputs):
                names = written.get(port.name, [])
                name = whole_of.get(names[-1], names[-1]) if names else ""
                node = reference.value_node(nodes[name]) if name in nodes else None
                if node is None or node.meta["val"].numel() != math.prod(port.shape):
                    self.notes.append(
                        f"Output {output} of partition {index} matches no node, and was not compared."
                    )
                    continue
                comparison = _Comparison(name, port.quantization.scale)
                self._probes.append(_Probe(position, output, node, port.quantization, comparison))

    def add(self, sample: list[Any], partitions: list[list[torch.Tensor]]) -> None:
        stored = [partitions[p.partition][p.output].reshape(p.node.meta["val"].shape) for p in self._probes]
        replacements = {
            probe.node: tensor if reference.is_quantize(probe.node) else _real(tensor, probe.quantization)
            for probe, tensor in zip(self._probes, stored, strict=True)
        }
        self._quantized(sample, replacements)
        self._unrounded(sample, replacements)
        for probe, tensor in zip(self._probes, stored, strict=True):
            quantized, unrounded = (run.computed[probe.node] for run in (self._quantized, self._unrounded))
            if not reference.is_quantize(probe.node):
                quantized, unrounded = (
                    _steps(quantized, probe.quantization).round(),
                    _steps(unrounded, probe.quantization),
                )
            compiled, quantized, unrounded = (
                _real(t, probe.quantization) for t in (tensor, quantized, unrounded)
            )
            probe.comparison.add(compiled, quantized, unrounded, exact=unrounded)

    def checks(self, tolerance: float) -> list[PartitionCheck]:
        checks: list[list[Check]] = [[] for _ in self._indices]
        for probe in self._probes:
            checks[probe.partition].append(probe.comparison.check(tolerance))
        return [PartitionCheck(index, outputs) for index, outputs in zip(self._indices, checks, strict=True)]


def _nodes_by_tensor(partition: report_pb2.PartitionReport) -> dict[str, list[str]]:
    """An operator also lists the nodes whose operand it prepares. Later operators compute those."""
    computed_later: set[str] = set()
    written = {}
    for entry in reversed(partition.operators):
        written[entry.output] = [name for name in entry.nodes if name not in computed_later]
        if entry.name not in ("RESHAPE", "TRANSPOSE"):
            computed_later.update(entry.nodes)
    return written


def _final_views(report: report_pb2.Report) -> dict[str, str]:
    """The daemon's decomposition of an ATen node, such as "linear", may end in a view, such as "linear.3"."""
    views = (node for node in report.nodes if node.op == "aten::view_copy" and node.predecessors)
    sources = {view.name: report.nodes[view.predecessors[0]].name for view in views}
    return {view: source for view, source in sources.items() if view.startswith(f"{source}.")}


def _tensors(values: Sequence[Any]) -> list[torch.Tensor]:
    return [value for value in values if isinstance(value, torch.Tensor)]


def _steps(real: torch.Tensor, parameters: report_pb2.Quantization) -> torch.Tensor:
    zero_point = parameters.zero_point
    return (real * (1 / parameters.scale)).clamp(-128 - zero_point, 127 - zero_point) + zero_point


def _real(stored: torch.Tensor, parameters: report_pb2.Quantization) -> torch.Tensor:
    return (stored.float() - parameters.zero_point) * parameters.scale


def _store_all(sample: list[Any], ports: Sequence[report_pb2.TensorReport]) -> list[Any]:
    """Quantizes the inputs that `int8_inputs` has made int8."""
    remaining = iter(ports)
    stored = []
    for item in sample:
        port = next(remaining, None) if isinstance(item, torch.Tensor) else None
        if port is not None and port.HasField("quantization") and item.is_floating_point():
            scale, zero_point = port.quantization.scale, port.quantization.zero_point
            item = ((item * (1 / scale)).round() + zero_point).clamp(-128, 127).to(torch.int8)
        stored.append(item)
    return stored
