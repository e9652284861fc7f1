"""Writes ATen and edge programs, or parts of them, as an EdgeGraph."""

import operator
from collections.abc import Container, Mapping, Sequence
from typing import Any

import torch
from executorch.extension import pytree as executorch_pytree
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from neutrond import _accuracy
from neutrond._checks import NO_COMPLEX_TENSORS
from neutrond._edge import arguments, dim_orders, kernels, mutation
from neutrond._edge.decompose import CONSTANT, KERNEL, Decomposer
from neutrond._errors import ModelError
from neutrond._interface import plain_nesting
from neutrond._source import frames_of
from neutrond._tensors import SCALAR_TYPES, dim_order_of, to_bytes
from neutrond.v1.graph_pb2 import EdgeGraph

_FORMAT_VERSION = 1
_REORDER = "dim_order_ops::_clone_dim_order"
_ASSERT_METADATA = torch.ops.aten._assert_tensor_metadata.default
_MUTATIONS = (OutputKind.BUFFER_MUTATION, OutputKind.USER_INPUT_MUTATION)


def stored_tensors(program: ExportedProgram) -> dict[str, torch.Tensor]:
    """Parameters, buffers and constants, by the name of their placeholder."""
    tensors: dict[str, Any] = {**program.constants, **program.state_dict}
    return {
        spec.arg.name: tensors[spec.target]
        for spec in program.graph_signature.input_specs
        if spec.kind != InputKind.USER_INPUT and spec.target is not None
    }


class GraphWriter:
    """With `needs_kernels` off, an operator that has no kernel passes: another backend may yet take it.

    `refused` has the ATen operators that the daemon has turned out not to decompose as they are called.
    """

    def __init__(self, *, needs_kernels: bool = True, refused: Container[Any] = ()) -> None:
        self.graph = EdgeGraph(version=_FORMAT_VERSION)
        self.needs_kernels = needs_kernels
        self._refused = refused
        self.decomposer = Decomposer()
        self._buffers: dict[bytes, int] = {}
        self._stacks: dict[str, int] = {}

    def add_program(self, name: str, program: ExportedProgram, stored: Mapping[str, torch.Tensor]) -> None:
        writer = _MethodWriter(self, name, stored, is_aten=program.dialect != "EDGE")
        method, signature = writer.method, program.graph_signature
        ports = {} if program.dialect == "EDGE" else dim_orders.reordered_ports(program)
        graph = program.graph
        updates: list[tuple[Node, Node]] = []
        if any(self._must_be_functional(node) for node in graph.nodes if mutation.writes_in_place(node)):
            graph, updates = mutation.without_mutation(graph)
        mutated = {spec.target for spec in signature.output_specs if spec.kind in _MUTATIONS}
        written = {node for node, _ in updates}
        destinations = {}
        for node, spec in zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True):
            if spec.kind == InputKind.USER_INPUT:
                writer.add_input(node, ports.get(node.name))
                destinations[spec.arg.name] = node
            elif spec.target in mutated or node in written:
                writer.add_state(node)
                destinations[spec.target] = node
        for node in graph.nodes:
            if node.op == "call_function" and node.target is not _ASSERT_METADATA:
                writer.add_call(node)

        for result, output in zip(graph.output_node().args[0], signature.output_specs, strict=True):
            if output.kind in _MUTATIONS:
                updates.append((destinations[output.target or ""], result))
            elif output.kind == OutputKind.USER_OUTPUT:
                writer.add_output(result, ports.get(getattr(result, "name", "")))
            else:
                raise ModelError(
                    f"The program has an output of the kind {output.kind.name}. Export for inference."
                )
        writer.add_updates(updates)
        method.input_spec = _nesting(program.call_spec.in_spec)
        method.output_spec = _nesting(program.call_spec.out_spec)
        names = {entry.name for entry in method.nodes}
        calls = [(node, node.name) for node in graph.nodes if node.name in names]
        if (record := _accuracy.linked(_accuracy.attached(program), calls)) is not None:
            method.accuracy.CopyFrom(record)

    def _must_be_functional(self, node: Node) -> bool:
        """The daemon takes the likes of `relu_` on a tensor that it alone sees, which spares a copy here."""
        *aliases, storage = mutation.aliases_of(node)
        known = (alias.target is operator.getitem or self.sends(alias.target) for alias in aliases)
        return storage.op == "placeholder" or not all(known)

    def sends(self, target: Any) -> bool:
        """Whether an ATen operator is left for the daemon to decompose."""
        return kernels.daemon_decomposes(target) and target not in self._refused

    def add_part(
        self,
        inputs: Sequence[Node],
        calls: Sequence[Node],
        outputs: Sequence[Node],
        stored: Mapping[str, torch.Tensor],
    ) -> None:
        writer = _MethodWriter(self, "forward", stored)
        for node in inputs:
            writer.add_input(node)
        for node in calls:
            writer.add_call(node)
        for node in outputs:
            writer.add_output(node)

    def add_constant_method(self, name: str, result: Any) -> None:
        writer = _MethodWriter(self, name, {})
        leaves, spec = executorch_pytree.tree_flatten(result)
        for leaf in leaves:
            if isinstance(leaf, torch.Tensor):
                writer.method.outputs.add(tensor=writer.add_value(leaf, leaf))
            else:
                writer.add_output(leaf)
        writer.method.output_spec = spec.to_str()

    def buffer(self, data: bytes) -> int:
        index = self._buffers.setdefault(data, len(self._buffers))
        if index == len(self.graph.buffers):
            self.graph.buffers.append(data)
        return index

    def stack(self, trace: str) -> int:
        index = self._stacks.setdefault(trace, len(self._stacks))
        if index == len(self.graph.stacks):
            frames = self.graph.stacks.add().frames
            for file, line, function, text in frames_of(trace):
                frames.add(file=file, line=line, function=function, text=text)
        return index

    def add_named_data(self, store: Any) -> None:
        if store.external_data:
            raise ModelError(
                "Another backend keeps data in a separate file. Export without external constants."
            )
        known = {entry.key for entry in self.graph.named_data}
        for key, entry in store.pte_data.items():
            if key not in known:
                self.graph.named_data.add(
                    key=key, buffer=self.buffer(bytes(store.buffers[entry.buffer_index]))
                )


