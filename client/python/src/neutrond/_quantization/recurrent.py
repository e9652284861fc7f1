"""Unrolls recurrent layers and cells, so that each gate has parameters of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, operator_name, shape_of

aten = torch.ops.aten

State = list[Node]  # The hidden state, and then an LSTM's cell state.


@dataclass(frozen=True)
class _Gate:
    input_weight: Node
    hidden_weight: Node
    input_bias: Node | None
    hidden_bias: Node | None

    def from_input(self, edit: Editor, x: Node) -> Node:
        return edit(aten.linear.default, x, self.input_weight, self.input_bias)

    def from_hidden(self, edit: Editor, hidden: Node) -> Node:
        return edit(aten.linear.default, hidden, self.hidden_weight, self.hidden_bias)

    def __call__(self, edit: Editor, activation: object, x: Node, hidden: Node) -> Node:
        return edit(
            activation, edit(aten.add.Tensor, self.from_input(edit, x), self.from_hidden(edit, hidden))
        )


def _gru(edit: Editor, gates: Sequence[_Gate], x: Node, state: State) -> State:
    (hidden,) = state
    reset, update = (gate(edit, aten.sigmoid.default, x, hidden) for gate in gates[:2])
    recalled = edit(aten.mul.Tensor, reset, gates[2].from_hidden(edit, hidden))
    fresh = edit(aten.tanh.default, edit(aten.add.Tensor, gates[2].from_input(edit, x), recalled))
    kept = edit(aten.mul.Tensor, update, edit(aten.sub.Tensor, hidden, fresh))
    return [edit(aten.add.Tensor, fresh, kept)]


def _lstm(edit: Editor, gates: Sequence[_Gate], x: Node, state: State) -> State:
    hidden, cell = state
    activations = (aten.sigmoid.default, aten.sigmoid.default, aten.tanh.default, aten.sigmoid.default)
    admit, keep, fresh, emit = (gate(edit, f, x, hidden) for gate, f in zip(gates, activations, strict=True))
    cell = edit(aten.add.Tensor, edit(aten.mul.Tensor, keep, cell), edit(aten.mul.Tensor, admit, fresh))
    return [edit(aten.mul.Tensor, emit, edit(aten.tanh.default, cell)), cell]


_Step = Callable[[Editor, Sequence[_Gate], Node, State], State]
_KINDS: dict[str, tuple[int, _Step]] = {
    "gru": (3, _gru),
    "lstm": (4, _lstm),
    "rnn_tanh": (1, lambda edit, gates, x, state: [gates[0](edit, aten.tanh.default, x, state[0])]),
    "rnn_relu": (1, lambda edit, gates, x, state: [gates[0](edit, aten.relu.default, x, state[0])]),
}
LAYER_NAMES = tuple(_KINDS)
CELL_NAMES = tuple(f"{kind}_cell" for kind in _KINDS)


def _split_gates(edit: Editor, parameters: Sequence[Node | None], count: int) -> list[_Gate]:
    def part(whole: Node | None, gate: int) -> Node | None:
        if whole is None or count == 1:
            return whole
        rows = shape_of(whole)[0] // count
        return edit(aten.slice.Tensor, whole, 0, gate * rows, (gate + 1) * rows)

    gates = []
    for gate in range(count):
        input_weight, hidden_weight, *biases = (part(whole, gate) for whole in parameters)
        assert input_weight is not None and hidden_weight is not None
        gates.append(_Gate(input_weight, hidden_weight, *(biases or [None, None])))
    return gates


def rewrite_cell(edit: Editor, node: Node) -> Node | list[Node]:
    count, step = _KINDS[operator_name(node).removesuffix("_cell")]
    x, state, *parameters = named_arguments(node).values()
    state = step(
        edit, _split_gates(edit, parameters, count), x, [state] if isinstance(state, Node) else state
    )
    return state if len(state) > 1 else state[0]


def rewrite_layer(edit: Editor, node: Node) -> list[Node] | None:
    count, step = _KINDS[operator_name(node)]
    arguments = named_arguments(node)
    directions, per_pass = 1 + arguments["bidirectional"], 4 if arguments["has_biases"] else 2
    parameters = arguments["params"]
    # Packed sequences have no `input`, and an LSTM with projections has more parameters.
    if "input" not in arguments or len(parameters) != arguments["num_layers"] * directions * per_pass:
        return None
    initial = [arguments["hx"]] if isinstance(arguments["hx"], Node) else arguments["hx"]
    time_axis = int(arguments["batch_first"])
    times = range(shape_of(arguments["input"])[time_axis])
    sequence = [edit(aten.select.int, arguments["input"], time_axis, time) for time in times]

    finals: list[State] = []
    for _ in range(arguments["num_layers"]):
        outputs: list[list[Node]] = [[] for _ in times]
        for direction in range(directions):
            gates = _split_gates(edit, parameters[len(finals) * per_pass :][:per_pass], count)
            state = [edit(aten.select.int, whole, 0, len(finals)) for whole in initial]
            for time in reversed(times) if direction else times:
                state = step(edit, gates, sequence[time], state)
                outputs[time].append(state[0])
            finals.append(state)
        sequence = [edit(aten.cat.default, parts, 1) if directions > 1 else parts[0] for parts in outputs]
    stacked = (edit(aten.stack.default, list(parts), 0) for parts in zip(*finals, strict=True))
    return [edit(aten.stack.default, sequence, time_axis), *stacked]
