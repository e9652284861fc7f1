"""Which nodes are quantized, and which of their tensors share a scale and a zero point."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

import torch
from torch.fx import Node

from neutrond._quantization import operators
from neutrond._quantization.channels import Edge
from neutrond._quantization.editing import Editor, is_float, operator_name
from neutrond._quantization.layers import Layer
from neutrond._quantization.operators import PICKING, SHARING, Kind
from neutrond._quantization.ports import buffer_updates, integer_entrances, pinned_inputs, state_pairs
from neutrond._quantization.settings import Settings


@dataclass(eq=False)
class Group:
    """Tensors with the same parameters."""

    tensors: list[Node] = field(default_factory=list)
    # Tensors of other groups that are requantized to this one's parameters, each for one reader.
    edges: list[Edge] = field(default_factory=list)
    fixed: tuple[float, int] | None = None
    symmetric: bool = False
    # It holds only an int16 input, which integer operators quantize, so its scale is a whole number.
    whole: bool = False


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
        self.ports = ports = settings.ports
        pins, state = pinned_inputs(edit, ports), state_pairs(edit, ports) if ports else {}
        # torchao's observers cannot keep a scale whole, as an int16 input needs.
        casts = {cast: source for cast, source in integer_entrances(edit).items() if ports or cast in pins}
        updates = buffer_updates(edit) if ports else {}

        all_kinds = self.kinds
        self.kinds = self._without_idle_movement(all_kinds, state.values())
        updates = {buffer: copy for buffer, copy in updates.items() if self._is_read_as_int8(buffer)}
        sources = {buffer: copy.all_input_nodes[-1] for buffer, copy in updates.items()}
        self.kinds = self._without_idle_movement(all_kinds, [*state.values(), *sources.values()])
        # The buffers that are stored in int8, each with its update. All their readers round them anyway.
        self.buffers = {
            b: copy for b, copy in updates.items() if self.kinds.keys() >= b.users.keys() - {copy}
        }
        # Each input that is state, and each of those buffers, with its next value.
        self.carried = state | {buffer: sources[buffer] for buffer in self.buffers}
        # The casts of integer inputs that integer operators stand in for, each with its input.
        self.entrances = {cast: source for cast, source in casts.items() if self._is_read_as_int8(cast)}
        # What is int8 when the program starts, and so for all its readers.
        self.given = {*self.carried, *(pins.keys() - casts.keys())}
        # What is rounded whatever that loses, since the user has asked for it.
        self.demanded = {*pins, *state, *state.values()}

        self._groups: dict[Node, Group] = {}
        self._requantized: dict[Edge, Node | Group] = {}
        # State whose next value has fixed parameters must have them before its readers are looked at.
        while inherited := self._constrain_all(all_kinds, pins):
            pins |= inherited
        self._share_with_next_values()
        self._forget_float_tensors()
        for edge in self._requantized:
            if edge[1] in self.kinds:
                self.operand_group(*edge).edges.append(edge)

    @property
    def groups(self) -> list[Group]:
        """In the order of the graph."""
        found: dict[Group, None] = {}
        for node in self._edit.graph.nodes:
            if node in self.given or node in self.entrances:
                found[self.group_of(node)] = None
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
        is_bytes = tensor in self.entrances and self.entrances[tensor].meta["val"].dtype == torch.uint8
        return self.kinds.get(tensor) not in PICKING and not is_bytes

    def _is_read_as_int8(self, tensor: Node) -> bool:
        return not self.kinds.keys().isdisjoint(tensor.users)

    def _constrain_all(
        self, kinds: dict[Node, Kind], pins: dict[Node, tuple[float, int]]
    ) -> dict[Node, tuple[float, int]]:
        """Starts afresh. Returns the fixed parameters that state has yet to take from its next value."""
        self._groups, self._requantized = {}, {}
        for tensor, pin in pins.items():
            self.group_of(tensor).fixed = pin
        for cast in self.entrances.keys() - pins.keys():
            self.group_of(cast).whole = True
        for node, kind in kinds.items():
            self._constrain(node, kind)
        fixed = {tensor: self.group_of(following).fixed for tensor, following in self.carried.items()}
        return {tensor: pin for tensor, pin in fixed.items() if pin and tensor not in pins}

    def _share_with_next_values(self) -> None:
        """Where they cannot share, the next value is requantized."""
        for tensor, following in self.carried.items():
            first, second = self.group_of(tensor), self.group_of(following)
            if first.fixed == second.fixed and not second.whole:
                self._merge(first, second)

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
        groups = [self.group_of(source) for source in sources]
        fixed = {group if group.whole else group.fixed for group in groups}
        has_only_these = not operators.adds_values(node) or len(node.all_input_nodes) == len(sources) > 1
        keeps_range = len(fixed) == 1 and has_only_these and operator_name(node) != "sum"
        for source, group in zip(sources, groups, strict=True):
            if (source, node) in self._apart and kind is Kind.AVERAGE:
                continue
            if (source, node) in self._apart or ((group.fixed or group.whole) and not keeps_range):
                self._requantized[source, node] = node
            else:
                self._merge(self.group_of(source), self.group_of(node))

    def _merge(self, first: Group, second: Group) -> None:
        small, large = sorted((first, second), key=lambda group: len(group.tensors))
        if small is not large:
            large.tensors += small.tensors
            large.fixed = large.fixed or small.fixed
            large.symmetric |= small.symmetric
            large.whole |= small.whole
            self._groups.update(dict.fromkeys(small.tensors, large))

    @staticmethod
    def _without_idle_movement(kinds: dict[Node, Kind], stored: Iterable[Node]) -> dict[Node, Kind]:
        """Movement from a float operator to another would gain nothing but rounding errors."""
        kept = {node for node, kind in kinds.items() if kind is not Kind.MOVEMENT} | (kinds.keys() & stored)
        for node in reversed(kinds):
            if not kept.isdisjoint(node.users):
                kept.add(node)
        for node in kinds:
            if not kept.isdisjoint(node.all_input_nodes):
                kept.add(node)
        return {node: kind for node, kind in kinds.items() if node in kept}

    def _forget_float_tensors(self) -> None:
        at_ports = {*self.given, *self.carried.values(), *self.entrances}
        for node, group in self._groups.items():
            is_read = any(user in self.kinds and (node, user) not in self._requantized for user in node.users)
            if node not in self.kinds and not is_read and node not in at_ports and node in group.tensors:
                group.tensors.remove(node)
