"""Delegation inside ExecuTorch's own pipeline."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import torch
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.backend.partitioner import DelegationSpec, PartitionResult
from executorch.exir.backend.partitioner import Partitioner as ExecuTorchPartitioner
from executorch.exir.backend.utils import tag_constant_data
from torch.export import ExportedProgram
from torch.fx import Node

from neutrond import _pte
from neutrond._checks import require_inference, require_static_inputs
from neutrond._client import Client, client_for
from neutrond._compile import compile, report_of, submit
from neutrond._edge import backend, cpu_calls, upstream_options
from neutrond._edge.lowering import with_dense_linear_inputs
from neutrond._edge.regions import Region, find_regions
from neutrond._edge.serialize import GraphWriter
from neutrond._edge.weights import real_tensors
from neutrond._errors import Error, OptionError
from neutrond._gates import raise_violations, take_gates
from neutrond._options import Options, to_message
from neutrond._report import Report
from neutrond._result import Result
from neutrond.v1 import graph_pb2, report_pb2, service_pb2

_NO_SDK = (
    "The daemon has no SDK, so this program will run on a host and not on a board. "
    'Name a server that has one, or pass toolchain="reference" if that is what you want.'
)
_INTERFACE_OPTIONS = ("int8_inputs", "int8_outputs", "channels_last_inputs", "channels_last_outputs")


class Partitioner(ExecuTorchPartitioner):  # type: ignore[misc]
    """For to_edge_transform_and_lower and to_backend. It replaces ExecuTorch's NeutronPartitioner.

    It takes the options of `compile`, and those of ExecuTorch's backend by name or as a `compile_spec`.
    Each method that it partitions adds an entry to `reports`, and one to `results` for each delegate call.
    It refuses a node that it leaves on the CPU if ExecuTorch's kernel is missing or would be wrong. Turn
    `check_kernels` off if a later backend takes that node, or if `compile` will finish the program.
    """

    def __init__(
        self,
        compile_spec: Sequence[CompileSpec] = (),
        neutron_target_spec: object = None,
        custom_delegation_options: object = None,
        post_quantization_state_dict: object = None,
        preserve_ops: object = None,
        check_op_support: object = None,
        *,
        server: Client | str | None = None,
        check_kernels: bool = True,
        **options: Any,
    ) -> None:
        super().__init__()
        options = upstream_options.translate(
            upstream_options.read_compile_spec(compile_spec)
            | {"custom_delegation_options": custom_delegation_options, **options}
        )
        if changed := [name for name in _INTERFACE_OPTIONS if options.get(name)]:
            raise OptionError(
                f"A partitioner cannot change a program's interface. For {changed[0]}, use compile."
            )
        self._not_to_delegate = list(options.pop("operators_not_to_delegate", None) or ())
        self._gates = take_gates(options)
        self._reproduction = options.pop("reproduction", None)
        self._emit = options.pop("emit", None)
        self._call: dict[str, Any] = {
            name: options.pop(name) for name in ("label", "no_cache", "progress") if name in options
        }
        self._call["server"] = client_for(server)
        self._options: Any = dict(options)
        to_message(cast(Options, options))
        self._expects_microcode = not options.get("toolchain")
        self._checks_kernels = check_kernels
        self.reports: list[Report] = []
        self.results: list[Result] = []

    def transform_for_pre_decomposition(self, exported_program: ExportedProgram) -> ExportedProgram:
        return with_dense_linear_inputs(exported_program)

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        require_static_inputs(exported_program)
        require_inference(exported_program.graph)
        report, compiled = self._settle(exported_program)
        self.reports.append(raise_violations(report))

        tags = {}
        for region, result in compiled:
            call, payload = _sole_call(region, result)
            if self._expects_microcode and call.backend == _pte.REFERENCE_BACKEND:
                warnings.warn(_NO_SDK, stacklevel=1)
            backend.register(call.backend)
            backend.attach(region, payload)
            # ExecuTorch names a module after the tag, and other partitioners have tags of their own.
            tag = f"neutrond{len(self.results)}"
            tags[tag] = DelegationSpec(call.backend, [CompileSpec(*spec) for spec in call.compile_specs])
            for node in region.nodes:
                node.meta["delegation_tag"] = tag
            self.results.append(result)
        tag_constant_data(exported_program)
        # ExecuTorch 1.4 takes an int8 buffer that only a partition reads for a constant, though it changes.
        signature = exported_program.graph_signature
        for node in exported_program.graph.find_nodes(op="placeholder"):
            is_state = signature.inputs_to_buffers.get(node.name) in signature.buffers_to_mutate.values()
            if is_state and node.meta.get("delegation_tag") in tags:
                del node.meta["delegation_tag"]
        return PartitionResult(tagged_exported_program=exported_program, partition_tags=tags)

    def _settle(self, program: ExportedProgram) -> tuple[Report, list[tuple[Region, Result]]]:
        """Asks for a placement until every region of it has compiled: once tagged, a node cannot go back."""
        stored = real_tensors(program)
        mutated = set(program.graph_signature.buffers_to_mutate.values())
        buffers = program.graph_signature.inputs_to_buffers
        constants = {name: tensor for name, tensor in stored.items() if buffers.get(name) not in mutated}
        writer = GraphWriter(needs_kernels=False)
        writer.add_program("forward", program, stored)
        asked = [
            *self._options.get("excluded_nodes", ()),
            *upstream_options.nodes_not_to_delegate(program.graph, self._not_to_delegate),
        ]

        handed_back: dict[str, report_pb2.Reason] = {}
        while True:
            report = self._analyze(writer.graph, [*asked, *sorted(handed_back)])
            hazards = cpu_calls.take_hazards(report.message)
            regions = find_regions(program.graph, report.message, constants)
            refused = {
                node.name: _NO_INT8_EDGE
                for region in regions
                if (edges := region.float_edges())
                for node in region.nearest_placed(edges)
            }
            compiled: list[tuple[Region, Result]] = []
            for region in [] if refused else regions:
                result = self._compile(region, constants, len(self.results) + len(compiled))
                refused |= _refusals(region, result)
                compiled.append((region, result))
            if not refused:
                if self._checks_kernels:
                    cpu_calls.require_none(hazards, program.graph, regions)
                _explain(report, handed_back)
                return report, compiled
            if refused.keys() <= handed_back.keys():
                raise Error(
                    f"The server keeps placing {min(refused)}, which is excluded. This is a bug in neutrond."
                )
            handed_back |= refused

    def _analyze(self, graph: graph_pb2.EdgeGraph, excluded: list[str]) -> Report:
        """A failed gate raises nothing yet, since the placement may still change."""
        options = to_message(self._options | {"excluded_nodes": excluded, "keep_cpu_calls": True})
        call = self._call.get
        job = service_pb2.Job(
            options=options, gates=self._gates, no_cache=call("no_cache", False), analyze_only=True
        )
        return report_of(submit(graph, job, self._call["server"], call("label"), call("progress")))

    def _compile(self, region: Region, constants: Mapping[str, torch.Tensor], number: int) -> Result:
        writer = GraphWriter(needs_kernels=False)
        writer.add_part(region.inputs, region.nodes, region.outputs, constants)
        emit = None if self._emit is None else Path(self._emit) / f"delegate-{number}"
        options = self._options | {"excluded_nodes": (), "excluded_operators": ()}
        return compile(writer.graph, emit=emit, reproduction=self._reproduction, **self._call, **options)


_NO_INT8_EDGE = report_pb2.Reason(
    rule="partitioner.boundary",
    message="A partitioner can cut the graph only at its own int8 tensors, and here the NPU needs another.",
    remedy="Use neutrond.compile, which may change the graph.",
)


def _refusals(region: Region, result: Result) -> dict[str, report_pb2.Reason]:
    """The nodes to hand back, if the region did not become exactly one delegate call."""
    placed = {node.name for node in region.placed}
    on_cpu = {n.name: n.reasons[0] for n in result.report.cpu_nodes if n.name in placed and n.reasons}
    if on_cpu:
        return on_cpu
    method = _pte.outline(result.pte)["forward"]
    edges = _edges_by_value(region, method)
    passed = {_index(tensor) for call in method.delegate_calls for tensor in call.arguments}
    served = {edges[index] for index in passed if index in edges}
    missed = [node for node in (*region.inputs, *region.outputs) if node not in served]
    if len(method.delegate_calls) == 1 and not method.kernels and not missed and passed <= edges.keys():
        return {}
    return {node.name: _NO_INT8_EDGE for node in region.nearest_placed(missed)}


def _sole_call(region: Region, result: Result) -> tuple[_pte.DelegateCall, backend.Payload]:
    method = _pte.outline(result.pte)["forward"]
    (call,) = method.delegate_calls
    edges = _edges_by_value(region, method)
    nodes = [edges[_index(tensor)] for tensor in call.arguments]
    (partition,) = result.report.message.partitions
    return call, backend.Payload(
        bytes(call.payload),
        inputs=nodes[: call.input_count],
        outputs=nodes[call.input_count :],
        operators=[list(operator.nodes) for operator in partition.operators],
        profiling_log=result.converter_logs[0] if result.converter_logs else None,
    )


def _edges_by_value(region: Region, method: _pte.MethodOutline) -> dict[int, Node]:
    pairs = zip((*method.outputs, *method.inputs), (*region.outputs, *region.inputs), strict=True)
    return {_index(tensor): node for tensor, node in pairs}


def _index(tensor: _pte.Tensor | None) -> int:
    return -1 if tensor is None else tensor.index


def _explain(report: Report, handed_back: Mapping[str, report_pb2.Reason]) -> None:
    """The daemon knows only that these nodes were excluded."""
    for node in report.cpu_nodes:
        if node.name in handed_back:
            del node.reasons[:]
            node.reasons.append(handed_back[node.name])
