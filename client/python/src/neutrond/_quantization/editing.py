"""Reads and edits the ATen graph of an exported module, without tracing it again."""

import functools
import operator
from collections.abc import Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import GraphModule, Node, map_arg

from neutrond._quantization.examples import Examples

# In the meta of each part of an expanded node: that node's name.
ORIGIN_KEY = "neutrond_expansion"
_INHERITED_META = ("stack_trace", "nn_module_stack", "source_fn_stack", "torch_fn", "custom", ORIGIN_KEY)


def operator_name(node: Node) -> str:
    """Such as "conv2d", whatever the overload. Empty for anything but an ATen call."""
    return _name_of(node.target)


@functools.lru_cache(maxsize=1024)
def _name_of(target: Any) -> str:
    name: str = getattr(getattr(target, "_schema", None), "name", "")
    return name.removeprefix("aten::") if name.startswith("aten::") else ""


def shape_of(node: Node) -> list[int]:
    return list(node.meta["val"].shape)


def size_of(node: Node) -> int:
    return int(node.meta["val"].numel())


def is_float(value: object) -> bool:
    example = value.meta.get("val") if isinstance(value, Node) else None
    return isinstance(example, torch.Tensor) and example.dtype == torch.float32 and example.numel() > 0


def written_argument(node: Node) -> Node | None:
    schema = getattr(node.target, "_schema", None)
    first = schema.arguments[0].alias_info if schema and schema.arguments else None
    return node.args[0] if first and first.is_write and isinstance(node.args[0], Node) else None


class Editor:
    def __init__(self, module: GraphModule) -> None:
        self._module, self._is_stale = module, False
        self.graph = module.graph
        mode = detect_fake_mode([node.meta.get("val") for node in self.graph.nodes])
        self._examples = Examples(mode or FakeTensorMode())
        self._origin: Node | None = None
        self._state = {written.target for node in self.graph.nodes if (written := written_argument(node))}
        self._constants: set[Node] = set()
        self._attribute_count = 0
        for node in self.graph.nodes:
            self.classify(node)

    @property
    def module(self) -> GraphModule:
        """With the code of the graph as `finish` left it."""
        if self._is_stale:
            self._module.recompile()
            self._is_stale = False
        return self._module

    def is_constant(self, value: object) -> bool:
        """Whether it depends on no input and no state."""
        return isinstance(value, Node) and value in self._constants

    def is_state(self, node: Node) -> bool:
        """Whether it reads a buffer that the model updates."""
        return node.op == "get_attr" and node.target in self._state

    def identity(self, constant: Any) -> Hashable:
        """Equal for constants that are computed alike from the same tensors."""
        if isinstance(constant, Node):
            return constant.target, self.identity(constant.args), self.identity([*constant.kwargs.items()])
        return tuple(map(self.identity, constant)) if isinstance(constant, list | tuple) else repr(constant)

    def evaluate(self, constant: Node) -> Any:
        if constant.op == "get_attr":
            stored = operator.attrgetter(str(constant.target))(self._module)
            return stored.detach() if isinstance(stored, torch.Tensor) else stored
        assert callable(constant.target)
        arguments: Any = map_arg((constant.args, constant.kwargs), self.evaluate)
        with torch.no_grad():
            return constant.target(*arguments[0], **arguments[1])

    @contextmanager
    def before(self, node: Node, *, like: Node | None = None) -> Iterator[None]:
        """New nodes go before `node`, and inherit its source lines, or those of `like`."""
        outer, self._origin = self._origin, like or node
        with self.graph.inserting_before(node):
            yield
        self._origin = outer

    def after(self, node: Node) -> AbstractContextManager[None]:
        following = node.next
        while following.op == "placeholder":
            following = following.next
        return self.before(following, like=node)

    def __call__(self, target: Any, *arguments: Any) -> Node:
        """Adds a call."""
        node = self.graph.call_function(target, arguments)
        return self._describe(node, self._examples.of_call(node))

    def added_since(self, previous: Node, node: Node) -> list[Node]:
        """What stands before `node`, which `previous` once did."""
        added = []
        while (node := node.prev) is not previous:
            added.append(node)
        return added[::-1]

    def reshape(self, node: Node, shape: list[int]) -> Node:
        return node if shape_of(node) == shape else self(torch.ops.aten.reshape.default, node, shape)

    def permute(self, node: Node, order: list[int]) -> Node:
        return node if order == sorted(order) else self(torch.ops.aten.permute.default, node, order)

    def constant(self, tensor: torch.Tensor, *, trainable: bool = False) -> Node:
        while hasattr(self._module, name := f"derived_{self._attribute_count}"):
            self._attribute_count += 1
        tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
        if trainable:
            self._module.register_parameter(name, torch.nn.Parameter(tensor))
        else:
            self._module.register_buffer(name, tensor)
        return self._describe(self.graph.get_attr(name), self._examples.like(tensor))

    def replace(self, node: Node, replacement: Node | list[Node]) -> None:
        """A list replaces a node that has several results."""
        if isinstance(replacement, Node):
            node.replace_all_uses_with(replacement)
        else:
            for user in list(node.users):
                position = user.args[1]
                assert user.target is operator.getitem and isinstance(position, int)
                self.replace(user, replacement[position])
        self.graph.erase_node(node)

    def finish(self) -> None:
        self.graph.eliminate_dead_code()
        self._is_stale = True

    def _describe(self, node: Node, example: Any) -> Node:
        assert self._origin is not None
        node.meta.update({key: self._origin.meta[key] for key in _INHERITED_META if key in self._origin.meta})
        node.meta["val"] = example
        self.classify(node)
        return node

    def classify(self, node: Node) -> None:
        """Call it again for a node whose operands may have become constants."""
        if node.op == "get_attr":
            constant = node.target not in self._state
        else:
            constant = (
                node.op == "call_function"
                and is_repeatable(node.target)
                and all(source in self._constants for source in node.all_input_nodes)
            )
        if constant:
            self._constants.add(node)


def downstream_of(edit: Editor, nodes: Iterable[Node]) -> set[Node]:
    """These nodes, and all that depend on them."""
    found = set(nodes)
    for node in edit.graph.nodes:
        if not found.isdisjoint(node.all_input_nodes):
            found.add(node)
    return found


@functools.cache
def is_repeatable(target: Any) -> bool:
    if not isinstance(target, torch._ops.OpOverload):
        return target is operator.getitem
    return not target._schema.is_mutable and torch.Tag.nondeterministic_seeded not in target.tags
