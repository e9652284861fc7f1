"""How much an error in each tensor matters at the outputs.

A backward pass from random signs on the outputs gives a gradient g at every element. To first order, an error
e there adds (g e)^2 to the outputs' noise power, on average over the signs.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg
from torch.utils import _pytree as pytree

from neutrond._fidelity import Fidelity
from neutrond._quantization.calibration import spread
from neutrond._quantization.editing import Editor, is_float, operator_name, shape_of, written_argument
from neutrond._quantization.exactness import STEP_FUNCTIONS
from neutrond._quantization.execution import Runner, outputs_of
from neutrond._quantization.job import Job
from neutrond._quantization.operators import kind_of
from neutrond._units import moves_data

# Parts of an output that differ this much in magnitude each count as much as the whole.
_WEIGHED_APART = 4
_FEWEST_PROBES, _MOST_PROBES = 16, 256
# A model gets more than the fewest while all its tensors have no more elements than this over all probes.
_PROBED_ELEMENTS = 1 << 26

_SMOOTH_KEY = "neutrond_is_smooth"

# Takes the tensor's node, its values and its gradients.
Visitor = Callable[[Node, Tensor, Tensor], None]


def weigh_outputs(job: Job) -> None:
    """Before the rewrites, which fold away the constants that a model adds to its outputs."""
    runner, outputs = Runner(job.edit), outputs_of(job.edit)
    origins = _origins(job.edit)
    # An output must be good both as it is and without its origin, since either may be the small one.
    tallies = {
        node: [(Fidelity(node), origin) for origin in ((0, origins[node]) if node in origins else (0,))]
        for node in outputs
        if is_float(node) and not job.edit.is_constant(node)
    }
    with torch.no_grad():
        for chunk in runner.chunks(sorted(set(probes(job, runner)))):
            for node, values in runner.trace(job.samples.stacked(chunk)):
                for tally, origin in tallies.get(node, ()):
                    for value in values - origin:
                        tally.add(value, value)
    weights = {
        node: torch.stack([tally.weights(_WEIGHED_APART) for tally, _ in own]).amax(0)
        for node, own in tallies.items()
    }
    job.output_weights = [weights.get(node) for node in outputs]


def _origins(edit: Editor) -> dict[Node, Tensor]:
    """The constants that have been added to tensors since the last layer.

    A pressure of 101325 Pa plus what the network says is only as good as the second term.
    """
    origins: dict[Node, Tensor] = {}

    def origin_of(source: Node) -> Any:
        if edit.is_constant(source):
            return edit.evaluate(source)
        return origins.get(source, torch.zeros(())).expand(shape_of(source)).contiguous()

    for node in filter(is_float, edit.graph.nodes):
        name, sources = operator_name(node), [s for s in node.all_input_nodes if not edit.is_constant(s)]
        if (len(sources) != 1 and not moves_data(node)) or not all(map(is_float, node.all_input_nodes)):
            continue
        is_scaled = name in ("div", "mul") and not any(a in sources for a in node.args[1:])
        is_scaled |= name == "mul" and node.args[0] not in sources
        passes = (is_scaled or moves_data(node)) and not origins.keys().isdisjoint(sources)
        if passes or name in ("add", "rsub", "sub"):
            target: Any = node.target
            arguments: Any = map_arg((node.args, node.kwargs), origin_of)
            origins[node] = target(*arguments[0], **arguments[1]).nan_to_num(0.0, 0.0, 0.0)
    return origins


def probes(job: Job, runner: Runner) -> list[int]:
    """The samples for backward passes. A small model gets each of few samples again, with other signs."""
    affordable = _PROBED_ELEMENTS // runner.elements
    chosen = spread(range(len(job.samples)), min(max(affordable, _FEWEST_PROBES), _MOST_PROBES))
    return chosen * max(min(affordable, _MOST_PROBES // 4) // len(chosen), 1)


def backpropagate(
    job: Job,
    runner: Runner,
    chunk: Sequence[int],
    visit: Visitor,
    visit_edge: Callable[[Node, Node, Tensor], None] | None = None,
) -> None:
    """`visit_edge(tensor, reader, gradients)` is called for tensors with several readers."""
    weights = dict(zip(outputs_of(job.edit), job.output_weights, strict=True))
    is_smooth = {node: _passes_gradients(node) for node in runner.steps}
    ends: list[Tensor] = []
    seeds: list[Tensor] = []

    def on_tensor(node: Node, values: Tensor, gradients: Tensor) -> Tensor:
        gradients = gradients.nan_to_num(0.0)
        visit(node, values, gradients)
        return gradients

    def branch(source: Node, reader: Node, values: Tensor) -> Tensor:
        if visit_edge and len(source.users) > 1:
            values = values.view_as(values)
            values.register_hook(partial(visit_edge, source, reader))
        return values

    def end_at(values: Tensor, weight: Tensor | None) -> None:
        if weight is None:
            power = values.detach().nan_to_num(0.0, 0.0, 0.0).double().square().sum() / len(values)
            weight = power.reciprocal().nan_to_num(0.0, 0.0)
        ends.append(values)
        seeds.append((torch.randint(2, values.shape) * 2 - 1) * weight.sqrt().float())

    def hand_over(source: Node, reader: Node, values: Any) -> Any:
        if not is_float(source):
            return values
        values = branch(source, reader, values)
        if is_smooth[reader]:
            return values
        if source.op == "call_function" or not written_argument(reader):
            end_at(values, None)
        return values.detach()

    with torch.enable_grad():
        for node, values in runner.trace(job.samples.stacked(chunk), hand_over):
            if is_float(node):
                values.requires_grad_().register_hook(partial(on_tensor, node, values.detach()))
                if node in weights:
                    end_at(branch(node, job.edit.graph.output_node(), values), weights[node])
        torch.autograd.backward(ends, seeds)


def _passes_gradients(node: Node) -> bool:
    """What any other node reads counts as an output, since its effect cannot be followed."""
    if kind_of(node) or not any(map(is_float, node.all_input_nodes)):
        return True
    if _SMOOTH_KEY not in node.meta:
        name = operator_name(node)
        is_step = name in STEP_FUNCTIONS or node.kwargs.get("rounding_mode") is not None
        node.meta[_SMOOTH_KEY] = (
            bool(name) and not is_step and not written_argument(node) and _has_derivative(node)
        )
    return bool(node.meta[_SMOOTH_KEY])


def _has_derivative(node: Node) -> bool:
    """PyTorch tells only by failing."""

    def stand_in(source: Node) -> Any:
        like = source.meta["val"]
        if not isinstance(like, Tensor):
            return like
        return torch.zeros(like.shape, dtype=like.dtype, requires_grad=like.is_floating_point())

    target: Any = node.target
    arguments: Any = map_arg((node.args, node.kwargs), stand_in)
    try:
        with torch.enable_grad():
            results = pytree.tree_leaves(target(*arguments[0], **arguments[1]))
            sums = [result.sum() for result in results if isinstance(result, Tensor) and result.requires_grad]
            torch.autograd.backward(sums)
    except RuntimeError:
        return False
    return bool(sums)
