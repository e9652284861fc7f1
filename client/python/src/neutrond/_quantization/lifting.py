"""Makes a program of a converted module without tracing it again."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import ExportedProgram, ExportGraphSignature, ModuleCallEntry, ModuleCallSignature
from torch.export.graph_signature import InputKind, InputSpec, OutputKind, OutputSpec, TensorArgument
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from neutrond._interface import split_arguments
from neutrond._quantization.examples import Examples

_DATA_DEPENDENT = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
_ORIGIN_KEY = "neutrond_origin"


def to_program(module: GraphModule, example_inputs: Sequence[Any]) -> tuple[ExportedProgram, dict[Node, str]]:
    """Also returns the names that the module's calls have in the program."""
    if not _is_plain(module, example_inputs):
        return _traced(module, example_inputs)
    examples = Examples(FakeTensorMode(shape_env=ShapeEnv()))
    graph = Graph()
    copies: dict[Node, Node] = {}
    state: dict[str, Any] = {}
    specs = []

    def add_input(name: str, tensor: torch.Tensor) -> Node:
        placeholder = graph.placeholder(name)
        placeholder.target = placeholder.name
        placeholder.meta["val"] = examples.like(tensor)
        return placeholder

    placeholders: dict[str, Node] = {}
    for node in module.graph.find_nodes(op="get_attr"):
        path = str(node.target)
        if path not in state:
            state[path] = operator.attrgetter(path)(module).detach()
            placeholders[path] = add_input(f"b_{path.replace('.', '_')}", state[path])
            specs.append(
                InputSpec(InputKind.BUFFER, TensorArgument(placeholders[path].name), path, persistent=True)
            )
        copies[node] = placeholders[path]
    for node, example in zip(module.graph.find_nodes(op="placeholder"), example_inputs, strict=True):
        copies[node] = add_input(node.name, example.detach())
        specs.append(InputSpec(InputKind.USER_INPUT, TensorArgument(copies[node].name), None))

    for node in module.graph.nodes:
        if node.op == "call_function":
            copy = copies[node] = graph.node_copy(node, copies.__getitem__)
            copy.meta.pop("quantization_annotation", None)
            copy.meta["val"] = examples.of_call(copy)
    results = [copies[result] for result in _results(module)]
    graph.output(tuple(results))

    names, input_nesting, output_nesting = _calling_convention(module)
    outputs = [OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(result.name), None) for result in results]
    call = ModuleCallSignature([], [], input_nesting, output_nesting, forward_arg_names=list(names))
    program = ExportedProgram(
        root=torch.nn.Module(),
        graph=graph,
        graph_signature=ExportGraphSignature(specs, outputs),
        state_dict=state,
        range_constraints={},
        module_call_graph=[ModuleCallEntry("", call)],
        example_inputs=split_arguments(input_nesting, example_inputs),
        verifiers=[torch._export.verifier.TrainingIRVerifier],
    )
    return program, {node: copy.name for node, copy in copies.items()}


def _traced(module: GraphModule, example_inputs: Sequence[Any]) -> tuple[ExportedProgram, dict[Node, str]]:
    originals = {node.name: node for node in module.graph.nodes if node.op == "call_function"}
    for name, node in originals.items():
        node.meta["custom"] = node.meta.get("custom", {}) | {_ORIGIN_KEY: name}
    # Export takes one tensor, given twice, for a single input.
    distinct = torch.utils._pytree.tree_map_only(torch.Tensor, torch.clone, tuple(example_inputs))
    # A new module holds only the tensors that the graph reads, and so not the float weights.
    program = torch.export.export(GraphModule(module, module.graph), *_as_call(module, distinct))
    marks = ((node.meta.get("custom", {}).get(_ORIGIN_KEY), node.name) for node in program.graph.nodes)
    return program, {originals[mark]: name for mark, name in marks if mark in originals}


def _is_plain(module: GraphModule, example_inputs: Sequence[Any]) -> bool:
    """Whether it takes just these tensors, and calls only functional operators with static results."""
    traced = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
    results = _results(module)
    return (
        _calling_convention(module) is not None
        and _calling_convention(module)[1]
        == torch.utils._pytree.tree_structure(_as_call(module, example_inputs))
        and all(_looks_like(given, example) for given, example in zip(example_inputs, traced, strict=False))
        and all(isinstance(result, Node) and result.op == "call_function" for result in results)
        and len(set(results)) == len(results)
        and all(_is_plain_call(node) for node in module.graph.nodes if node.op.startswith("call"))
    )


def _is_plain_call(node: Node) -> bool:
    target = node.target
    if not isinstance(target, torch._ops.OpOverload):
        return target is operator.getitem
    return not target._schema.is_mutable and _DATA_DEPENDENT.isdisjoint(target.tags) and _is_static(node)


def _is_static(node: Node) -> bool:
    leaves = torch.utils._pytree.tree_leaves(node.meta.get("val"))
    return all(
        leaf is None or (isinstance(leaf, torch.Tensor) and all(isinstance(size, int) for size in leaf.shape))
        for leaf in leaves
    )


def _looks_like(given: Any, example: Any) -> bool:
    both = isinstance(given, torch.Tensor) and isinstance(example, torch.Tensor)
    return both and (given.shape, given.stride(), given.dtype) == (
        example.shape,
        example.stride(),
        example.dtype,
    )


def _as_call(module: GraphModule, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    convention = _calling_convention(module)
    return split_arguments(convention[1], values) if convention else (tuple(values), {})


def _results(module: GraphModule) -> list[Any]:
    return list(torch.utils._pytree.tree_leaves(module.graph.output_node().args[0]))


def _calling_convention(module: GraphModule) -> Any:
    """The names of the arguments, their nesting and that of the results."""
    return getattr(module.graph._codegen, "pytree_info", None)
