"""Unrolls recurrent layers and cells into as few operators for each step as int8 allows.

The input's share of the gates is one layer over the whole sequence. The gates that pass a sigmoid have
one layer and one range. The candidate state has its own, since tanh needs half that range.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.editing import Editor, operator_name, shape_of

aten = torch.ops.aten

# In the meta of a step's node: a name that it shares with its like in the other steps.
_ROLE_KEY = "neutrond_role"

State = list[Node]  # The hidden state, and then an LSTM's cell state.


@dataclass(frozen=True)
class _Terms:
    """What the input and the hidden state give to some gates."""

    from_input: Node
    from_hidden: Node

    def activated(self, edit: Editor, activation: object) -> Node:
        return edit(activation, edit(aten.add.Tensor, self.from_input, self.from_hidden))


def _gru(edit: Editor, terms: Sequence[_Terms], state: State) -> State:
    (hidden,), (gates, candidate) = state, terms
    reset, update = _parts(edit, gates.activated(edit, aten.sigmoid.default), 2, axis=-1)
    recalled = edit(aten.mul.Tensor, reset, candidate.from_hidden)
    fresh = _Terms(candidate.from_input, recalled).activated(edit, aten.tanh.default)
    kept = edit(aten.mul.Tensor, update, edit(aten.sub.Tensor, hidden, fresh))
    return [edit(aten.add.Tensor, fresh, kept)]


def _lstm(edit: Editor, terms: Sequence[_Terms], state: State) -> State:
    (_, cell), (gates, candidate) = state, terms
    admit, keep, emit = _parts(edit, gates.activated(edit, aten.sigmoid.default), 3, axis=-1)
    fresh = candidate.activated(edit, aten.tanh.default)
    cell = edit(aten.add.Tensor, edit(aten.mul.Tensor, keep, cell), edit(aten.mul.Tensor, admit, fresh))
    return [edit(aten.mul.Tensor, emit, edit(aten.tanh.default, cell)), cell]


@dataclass(frozen=True)
class _Kind:
    layers: list[list[int]]  # Each one's gates, by their places in PyTorch's weights.
    step: Callable[[Editor, Sequence[_Terms], State], State]


_KINDS = {
    "gru": _Kind([[0, 1], [2]], _gru),
    "lstm": _Kind([[0, 1, 3], [2]], _lstm),
    "rnn_tanh": _Kind([[0]], lambda edit, terms, _: [terms[0].activated(edit, aten.tanh.default)]),
    "rnn_relu": _Kind([[0]], lambda edit, terms, _: [terms[0].activated(edit, aten.relu.default)]),
}
LAYER_NAMES = tuple(_KINDS)
CELL_NAMES = tuple(f"{kind}_cell" for kind in _KINDS)


def role_of(node: Node) -> str:
    """Nodes with one role are measured together, and so get one range. Most have their own."""
    return str(node.meta.get(_ROLE_KEY, node.name))


def _parts(edit: Editor, whole: Node, count: int, *, axis: int = 0) -> list[Node]:
    size = shape_of(whole)[axis] // count
    if count == 1:
        return [whole]
    return [edit(aten.slice.Tensor, whole, axis, i * size, (i + 1) * size) for i in range(count)]


def _joined(edit: Editor, parts: Sequence[Node], *, axis: int = 0) -> Node:
    return edit(aten.cat.default, list(parts), axis) if len(parts) > 1 else parts[0]


def _run(
    edit: Editor, kind: _Kind, parameters: Sequence[Node | None], rows: Node, times: range, state: State
) -> list[State]:
    """The state after each of `times`. `rows` has the input's batches one after another."""

    def by_layer(whole: Node | None) -> Sequence[Node | None]:
        if whole is None:
            return [None] * len(kind.layers)
        gates = _parts(edit, whole, sum(map(len, kind.layers)))
        return [_joined(edit, [gates[i] for i in layer]) for layer in kind.layers]

    input_weights, hidden_weights, input_biases, hidden_biases = map(by_layer, [*parameters, None, None][:4])
    projected = [edit(aten.linear.default, rows, *t) for t in zip(input_weights, input_biases, strict=True)]
    batch = shape_of(rows)[0] // len(times)
    states: list[State] = []
    for time in times:
        terms = [
            _Terms(
                edit(aten.slice.Tensor, whole, 0, time * batch, (time + 1) * batch),
                edit(aten.linear.default, state[0], weight, bias),
            )
            for whole, weight, bias in zip(projected, hidden_weights, hidden_biases, strict=True)
        ]
        state = kind.step(edit, terms, state)
        # The first step reads the caller's state, which may be constant or of another size.
        # Each step adds its hidden state last.
        added = edit.added_since(states[-1][0], state[0].next) if states else []
        for place, node in enumerate(added):
            node.meta[_ROLE_KEY] = f"{projected[0].name}.{place}"
        states.append(state)
    return states


def rewrite_cell(edit: Editor, node: Node) -> Node | list[Node]:
    x, state, *parameters = named_arguments(node).values()
    kind = _KINDS[operator_name(node).removesuffix("_cell")]
    (state,) = _run(edit, kind, parameters, x, range(1), [state] if isinstance(state, Node) else state)
    return state if len(state) > 1 else state[0]


def rewrite_layer(edit: Editor, node: Node) -> list[Node] | None:
    kind, arguments = _KINDS[operator_name(node)], named_arguments(node)
    directions, per_pass = 1 + arguments["bidirectional"], 4 if arguments["has_biases"] else 2
    parameters = arguments["params"]
    # Packed sequences have no `input`, and an LSTM with projections has more parameters.
    if "input" not in arguments or len(parameters) != arguments["num_layers"] * directions * per_pass:
        return None
    initial = [arguments["hx"]] if isinstance(arguments["hx"], Node) else arguments["hx"]
    order = [1, 0, 2] if arguments["batch_first"] else [0, 1, 2]
    sequence = edit.permute(arguments["input"], order)
    steps, batch, features = shape_of(sequence)
    rows = edit.reshape(sequence, [steps * batch, features])

    finals: list[State] = []
    for _ in range(arguments["num_layers"]):
        outputs = []
        for stride in (1, -1)[:directions]:
            first = [edit(aten.select.int, whole, 0, len(finals)) for whole in initial]
            own = parameters[len(finals) * per_pass :][:per_pass]
            states = _run(edit, kind, own, rows, range(steps)[::stride], first)
            outputs.append(_joined(edit, [state[0] for state in states[::stride]]))
            finals.append(states[-1])
        rows = _joined(edit, outputs, axis=1)
    stacked = (edit(aten.stack.default, list(parts), 0) for parts in zip(*finals, strict=True))
    return [edit.permute(edit.reshape(rows, [steps, batch, shape_of(rows)[1]]), order), *stacked]
