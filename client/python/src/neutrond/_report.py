"""What the compiler decided, and why."""

import inspect
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath
from typing import Any

from google.protobuf import json_format

from neutrond._files import PathLike, write_atomically
from neutrond._text import Page, Table, counted, printable
from neutrond.v1 import report_pb2

_MAX_NODES_SHOWN = 30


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
    def estimated_time(self) -> report_pb2.Timing:
        """Of the slowest method. `total` has `seconds`, `low_seconds` and `high_seconds`."""
        return self.message.estimated_time

    @property
    def headline(self) -> str:
        """Accuracy, time, RAM and flash, a line each."""
        facts = [fact for fact in self.message.overview if fact.figure]
        return "\n".join(printable(f"{fact.name:<9} {fact.text}") for fact in facts)

    @property
    def warnings(self) -> Sequence[str]:
        return list(self.message.warnings)

    @property
    def cache(self) -> str:
        """One of "hit", "miss", "shared" and "bypassed"."""
        return report_pb2.CacheOutcome.Name(self.message.run.cache).removeprefix("CACHE_OUTCOME_").lower()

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
        facts = [(fact.name, fact.text) for fact in message.overview]
        if message.HasField("toolchain"):
            facts.append(("cache", self.cache))
        facts += _ports_and_memory(message)
        page.parts += [f"  {name:<12} {text}" for name, text in facts]
        page.parts += [f"Warning: {warning}" for warning in message.warnings]
        for method in message.methods:
            if method.steps and method.estimated_time.facts:
                subject = f" of {method.name}" if len(message.methods) > 1 else ""
                page.parts.append(f"Time{subject}, estimated:")
                page.parts += [f"  {fact.name:<12} {fact.text}" for fact in method.estimated_time.facts]
        if message.fitting.stretches:
            header, *stretches = (list(row.cells) for row in message.fitting.table.rows)
            page.parts += ["In bands, to fit:", Table(header, stretches)]
        for accuracy in message.accuracy:
            page.parts += _describe(accuracy)
        if nodes := sorted(self.cpu_nodes, key=lambda node: node.estimated_gain.rank):
            rows = [(_identify(node), _explain(node)) for node in nodes[:_MAX_NODES_SHOWN]]
            page.parts.append(Table(("On the CPU", "Why"), rows))
            if len(nodes) > len(rows):
                page.parts.append(f"... and {len(nodes) - len(rows):,} more in `cpu_nodes`.")
        return page


def _ports_and_memory(message: report_pb2.Report) -> Iterator[tuple[str, str]]:
    for method in message.methods:
        prefix = f"{method.name}: " if len(message.methods) > 1 else ""
        for name, ports in (("input", method.inputs), ("output", method.outputs)):
            yield from ((name, prefix + port.text) for port in ports if port.text)
    memory = message.memory
    figures = {
        "program": memory.program,
        "method pool": memory.method_pool,
        "temp pool": memory.temp_pool,
        "both pools": memory.ram,
    }
    yield from ((name, figure.text) for name, figure in figures.items() if figure.text)


def _describe(accuracy: report_pb2.Accuracy) -> Iterator[str | Table]:
    yield f"{accuracy.title}:"
    yield from (f"  {output.name}: {output.text}" for output in accuracy.outputs)
    yield from (f"Warning from the quantizer: {warning}" for warning in accuracy.warnings)
    if rows := [list(row.cells) for row in accuracy.worst_layers.rows]:
        yield Table(rows[0], rows[1:])


def _identify(node: report_pb2.NodeReport) -> list[str]:
    own = [frame for frame in node.source if not frame.in_library] or node.source
    lines = [node.name, *(f"  {PureWindowsPath(frame.file).name}:{frame.line}" for frame in own[-1:])]
    return [*lines, f"  about {node.estimated_time.text}"] if node.estimated_time.text else lines


def _explain(node: report_pb2.NodeReport) -> list[str]:
    lines = []
    for reason in node.reasons:
        lines.append(f"{reason.text or reason.message} [{reason.rule}]")
        if reason.remedy:
            lines.append(f"  {reason.remedy}")
    return lines