class _MethodWriter:
    def __init__(
        self, owner: GraphWriter, name: str, stored: Mapping[str, torch.Tensor], *, is_aten: bool = False
    ) -> None:
        self._is_aten = is_aten
        self.method = owner.graph.methods.add(name=name)
        self._owner = owner
        self._stored = stored
        self._values: dict[Node, int] = {}
        self._results: dict[Node, list[int]] = {}

    def add_value(self, like: Any, data: torch.Tensor | None = None) -> int:
        if not isinstance(like, torch.Tensor) or not all(isinstance(size, int) for size in like.shape):
            size = list(like.shape) if isinstance(like, torch.Tensor) else like
            raise ModelError(
                f"The size {size} is not fixed, and the NPU needs static shapes. Export without "
                "`dynamic_shapes`, and avoid operators whose result's shape depends on the data."
            )
        if like.is_complex():
            raise ModelError(NO_COMPLEX_TENSORS)
        if like.dtype not in SCALAR_TYPES:
            raise ModelError(f"Tensors of {like.dtype} are not supported.")
        dim_order = list(range(like.dim())) if self._is_aten else dim_order_of(like)
        value = self.method.values.add(scalar_type=SCALAR_TYPES[like.dtype], shape=like.shape)
        if dim_order != sorted(dim_order):
            value.dim_order.extend(dim_order)
        if data is not None:
            value.buffer = self._owner.buffer(to_bytes(data, dim_order))
        return len(self.method.values) - 1

    def add_input(self, node: Node, dim_order: list[int] | None = None) -> None:
        """With a `dim_order`, an ATen program reads a contiguous copy."""
        example = node.meta["val"]
        if isinstance(example, torch.Tensor | torch.SymInt):
            self._values[node] = self.add_value(example)
            example = node
        self.method.inputs.append(arguments.encode(example, None, self._index_of))
        if dim_order:
            given = self._values[node]
            self._values[node] = self._add_copy(f"{node.name}.layout", given, given, _REORDER)
            self.method.values[given].dim_order.extend(dim_order)

    def add_output(self, result: Any, dim_order: list[int] | None = None) -> None:
        output = arguments.encode(result, None, self._index_of)
        if dim_order:
            name = f"result.{len(self.method.outputs)}"
            output = EdgeGraph.Argument(
                tensor=self._add_copy(name, output.tensor, output.tensor, _REORDER, dim_order)
            )
        self.method.outputs.append(output)

    def add_state(self, node: Node) -> None:
        initial = self._stored[node.name]
        self._values[node] = self.add_value(node.meta["val"], initial)
        self.method.values[-1].is_state = True

    def add_call(self, node: Node) -> None:
        try:
            if node.target is operator.getitem or not self._is_aten:
                self._add_call(node, node.name, node)
            elif not isinstance(node.target, torch._ops.OpOverload):
                raise ModelError("It is no operator.")
            elif (kernel := kernels.of_aten_node(node)) and (
                not kernel.is_aten or self._owner.sends(node.target)
            ):
                self._add_call(node, node.name, node, kernel)
            else:
                self._add_decomposed(node)
        except ModelError as error:
            raise ModelError(f"Node {node.name}: {error}", node=node.name) from None

    def add_updates(self, updates: Sequence[tuple[Node, Node]]) -> None:
        """Copies each new value into the buffer or the input that the program mutates."""
        pairs = [(self._index_of(destination), self._index_of(source)) for destination, source in updates]
        overwritten = {destination for destination, _ in pairs}
        # A buffer's old value may be a result, or another buffer's new value, so save it first.
        for position, output in enumerate(self.method.outputs):
            if output.HasField("tensor") and output.tensor in overwritten:
                output.tensor = self._add_copy(f"result.{position}", output.tensor, like=output.tensor)
        for position, (destination, source) in enumerate(pairs):
            same_order = self.method.values[source].dim_order == self.method.values[destination].dim_order
            if source in overwritten or not same_order:
                pairs[position] = destination, self._add_copy(f"source.{position}", source, like=destination)
        for (node, _), (destination, source) in zip(updates, pairs, strict=True):
            entry = self._add_node_like(f"update.{node.name}", "aten::copy_", "", destination)
            entry.arguments.add(tensor=destination)
            entry.arguments.add(tensor=source)
            entry.arguments.add(boolean=False)
            entry.overwrites = destination

    def _add_copy(
        self, name: str, source: int, like: int, op: str = kernels.CAST.op, dim_order: Sequence[int] = ()
    ) -> int:
        entry = self._add_node_like(name, op, "out", like)
        copy = self.method.values[-1]
        copy.dim_order.extend(dim_order)
        entry.arguments.add(tensor=source)
        entry.arguments.add(boolean=False)
        entry.arguments.add(integers=EdgeGraph.Integers(items=copy.dim_order or range(len(copy.shape))))
        return entry.outputs[0]

    def _add_node_like(self, name: str, op: str, overload: str, like: int) -> EdgeGraph.Node:
        model = self.method.values[like]
        self.method.values.add(scalar_type=model.scalar_type, shape=model.shape, dim_order=model.dim_order)
        kernel = EdgeGraph.Kernel(op=op, overload=overload)
        return self.method.nodes.add(name=name, kernel=kernel, outputs=[len(self.method.values) - 1])

    def _index_of(self, node: Node) -> int:
        if node not in self._values:
            if node.name not in self._stored:
                raise ModelError(f"{node.name} is not a tensor.")
            self._values[node] = self.add_value(node.meta["val"], self._stored[node.name])
        return self._values[node]

    def _add_decomposed(self, node: Node) -> None:
        """The part that writes the first result takes the node's name."""
        operands = iter([self._index_of(source) for source in node.all_input_nodes])
        graph = self._owner.decomposer.graph_for(node)
        results: Any = graph.output_node().args[0]
        last = results[0].args[0] if results[0].target is operator.getitem else results[0]
        for position, part in enumerate(graph.nodes):
            if CONSTANT in part.meta:
                self._values[part] = self.add_value(part.meta["val"], part.meta[CONSTANT])
            elif part.op == "placeholder":
                self._values[part] = next(operands)
            elif part.op == "call_function":
                name = node.name if part is last else f"{node.name}.part{position}"
                self._add_call(part, name, node, part.meta.get(KERNEL))
        self._bind(node, [self._values[result] for result in results])

    def _bind(self, node: Node, values: list[int]) -> None:
        if isinstance(node.meta.get("val"), list | tuple):
            self._results[node] = values
        else:
            self._values[node] = values[0]

    def _add_call(self, node: Node, name: str, origin: Node, kernel: kernels.Kernel | None = None) -> None:
        """Without a `kernel`, the node is an edge one."""
        if node.target is operator.getitem:
            source, position = node.args
            assert isinstance(source, Node) and isinstance(position, int)
            self._values[node] = self._results[source][position]
            return
        entry = self.method.nodes.add(name=name)
        if not kernel and getattr(node.target, "__name__", "") == "executorch_call_delegate":
            bound = self._describe_delegate(node, entry)
        else:
            kernel = kernel or self._edge_kernel(node.target)
            entry.kernel.CopyFrom(kernel.message)
            bound = arguments.bind(node, kernel.parameters)
        entry.arguments.extend(
            [arguments.encode(value, declared, self._index_of) for value, declared in bound]
        )
        result = node.meta.get("val")
        values = [self.add_value(item) for item in (result if isinstance(result, list | tuple) else [result])]
        entry.outputs.extend(values)
        self._bind(node, values)
        if trace := origin.meta.get("stack_trace"):
            entry.stack = self._owner.stack(trace)

    def _edge_kernel(self, target: Any) -> kernels.Kernel:
        if not hasattr(target, "_schema"):
            raise ModelError(
                f"{getattr(target, '__name__', target)} is control flow, or arithmetic on a size that is not "
                "fixed. The NPU needs a static graph: export without `dynamic_shapes`, torch.cond or item()."
            )
        kernel = kernels.of_edge_operator(target)
        if kernel is None and self._owner.needs_kernels:
            raise ModelError(
                f"{target._schema.name} has no out variant, so ExecuTorch cannot call it. Import the "
                "library that defines one, or let to_edge decompose the operator."
            )
        return kernel or kernels.undecided(target, is_aten=False)

    def _describe_delegate(self, node: Node, entry: EdgeGraph.Node) -> list[tuple[Any, Any]]:
        holder: Any = node.args[0]
        lowered = getattr(node.graph.owning_module, holder.target)
        entry.delegate.backend = lowered.backend_id
        entry.delegate.buffer = self._owner.buffer(bytes(lowered.processed_bytes))
        for spec in lowered.compile_specs:
            entry.delegate.compile_specs.add(key=spec.key, value=bytes(spec.value))
        entry.delegate.scratch_bytes.extend(
            spec.nbytes for spec in getattr(lowered, "scratch_specs", None) or ()
        )
        if lowered.named_data_store_output is not None:
            self._owner.add_named_data(lowered.named_data_store_output)
        return [(argument, None) for argument in node.args[1:]]


def _nesting(spec: Any) -> str:
    if spec is None:
        return ""
    _, nesting = executorch_pytree.tree_flatten(plain_nesting(spec))
    return str(nesting.to_str())
