"""A tensor's window: the values that it can take and its readers tell apart. Other steps are wasted."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of
from neutrond._quantization.folding import as_affine
from neutrond._quantization.layers import along
from neutrond._quantization.operators import (
    PICKING,
    SHARING,
    UNBOUNDED,
    Bounds,
    adds_values,
    clamp_bounds,
    kind_of,
    result_bounds,
)

# Beyond this, a sigmoid rounds to 0 or 1 in int8.
_SIGMOID_REACH = 6.5
SATURATING: dict[str, Bounds] = {
    "hardsigmoid": (-3, 3),
    "hardswish": (-3, math.inf),
    "gelu": (-4.5, math.inf),
    "sigmoid": (-_SIGMOID_REACH, _SIGMOID_REACH),
    "tanh": (-3.5, 3.5),
}
_TWO_STEPS = 2 / 255
_DISCARDING = ("amax", "amin", "max_pool1d", "max_pool2d", "maximum", "minimum", "narrow", "select", "slice")


@dataclass(frozen=True)
class Window:
    """Each end is a number, or has one for each channel."""

    low: Tensor
    high: Tensor

    @staticmethod
    def of(bounds: Bounds) -> "Window":
        return Window(torch.tensor(float(bounds[0])), torch.tensor(float(bounds[1])))

    @property
    def bounds(self) -> Bounds:
        return float(self.low.min()), float(self.high.max())

    def hull(self, other: "Window") -> "Window":
        return Window(self.low.minimum(other.low), self.high.maximum(other.high))

    def within(self, bounds: Bounds) -> "Window":
        return Window(self.low.clamp(*bounds), self.high.clamp(*bounds))


def find_windows(
    edit: Editor, stays_in_float: Callable[[Node], bool], extent_of: Callable[[Node], Bounds] | None = None
) -> dict[Node, Window]:
    """With `extent_of`, a value that a maximum or a slice discards matters only up to what it keeps."""
    tensors = [node for node in edit.graph.nodes if is_float(node) and not edit.is_constant(node)]
    windows: dict[Node, Window] = {}
    for node in reversed(tensors):
        needs = [
            Window.of(UNBOUNDED)
            if saturates_by_rounding(reader) and stays_in_float(reader)
            else _needed_by(edit, reader, node, windows, extent_of)
            for reader in node.users
        ]
        windows[node] = needs.pop() if needs else Window.of(UNBOUNDED)
        for need in needs:
            windows[node] = windows[node].hull(need)
    bounds: dict[Node, Bounds] = {}
    for node in tensors:
        bounds[node] = result_bounds(node)
        if kind_of(node) in SHARING and not adds_values(node) and not clamp_bounds(node):
            low, high = bounds.get(node.all_input_nodes[0], UNBOUNDED)
            bounds[node] = (min(low, 0), max(high, 0))
        windows[node] = windows[node].within(bounds[node])
    return windows


def saturates_by_rounding(node: Node) -> bool:
    """In float, such a node still tells apart what lies outside its window."""
    return operator_name(node) in ("exp", "sigmoid", "tanh")


def _needed_by(
    edit: Editor,
    reader: Node,
    tensor: Node,
    windows: dict[Node, Window],
    extent_of: Callable[[Node], Bounds] | None,
) -> Window:
    name = operator_name(reader)
    if reader not in windows:
        return Window.of(UNBOUNDED)
    if name in SATURATING:
        return Window.of(SATURATING[name])
    if name == "exp" and _is_below_largest(tensor):
        # Beside a largest result of 1, the rest rounds to 0.
        return Window.of((-_SIGMOID_REACH, 0))
    if extent_of and _is_below_largest(reader) and tensor is reader.args[0]:
        lowest = extent_of(reader.all_input_nodes[1])[0] + windows[reader].bounds[0]
        return Window.of((lowest, math.inf))
    if extent_of and name == "add" and any(map(_is_below_largest, reader.users)):
        # Scores and their mask. Each matters down to where the other cannot lift the sum into its window.
        other = next((source for source in reader.all_input_nodes if source is not tensor), tensor)
        most = float(edit.evaluate(other).max()) if edit.is_constant(other) else extent_of(other)[1]
        return Window.of((windows[reader].bounds[0] - max(most, 0), math.inf))
    if bounds := clamp_bounds(reader):
        return windows[reader].within(bounds)
    if kind_of(reader) in PICKING:
        window = Window.of(windows[reader].bounds)
        return window.within(extent_of(reader)) if extent_of and name in _DISCARDING else window
    if terms := _rising_terms(edit, reader):
        _, factors, offsets = terms
        # A range holds the offset too. Beside a large one, a value at the window's end would round into it.
        room = offsets.abs() * _TWO_STEPS
        low, high = windows[reader].low - room, windows[reader].high + room
        return Window((low - offsets) / factors, (high - offsets) / factors)
    if name == "mul" and len(reader.all_input_nodes) == 2:
        (gate,) = set(reader.all_input_nodes) - {tensor}
        if (closed := _closes_below(edit, gate, tensor)) is not None:
            return Window(closed, torch.tensor(math.inf))
    return Window.of(UNBOUNDED)


def _is_below_largest(node: Node) -> bool:
    """Whether it is x - x.amax(...)."""
    operands = node.all_input_nodes
    is_difference = operator_name(node) == "sub" and len(operands) == 2
    return is_difference and operator_name(operands[1]) == "amax" and operands[1].args[0] is operands[0]


def _rising_terms(edit: Editor, node: Node) -> tuple[Node, Tensor, Tensor] | None:
    """The operand, factors and offsets of an affine map whose factors are positive."""
    found = as_affine(edit, node)
    if found is None or not (found[2] > 0).all():
        return None
    source, axis, factors, offsets = found
    if axis is None:
        return source, factors[0], offsets[0]
    return source, along(factors, axis, len(shape_of(node))), along(offsets, axis, len(shape_of(node)))


def _least_multiplier(edit: Editor, node: Node) -> float | None:
    """c, if the node is u (u^2 + c) for a positive c, as in GELU."""
    operands = node.all_input_nodes
    terms = _rising_terms(edit, operands[1]) if operator_name(node) == "mul" and len(operands) == 2 else None
    if terms is None or operator_name(terms[0]) != "mul" or terms[0].args != (operands[0], operands[0]):
        return None
    return float(terms[2].min()) if (terms[2] > 0).all() else None


def _closes_below(edit: Editor, gate: Node, tensor: Node) -> Tensor | None:
    """If `gate` is a function of `tensor` that is 0 below some value, as in SiLU, that value."""
    level, is_floored = torch.tensor(0.0), False
    while gate is not tensor:
        name, bounds = operator_name(gate), clamp_bounds(gate)
        if terms := _rising_terms(edit, gate):
            gate, factors, offsets = terms
            level = (level - offsets) / factors
            continue
        if is_floored and (least := _least_multiplier(edit, gate)) and (level <= 0).all():
            gate, level = gate.all_input_nodes[0], level / least
            continue
        floor = bounds[0] if bounds else 0.0
        # The first function that saturates, seen from the product, must do so at 0 exactly.
        if not (level >= floor).all() or not (is_floored or (level == floor).all()):
            return None
        if name == "sigmoid":
            level = level.logit().clamp(min=-_SIGMOID_REACH)
        elif name == "hardsigmoid":
            level = 6 * level - 3
        elif not bounds:
            return None
        gate, is_floored = gate.all_input_nodes[0], True
    return level if is_floored and level.isfinite().all() else None
