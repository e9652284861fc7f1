"""Nodes that have several forms on the NPU. Each form is tried on real values, and judged at the outputs."""

from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._checks import named_arguments
from neutrond._quantization.activations import Forms, activation_forms, base_of, quotient_forms
from neutrond._quantization.attention import SOFTMAXES, softmax_before
from neutrond._quantization.cost import CYCLES_PER_ELEMENT_WRITTEN, Budget, cycles_of
from neutrond._quantization.editing import operator_name, shape_of, size_of
from neutrond._quantization.execution import Runner
from neutrond._quantization.expansion import expanding, for_target, may_expand
from neutrond._quantization.extremes import extremes, whole
from neutrond._quantization.job import Job
from neutrond._quantization.masks import Masks
from neutrond._quantization.operators import Bounds, kind_of
from neutrond._quantization.sensitivity import backpropagate, probes
from neutrond._quantization.simulation import Simulation, rounded
from neutrond._quantization.softmax import ATTENTION_FORMS, normalized, powers_of

aten = torch.ops.aten

# The tensors without forms lose about this many times as much as those with.
_ALL_LOSS = 3
# Float costs a partition, so it takes a loss above this (30 dB) and this many times the node's own.
_LOSS_FOR_FLOAT, _RATIO_FOR_FLOAT = 1e-3, 8


@dataclass
class _Trial:
    """The forms replace `origin`, and with it the product after it if it is attention's softmax."""

    origin: Node
    rewrite: str
    forms: Forms
    values: Node | None = None  # Attention's.
    runs_as_it_is: bool = False
    # Of the node as it is, and then of each form.
    losses: Tensor = field(default_factory=lambda: torch.zeros(()))
    cycles: list[float] = field(default_factory=list)
    # The widest range so far of each tensor that the simulation rounds, in its order.
    spans: dict[int, float] = field(default_factory=dict)

    @property
    def axis(self) -> int | None:
        """That of a softmax, whose forms take the powers of its operand. It is counted from the end."""
        if operator_name(self.origin) not in SOFTMAXES:
            return None
        rank = len(shape_of(self.origin))
        return int(named_arguments(self.origin)["dim"] % rank - rank)


def choose_forms(job: Job) -> None:
    edit, masks = job.edit, Masks(job)
    trials = _find_trials(job, masks)
    if trials:
        _measure(job, trials)
    least = sum(min(*trial.losses.tolist(), _LOSS_FOR_FLOAT * 10) for trial in trials.values())
    budget = Budget(_ALL_LOSS * least, cycles_of(edit, edit.graph.nodes))
    for node, trial in trials.items():
        losses = trial.losses.tolist()
        if not trial.runs_as_it_is and min(losses[1:]) > max(_LOSS_FOR_FLOAT, _RATIO_FOR_FLOAT * losses[0]):
            name = operator_name(trial.origin).strip("_")
            job.in_float[trial.origin] = f"no form of {name} that the NPU runs is accurate enough here"
            continue
        best = int(not trial.runs_as_it_is)
        for i in range(best + 1, len(losses)):
            best = (
                i if budget.is_worth(losses[best] - losses[i], trial.cycles[i] - trial.cycles[best]) else best
            )
        if best == 0:
            continue
        form, remedy = trial.forms[best - 1]
        scores, factor = None, None
        if masks.hides_some(trial.origin):
            with edit.before(trial.origin):
                scores, factor = masks.split(trial.origin)
        with expanding(job, trial.origin, trial.rewrite, before=node) as call:
            operands = trial.origin.all_input_nodes
            if trial.axis is not None:
                powers = powers_of(call, scores or operands[0], trial.axis)
                operands = [call(aten.mul.Tensor, powers, factor) if factor else powers]
            if trial.values:
                operands = [
                    edit.reshape(operands[0], shape_of(node.all_input_nodes[0])),
                    node.all_input_nodes[1],
                ]
            result = form(call, *operands)
        edit.replace(node, result)
        job.remedies[result] = remedy
    edit.finish()


