"""What a build demands of a report. The gates are those of neutronc."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator
from numbers import Real
from typing import Any, TypedDict

from google.protobuf import json_format

from neutrond._errors import GateError, LimitError, OptionError
from neutrond._files import MAX_REPORT_BYTES, PathLike, read_bounded
from neutrond._report import Report, decibels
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
    min_snr_db: float | None
    baseline: Report | PathLike


class Gates:
    def __init__(self, keywords: Any) -> None:
        """Takes its own entries out of `keywords`."""
        given = {name: keywords.pop(name, None) for name in GateOptions.__annotations__}
        self._full_npu = given.pop("require_full_npu")
        self._baseline = _read_baseline(given.pop("baseline"))
        self._min_snr_db = snr = given.pop("min_snr_db")
        if snr is not None and (isinstance(snr, bool) or not isinstance(snr, Real) or not math.isfinite(snr)):
            raise OptionError(f"min_snr_db is {snr!r}, but must be a number of decibels, or None.")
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
        if self._min_snr_db is not None:
            yield from _accuracy_shortfalls(report, self._min_snr_db)
        if self._baseline:
            for what, before, now in _comparisons(self._baseline, report):
                if now > before:
                    yield f"Since the baseline, {what} rose from {before} to {now}."


def _share(part: int, rest: int) -> float:
    return 100 * part / (part + rest) if part + rest else 100


def _accuracy_shortfalls(report: Report, min_snr_db: float) -> Iterator[str]:
    demand, methods = f"min_snr_db is {min_snr_db}, but", report.message.methods
    measured = {accuracy.method: accuracy.outputs for accuracy in report.accuracy if accuracy.outputs}
    for method, outputs in measured.items():
        for output in outputs:
            if output.worst_part_snr_db < min_snr_db:
                name = f"{output.name} of {method}" if len(methods) > 1 else output.name
                part = f" in {output.worst_part}" if output.worst_part else ""
                yield f"{demand} {name} has a measured SNR of {decibels(output.worst_part_snr_db)}{part}."
    lacking = [f"the method {m.name}" for m in methods if m.steps and m.name not in measured]
    for what in lacking if measured else ["the model"]:
        yield f"{demand} {what} has no measured accuracy to check. Make it with neutrond.quantize."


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
        if first.provenance != second.provenance:
            first, second = (getattr(_estimates(report), name) for report in (old, new))
        title = name.replace("_", " ")
        if first.provenance != second.provenance:
            warnings.warn(
                f"The {title} is not compared with the baseline, because only one report has an estimate of "
                "it. Save the baseline again.",
                stacklevel=1,
            )
        elif second.bytes - second.overhead_bytes > first.bytes - first.overhead_bytes:
            yield f"the {title}'s bytes", first.bytes, second.bytes


def _estimates(report: Report) -> report_pb2.Memory:
    message = report.message
    return message.estimated_memory if message.HasField("estimated_memory") else message.memory


def _read_baseline(baseline: Report | PathLike | None) -> Report | None:
    if baseline is None or isinstance(baseline, Report):
        return baseline
    message = report_pb2.Report()
    try:
        text = read_bounded(baseline, MAX_REPORT_BYTES).decode("utf-8-sig")
        json_format.Parse(text, message, ignore_unknown_fields=True)
    except (OSError, ValueError, LimitError, json_format.ParseError) as error:
        raise OptionError(f"Cannot read the baseline {baseline} as a report in UTF-8: {error}") from None
    if not 0 < message.format_version <= _NEWEST_REPORT_FORMAT or not message.HasField("summary"):
        raise OptionError(
            f"The baseline {baseline} is no report of format {_NEWEST_REPORT_FORMAT}. Save it anew."
        )
    return Report(message)
