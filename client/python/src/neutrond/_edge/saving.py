"""Writes a quantized program as the input of neutronc and the editor extension."""

import copy
from collections.abc import Mapping
from typing import Any

from executorch.exir import EdgeCompileConfig, EdgeProgramManager, ExecutorchBackendConfig
from executorch.exir.passes import MemoryPlanningPass
from torch.export import ExportedProgram
from torch.fx import GraphModule

from neutrond._edge.lowering import LiveModel
from neutrond._executorch import bindings
from neutrond._files import PathLike, write_atomically


def save(
    program: ExportedProgram | Mapping[str, ExportedProgram] | EdgeProgramManager,
    path: PathLike,
    *,
    source_lines: bool = True,
) -> None:
    """Writes a .pte file that is not compiled yet. A failure leaves an existing file as it was.

    With `source_lines` it holds each node's Python lines and their paths, which reports then show. A compiled
    program never holds them.
    """
    bindings()
    live = LiveModel(program)
    live.lower()
    methods = live.programs
    # to_executorch changes the graphs that it is given.
    methods = {name: copy.deepcopy(method) for name, method in methods.items()}
    for method in methods.values():
        _keep_initial_state(method)
    manager = EdgeProgramManager(
        methods, getattr(program, "_config_methods", None), EdgeCompileConfig(_check_ir_validity=False)
    )
    # ExecuTorch wants one trace for each instruction, and writes none for a delegate call or a view.
    config = ExecutorchBackendConfig(
        emit_stacktrace=source_lines and not any(map(_has_delegate, methods.values())),
        remove_view_copy=False,
        memory_planning_pass=_PlanAndCompleteTraces(),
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


class _PlanAndCompleteTraces(MemoryPlanningPass):  # type: ignore[misc]
    """The last pass, so it also sees the nodes without a trace that earlier ones added."""

    def run(self, graph_module: GraphModule, graph_signature: Any = None) -> Any:
        for node in graph_module.graph.nodes:
            node.meta["stack_trace"] = node.meta.get("stack_trace") or ""
        return super().run(graph_module, graph_signature)
