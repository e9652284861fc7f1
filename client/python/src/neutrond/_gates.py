"""What a build demands of a report. The daemon checks it."""

import math
import warnings
from collections import Counter
from datetime import timedelta
from numbers import Real
from typing import Any, TypedDict

from google.protobuf import json_format

from neutrond._errors import GateError, LimitError, OptionError
from neutrond._files import MAX_REPORT_BYTES, PathLike, read_bounded
from neutrond._report import Report
from neutrond._text import printable
from neutrond.v1 import report_pb2, service_pb2

_NEWEST_REPORT_FORMAT = 1
_LARGEST_LIMIT = 2**63 - 1


class GateOptions(TypedDict, total=False):
    require_full_npu: bool
    min_npu_share: float
    min_npu_mac_share: float
    max_partitions: int
    max_program: int
    max_ram: int
    max_method_pool: int
    max_temp_pool: int
    max_time: float | timedelta
    min_snr_db: float | None
    baseline: Report | PathLike


def take_gates(keywords: Any) -> service_pb2.Gates | None:
    """Takes its own entries out of `keywords`."""
    given = {name: keywords.pop(name, None) for name in GateOptions.__annotations__}
    fields = {name: _field_value(name, value) for name, value in given.items() if value is not None}
    return service_pb2.Gates(**fields) if fields else None


def raise_violations(report: Report) -> Report:
    """Returns a report that has none."""
    run = report.message.run
    for text in run.unchecked:
        warnings.warn(printable(text), stacklevel=3)
    if violations := [printable(f"{violation.gate}: {violation.text}.") for violation in run.violations]:
        error = GateError("\n".join([*violations, "", str(report)]))
        error.report = report
        raise error
    return report


def _field_value(name: str, value: Any) -> Any:
    if name == "require_full_npu":
        return bool(value)
    if name == "baseline":
        return _baseline(value if isinstance(value, Report) else _read_report(value))
    if name == "min_snr_db":
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise OptionError(f"min_snr_db is {value!r}, but must be a number of decibels, or None.")
        return float(value)
    if name == "max_time":
        seconds = value.total_seconds() if isinstance(value, timedelta) else value
        if isinstance(seconds, bool) or not isinstance(seconds, Real) or not float(seconds) >= 0:
            raise OptionError(
                f"max_time is {value!r}, but must be a number of seconds or a timedelta, and not negative."
            )
        return float(seconds)
    is_share = name.endswith("_share")
    if not isinstance(value, int | float) or not 0 <= value <= (100 if is_share else math.inf):
        wanted = "a percentage from 0 to 100" if is_share else "a number, and not negative"
        raise OptionError(f"{name} is {value!r}, but must be {wanted}.")
    # Whoever writes 0.9 means 90%, and would get a gate that never fails.
    if is_share and 0 < value <= 1:
        raise OptionError(f"{name} is a percentage. For {value:.0%}, write {100 * value:g}.")
    return value if is_share else int(min(value, _LARGEST_LIMIT))


def _baseline(report: Report) -> service_pb2.Gates.Baseline:
    figures = {f.name: v for f, v in report.message.ListFields() if f.name.endswith(("summary", "memory"))}
    operators = Counter(node.op for node in report.cpu_nodes)
    return service_pb2.Gates.Baseline(report=report_pb2.Report(**figures), cpu_operators=operators)


def _read_report(path: PathLike) -> Report:
    message = report_pb2.Report()
    try:
        text = read_bounded(path, MAX_REPORT_BYTES).decode("utf-8-sig")
        json_format.Parse(text, message, ignore_unknown_fields=True)
    except (OSError, ValueError, LimitError, json_format.ParseError) as error:
        raise OptionError(f"Cannot read the baseline {path} as a report in UTF-8: {error}") from None
    if not 0 < message.format_version <= _NEWEST_REPORT_FORMAT or not message.HasField("summary"):
        raise OptionError(
            f"The baseline {path} is no report of format {_NEWEST_REPORT_FORMAT}. Save it anew."
        )
    return Report(message)
