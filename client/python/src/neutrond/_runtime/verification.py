"""The outcome of `verify`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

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

    def add(self, expected: torch.Tensor, actual: torch.Tensor) -> None:
        expected, actual = expected.detach().double(), actual.detach().double()
        alike = (expected == actual) | (expected.isnan() & actual.isnan())
        error = torch.where(alike, 0.0, expected - actual).abs().nan_to_num(math.inf, math.inf)
        self._count += error.numel()
        self._largest = max(self._largest, float(error.max()) if error.numel() else 0.0)
        self._noise += float(error.square().sum())
        self._signal += float(expected.nan_to_num(0.0, 0.0, 0.0).square().sum())

    def difference(self) -> Difference:
        ratio = self._signal / self._noise if self._noise else math.inf
        snr_db = 10 * math.log10(ratio) if ratio else -math.inf
        return Difference(self._largest, math.sqrt(self._noise / max(self._count, 1)), snr_db)


@dataclass(frozen=True)
class Check:
    """One tensor of the compiled program. A comparison for which a model was missing is None."""

    name: str
    step: float | None  # Its quantization step, if it has one.
    to_quantized: Difference | None
    to_float: Difference | None
    quantized_to_float: Difference | None
    drifts: bool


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
    """Prints as a table. It is true if nothing drifts."""

    samples: int
    ran_on: str
    outputs: Sequence[Check]
    partitions: Sequence[PartitionCheck]
    notes: Sequence[str]

    @property
    def first_drift(self) -> PartitionCheck | None:
        return next((partition for partition in self.partitions if partition.drifts), None)

    @property
    def ok(self) -> bool:
        return self.first_drift is None and not any(output.drifts for output in self.outputs)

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
        elif self.ok:
            verdict = "The compiled program agrees with the quantized graph."
        else:
            verdict = "The outputs drift from the quantized graph."
        rows = [_row(check.name, check) for check in self.outputs]
        rows += [
            _row(f"partition {p.index}: {check.name}", check) for p in self.partitions for check in p.outputs
        ]
        heading = ("", "Largest error", "SNR to quantized", "SNR to float", "Quantized to float", "")
        return Page(
            verdict,
            [f"{counted(self.samples, 'sample')}, in {self.ran_on}.", *self.notes, Table(heading, rows)],
        )


def _row(name: str, check: Check) -> list[str]:
    largest = ""
    if check.to_quantized:
        error = check.to_quantized.max_error
        largest = (
            counted(round(error / check.step), "step") if check.step and error < math.inf else f"{error:.3g}"
        )
    ratios = (check.to_quantized, check.to_float, check.quantized_to_float)
    return [name, largest, *map(_decibels, ratios), "DRIFTS" if check.drifts else ""]


def _decibels(difference: Difference | None) -> str:
    if difference is None:
        return "-"
    return "equal" if difference.max_error == 0 else f"{difference.snr_db:.1f} dB"
