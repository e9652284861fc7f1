"""Reads and edits the ATen graph of an exported module, without tracing it again."""

import functools
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._guards import detect_fake_mode
from torch.fx import GraphModule, Node, map_arg

_INHERITED_META = ("stack_trace", "nn_module_stack", "source_fn_stack", "torch_fn", "custom")


def operator_name(node: Node) -> str:
    """Such as "conv2d", whatever the overload. Empty for anything but an ATen call."""
    name: str = getattr(getattr(node.target, "_schema", None), "name", "")
    return name.removeprefix("aten::") if name.startswith("aten::") else ""


def shape_of(node: Node) -> list[int]:
    return list(node.meta["val"].shape)


def is_float(value: object) -> bool:
    example = value.meta.get("val") if isinstance(value, Node) else None
    return isinstance(example, torch.Tensor) and example.dtype == torch.float32 and example.numel() > 0


def written_argument(node: Node) -> Node | None:
    schema = getattr(node.target, "_schema", None)
    first = schema.arguments[0].alias_info if schema and schema.arguments else None
    return node.args[0] if first and first.is_write and isinstance(node.args[0], Node) else None


class Editor:
    def __init__(self, module: GraphModule) -> None:
        self.module = module
        self.graph = module.graph
        self._fake_mode = detect_fake_mode([node.meta.get("val") for node in self.graph.nodes])
        self._origin: Node | None = None
        self._state = {written.target for node in self.graph.nodes if (written := written_argument(node))}
        self._constants: set[Node] = set()
        self._attribute_count = 0
        for node in self.graph.nodes:
            self._classify(node)

    def is_constant(self, value: object) -> bool:
        """Whether it depends on no input and no state."""
        return isinstance(value, Node) and value in self._constants

    def evaluate(self, constant: Node) -> Any:
        if constant.op == "get_attr":
            return operator.attrgetter(str(constant.target))(self.module)
        assert callable(constant.target)
        arguments: Any = map_arg((constant.args, constant.kwargs), self.evaluate)
        with torch.no_grad():
            return constant.target(*arguments[0], **arguments[1])

    @contextmanager
    def before(self, node: Node) -> Iterator[None]:
        """New nodes go before `node`, and inherit its source lines."""
        self._origin = node
        with self.graph.inserting_before(node):
            yield

    def __call__(self, target: Any, *arguments: Any) -> Node:
        """Adds a call."""
        node = self.graph.call_function(target, arguments)
        assert self._fake_mode is not None
        with self._fake_mode:
            examples: Any = map_arg(arguments, lambda source: source.meta["val"])
            return self._describe(node, target(*examples))

    def constant(self, tensor: torch.Tensor, *, trainable: bool = False) -> Node:
        while hasattr(self.module, name := f"derived_{self._attribute_count}"):
            self._attribute_count += 1
        tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
        if trainable:
            self.module.register_parameter(name, torch.nn.Parameter(tensor))
        else:
            self.module.register_buffer(name, tensor)
        assert self._fake_mode is not None
        return self._describe(
            self.graph.get_attr(name), self._fake_mode.from_tensor(tensor, static_shapes=True)
        )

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
        self.module.recompile()

    def _describe(self, node: Node, example: Any) -> Node:
        assert self._origin is not None
        node.meta.update({key: self._origin.meta[key] for key in _INHERITED_META if key in self._origin.meta})
        node.meta["val"] = example
        self._classify(node)
        return node

    def _classify(self, node: Node) -> None:
        if node.op == "get_attr":
            constant = node.target not in self._state
        else:
            constant = (
                node.op == "call_function"
                and _is_repeatable(node.target)
                and all(source in self._constants for source in node.all_input_nodes)
            )
        if constant:
            self._constants.add(node)


@functools.cache
def _is_repeatable(target: Any) -> bool:
    if not isinstance(target, torch._ops.OpOverload):
        return target is operator.getitem
    return not target._schema.is_mutable and torch.Tag.nondeterministic_seeded not in target.tags
