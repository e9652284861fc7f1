"""Measures every float tensor: its extremes on all samples, and its effect on the outputs on some."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._errors import ModelError
from neutrond._quantization.calibration import spread
from neutrond._quantization.channels import follow_channels
from neutrond._quantization.editing import Editor, is_float, operator_name, size_of
from neutrond._quantization.execution import Runner, outputs_of
from neutrond._quantization.job import Job
from neutrond._quantization.operators import Bounds, Kind, kind_of
from neutrond._quantization.recurrent import role_of
from neutrond._quantization.sensitivity import backpropagate, probes
from neutrond._quantization.statistics import Statistics
from neutrond._quantization.windows import Window, find_windows

# Factors need only the channels' proportions, so a large model shows them fewer samples.
_ELEMENTS_FOR_FACTORS, _FEWEST_FOR_FACTORS = 1 << 31, 32


def observe(job: Job, *, for_ranges: bool = True) -> None:
    """Without `for_ranges` it takes only what preconditioning needs, which is quicker."""
    runner = Runner(job.edit)
    numbers, copies = follow_channels(job.edit).numbers, _rearrangements(job.edit)
    roles: dict[tuple[str, torch.Size], list[Node]] = {}
    for node, own in numbers.items():
        if node not in copies:
            roles.setdefault((role_of(node), own.shape), []).append(node)
    members = {Statistics(nodes, shape): nodes for (_, shape), nodes in roles.items()}
    found = {node: statistics for statistics, nodes in members.items() for node in nodes}
    chosen = probes(job, runner)
    indices: Sequence[int] = range(len(job.samples))
    if not for_ranges:
        indices = spread(indices, max(_ELEMENTS_FOR_FACTORS // runner.elements, _FEWEST_FOR_FACTORS))
    done, total = 0, len(indices) + len(chosen)
    waiting: dict[Statistics, dict[Node, tuple[Tensor, ...]]] = {}

    def joined(node: Node, *tensors: Tensor) -> Sequence[Tensor]:
        """Those of all nodes of its role, once it is the last to bring them."""
        nodes = members[found[node]] if node in found else []
        if len(nodes) < 2:
            return tensors if nodes else ()
        waiting.setdefault(found[node], {})[node] = tensors
        if len(waiting[found[node]]) < len(nodes):
            return ()
        parts = map(waiting.pop(found[node]).__getitem__, nodes)
        return [torch.cat(column, 1) for column in zip(*parts, strict=True)]

    outputs = set(outputs_of(job.edit))
    with torch.no_grad():
        for chunk in runner.chunks(indices):
            job.progress("observing", done, total)
            for node, values in runner.trace(job.samples.stacked(chunk)):
                if whole := joined(node, values):
                    found[node].add_values(*whole)
                if node in outputs and is_float(node) and values.isnan().any():
                    raise _not_a_number(job, runner, chunk[int(values.isnan().nonzero()[0, 0])])
            done += len(chunk)

    def extent_of(node: Node) -> Bounds:
        own = found[copies.get(node, node)]
        return (-float(own.reach(1).max()), float(own.reach(0).max())) if own.is_finite else own.window.bounds

    # The second windows depend on extents within the first.
    for extents in (None, extent_of) if for_ranges else (None,):
        windows = find_windows(job.edit, job.stays_in_float, extents)
        for statistics, nodes in members.items():
            statistics.set_window(functools.reduce(Window.hull, map(windows.__getitem__, nodes)))

    def visit(node: Node, values: Tensor, gradients: Tensor) -> None:
        if whole := joined(node, values, gradients):
            found[node].add_gradients(*whole, for_ranges=for_ranges)

    def visit_edge(node: Node, reader: Node, gradients: Tensor) -> None:
        found[node].add_reader_gradients(reader, gradients)

    for chunk in runner.chunks(chosen, keeps_all=True):
        job.progress("observing", done, total)
        backpropagate(job, runner, chunk, visit, visit_edge)
        done += len(chunk)
    for statistics in members:
        statistics.finish(len(chosen))
    job.statistics = found | {node: found[original] for node, original in copies.items()}


def _rearrangements(edit: Editor) -> dict[Node, Node]:
    """Tensors that hold the values of another and have its one reader, so that its statistics are theirs."""
    originals: dict[Node, Node] = {}
    for node in edit.graph.nodes:
        if kind_of(node) is Kind.MOVEMENT and is_float(node) and not edit.is_constant(node):
            source, *others = node.all_input_nodes
            is_same = not others and "pad" not in operator_name(node) and size_of(source) == size_of(node)
            # A layer needs its input's statistics along its own channels.
            readers = [kind_of(user) is not Kind.WEIGHTED for user in node.users]
            if is_same and len(source.users) == 1 and readers == [True]:
                originals[node] = originals.get(source, source)
    return originals


def _not_a_number(job: Job, runner: Runner, sample: int) -> ModelError:
    traced = runner.trace(job.samples.stacked([sample]))
    first = next(node for node, values in traced if isinstance(values, Tensor) and values.isnan().any())
    return ModelError(
        f"The model computes NaN or infinity on sample {sample} of the calibration data, first at node "
        f"{first.name}, and returns it. Check the model and the data.",
        node=first.name,
    )
