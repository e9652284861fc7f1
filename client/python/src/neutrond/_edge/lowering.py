"""Brings whatever `compile` was given to the edge dialect, and refuses what cannot work."""

from collections.abc import Mapping
from typing import Any

import torch
from executorch.exir import EdgeCompileConfig, EdgeProgramManager, to_edge
from torch.export import ExportedProgram

from neutrond._checks import require_inference, require_static_inputs
from neutrond._edge.serialize import GraphWriter, stored_tensors
from neutrond._errors import ModelError
from neutrond.v1.graph_pb2 import EdgeGraph


def to_edge_programs(model: object) -> dict[str, ExportedProgram]:
    programs = _methods_of(model)
    for program in programs.values():
        require_static_inputs(program)
        require_inference(program.graph)
    require_quantized(*programs.values())
    return {name: _to_edge(program) for name, program in programs.items()}


def to_edge_graph(model: object) -> tuple[EdgeGraph, dict[str, ExportedProgram]]:
    """Also returns the edge programs, by method."""
    edge_programs = to_edge_programs(model)
    writer = GraphWriter()
    for name, program in edge_programs.items():
        writer.add_program(name, program, stored_tensors(program))
    for name, result in sorted((getattr(model, "_config_methods", None) or {}).items()):
        writer.add_constant_method(name, result)
    return writer.graph, edge_programs


def require_quantized(*programs: ExportedProgram) -> None:
    names = (
        getattr(getattr(node.target, "_schema", None), "name", "")
        for program in programs
        for node in program.graph.nodes
    )
    if not any(name.startswith("quantized_decomposed::") for name in names):
        raise ModelError(
            "The model is not quantized, and the NPU computes only in int8. "
            "Pass it through neutrond.quantize(model, example_inputs, calibration) first."
        )


def _methods_of(model: Any) -> dict[str, ExportedProgram]:
    if isinstance(model, ExportedProgram):
        return {"forward": model}
    if isinstance(model, EdgeProgramManager):
        return {name: model.exported_program(name) for name in sorted(model.methods)}
    if isinstance(model, Mapping) and model and all(isinstance(p, ExportedProgram) for p in model.values()):
        return dict(model)
    if isinstance(model, torch.nn.Module):
        raise ModelError(
            "This is a module, not a program. Pass it through neutrond.quantize(model, example_inputs, "
            "calibration), or through torch.export.export if it is quantized already."
        )
    raise ModelError(f"Cannot compile a {type(model).__name__}. Pass a program, .pte bytes or a path.")


def _to_edge(program: ExportedProgram) -> ExportedProgram:
    if program.dialect == "EDGE":
        return program
    # The checks cost seconds, and refuse int8 operands that the kernels take.
    config = EdgeCompileConfig(_check_ir_validity=False)
    edge: ExportedProgram = to_edge(program, compile_config=config).exported_program()
    return edge
