"""Removes in-place operators. Quantizing a tensor copies it, so a write through an alias would be lost."""

import operator

import torch
from torch.fx import Graph, GraphModule, Node

from neutrond._quantization.editing import operator_name, written_argument

# These may return their input itself, though their schemas do not say so.
_IDENTITIES = ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")


def make_functional(graph: Graph) -> Node | None:
    """Rewrites the simple cases. Returns the first node that takes a functionalizing trace, if any."""
    position = {node: index for index, node in enumerate(graph.nodes)}
    nodes: list[Node] = list(graph.nodes)
    for node in nodes:
        written = written_argument(node)
        if written is None or _is_final_update(node, written):
            continue
        if str(written.target).endswith("num_batches_tracked") and not node.users:
            graph.erase_node(node)
            continue
        twin = _functional_twin(node)
        if twin is None or not _is_sole_holder(node, written, position):
            return node
        node.target = twin
    return None


def read_before_updating(module: GraphModule) -> None:
    """A functionalized module updates its buffers in any order, though one update may read another."""
    updates = [node for node in module.graph.nodes if written_argument(node)]
    targets = {written_argument(node) for node in updates}
    for node in updates:
        source = node.all_input_nodes[-1]
        if source in targets:
            with module.graph.inserting_before(updates[0]):
                old = module.graph.call_function(torch.ops.aten.clone.default, (source,))
            old.meta["val"] = source.meta["val"]
            node.update_arg(1, old)


def _is_final_update(node: Node, written: Node) -> bool:
    """A copy into a buffer or an input after which nothing is computed."""
    if operator_name(node) != "copy_" or written.op == "call_function":
        return False
    while operator_name(node) == "copy_":
        node = node.next
    return node.op == "output"


def _functional_twin(node: Node) -> torch._ops.OpOverload | None:
    packet = getattr(torch.ops.aten, operator_name(node).removesuffix("_"), None)
    twin = getattr(packet, getattr(node.target, "_overloadname", ""), None)
    # An in-place operator keeps its tensor's type, where its twin would promote it.
    types = {source.meta["val"].dtype for source in node.all_input_nodes}
    return twin if twin is not None and not twin._schema.is_mutable and len(types) == 1 else None


def _is_sole_holder(node: Node, written: Node, position: dict[Node, int]) -> bool:
    """Whether nothing but `node` can see the storage of `written` from here on."""
    while written.op == "call_function":
        others = (user for user in written.users if user is not node)
        if any(position[user] > position[node] or _may_alias(user) for user in others):
            return False
        if not _may_alias(written):
            return True
        node, written = written, written.all_input_nodes[0]
    return False


def _may_alias(node: Node) -> bool:
    if node.target is operator.getitem or operator_name(node) in _IDENTITIES:
        return True
    schema = getattr(node.target, "_schema", None)
    return schema is None or any(result.alias_info for result in schema.returns)
