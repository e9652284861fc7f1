"""The quantizer's steps, in their order. docs/quantization.md gives the method."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from neutrond import _accuracy, _interface
from neutrond._progress import Listener
from neutrond._quantization import check
from neutrond._quantization.bases import survey
from neutrond._quantization.calibration import (
    LONGER_RUN,
    Samples,
    spread,
    warnings_about,
    warnings_about_state,
)
from neutrond._quantization.choose import Plan, choose
from neutrond._quantization.editing import Editor
from neutrond._quantization.emit import emit
from neutrond._quantization.equalize import equalize
from neutrond._quantization.exactness import keep_integers_exact
from neutrond._quantization.execution import sources_of
from neutrond._quantization.expansion import failed_expansions
from neutrond._quantization.export import copy_as_module, own_module
from neutrond._quantization.forms import choose_forms
from neutrond._quantization.gathering import gather_masks
from neutrond._quantization.harm import find_regions
from neutrond._quantization.heads import split_heads, turn_heads
from neutrond._quantization.integers import cast_at_once, fold_scaling
from neutrond._quantization.job import Job
from neutrond._quantization.lifting import to_program
from neutrond._quantization.masks import multiply_for_zeros
from neutrond._quantization.norms import expand_norms, find_norms
from neutrond._quantization.observe import observe
from neutrond._quantization.ports import drop_writes_to_state
from neutrond._quantization.rewrites import rewrite, unify_norms
from neutrond._quantization.rounding import round_and_correct
from neutrond._quantization.sensitivity import weigh_outputs
from neutrond._quantization.settings import Settings
from neutrond._quantization.standardize import standardize
from neutrond._quantization.streaming import caller_of, caller_of_program
from neutrond._quantization.streams import find_streams
from neutrond._quantization.turning import WIDEST, rounded_tensors, turn_streams
from neutrond._quantization.windows import saturates_by_rounding
from neutrond.v1 import report_pb2
from neutrond.v1.graph_pb2 import Interface

# One sample in this many is kept out of the fit of the weights, so that the check is not flattered.
_HELD_OUT_EVERY = 6
_FEWEST_HELD_OUT, _MOST_CHECKED = 4, 64
_MOST_STEPS_CHECKED = 512


def planned(
    exported: ExportedProgram,
    example: tuple[Any, ...],
    inputs: Samples,
    settings: Settings,
    progress: Listener,
) -> tuple[Job, Plan]:
    """All that comes before the rounding. The graph still computes in float what the model does."""
    job = start(exported, example, inputs, settings, progress)
    plan = make_plan(job, {})
    # The CPU runs one node more quickly and exactly than the parts that stood for it.
    if failed := failed_expansions(job):
        job = start(exported, example, inputs, settings, progress)
        plan = make_plan(job, failed)
    return job, plan


def expand(job: Job, in_float: dict[str, str]) -> None:
    """Builds norms, attention and activations from the NPU's operators, but for those named in `in_float`."""
    cast_at_once(job.edit)
    rewrite(job.edit, job.settings)
    fold_scaling(job)
    if not job.settings.no_rewrites:
        unify_norms(job.edit, job.settings)
    job.in_float |= {node: in_float[node.name] for node in job.edit.graph.nodes if node.name in in_float}
    keep_integers_exact(job)
    if not job.settings.no_rewrites:
        gather_masks(job)
    attentions = split_heads(job)
    norms = find_norms(job)
    streams = [stream for stream in find_streams(job, set(norms)) if stream.width <= WIDEST]
    tensors = [*map(rounded_tensors, streams), *(attention.rounded_tensors for attention in attentions)]
    rows = survey(job, {node: axis for axes in tensors for node, axis in axes.items()})
    turn_heads(job, attentions, rows)
    expand_norms(job, norms, turn_streams(job, streams, rows))
    choose_forms(job)
    multiply_for_zeros(job)


