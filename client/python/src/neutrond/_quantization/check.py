"""Compares the quantized program with the float model, and says where the loss comes from."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from neutrond._errors import AccuracyError
from neutrond._fidelity import Fidelity
from neutrond._interface import feedback_of, output_name
from neutrond._quantization.choose import Plan
from neutrond._quantization.editing import operator_name
from neutrond._quantization.job import Job
from neutrond._quantization.operators import PICKING, Kind, kind_of
from neutrond._quantization.rounding import Rounded
from neutrond._quantization.streaming import Arguments, Caller, play
from neutrond._source import frames_of, own_line
from neutrond._text import Page, Table
from neutrond.v1 import report_pb2
from neutrond.v1.graph_pb2 import Interface

_MOST_DECIBELS = 200
_WORST_SHOWN = 5
_LONGEST_PATH = 128
_ADVICE = (
    "Calibrate with real inputs, prepared as on the device. Keep those modules in float with "
    "Quantizer(excluded_modules=...), or fine-tune with neutrond.prepare and Quantizer(is_qat=True). "
    "To take the program as it is, pass min_snr_db=None, or use this error's `program`."
)


def compare(
    model: Caller,
    quantized: Caller,
    results: Sequence[Any],
    sequences: Iterable[Iterable[Arguments]],
    interface: Interface,
) -> report_pb2.Accuracy:
    """`results` are the quantized graph's, flattened. Each model gets its own state back, as in use."""
    tallies = {
        position: Fidelity(result)
        for position, result in enumerate(results)
        if isinstance(result, Node) and isinstance(example := result.meta["val"], torch.Tensor)
        if example.numel()
    }
    accuracy = report_pb2.Accuracy()
    for steps in sequences:
        exact, rough = (
            play(call, own, feedback_of(interface))
            for call, own in zip((model, quantized), itertools.tee(steps), strict=True)
        )
        while True:
            # Both draw the same random numbers, if they draw any.
            with torch.random.fork_rng([]):
                _, expected = next(exact, (None, None))
            if expected is None:
                break
            _, actual = next(rough)
            for position, tally in tallies.items():
                tally.add(expected[position], actual[position])
            accuracy.samples += 1
    for position, tally in tallies.items():
        worst, part = tally.worst_part()
        accuracy.outputs.add(
            name=output_name(interface, position),
            snr_db=_capped(tally.snr_db),
            worst_part_snr_db=_capped(worst),
            worst_part=part,
            top1_agreement=tally.top1_agreement,
        )
    return accuracy


def describe_layers(job: Job, plan: Plan, rounded: Rounded) -> dict[Node, report_pb2.LayerAccuracy]:
    """In the graph's order. Rounding a float tensor counts for the first node that computes with it."""
    kinds = plan.scheme.kinds
    losses: dict[Node, float] = defaultdict(float, plan.weight_losses)
    for entry in plan.losses:
        owner = entry.reader or entry.tensor
        while owner not in kinds or (kinds[owner] in PICKING and not entry.reader):
            if (reader := next((user for user in owner.users if user in kinds), None)) is None:
                break
            owner = reader
        losses[owner] += min(entry.loss, 1e30)
    calls = [node for node in job.edit.graph.nodes if operator_name(node) and not job.edit.is_constant(node)]
    in_float = dict.fromkeys(filter(job.settings.excludes, calls), "the Quantizer excludes it") | job.in_float
    # Data movement is left in float for the sake of a node before it, or else of one after it.
    moves = [node for node in job.edit.graph.nodes if kind_of(node) is Kind.MOVEMENT and node not in kinds]
    for node in (*moves, *reversed(moves)):
        cause = next((other for other in (*node.all_input_nodes, *node.users) if other in in_float), None)
        if cause is not None and not job.edit.is_constant(node):
            in_float.setdefault(node, in_float[cause])
    remedies = job.remedies | {reader: "a range of its own" for _, reader in plan.apart} | in_float
    total = sum(losses.values()) or 1.0
    return {
        node: report_pb2.LayerAccuracy(
            module=_module_of(node)[:_LONGEST_PATH],
            loss_share=min(losses[node] / total, 1.0),
            snr_db=_capped(rounded.snr_db.get(node, math.inf)),
            remedy=remedies.get(node, ""),
            kept_in_float=node in in_float,
        )
        for node in job.edit.graph.nodes
        if node in losses or node in in_float
    }


def shortfall(accuracy: report_pb2.Accuracy, min_snr_db: float | None) -> str | None:
    worst = min(accuracy.outputs, key=lambda output: output.worst_part_snr_db, default=None)
    if min_snr_db is None or worst is None or worst.worst_part_snr_db >= min_snr_db:
        return None
    return (
        f"The quantized model is too far from the float one: {worst.name}{worst.worst_part} is at "
        f"{worst.worst_part_snr_db:.1f} dB, and the least allowed is {min_snr_db:g} dB."
    )


def require_accuracy(
    accuracy: report_pb2.Accuracy, min_snr_db: float | None, program: ExportedProgram
) -> None:
    if verdict := shortfall(accuracy, min_snr_db):
        nodes = {node.name: node for node in program.graph.nodes}
        layers = sorted(accuracy.layers, key=lambda layer: -layer.loss_share)[:_WORST_SHOWN]
        rows = [
            (e.node, f"{e.loss_share:.0%}", e.module, _source_line(nodes[e.node]))
            for e in layers
            if e.loss_share
        ]
        page = Page(
            verdict,
            [
                *accuracy.warnings,
                Table(("Tensor", "Share of the loss", "Module", "Source"), rows),
                "",
                _ADVICE,
            ],
        )
        raise AccuracyError(
            page.to_text(), node=rows[0][0] if rows else None, program=program, accuracy=accuracy
        )


def _module_of(node: Node) -> str:
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return str(paths[-1]) if paths else ""


def _source_line(node: Node) -> str:
    return own_line(frame[:2] for frame in frames_of(node.meta.get("stack_trace") or ""))


def _capped(snr_db: float) -> float:
    return -_MOST_DECIBELS if math.isnan(snr_db) else min(max(snr_db, -_MOST_DECIBELS), _MOST_DECIBELS)
