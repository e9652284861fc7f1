"""What the compiler decided, and why."""

import inspect
import math
from collections.abc import Iterator, Sequence
from typing import Any

from google.protobuf import json_format

from neutrond._files import PathLike, write_atomically
from neutrond._source import own_line
from neutrond._text import Page, Table, counted
from neutrond.v1 import report_pb2

_MAX_NODES_SHOWN = 30
_MAX_LAYERS_SHOWN = 5
_CACHE_OUTCOMES = {
    report_pb2.CACHE_OUTCOME_MISS: "miss",
    report_pb2.CACHE_OUTCOME_HIT: "hit",
    report_pb2.CACHE_OUTCOME_SHARED: "shared",
    report_pb2.CACHE_OUTCOME_BYPASSED: "bypassed",
}


class Report:
    """Prints as a summary. `message` is the whole neutrond.v1.Report."""

    def __init__(self, message: report_pb2.Report) -> None:
        self.message = message

    @property
    def summary(self) -> report_pb2.Summary:
        return self.message.summary

    @property
    def nodes(self) -> Sequence[report_pb2.NodeReport]:
        return list(self.message.nodes)

    @property
    def cpu_nodes(self) -> Sequence[report_pb2.NodeReport]:
        """The nodes left on the CPU, each with its `reasons`."""
        return [node for node in self.message.nodes if node.placement == report_pb2.PLACEMENT_CPU]

    @property
    def partitions(self) -> Sequence[report_pb2.PartitionReport]:
        return list(self.message.partitions)

    @property
    def accuracy(self) -> Sequence[report_pb2.Accuracy]:
        """What the quantizer measured, for each method that came with a measurement."""
        return list(self.message.accuracy)

    @property
    def warnings(self) -> Sequence[str]:
        return list(self.message.warnings)

    @property
    def cache(self) -> str:
        """One of "hit", "miss", "shared" and "bypassed"."""
        return _CACHE_OUTCOMES.get(self.message.run.cache, "unknown")

    def to_json(self) -> str:
        """The format of `neutronc --report`."""
        # protobuf 5.26 renamed the argument that prints zeros.
        known = inspect.signature(json_format.MessageToJson).parameters
        names = ("always_print_fields_with_no_presence", "including_default_value_fields")
        zeros: dict[str, Any] = {next(name for name in names if name in known): True}
        return str(json_format.MessageToJson(self.message, **zeros))

    def save(self, path: PathLike) -> None:
        write_atomically(path, (self.to_json() + "\n").encode())

    def __repr__(self) -> str:
        return self._page().to_text()

    def _repr_html_(self) -> str:
        return self._page().to_html()

    def _page(self) -> Page:
        message, summary = self.message, self.summary
        page = Page(
            f"{message.label or 'model'}: {summary.npu_nodes:,} of "
            f"{counted(summary.npu_nodes + summary.cpu_nodes, 'node')} on the NPU, "
            f"in {counted(summary.partitions, 'partition')}"
        )
        if work := summary.npu_multiply_accumulates + summary.cpu_multiply_accumulates:
            # Rounded down, so that 100% means all.
            share = 1000 * summary.npu_multiply_accumulates // work / 10
            page.parts.append(f"{share:g}% of {work:,} multiply-accumulates are on the NPU.")
        if toolchain := message.toolchain.name:
            kind = "runs on a host, not on a board" if toolchain == "reference" else message.toolchain.version
            page.parts.append(
                f"Toolchain {toolchain} ({kind}); {summary.program_bytes:,} bytes; cache {self.cache}."
            )
        page.parts += [f"Warning: {warning}" for warning in message.warnings]
        page.parts += [f"The converter refused {r.node}: {r.why}" for r in message.recoveries]
        for accuracy in message.accuracy:
            page.parts += _describe(accuracy, names_method=len(message.methods) > 1)
        if nodes := sorted(self.cpu_nodes, key=lambda node: -node.multiply_accumulates):
            rows = [(_identify(node), _explain(node)) for node in nodes[:_MAX_NODES_SHOWN]]
            page.parts.append(Table(("On the CPU", "Why"), rows))
            if len(nodes) > len(rows):
                page.parts.append(f"... and {len(nodes) - len(rows):,} more in `cpu_nodes`.")
        return page


def decibels(value: float) -> str:
    """Rounds down, so that a figure never seems to meet a gate that it misses."""
    return f"{math.floor(10 * value) / 10:.1f} dB"


def _describe(accuracy: report_pb2.Accuracy, *, names_method: bool) -> Iterator[str | Table]:
    subject = f" of {accuracy.method}" if names_method else ""
    samples = counted(accuracy.samples, "calibration sample")
    yield f"Accuracy{subject} against float, measured by the quantizer on {samples}:"
    for output in accuracy.outputs:
        figures = [f"SNR {decibels(output.snr_db)}"]
        if output.worst_part:
            figures.append(f"{decibels(output.worst_part_snr_db)} in {output.worst_part}")
        if output.HasField("top1_agreement"):
            figures.append(f"top-1 agreement {math.floor(10 * output.top1_agreement) / 10:g}%")
        yield f"  {output.name}: {', '.join(figures)}"
    yield from (f"Warning from the quantizer: {warning}" for warning in accuracy.warnings)

    layers = sorted(accuracy.layers, key=lambda layer: -layer.loss_share)
    rows = [
        (
            f"{layer.loss_share:.1%}",
            decibels(layer.snr_db),
            layer.nodes[0] if layer.nodes else layer.node,
            layer.module,
            ("kept in float: " if layer.kept_in_float else "") + layer.remedy,
        )
        for layer in layers[:_MAX_LAYERS_SHOWN]
        if layer.loss_share
    ]
    if not rows:
        return
    if others := layers[len(rows) :]:
        rest = sum(layer.loss_share for layer in others)
        rows.append((f"{rest:.1%}", "", f"{len(others):,} more in `accuracy`", "", ""))
    yield Table(("Share of the loss (estimated)", "SNR", "Node", "Module", "The quantizer's remedy"), rows)


def _identify(node: report_pb2.NodeReport) -> list[str]:
    line = own_line((frame.file, frame.line) for frame in node.source)
    return [node.name, f"  {line}"] if line else [node.name]


def _explain(node: report_pb2.NodeReport) -> list[str]:
    lines = []
    for reason in node.reasons:
        figures = [
            f"{word} {value}" for word, value in (("seen", reason.seen), ("limit", reason.limit)) if value
        ]
        lines.append(f"{reason.message} [{'; '.join([reason.rule, *figures])}]")
        if reason.remedy:
            lines.append(f"  {reason.remedy}")
    return lines
