"""Which nodes are quantized, and which of their tensors share a scale and a zero point."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from torch.fx import Node

from neutrond._quantization import operators
from neutrond._quantization.channels import Edge
from neutrond._quantization.editing import Editor, is_float, operator_name
from neutrond._quantization.layers import Layer
from neutrond._quantization.operators import PICKING, SHARING, Kind
from neutrond._quantization.settings import Settings


@dataclass(eq=False)
class Group:
    """Tensors with the same parameters."""

    tensors: list[Node] = field(default_factory=list)
    # Tensors of other groups that are requantized to this one's parameters, each for one reader.
    edges: list[Edge] = field(default_factory=list)
    fixed: tuple[float, int] | None = None
    symmetric: bool = False


class Scheme:
    """On the edges in `apart`, a node does not share its operand's parameters, though it could."""

    def __init__(
        self,
        edit: Editor,
        settings: Settings,
        stays_in_float: Callable[[Node], bool],
        apart: Collection[Edge],
    ) -> None:
        self._edit, self._settings, self._apart = edit, settings, apart
        self.kinds = {
            node: kind
            for node in edit.graph.nodes
            if (kind := self._kind_of(node)) and not stays_in_float(node)
        }
        self._groups: dict[Node, Group] = {}
        self._requantized: dict[Edge, Node | Group] = {}
        for node, kind in self.kinds.items():
            self._constrain(node, kind)
        self._drop_idle_movement()
        for edge in self._requantized:
            if edge[1] in self.kinds:
                self.operand_group(*edge).edges.append(edge)

    @property
    def groups(self) -> list[Group]:
        """In the order of the graph."""
        found: dict[Group, None] = {}
        for node in self.kinds:
            for source in self.operands(node):
                found |= dict.fromkeys([self.group_of(source)] if source in self.kinds else [])
                found[self.operand_group(source, node)] = None
            found[self.group_of(node)] = None
        return list(found)

    def operands(self, node: Node) -> list[Node]:
        return [source for source in node.all_input_nodes if not self._edit.is_constant(source)]

    def group_of(self, tensor: Node) -> Group:
        if tensor not in self._groups:
            self._groups[tensor] = Group([tensor])
        return self._groups[tensor]

    def operand_group(self, source: Node, reader: Node) -> Group:
        owner = self._requantized.get((source, reader), source)
        return owner if isinstance(owner, Group) else self.group_of(owner)

    def is_fused(self, node: Node) -> bool:
        """Whether a layer's result goes to a ReLU with no rounding in between."""
        if self.kinds.get(node) is not Kind.WEIGHTED or len(node.users) != 1:
            return False
        (user,) = node.users
        return user in self.kinds and operators.fuses_with_producer(user)

    def rounds(self, tensor: Node) -> bool:
        """Whether quantizing it adds an error, as picking among int8 values does not."""
        return self.kinds.get(tensor) not in PICKING

    def _kind_of(self, node: Node) -> Kind | None:
        kind = operators.kind_of(node)
        if not kind or self._edit.is_constant(node) or not all(map(is_float, [node, *node.all_input_nodes])):
            return None
        if self._settings.excludes(node) or not self._settings.npu_takes(node):
            return None
        if kind is Kind.WEIGHTED and not Layer.of(self._edit, node):
            return None
        # A sum with a range of its own is one of the daemon's rewrites.
        return Kind.AVERAGE if self._settings.no_rewrites and operator_name(node) == "sum" else kind

    def _constrain(self, node: Node, kind: Kind) -> None:
        if kind is Kind.FIXED:
            self.group_of(node).fixed = operators.FIXED_PARAMETERS[operator_name(node)]
        elif kind in SHARING:
            self._share(node, kind)
        elif operator_name(node) == "bmm":
            for source in self.operands(node):
                group = self.group_of(source)
                if not group.fixed:
                    group.symmetric = True
                elif group.fixed[1] != 0:
                    self._requantized[source, node] = Group(symmetric=True)
                # Powers with twice the steps would lose every odd one when a factor of 1 halves them.
                while operator_name(source) in ("mul", "reshape"):
                    source = source.all_input_nodes[0]
                if operator_name(source) == "exp" and source in self.kinds:
                    self.group_of(source).symmetric = True

    def _share(self, node: Node, kind: Kind) -> None:
        sources = self.operands(node)
        # A fixed range suits the result only if all of the result's values come from within it.
        fixed = {self.group_of(source).fixed for source in sources}
        has_only_these = not operators.adds_values(node) or len(node.all_input_nodes) == len(sources) > 1
        keeps_range = len(fixed) == 1 and has_only_these and operator_name(node) != "sum"
        for source in sources:
            if (source, node) in self._apart and kind is Kind.AVERAGE:
                continue
            if (source, node) in self._apart or (self.group_of(source).fixed and not keeps_range):
                self._requantized[source, node] = node
            else:
                self._merge(self.group_of(source), self.group_of(node))

    def _merge(self, first: Group, second: Group) -> None:
        small, large = sorted((first, second), key=lambda group: len(group.tensors))
        if small is not large:
            large.tensors += small.tensors
            large.fixed = large.fixed or small.fixed
            large.symmetric |= small.symmetric
            self._groups.update(dict.fromkeys(small.tensors, large))

    def _drop_idle_movement(self) -> None:
        """Movement from a float operator to another would gain nothing but rounding errors."""
        kept = {node for node, kind in self.kinds.items() if kind is not Kind.MOVEMENT}
        for node in reversed(self.kinds):
            if not kept.isdisjoint(node.users):
                kept.add(node)
        for node in self.kinds:
            if not kept.isdisjoint(node.all_input_nodes):
                kept.add(node)
        self.kinds = {node: kind for node, kind in self.kinds.items() if node in kept}
        for node, group in self._groups.items():
            is_read = any(user in self.kinds and (node, user) not in self._requantized for user in node.users)
            if node not in self.kinds and not is_read and node in group.tensors:
                group.tensors.remove(node)
