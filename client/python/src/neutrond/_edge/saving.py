"""Writes a quantized program as the input of neutronc and the editor extension."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from executorch.exir import EdgeCompileConfig, EdgeProgramManager, ExecutorchBackendConfig
from executorch.exir.passes import MemoryPlanningPass
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_structure

from neutrond import _accuracy
from neutrond._edge.lowering import LiveModel
from neutrond._executorch import bindings
from neutrond._files import PathLike, write_atomically
from neutrond._interface import KEY_PREFIX, plain_nesting
from neutrond._programs import loaded
from neutrond.v1 import report_pb2

_ACCURACY_KEY_PREFIX = "neutrond.accuracy/"


def save(
    program: ExportedProgram | Mapping[str, ExportedProgram] | EdgeProgramManager | PathLike,
    path: PathLike,
    *,
    source_lines: bool = True,
) -> None:
    """Writes a .pte file that is not compiled yet. A failure leaves an existing file as it was.

    It holds the accuracy that `quantize` measured and, with `source_lines`, each node's Python lines and
    their paths, which reports then show. A compiled program holds neither.
    """
    bindings()
    program = loaded(program)
    live = LiveModel(program)
    for method in live.programs.values():
        _accuracy.keep_through_to_edge(method)
    live.lower()
    methods = live.programs
    # to_executorch changes the graphs that it is given.
    methods = {name: copy.deepcopy(method) for name, method in methods.items()}
    for method in methods.values():
        _keep_initial_state(method)
        if call := method.module_call_graph[0].signature:
            call.in_spec, call.out_spec = (
                tree_structure(plain_nesting(s)) for s in (call.in_spec, call.out_spec)
            )
    manager = EdgeProgramManager(
        methods, getattr(program, "_config_methods", None), EdgeCompileConfig(_check_ir_validity=False)
    )
    for name, interface in live.interfaces.items():
        manager._named_data_store.add_named_data(KEY_PREFIX + name, interface)
    # ExecuTorch wants one trace for each instruction, and writes none for a delegate call or a view.
    config = ExecutorchBackendConfig(
        emit_stacktrace=source_lines and not any(map(_has_delegate, methods.values())),
        remove_view_copy=False,
        memory_planning_pass={
            name: _LastPass(partial(_store_accuracy, manager, name, _accuracy.attached(method)))
            for name, method in methods.items()
        },
    )
    write_atomically(path, manager.to_executorch(config).buffer)


def _keep_initial_state(program: ExportedProgram) -> None:
    """ExecuTorch otherwise leaves a mutable buffer's value out of the file."""
    signature = program.graph_signature
    mutated = set(signature.buffers_to_mutate.values())
    for node in program.graph.find_nodes(op="placeholder"):
        if signature.inputs_to_buffers.get(node.name) in mutated:
            node.meta["et_init_buffer"] = True


def _has_delegate(program: ExportedProgram) -> bool:
    return any(getattr(n.target, "__name__", "") == "executorch_call_delegate" for n in program.graph.nodes)


def _store_accuracy(
    manager: EdgeProgramManager, method: str, accuracy: report_pb2.Accuracy | None, graph: Graph
) -> None:
    """As named data, which a runtime reads only if a backend asks for it."""
    if (accuracy := _accuracy.linked(accuracy, _numbered_kernel_calls(graph))) is not None:
        data = accuracy.SerializeToString(deterministic=True)
        manager._named_data_store.add_named_data(_ACCURACY_KEY_PREFIX + method, data)


def _numbered_kernel_calls(graph: Graph) -> Iterator[tuple[Node, str]]:
    """A .pte file has no node names. These are the ones that docs/pte-files.md gives its instructions."""
    counts: Counter[str] = Counter()
    for node in graph.nodes:
        if schema := getattr(node.target, "_schema", None):
            stem = schema.name.rpartition(":")[2].strip("_")
            yield node, f"{stem}_{counts[stem]}"
            counts[stem] += 1


class _LastPass(MemoryPlanningPass):  # type: ignore[misc]
    """It sees the graph that is written, with the nodes without a trace that earlier passes added."""

    def __init__(self, visit: Callable[[Graph], None]) -> None:
        super().__init__()
        self._visit = visit

    def run(self, graph_module: GraphModule, graph_signature: Any = None) -> Any:
        for node in graph_module.graph.nodes:
            node.meta["stack_trace"] = node.meta.get("stack_trace") or ""
        self._visit(graph_module.graph)
        return super().run(graph_module, graph_signature)
