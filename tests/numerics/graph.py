"""Edge graphs that run in PyTorch as they are written, and print as graph text.

torch.export takes seconds for the smallest model. This takes a millisecond a node.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch import Tensor

_TYPE_NAMES = {
    torch.float32: "f32",
    torch.int8: "i8",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.bool: "bool",
}
_serials = itertools.count()


@dataclass(frozen=True)
class Grid:
    """Per-tensor int8 quantization."""

    scale: float
    zero_point: int
    lowest: int = -128


UNIT = Grid(1 / 256, -128)  # What sigmoid and softmax give.
SIGNED_UNIT = Grid(1 / 128, 0)  # What tanh gives.


@dataclass(eq=False)
class Value:
    """A constant, unless it is an input or a node's output. `data` is what it holds on the one sample."""

    data: Tensor
    channels_last: bool = False
    is_input: bool = False
    node: "Node | None" = None
    grid: Grid | None = None  # Set on what a quantize node gives.
    slack: float = 0  # How far, in steps, that node's codes may lie from the real numbers.
    serial: int = field(default_factory=lambda: next(_serials))

    @property
    def shape(self) -> list[int]:
        return list(self.data.shape)

    @property
    def rank(self) -> int:
        return self.data.dim()


@dataclass(eq=False)
class Node:
    op: str  # "aten::add"
    overload: str  # Of the out variant.
    function: Callable[..., Any]  # Takes `arguments`, with tensors in place of values.
    arguments: list[Any]
    outputs: list[Value] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.op.partition("::")[2]

    @property
    def inputs(self) -> list[Value]:
        return list(_values_in(self.arguments))

    def run(self, data_of: Callable[[Value], Tensor]) -> Sequence[Tensor]:
        result = self.function(*substitute(self.arguments, data_of))
        return [result] if isinstance(result, Tensor) else list(result)


def _values_in(argument: Any) -> Iterator[Value]:
    if isinstance(argument, Value):
        yield argument
    elif isinstance(argument, list):
        for item in argument:
            yield from _values_in(item)


def substitute(argument: Any, replace: Callable[[Value], Any]) -> Any:
    if isinstance(argument, list | tuple):
        return [substitute(item, replace) for item in argument]
    return replace(argument) if isinstance(argument, Value) else argument


def emit(node: Node, channels_last: bool | None = None) -> list[Value]:
    """Runs the node on the sample. Its outputs get PyTorch's memory format, unless one is given."""
    for data in node.run(lambda value: value.data):
        last = _is_channels_last(node, data) if channels_last is None else channels_last
        node.outputs.append(Value(in_format(data, last), last, node=node))
    return node.outputs


def in_format(data: Tensor, channels_last: bool) -> Tensor:
    return data.clone(memory_format=torch.channels_last if channels_last else torch.contiguous_format)


def _is_channels_last(node: Node, data: Tensor) -> bool:
    if not data.is_contiguous(memory_format=torch.channels_last):
        return False
    # With one channel or one pixel both formats have the same bytes, and the exporter keeps the input's.
    inherits = bool(node.inputs) and node.inputs[0].channels_last and not node.name.endswith("_copy")
    return inherits or not data.is_contiguous()


@cache
def _find_operator(name: str) -> tuple[Any, str]:
    """The functional operator, and the overload that takes the same arguments and out tensors."""
    op, _, overload = name.partition(".")
    packet = getattr(torch.ops.aten, op)
    functional = getattr(packet, overload or "default")

    def signature(candidate: Any) -> list[tuple[str, str]]:
        formals = [f for f in candidate._schema.arguments if not f.is_out]
        return [(f.name, str(f.type)) for f in formals]

    for out_name in packet.overloads():
        candidate = getattr(packet, out_name)
        if candidate._schema.arguments[-1].is_out and signature(candidate) == signature(functional):
            return functional, out_name
    raise LookupError(f"aten::{name} has no out variant")


def aten_node(name: str, *given: Any, **named: Any) -> Node:
    """A call of "add.Tensor" or "relu", with the schema's defaults filled in."""
    operator, overload = _find_operator(name)
    formals = operator._schema.arguments
    arguments = [*given, *(named.pop(f.name, f.default_value) for f in formals[len(given) :])]
    assert not named, f"aten::{name} has no argument {named}"
    keywords = [f.name for f in formals if f.kwarg_only]
    split = len(formals) - len(keywords)

    def function(*values: Any) -> Any:
        return operator(*values[:split], **dict(zip(keywords, values[split:], strict=True)))

    return Node(operator._schema.name, overload, function, substitute(arguments, lambda value: value))


class Graph:
    """All that `outputs` depend on. Values in `cuts` become inputs."""

    def __init__(self, outputs: Iterable[Value], cuts: Iterable[Value] = ()) -> None:
        self.outputs = list(outputs)
        self.cuts = set(cuts)
        reached: set[Value] = set()
        pending = list(self.outputs)
        while pending:
            value = pending.pop()
            if value not in reached:
                reached.add(value)
                if value.node and value not in self.cuts:
                    pending += value.node.inputs
        values = sorted(reached, key=lambda value: value.serial)
        self.inputs = [v for v in values if v.is_input or v in self.cuts]
        self.constants = [v for v in values if not v.is_input and not v.node]
        self.nodes = list(dict.fromkeys(v.node for v in values if v.node and v not in self.cuts))
        results = [v for node in self.nodes for v in node.outputs]
        self.names = {v: f"%{i}" for i, v in enumerate(self.inputs + self.constants + results)}

    def text(self) -> str:
        names = self.names
        lines = [f"{names[v]} = input {_type_text(v)}" for v in self.inputs]
        lines += [f"{names[v]} = const {_type_text(v)} {_data_text(v.data)}" for v in self.constants]
        lines += [_call_text(node, names) for node in self.nodes]
        return "\n".join([*lines, "return " + ", ".join(names[v] for v in self.outputs), ""])


def _type_text(value: Value) -> str:
    order = "@[0,2,3,1]" if value.channels_last else ""
    return f"{_TYPE_NAMES[value.data.dtype]}[{','.join(map(str, value.shape))}]{order}"


def _data_text(data: Tensor) -> str:
    if data.numel() <= 16 and data.dtype != torch.bool:
        return "{" + ", ".join(map(repr, data.flatten().tolist())) + "}"
    return f'hex"{data.numpy().tobytes().hex()}"'


def _argument_text(argument: Any, names: Mapping[Value, str]) -> str:
    if isinstance(argument, Value):
        return names[argument]
    if isinstance(argument, list):
        return "[" + ",".join(_argument_text(item, names) for item in argument) + "]"
    return f'"{argument}"' if isinstance(argument, str) else repr(argument).lower()


def _call_text(node: Node, names: Mapping[Value, str]) -> str:
    results = ", ".join(names[v] for v in node.outputs)
    arguments = ", ".join(_argument_text(argument, names) for argument in node.arguments)
    types = ", ".join(map(_type_text, node.outputs))
    if node.name.startswith(("split", "unbind")):
        results = f"[{results}]"
    return f"{results} = {node.op}.{node.overload}({arguments}) : {types}"