def make_plan(job: Job, in_float: dict[str, str]) -> Plan:
    weigh_outputs(job)
    expand(job, in_float)
    rewrite(job.edit, job.settings)
    observe(job, for_ranges=False)
    equalize(job)
    observe(job)
    # Remedies in the order of their cost: a layer goes to the CPU only if float beside it does not help.
    before = set(job.in_float)
    plan = choose(job, may_float_layers=False)
    if not find_regions(job, plan.scheme, plan.losses) and job.in_float.keys() == before:
        return plan
    is_changed = standardize(job, plan)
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
    with repeatable(example):
        job, plan = planned(exported, example, inputs, settings, progress)
        fitted, checked = _split_sequences(inputs.sequences) if inputs.sequences else _split(job)
        rounded = round_and_correct(job, plan, fitted)
        layers = check.describe_layers(job, plan, rounded)
        successors = emit(job.edit, plan, rounded)
        progress("checking", 0, 0)
        program, names = to_program(job.edit.module, example)
        results = pytree.tree_leaves(job.edit.graph.output_node().args)
        interface = _interface_of(exported, job, plan)
        if growing := warnings_about_state(inputs, _rounded_state(interface, example)):
            checked = [[*max(inputs.sequences, key=len)] * LONGER_RUN]
        steps = ((arguments_of(inputs[index], example) for index in sequence) for sequence in checked)
        exact, rough = caller_of(copy_as_module(exported)), caller_of_program(program)
        accuracy = check.compare(exact, rough, results, steps, interface)
    for node, layer in layers.items():
        for name in filter(None, map(names.get, successors.get(node, [node]))):
            layer.node = name
            accuracy.layers.append(layer)
            layer.loss_share = 0
    accuracy.warnings.extend(warnings_about(inputs, [node.name for node in sources_of(job.edit)]))
    accuracy.warnings.extend(growing)
    if not plan.scheme.kinds:
        accuracy.warnings.append(_why_all_is_float(job))
    _accuracy.attach(program, accuracy)
    _interface.attach(program, interface)
    return program, accuracy


def _interface_of(exported: ExportedProgram, job: Job, plan: Plan) -> Interface:
    interface, inputs = _interface.interface_of(exported), job.edit.graph.find_nodes(op="placeholder")
    for fed, feeding in job.settings.ports.feedback.items() if job.settings.ports else ():
        interface.stays_in_program = True
        port = interface.inputs[fed]
        port.fed_by = feeding
        if inputs[fed] in plan.scheme.carried:
            own = plan.written_as(inputs[fed])
            port.quantization.scale, port.quantization.zero_point = own.scale, own.zero_point
    return interface


def _rounded_state(interface: Interface, example: tuple[Any, ...]) -> dict[int, str]:
    """Its names, by their columns in the samples."""
    leaves = zip(interface.inputs, pytree.tree_leaves(example), strict=True)
    ports = [port for port, leaf in leaves if isinstance(leaf, Tensor)]
    return {column: port.name for column, port in enumerate(ports) if port.HasField("quantization")}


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
    if settings.ports and settings.ports.feedback:
        drop_writes_to_state(edit, settings.ports)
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
            caller_of(edit.module)(arguments_of(inputs[index], example))
        for buffer, value in zip(state, initial, strict=True):
            buffer.copy_(value)


def arguments_of(tensors: Sequence[Tensor], example: tuple[Any, ...]) -> tuple[Any, ...]:
    """The graph was traced for the example's strides."""
    remaining = iter(tensors)
    arguments: tuple[Any, ...] = pytree.tree_map_only(
        Tensor, lambda like: torch.empty_like(like).copy_(next(remaining)), example
    )
    return arguments


def _split(job: Job) -> tuple[list[int], list[Sequence[int]]]:
    """The samples to fit the weights on, and those to check on."""
    everything = list(range(len(job.samples)))
    if any(map(job.edit.is_state, job.edit.graph.nodes)):
        return everything, [everything[:_MOST_CHECKED]]  # State needs them in their order.
    held_out = spread(everything, min(len(everything) // _HELD_OUT_EVERY, _MOST_CHECKED))
    if len(held_out) < _FEWEST_HELD_OUT:
        return everything, [everything]
    return sorted(set(everything) - set(held_out)), [held_out]


def _split_sequences(sequences: list[range]) -> tuple[list[int], list[Sequence[int]]]:
    """Errors in state build up, so few whole sequences show more than the starts of many."""
    held_out = spread(sequences, len(sequences) // _HELD_OUT_EVERY)
    checked: list[Sequence[int]] = []
    for sequence in held_out or sequences:
        if room := _MOST_STEPS_CHECKED - sum(map(len, checked)):
            checked.append(sequence[:room])
    unfitted = set(held_out[: len(checked)])
    return [index for sequence in sequences if sequence not in unfitted for index in sequence], checked


@contextmanager
def repeatable(example: tuple[Any, ...]) -> Iterator[None]:
    """Gives the same random numbers on every run, on the model's device, and leaves the user's own alone."""
    devices = {leaf.device for leaf in pytree.tree_leaves(example) if isinstance(leaf, Tensor)}
    others = [device for device in devices if device.type != "cpu"]
    with torch.random.fork_rng(others), others[0] if others else nullcontext():
        torch.manual_seed(0)
        yield
