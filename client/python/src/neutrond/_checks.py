"""Mistakes in an exported graph that both the quantizer and the compiler refuse."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Graph, Node

from neutrond._errors import ModelError

NO_COMPLEX_TENSORS = (
    "Neither the NPU nor a compiled program has complex tensors. Compute the spectrum in the firmware, and "
    "make its magnitudes the model's input. Or replace torch.stft with a convolution, which the NPU runs: "
    "basis = torch.fft.rfft(torch.diag(window)).T; weight = torch.cat([basis.real, basis.imag])[:, None], "
    "once, and then real, imag = F.conv1d(audio[:, None], weight, stride=hop_length).chunk(2, 1)."
)


def named_arguments(node: Node) -> dict[str, Any]:
    """An operator's arguments by their names in its schema, with defaults filled in."""
    defaults = _defaults(node.target)
    return defaults | dict(zip(defaults, node.args, strict=False)) | dict(node.kwargs)


@functools.cache
def _defaults(target: Any) -> dict[str, Any]:
    schema = getattr(target, "_schema", None)
    return {parameter.name: parameter.default_value for parameter in schema.arguments} if schema else {}


def require_static_inputs(program: ExportedProgram) -> None:
    for node in program.graph.find_nodes(op="placeholder"):
        example = node.meta.get("val")
        sizes = list(example.shape) if isinstance(example, torch.Tensor) else [example]
        if any(isinstance(size, torch.SymInt) for size in sizes):
            raise ModelError(
                f"The input {node.name} has the dynamic shape {sizes}, and the NPU needs static shapes. "
                "Export without `dynamic_shapes`.",
                node=node.name,
            )


def require_real_tensors(program: ExportedProgram) -> None:
    """Constants may be complex, since the quantizer computes with them ahead of time."""
    inputs = set(program.graph_signature.user_inputs)
    varying: set[Node] = set()
    for node in program.graph.nodes:
        if node.name in inputs or not varying.isdisjoint(node.all_input_nodes):
            varying.add(node)
            example = node.meta.get("val")
            is_complex = isinstance(example, torch.Tensor) and example.is_complex()
            if is_complex or node.target is torch.ops.aten.stft.default:
                raise ModelError(f"Node {node.name}: {NO_COMPLEX_TENSORS}", node=node.name)


def require_inference(graph: Graph) -> None:
    for node in _training_nodes(graph):
        raise ModelError(
            f"The model was exported in training mode, as node {node.name} shows. Call model.eval() first.",
            node=node.name,
        )


def _training_nodes(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        arguments = named_arguments(node)
        drops = arguments.get("train") and (arguments.get("p") or arguments.get("dropout"))
        if drops or (arguments.get("training") and arguments.get("running_mean") is not None):
            yield node
