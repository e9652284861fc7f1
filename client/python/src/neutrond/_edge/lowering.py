"""Turns whatever `compile` was given into an EdgeGraph, and refuses what cannot work."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch.export import ExportedProgram

from neutrond import _accuracy
from neutrond._checks import require_inference, require_static_inputs
from neutrond._edge import kernels
from neutrond._edge.serialize import GraphWriter, stored_tensors
from neutrond._errors import ModelError
from neutrond._interface import KEY_PREFIX, interface_of
from neutrond.v1.graph_pb2 import EdgeGraph


class LiveModel:
    """`programs` holds each method as it is now: in the ATen dialect until `lower` is called."""

    def __init__(self, model: object) -> None:
        self.programs = _methods_of(model)
        self._constant_methods: dict[str, Any] = getattr(model, "_config_methods", None) or {}
        for program in self.programs.values():
            require_static_inputs(program)
            require_inference(program.graph)
        self.interfaces = {
            name: interface_of(program).SerializeToString(deterministic=True)
            for name, program in self.programs.items()
        }
        self._refused: set[Any] = set()
        _require_quantized(*self.programs.values())

    @property
    def is_lowered(self) -> bool:
        return all(program.dialect == "EDGE" for program in self.programs.values())

    def decompose_here(self, name: str) -> bool:
        """After the daemon has refused a node. Returns whether that changes what it is sent."""
        nodes = (node for program in self.programs.values() for node in program.graph.nodes)
        fresh = {
            node.target for node in nodes if node.name == name and hasattr(node.target, "_schema")
        } - self._refused
        self._refused |= fresh
        return any(map(kernels.daemon_decomposes, fresh))

    def lower(self) -> None:
        from executorch.exir import EdgeCompileConfig, to_edge

        # The checks cost seconds, and refuse int8 operands that the kernels take.
        config = EdgeCompileConfig(_check_ir_validity=False)
        for name, program in self.programs.items():
            if program.dialect != "EDGE":
                dense = with_dense_linear_inputs(program)
                self.programs[name] = to_edge(dense, compile_config=config).exported_program()

    def to_edge_graph(self) -> EdgeGraph:
        """Before `lower`, a ModelError may only mean that it is needed."""
        writer = GraphWriter(refused=self._refused)
        for name, program in self.programs.items():
            writer.add_program(name, program, stored_tensors(program))
            writer.graph.named_data.add(key=KEY_PREFIX + name, buffer=writer.buffer(self.interfaces[name]))
        for name, result in sorted(self._constant_methods.items()):
            writer.add_constant_method(name, result)
        return writer.graph


def with_dense_linear_inputs(program: ExportedProgram) -> ExportedProgram:
    """to_edge makes `linear` of a transposed tensor a bmm and a sum, which miss the NPU."""

    def strided_layers(graph: torch.fx.Graph) -> list[torch.fx.Node]:
        layers = graph.find_nodes(op="call_function", target=torch.ops.aten.linear.default)
        inputs = ((layer, layer.all_input_nodes[0].meta["val"]) for layer in layers)
        return [layer for layer, x in inputs if x.dim() > 2 and not x.is_contiguous()]

    if not strided_layers(program.graph):
        return program
    program = copy.deepcopy(program)
    for layer in strided_layers(program.graph):
        with program.graph.inserting_before(layer):
            dense = program.graph.call_function(torch.ops.aten.contiguous.default, layer.args[:1])
        dense.meta = layer.meta | {"val": layer.all_input_nodes[0].meta["val"].contiguous()}
        layer.update_arg(0, dense)
    program.graph_module.recompile()
    return program


def _require_quantized(*programs: ExportedProgram) -> None:
    names = (
        getattr(getattr(node.target, "_schema", None), "name", "")
        for program in programs
        for node in program.graph.nodes
    )
    if any(name.startswith("quantized_decomposed::") for name in names):
        return
    # A measurement shows that the quantizer itself left everything in float, and the report says why.
    if all(_accuracy.attached(program) is None for program in programs):
        raise ModelError(
            "The model is not quantized, and the NPU computes only in int8. "
            "Pass it through neutrond.quantize(model, example_inputs, calibration) first."
        )


def _methods_of(model: Any) -> dict[str, ExportedProgram]:
    if isinstance(model, ExportedProgram):
        return {"forward": model}
    if isinstance(model, Mapping) and model and all(isinstance(p, ExportedProgram) for p in model.values()):
        return dict(model)
    if isinstance(model, torch.nn.Module):
        raise ModelError(
            "This is a module, not a program. Pass it through neutrond.quantize(model, example_inputs, "
            "calibration), or through torch.export.export if it is quantized already."
        )
    from executorch.exir import EdgeProgramManager

    if isinstance(model, EdgeProgramManager):
        return {name: model.exported_program(name) for name in sorted(model.methods)}
    raise ModelError(f"Cannot compile a {type(model).__name__}. Pass a program, .pte bytes or a path.")
