"""Nodes that have several forms on the NPU. Each form is tried on real values, and judged at the outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._quantization import attention, gelu
from neutrond._quantization.editing import is_float, operator_name, shape_of
from neutrond._quantization.execution import Runner
from neutrond._quantization.job import Job
from neutrond._quantization.sensitivity import backpropagate, probes

aten = torch.ops.aten

# A loss below this (40 dB) is harmless, and so is one this many times that of the best form.
_HARMLESS_LOSS, _HARMLESS_RATIO = 1e-4, 1.5
# Float costs a partition, so it takes a loss above this (30 dB) and this many times the best form's.
_LOSS_FOR_FLOAT, _RATIO_FOR_FLOAT = 1e-3, 8
# Scores further apart are under a mask, and their softmax will be in float.
_WIDEST_SCORES = 200

# Takes a function that calls operators, on nodes or on values, and the operands.
Form = Callable[..., Any]


@dataclass
class _Trial:
    """The first form is the node as it is, and the others are in the order of their cost."""

    operands: list[Node]
    forms: Sequence[tuple[Form, str]]
    losses: Tensor = field(default_factory=lambda: torch.zeros(()))


def choose_forms(job: Job) -> None:
    edit = job.edit
    trials = {node: trial for node in edit.graph.nodes if (trial := _trial_for(job, node))}
    if trials:
        _measure(job, trials)
    results: dict[Node, Node] = {}
    for node, trial in trials.items():
        own, *others = trial.losses.tolist()
        is_gelu = operator_name(node) == "gelu"
        if is_gelu and min(others) > max(_LOSS_FOR_FLOAT, _RATIO_FOR_FLOAT * own):
            job.in_float[node] = "no form of GELU that the NPU runs is accurate enough here"
            continue
        harmless = max(_HARMLESS_LOSS, _HARMLESS_RATIO * min(others if is_gelu else [own, *others]))
        if is_gelu or own > harmless:
            form, remedy = next(
                f for f, loss in zip(trial.forms[1:], others, strict=True) if not loss > harmless
            )
            operands = [results.get(operand, operand) for operand in trial.operands]
            with edit.before(node):
                if not is_gelu:
                    operands[0] = edit.reshape(operands[0], shape_of(node.all_input_nodes[0]))
                results[node] = form(edit, *operands)
            edit.replace(node, results[node])
            job.remedies[results[node]] = remedy
    edit.finish()


def _trial_for(job: Job, node: Node) -> _Trial | None:
    if not is_float(node) or job.edit.is_constant(node) or job.stays_in_float(node):
        return None
    if operator_name(node) == "gelu":
        return _Trial(
            node.all_input_nodes,
            [(lambda call, x: call(aten.gelu.default, x, **node.kwargs), ""), *gelu.FORMS],
        )
    # Dividing by a sum takes RSQRT, and a sum with a range of its own.
    may_divide = job.settings.has_newer_operators and not job.settings.no_rewrites
    softmax = attention.softmax_before(node) if may_divide else None
    if softmax is None or job.stays_in_float(softmax) or job.edit.is_constant(node.args[1]):
        return None
    return _Trial([softmax.all_input_nodes[0], node.all_input_nodes[1]], attention.FORMS)


def _measure(job: Job, trials: dict[Node, _Trial]) -> None:
    runner = Runner(job.edit)
    chosen = probes(job, runner)
    wanted = {node for result, trial in trials.items() for node in (result, *trial.operands)}
    seen: dict[Node, tuple[Tensor, Tensor]] = {}

    def visit(node: Node, values: Tensor, gradients: Tensor) -> None:
        if node in wanted:
            seen[node] = values, gradients

    for done, chunk in enumerate(chunks := runner.chunks(chosen)):
        job.progress("trying forms", done, len(chunks))
        seen.clear()
        backpropagate(job, runner, chunk, visit)
        for node, trial in trials.items():
            operands = [seen[operand][0] for operand in trial.operands if operand in seen]
            if node not in seen or len(operands) < len(trial.operands):
                trial.losses = trial.losses + torch.zeros(len(trial.forms))
                continue
            exact, gradients = seen[node]
            if operator_name(node) == "bmm":
                # The samples join the batch.
                rows = operands[0].reshape(-1, *shape_of(node.all_input_nodes[0])[1:])
                operands = [rows, operands[1].flatten(0, 1)]
            errors = [form(_in_int8, *operands).reshape(exact.shape) - exact for form, _ in trial.forms]
            if operator_name(node) == "bmm" and not operands[0].max() - operands[0].min() < _WIDEST_SCORES:
                errors = [torch.zeros_like(exact)] * len(errors)
            trial.losses = trial.losses + torch.stack([_loss(error * gradients) for error in errors]) / len(
                chosen
            )


def _loss(effects: Tensor) -> Tensor:
    """A form's errors may all point one way, and then they add up before they are squared."""
    rows = effects.nan_to_num(0.0).reshape(len(effects), -1)
    return rows.square().sum().maximum(rows.sum(1).square().sum())


def _in_int8(operator: Any, *operands: Any, **options: Any) -> Tensor:
    """Rounds about as the finished program will."""
    if operator is aten.bmm.default:
        operands = (_rounded(operands[0], float(operands[0].max()) / 127), operands[1])
    result: Tensor = operator(*operands, **options)
    if operator in (aten.sigmoid.default, aten.softmax.int):
        return _rounded(result, 1 / 256)
    if operator is aten.exp.default:
        return _rounded(result, 1 / 127)
    # These keep their operand's steps, or get a narrow window, or fold into a layer.
    if operator in (aten.amax.default, aten.sub.Tensor) or isinstance(operands[-1], float):
        return result
    return _rounded(result, float(result.max().clamp(min=0) - result.min().clamp(max=0)) / 255)


def _rounded(values: Tensor, step: float) -> Tensor:
    return (values / step).round() * step if step > 0 else values
