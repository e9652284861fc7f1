"""The quantizer's steps, in their order. docs/quantization.md gives the method."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from neutrond import _accuracy
from neutrond._progress import Listener
from neutrond._quantization import check
from neutrond._quantization.calibration import Samples, spread, warnings_about
from neutrond._quantization.choose import Plan, choose
from neutrond._quantization.editing import Editor
from neutrond._quantization.emit import emit
from neutrond._quantization.equalize import equalize
from neutrond._quantization.exactness import keep_integers_exact
from neutrond._quantization.execution import sources_of
from neutrond._quantization.export import copy_as_module, own_module
from neutrond._quantization.forms import choose_forms
from neutrond._quantization.job import Job
from neutrond._quantization.lifting import to_program
from neutrond._quantization.observe import observe
from neutrond._quantization.rewrites import rewrite
from neutrond._quantization.rotate import rotate_streams
from neutrond._quantization.rounding import round_and_correct
from neutrond._quantization.sensitivity import weigh_outputs
from neutrond._quantization.settings import Settings
from neutrond._quantization.standardize import standardize
from neutrond._quantization.windows import saturates_by_rounding
from neutrond.v1 import report_pb2

# One sample in this many is kept out of the fit of the weights, so that the check is not flattered.
_HELD_OUT_EVERY = 6
_FEWEST_HELD_OUT, _MOST_CHECKED = 4, 64


def make_plan(job: Job) -> Plan:
    """All that comes before the rounding. The graph still computes in float what the model does."""
    weigh_outputs(job)
    rewrite(job.edit, job.settings)
    rotate_streams(job)
    keep_integers_exact(job)
    choose_forms(job)
    rewrite(job.edit, job.settings)
    observe(job, for_ranges=False)
    equalize(job)
    observe(job)
    # Remedies in the order of their cost: a layer goes to the CPU only if float beside it does not help.
    before = set(job.in_float)
    is_changed = standardize(job, choose(job, may_float_layers=False))
    if is_changed or any(map(saturates_by_rounding, job.in_float.keys() - before)):
        observe(job)
    return choose(job, may_float_layers=True)


# A caller's inference mode would silence the gradients that all choices rest on.
@torch.inference_mode(False)
def run(
    exported: ExportedProgram,
    example: tuple[Any, ...],
    inputs: Samples,
    settings: Settings,
    progress: Listener,
) -> tuple[ExportedProgram, report_pb2.Accuracy]:
    job = start(exported, example, inputs, settings, progress)
    fitted, checked = _split(job)
    with repeatable(example):
        plan = make_plan(job)
        rounded = round_and_correct(job, plan, fitted)
        layers = check.describe_layers(job, plan, rounded)
        successors = emit(job.edit, plan, rounded)
        progress("checking", 0, 0)
        program, names = to_program(job.edit.module, example)
        results = pytree.tree_leaves(job.edit.graph.output_node().args)
        samples = (arguments_of(inputs[index], example) for index in checked)
        accuracy = check.compare(copy_as_module(exported), copy_as_module(program), results, samples)
    for node, layer in layers.items():
        for name in filter(None, map(names.get, successors.get(node, [node]))):
            layer.node = name
            accuracy.layers.append(layer)
            layer.loss_share = 0
    accuracy.warnings.extend(warnings_about(inputs, [node.name for node in sources_of(job.edit)]))
    if not plan.scheme.kinds:
        accuracy.warnings.append(_why_all_is_float(job))
    _accuracy.attach(program, accuracy)
    return program, accuracy


def _why_all_is_float(job: Job) -> str:
    reason = next(
        iter(job.in_float.values()), "it has no float32 operator that the NPU runs and may be given"
    )
    return f"Nothing in the model was quantized, so none of it will run on the NPU: {reason}."


def start(
    exported: ExportedProgram,
    example: tuple[Any, ...],
    inputs: Samples,
    settings: Settings,
    progress: Listener,
) -> Job:
    edit = Editor(own_module(exported))
    state = [edit.evaluate(node) for node in sources_of(edit) if edit.is_state(node)]
    return Job(
        edit, settings, Samples(_with_state(edit, state, example, inputs)) if state else inputs, progress
    )


def _with_state(
    edit: Editor, state: list[Tensor], example: tuple[Any, ...], inputs: Samples
) -> Iterator[list[Tensor]]:
    """Plays the samples in their order, and leaves the buffers as they were."""
    initial = [buffer.clone() for buffer in state]
    with torch.no_grad():
        for index in range(len(inputs)):
            yield inputs[index] + state
            edit.module(*arguments_of(inputs[index], example))
        for buffer, value in zip(state, initial, strict=True):
            buffer.copy_(value)


def arguments_of(tensors: Sequence[Tensor], example: tuple[Any, ...]) -> tuple[Any, ...]:
    """The graph was traced for the example's strides."""
    remaining = iter(tensors)
    arguments: tuple[Any, ...] = pytree.tree_map_only(
        Tensor, lambda like: torch.empty_like(like).copy_(next(remaining)), example
    )
    return arguments


def _split(job: Job) -> tuple[list[int], list[int]]:
    """The samples to fit the weights on, and those to check on."""
    everything = list(range(len(job.samples)))
    if any(map(job.edit.is_state, job.edit.graph.nodes)):
        return everything, everything[:_MOST_CHECKED]  # State needs them in their order.
    held_out = spread(everything, min(len(everything) // _HELD_OUT_EVERY, _MOST_CHECKED))
    if len(held_out) < _FEWEST_HELD_OUT:
        return everything, everything
    return sorted(set(everything) - set(held_out)), held_out


@contextmanager
def repeatable(example: tuple[Any, ...]) -> Iterator[None]:
    """Gives the same random numbers on every run, on the model's device, and leaves the user's own alone."""
    devices = {leaf.device for leaf in pytree.tree_leaves(example) if isinstance(leaf, Tensor)}
    others = [device for device in devices if device.type != "cpu"]
    with torch.random.fork_rng(others), others[0] if others else nullcontext():
        torch.manual_seed(0)
        yield
