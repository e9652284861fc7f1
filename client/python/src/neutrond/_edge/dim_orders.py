"""The dim orders of an ATen program's inputs and outputs, which must be those that to_edge would give."""

import operator

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from neutrond._edge import kernels, mutation
from neutrond._errors import ModelError
from neutrond._tensors import dim_order_of

# The daemon decomposes these into kernels that pass a dim order on as PyTorch does.
_KEEPING = ("conv2d", "max_pool2d", "relu6", "hardswish", "hardsigmoid", "silu", "add", "sub", "mul", "div")
_INTEGER_STEPS = ("bitwise_xor", "clamp", "add", "floor_divide", "to")


def reordered_ports(program: ExportedProgram) -> dict[str, list[int]]:
    """Those that are not contiguous, by their node's name. Everything between them is sent as contiguous."""
    inputs = set(program.graph_signature.user_inputs)
    # A matrix of weights passes on no dim order.
    placeholders = program.graph.find_nodes(op="placeholder")
    sources = [
        node for node in placeholders if (node.name in inputs or _rank(node) > 3) and _is_reordered(node)
    ]
    if not sources:
        return {}
    results = program.graph.output_node().all_input_nodes
    images = [node for node in results if _rank(node) > 3]
    # The NPU reads either order, but a CPU kernel would need a copy.
    is_plain = (
        all(_makes_int8(user) for node in sources if node.name in inputs for user in node.users)
        and all(map(_is_channels_last, sources))
        and _pass_on_dim_orders(images)
    )
    if not is_plain or any(map(mutation.writes_in_place, program.graph.nodes)) or _mutates(program):
        raise ModelError(
            f"Only to_edge knows which results inherit the dim order of {sources[0].name}.",
            node=sources[0].name,
        )
    ports = [node for node in (*sources, *images) if node.name in inputs or node.op != "placeholder"]
    return {node.name: dim_order_of(node.meta["val"]) for node in ports if _is_reordered(node)}


def _makes_int8(node: Node) -> bool:
    """Whether it quantizes, or is one of the integer steps that do so for a uint8 or int16 input."""
    if getattr(node.target, "_opname", "") not in _INTEGER_STEPS:
        return ".quantize_per_tensor" in str(node.target)
    dtype = node.meta["val"].dtype
    return dtype == torch.int8 or (not dtype.is_floating_point and all(map(_makes_int8, node.users)))


def _mutates(program: ExportedProgram) -> bool:
    return bool(program.graph_signature.buffers_to_mutate or program.graph_signature.user_inputs_to_mutate)


def _rank(node: Node) -> int:
    example = node.meta["val"]
    return example.dim() if isinstance(example, torch.Tensor) else 0


def _is_reordered(node: Node) -> bool:
    return _rank(node) > 1 and dim_order_of(node.meta["val"]) != list(range(_rank(node)))


def _is_channels_last(node: Node) -> bool:
    return dim_order_of(node.meta["val"]) == [0, 2, 3, 1]


def _pass_on_dim_orders(images: list[Node]) -> bool:
    """Whether their strides in PyTorch are those after to_edge. A view's are not: it becomes a copy."""
    pending, seen = list(images), set(images)
    while pending:
        node = pending.pop()
        if node.op == "call_function" and node.target is not operator.getitem:
            is_call = isinstance(node.target, torch._ops.OpOverload)
            if not is_call or not (kernels.kept_by_to_edge(node.target) or node.target._opname in _KEEPING):  # type: ignore[union-attr]
                return False
        pending += [source for source in node.all_input_nodes if source not in seen]
        seen.update(node.all_input_nodes)
    return True
