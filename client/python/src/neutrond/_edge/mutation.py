"""Takes the in-place operators out of an ATen graph, without tracing it again."""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from neutrond._errors import ModelError

aten = torch.ops.aten

# These may return their input itself, though their schemas do not say so.
_IDENTITIES = ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
_SCATTERS = {aten.slice.Tensor: aten.slice_scatter.default, aten.select.int: aten.select_scatter.default}


def writes_in_place(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def functional_twin(op: Any) -> Any:
    """`add` for `add_`."""
    name = op._schema.name.removeprefix("aten::")
    name = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
    twin = getattr(getattr(aten, name, None), op._overloadname, None)
    if twin is None or twin._schema.is_mutable or torch.Tag.inplace_view in op.tags:
        raise ModelError(f"{op.name()} has no form that leaves its operand as it is.")
    return twin


def aliases_of(node: Node) -> list[Node]:
    """From `node` back to the one that made the storage which it may share."""
    chain = [node]
    while _may_alias(chain[-1]):
        chain.append(chain[-1].all_input_nodes[0])
    return chain


def _type_of(node: Node) -> tuple[torch.dtype, torch.Size]:
    return node.meta["val"].dtype, node.meta["val"].shape


def _may_alias(node: Node) -> bool:
    if node.target is operator.getitem:
        return _may_alias(node.all_input_nodes[0])
    if not isinstance(node.target, torch._ops.OpOverload):
        return False
    schema = node.target._schema
    if schema.name in ("aten::to", "aten::type_as"):
        return _type_of(node) == _type_of(node.all_input_nodes[0])
    return schema.name.removeprefix("aten::") in _IDENTITIES or any(r.alias_info for r in schema.returns)


def without_mutation(graph: Graph) -> tuple[Graph, list[tuple[Node, Node]]]:
    """A copy with the same names, and each of its placeholders that was written to, with its last value."""
    copier = _Copier()
    for node in graph.nodes:
        try:
            copier.add(node)
        except ModelError as error:
            raise ModelError(f"Node {node.name}: {error}", node=node.name) from None
    return copier.graph, copier.updates()


class _Copier:
    def __init__(self) -> None:
        self.graph = Graph()
        self._placeholders: dict[Node, Node] = {}
        self._values: dict[Node, Node] = {}  # Without the views that a write has outdated.
        self._views: dict[Node, list[Node]] = {}  # By their storage.
        self._helpers = 0

    def updates(self) -> list[tuple[Node, Node]]:
        pairs = ((new, self._values[old]) for old, new in self._placeholders.items())
        return [(first, last) for first, last in pairs if last is not first]

    def add(self, node: Node) -> None:
        if not writes_in_place(node):
            self._keep(node, self.graph.node_copy(node, self._read))
            if node.op == "placeholder":
                self._placeholders[node] = self._values[node]
            return
        arguments: Any = torch.fx.map_arg((node.args, node.kwargs), self._read)
        written = node.all_input_nodes[0]
        if node.target is aten.copy_.default and len({_type_of(n) for n in node.all_input_nodes}) == 1:
            return self._write(written, arguments[0][1])
        result = self.graph.create_node(
            "call_function", functional_twin(node.target), arguments[0], arguments[1], node.name
        )
        result.meta = dict(node.meta)
        self._write(written, result)

    def _keep(self, node: Node, value: Node) -> None:
        self._values[node] = value
        if (storage := aliases_of(node)[-1]) is not node:
            self._views.setdefault(storage, []).append(node)

    def _read(self, node: Node) -> Node:
        while writes_in_place(node):
            node = node.all_input_nodes[0]
        if node not in self._values:
            view: Any = node.all_input_nodes[0].target if node.target is operator.getitem else node.target
            # The likes of `reshape`, which copy or not as the strides demand.
            if view.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
                raise ModelError(f"It reads {node.name}, which may share a tensor that was changed.")
            arguments: Any = torch.fx.map_arg((node.args, node.kwargs), self._read)
            self._keep(node, self._add_like(node, node.target, *arguments))
        return self._values[node]

    def _write(self, node: Node, value: Node) -> None:
        while writes_in_place(node):
            node = node.all_input_nodes[0]
        if node.target in _SCATTERS:
            whole = node.all_input_nodes[0]
            arguments = (self._read(whole), value, *node.args[1:])
            return self._write(whole, self._add_like(whole, _SCATTERS[node.target], arguments, node.kwargs))
        if _may_alias(node):
            raise ModelError(f"It writes to the view {node.name}.")
        for view in self._views.pop(node, ()):
            del self._values[view]
        self._values[node] = value

    def _add_like(self, like: Node, target: Any, arguments: Any, keywords: Any) -> Node:
        self._helpers += 1
        node = self.graph.create_node(
            "call_function", target, arguments, keywords, f"rewritten_{self._helpers}"
        )
        node.meta = dict(like.meta)
        return node
