"""The outcome of `verify`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from neutrond._fidelity import decibels, error_between
from neutrond._serial.timing import Timing
from neutrond._text import Page, Table, counted


@dataclass(frozen=True)
class Difference:
    """Between two tensors, over all samples."""

    max_error: float
    rms_error: float
    snr_db: float  # Infinite if they are equal.


class Tally:
    """Sums up a Difference, one sample at a time."""

    def __init__(self) -> None:
        self._count, self._largest, self._noise, self._signal = 0, 0.0, 0.0, 0.0
        self._unequal = 0

    def add(self, expected: torch.Tensor, actual: torch.Tensor) -> None:
        expected, actual = expected.detach().double(), actual.detach().double()
        error = error_between(expected, actual)
        self._unequal += int(error.count_nonzero())
        self._count += error.numel()
        self._largest = max(self._largest, float(error.max()) if error.numel() else 0.0)
        self._noise += float(error.square().sum())
        self._signal += float(expected.nan_to_num(0.0, 0.0, 0.0).square().sum())

    def difference(self) -> Difference:
        rms_error = math.sqrt(self._noise / max(self._count, 1))
        return Difference(self._largest, rms_error, decibels(self._signal, self._noise))

    def unequal_beyond(self, other: "Tally") -> bool:
        """Whether clearly more elements differ here than rounding makes differ in `other`."""
        return self._unequal > 2 * other._unequal + 2 + self._count / 8


@dataclass(frozen=True)
class Check:
    """One tensor of the compiled program. A comparison for which a model was missing is None."""

    name: str
    step: float | None  # Its quantization step, if it has one.
    to_quantized: Difference | None
    to_float: Difference | None
    quantized_to_float: Difference | None
    drifts: bool
    # These are set for an output, if the float model was given.
    is_far_from_float: bool = False
    # The lowest ratio to float: of the whole, or of a part such as "[:, 4:8]" with far smaller values.
    worst_part_snr_db: float | None = None
    worst_part: str = ""
    top1_agreement: float | None = None  # In percent, for class scores and for indices.


@dataclass(frozen=True)
class PartitionCheck:
    """A partition's outputs. Both sides start from the same inputs, so no error is inherited."""

    index: int  # Into the report's partitions.
    outputs: Sequence[Check]

    @property
    def drifts(self) -> bool:
        return any(output.drifts for output in self.outputs)


@dataclass(frozen=True, repr=False)
class Verification:
    """Prints as a table. It is true if nothing drifts, and nothing is far from the float model."""

    samples: int
    ran_on: str
    outputs: Sequence[Check]
    partitions: Sequence[PartitionCheck]
    notes: Sequence[str]
    metric: float | None = None  # What the user's `metric` returned.
    misses_metric: bool = False
    timing: Timing | None = None  # Set by a board.

    @property
    def first_drift(self) -> PartitionCheck | None:
        return next((partition for partition in self.partitions if partition.drifts), None)

    @property
    def ok(self) -> bool:
        fails = any(output.drifts or output.is_far_from_float for output in self.outputs)
        return self.first_drift is None and not fails and not self.misses_metric

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self._page().to_text()

    def _repr_html_(self) -> str:
        return self._page().to_html()

    def _page(self) -> Page:
        if first := self.first_drift:
            where = next(output.name for output in first.outputs if output.drifts)
            verdict = f"Partition {first.index} is the first to drift from the quantized graph, at {where}."
        elif any(output.drifts for output in self.outputs):
            verdict = "The outputs drift from the quantized graph."
        elif far := next((output for output in self.outputs if output.is_far_from_float), None):
            verdict = (
                f"The program is far from the float model: {far.name}{far.worst_part} is at "
                f"{far.worst_part_snr_db:.1f} dB. It agrees with the quantized graph, so quantizing lost it."
            )
        elif self.misses_metric:
            verdict = "The metric is below `min_metric`."
        else:
            is_compared = any(output.to_float for output in self.outputs)
            verdict = (
                f"The compiled program agrees with the quantized graph{' and the float model' * is_compared}."
            )
        rows = [_row(check.name, check) for check in self.outputs]
        rows += [
            _row(f"partition {p.index}: {check.name}", check) for p in self.partitions for check in p.outputs
        ]
        heading = ("", "Largest error", "SNR to quantized", "SNR to float", "Quantized to float", "")
        metric = [] if self.metric is None else [f"The metric is {self.metric:.4g}."]
        return Page(
            verdict,
            [
                f"{counted(self.samples, 'sample')}, in {self.ran_on}.",
                *([f"Time: {self.timing}"] if self.timing else []),
                *metric,
                *self.notes,
                Table(heading, rows),
            ],
        )


def _row(name: str, check: Check) -> list[str]:
    largest = ""
    if check.to_quantized:
        error = check.to_quantized.max_error
        largest = (
            counted(round(error / check.step), "step") if check.step and error < math.inf else f"{error:.3g}"
        )
    ratios = (check.to_quantized, check.to_float, check.quantized_to_float)
    remarks = [
        "DRIFTS" if check.drifts else "",
        "FAR FROM FLOAT" if check.is_far_from_float else "",
        f"{check.worst_part} at {check.worst_part_snr_db:.1f} dB" if check.worst_part else "",
        "" if check.top1_agreement is None else f"top-1 agreement {check.top1_agreement:.1f}%",
    ]
    return [name, largest, *map(_decibels, ratios), "; ".join(filter(None, remarks))]


def _decibels(difference: Difference | None) -> str:
    if difference is None:
        return "-"
    return "equal" if difference.max_error == 0 else f"{difference.snr_db:.1f} dB"