def _find_trials(job: Job, masks: Masks) -> dict[Node, _Trial]:
    """By the node whose result they give."""
    edit, settings = job.edit, job.settings
    nodes = [node for node in edit.graph.nodes if may_expand(job, node)]
    if settings.no_rewrites:
        nodes = [node for node in nodes if operator_name(node) == "gelu"]

    def runs_as_it_is(node: Node) -> bool:
        return bool(kind_of(node)) and settings.npu_takes(node) and not masks.hides_some(node)

    bases = {node: base for node in nodes if not runs_as_it_is(node) and (base := base_of(node))}
    seen = extremes(job, [(base, whole) for base in bases.values()])
    bounds: dict[Node, Bounds] = {
        n: (float(low), float(high)) for n, (low, high) in zip(bases, seen, strict=True)
    }
    trials: dict[Node, _Trial] = {}
    for node in nodes:
        softmax = softmax_before(node)
        if softmax and may_expand(job, softmax) and not edit.is_constant(node.args[1]):
            trials.pop(softmax, None)
            trials[node] = _Trial(
                softmax, "attention", ATTENTION_FORMS, node.all_input_nodes[1], runs_as_it_is(softmax)
            )
        elif operator_name(node) in SOFTMAXES and shape_of(node) and not runs_as_it_is(node):
            form = partial(
                normalized, axis=named_arguments(node)["dim"] % len(shape_of(node)) - len(shape_of(node))
            )
            trials[node] = _Trial(node, "attention", ((form, "softmax as powers over their sum"),))
        elif found := (quotient_forms(node, bounds[node]) if node in bounds else activation_forms(node)):
            trials[node] = _Trial(node, *found)
    return trials


def _measure(job: Job, trials: dict[Node, _Trial]) -> None:
    runner = Runner(job.edit)
    chosen = probes(job, runner)
    wanted = {n for node, t in trials.items() for n in (node, t.origin, t.values, *t.origin.all_input_nodes)}
    seen: dict[Node, tuple[Tensor, Tensor]] = {}

    def visit(node: Node, values: Tensor, gradients: Tensor) -> None:
        if node in wanted:
            seen[node] = values, gradients

    def values_of(operand: Node, rank: int) -> Tensor:
        """With a sample axis, and the result's other axes."""
        values = runner.constant(operand)[None] if job.edit.is_constant(operand) else seen[operand][0]
        return values.reshape(len(values), *[1] * (rank - values.dim()), *values.shape[1:])

    for done, chunk in enumerate(chunks := runner.chunks(chosen, keeps_all=True)):
        job.progress("trying forms", done, len(chunks))
        seen.clear()
        backpropagate(job, runner, chunk, visit)
        for node, trial in trials.items():
            losses = torch.zeros(1 + len(trial.forms))
            trial.cycles = trial.cycles or losses.tolist()
            if node in seen:
                exact, gradients = seen[node]
                own = seen[trial.origin][0]
                operands = [values_of(operand, own.dim()) for operand in trial.origin.all_input_nodes]
                results = _simulate(
                    job, node, trial, own, operands, seen[trial.values][0] if trial.values else None
                )
                losses = torch.stack([_loss((y.reshape(exact.shape) - exact) * gradients) for y in results])
            trial.losses = trial.losses + losses.nan_to_num(torch.inf) / len(chosen)


def _simulate(
    job: Job, node: Node, trial: _Trial, own: Tensor, operands: list[Tensor], values: Tensor | None
) -> list[Tensor]:
    """The results of the node as it is, whose origin gave `own`, and of each form."""
    simulation, count = Simulation(trial.spans, values is not None), len(own)
    call = for_target(job, simulation)
    if trial.axis is not None:
        operands = [powers_of(call, operands[0], trial.axis).nan_to_num(0.0)]
    written = [own.numel(), simulation.written]
    own = rounded(own, 1 / 256) if trial.runs_as_it_is else simulation.in_own_range(own)
    if values is not None:
        # The samples join the batch.
        rows = [-1, *shape_of(node.all_input_nodes[0])[1:]]
        operands = [operands[0].reshape(rows), values.flatten(0, 1)]
        # The weights are written again, with the zero point that the product needs.
        written[0] += own.numel() + count * size_of(node)
        own = call(aten.bmm.default, own.reshape(rows), operands[1])
    results, shared = [own], written.pop()
    for form, _ in trial.forms:
        simulation.written = shared
        results.append(form(call, *operands))
        written.append(simulation.written)
    trial.cycles = [CYCLES_PER_ELEMENT_WRITTEN * elements / count for elements in written]
    return results


def _loss(effects: Tensor) -> Tensor:
    """A form's errors may all point one way, and then they add up before they are squared."""
    rows = effects.nan_to_num(0.0).reshape(len(effects), -1)
    return rows.square().sum().maximum(rows.sum(1).square().sum())
