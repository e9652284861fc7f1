"""What a build demands of a report. The gates are those of neutronc."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict

from google.protobuf import json_format

from neutrond._errors import GateError, OptionError
from neutrond._files import PathLike
from neutrond._report import Report
from neutrond._text import counted, printable
from neutrond.v1 import report_pb2

_NEWEST_REPORT_FORMAT = 1
_BUDGETS = ("program", "method_pool", "temp_pool")


class GateOptions(TypedDict, total=False):
    require_full_npu: bool
    min_npu_share: float
    min_npu_mac_share: float
    max_partitions: int
    max_program: int
    max_method_pool: int
    max_temp_pool: int
    baseline: Report | PathLike


class Gates:
    def __init__(self, keywords: Any) -> None:
        """Takes its own entries out of `keywords`."""
        given = {name: keywords.pop(name, None) for name in GateOptions.__annotations__}
        self._full_npu = given.pop("require_full_npu")
        self._baseline = _read_baseline(given.pop("baseline"))
        self._limits: dict[str, float] = {name: value for name, value in given.items() if value is not None}
        for name, value in self._limits.items():
            is_share = name.endswith("_share")
            if not isinstance(value, int | float) or not 0 <= value <= (100 if is_share else math.inf):
                wanted = "a percentage from 0 to 100" if is_share else "a number, and not negative"
                raise OptionError(f"{name} is {value!r}, but must be {wanted}.")
            # Whoever writes 0.9 means 90%, and would get a gate that never closes.
            if is_share and 0 < value <= 1:
                raise OptionError(f"{name} is a percentage. For {value:.0%}, write {100 * value:g}.")

    def check(self, report: Report) -> None:
        if violations := [printable(violation) for violation in self._violations(report)]:
            error = GateError("\n".join([*violations, "", str(report)]))
            error.report = report
            raise error

    def _violations(self, report: Report) -> Iterator[str]:
        summary = report.summary
        elsewhere = summary.cpu_nodes + summary.other_delegate_nodes
        if self._full_npu and elsewhere:
            yield f"require_full_npu is set, but {counted(elsewhere, 'node')} would not run on the NPU."
        figures = {
            "min_npu_share": _share(summary.npu_nodes, elsewhere),
            "min_npu_mac_share": _share(summary.npu_multiply_accumulates, summary.cpu_multiply_accumulates),
            "max_partitions": summary.partitions,
        } | {f"max_{name}": getattr(report.message.memory, name).bytes for name in _BUDGETS}
        for name, limit in self._limits.items():
            if figures[name] < limit if name.startswith("min") else figures[name] > limit:
                yield f"{name} is {limit}, but the program has {math.floor(10 * figures[name]) / 10:.10g}."
        if self._baseline:
            for what, before, now in _comparisons(self._baseline, report):
                if now > before:
                    yield f"Since the baseline, {what} rose from {before} to {now}."


def _share(part: int, rest: int) -> float:
    return 100 * part / (part + rest) if part + rest else 100


def _comparisons(old: Report, new: Report) -> Iterator[tuple[str, int, int]]:
    # By operator and not by name, because nodes are numbered anew when a layer is added.
    before, now = (Counter(node.op for node in report.cpu_nodes) for report in (old, new))
    yield from ((f"{op} nodes on the CPU", before[op], count) for op, count in now.items())
    yield (
        "multiply-accumulates on the CPU",
        old.summary.cpu_multiply_accumulates,
        new.summary.cpu_multiply_accumulates,
    )
    # A first partition is progress.
    yield "partitions", max(1, old.summary.partitions), new.summary.partitions
    for name in _BUDGETS:
        first, second = (getattr(report.message.memory, name) for report in (old, new))
        # An estimate and a real figure differ even when nothing has changed.
        if first.provenance == second.provenance:
            yield f"the {name.replace('_', ' ')}'s bytes", first.bytes, second.bytes


def _read_baseline(baseline: Report | PathLike | None) -> Report | None:
    if baseline is None or isinstance(baseline, Report):
        return baseline
    message = report_pb2.Report()
    try:
        json_format.Parse(Path(baseline).read_text("utf-8-sig"), message, ignore_unknown_fields=True)
    except (OSError, ValueError, json_format.ParseError) as error:
        raise OptionError(f"Cannot read the baseline {baseline} as a report in UTF-8: {error}") from None
    if not 0 < message.format_version <= _NEWEST_REPORT_FORMAT or not message.HasField("summary"):
        raise OptionError(
            f"The baseline {baseline} is no report of format {_NEWEST_REPORT_FORMAT}. Save it anew."
        )
    return Report(message)
