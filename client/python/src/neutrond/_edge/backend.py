"""The backend that ExecuTorch calls for each tagged region. It only hands over a finished payload."""

import functools
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from torch.export import ExportedProgram
from torch.fx import Node

from neutrond._edge.regions import Region
from neutrond._errors import OptionError

_META_KEY = "neutrond_ports"


@dataclass(frozen=True)
class Payload:
    """`inputs` and `outputs` give the node behind each argument of the delegate call that it was made for."""

    data: bytes
    inputs: Sequence[Node]
    outputs: Sequence[Node]
    # The names of the nodes behind each LiteRT operator, and what the converter printed if it profiles.
    operators: Sequence[Sequence[str]]
    profiling_log: str | None


@dataclass(frozen=True)
class _Ports:
    """Kept in each node's meta, which survives the cutting. Names and positions do not."""

    payload: bytes
    reads: dict[int, int]  # From an index into all_input_nodes to an input argument.
    writes: int | None
    operators: tuple[int, ...]  # The LiteRT operators that stand for the node.
    profiling_log: str | None


def attach(region: Region, payload: Payload) -> None:
    inputs = {node: index for index, node in enumerate(payload.inputs)}
    outputs = {node: index for index, node in enumerate(payload.outputs)}
    operators: dict[str, list[int]] = defaultdict(list)
    for index, names in enumerate(payload.operators):
        for name in names:
            operators[name].append(index)
    for node in region.nodes:
        reads = {i: inputs[source] for i, source in enumerate(node.all_input_nodes) if source in inputs}
        node.meta[_META_KEY] = _Ports(
            payload.data, reads, outputs.get(node), tuple(operators[node.name]), payload.profiling_log
        )


def register(name: str) -> None:
    """ExecuTorch finds a backend by its class name, which is also its id in the .pte file."""
    for other in BackendDetails.__subclasses__():
        if other.__name__ == name and other.__module__ != __name__:
            raise OptionError(
                f"{other.__module__} also defines a backend called {name}, and ExecuTorch cannot tell two "
                "apart. Remove the imports that load that module, or use neutrond.compile."
            )
    _define(name)


@functools.cache
def _define(name: str) -> type:
    # Not defined on import, which would take the name from a process that uses ExecuTorch's own class.
    members = {
        "__module__": __name__,
        "preprocess": staticmethod(_preprocess),
        "copy_exported_program_for_preprocess": staticmethod(lambda program, specs: program),
    }
    return type(name, (BackendDetails,), members)


def _preprocess(program: ExportedProgram, compile_specs: Any) -> PreprocessResult:
    calls = [node for node in program.graph.nodes if node.op == "call_function"]
    if not calls or not all(_META_KEY in node.meta for node in calls):
        raise OptionError(
            "neutrond's backend was given nodes that neutrond.Partitioner did not tag. "
            "Do not use it and ExecuTorch's NeutronPartitioner in one process."
        )
    arguments = {name: index for index, name in enumerate(program.graph_signature.user_inputs)}
    input_moves = {
        old: arguments[node.all_input_nodes[i].name]
        for node in calls
        for i, old in node.meta[_META_KEY].reads.items()
    }
    results = program.graph.output_node().args[0]
    output_moves = {node.meta[_META_KEY].writes: new for new, node in enumerate(results)}

    # ExecuTorch has chosen its own order of arguments, which is what the header's two maps are for.
    payload = bytearray(calls[0].meta[_META_KEY].payload)
    inputs, operands = payload[0], payload[0] + payload[1]
    payload[2] = len(arguments)
    for operand in range(operands):
        at = 3 + operands + operand
        payload[at] = (input_moves if operand < inputs else output_moves)[payload[at]]
    return PreprocessResult(processed_bytes=bytes(payload), debug_handle_map=_debug_handle_map(calls))


def _debug_handle_map(calls: Sequence[Node]) -> dict[int, tuple[int, ...]] | None:
    """From each event that the NPU logs to the nodes behind it, for ExecuTorch's Inspector."""
    log = calls[0].meta[_META_KEY].profiling_log
    if log is None:
        return None
    # NXP keeps this reader of its converter's log in step with the SDK.
    from executorch.backends.nxp.backend.neutron_map import NeutronMap

    operators: dict[int, tuple[int, ...]] = defaultdict(tuple)
    for node in calls:
        if "debug_handle" in node.meta and node.meta[_META_KEY].operators:
            operators[node.meta["debug_handle"]] += node.meta[_META_KEY].operators
    events: dict[int, tuple[int, ...]] = NeutronMap(log, operators).get_neutron_to_edge_map()
    if not events:
        warnings.warn(
            "ExecuTorch cannot read this converter's log, so the NPU's events will not name their nodes.",
            stacklevel=1,
        )
    return events
