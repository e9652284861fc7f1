"""Keeps calibration data, so that it can be read many times and in any order, in bounded memory."""

import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from neutrond._errors import OptionError
from neutrond._tensors import from_bytes, to_bytes

_MOST_BYTES_IN_MEMORY = 64 << 20
_FEW_SAMPLES = 8
# Twice the steps take a steady sum twice as far, and noise about 1.4 times.
_STEADY_GROWTH = 1.7
# State that grows is checked on a sequence that is played so many times without a new start.
LONGER_RUN = 10

NO_CALIBRATION = (
    "There is no calibration data, so the tensors' ranges are unknown. Pass some real inputs as "
    "`calibration`, or run the prepared model on them. A generator is empty after its first use."
)


class Samples:
    """Rows of tensors, all shaped like the first. What does not fit in memory goes to an unnamed file."""

    def __init__(self, rows: Iterable[Sequence[Tensor]] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._first: list[Tensor] = []
        self._count = 0
        self.varies: list[bool] = []  # For each column.
        self.sequences: list[range] = []  # Which rows are steps in a row, if state is fed back.
        for row in rows:
            self.append(row)

    def __len__(self) -> int:
        return self._count

    def append(self, row: Sequence[Tensor]) -> None:
        if not self._count:
            self._first, self.varies = [tensor.detach().clone() for tensor in row], [False] * len(row)
        self.varies = [
            varies or not torch.equal(tensor, first)
            for varies, tensor, first in zip(self.varies, row, self._first, strict=True)
        ]
        self._file.seek(0, 2)
        try:
            self._file.write(b"".join(to_bytes(tensor, range(tensor.dim())) for tensor in row))
        except OSError as error:
            raise OptionError(
                f"Cannot keep the calibration data in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room, or pass fewer samples."
            ) from error
        self._count += 1

    def append_sequence(self, rows: Iterable[Sequence[Tensor]]) -> None:
        start = self._count
        for row in rows:
            self.append(row)
        self.sequences.append(range(start, self._count))

    def __getitem__(self, index: int) -> list[Tensor]:
        if index >= self._count:
            raise IndexError(index)
        self._file.seek(index * sum(tensor.nbytes for tensor in self._first))
        return [
            from_bytes(self._file.read(like.nbytes), like.dtype, like.shape, range(like.dim())).to(
                like.device
            )
            for like in self._first
        ]

    def stacked(self, indices: Sequence[int]) -> list[Tensor]:
        return [torch.stack(column) for column in zip(*(self[i] for i in indices), strict=True)]


def spread(items: Sequence[Any], count: int) -> list[Any]:
    """At most `count` items from all over the list, since data is often sorted by class."""
    count = min(count, len(items))
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]


def warnings_about(samples: Samples, names: Sequence[str]) -> list[str]:
    """`names` are those of the model's inputs, which are the first columns."""
    found = []
    for name, varies, first in zip(names, samples.varies, samples[0], strict=False):
        is_uniform = first.numel() > 1 and bool((first == first.flatten()[0]).all())
        if not varies and (len(samples) > 1 or is_uniform):
            found.append(
                f"The input {name} is constant in the calibration data, so the program may be wrong for any "
                "other value of it. Calibrate with inputs like those that the device will see."
            )
    if len(samples) < _FEW_SAMPLES and not found:
        found.append(
            f"The calibration data has only {len(samples)} sample{'s' * (len(samples) > 1)}, too few to show "
            "the tensors' ranges or the accuracy. Pass a hundred or more."
        )
    return found


def warnings_about_state(samples: Samples, names: Mapping[int, str]) -> list[str]:
    """`names` are those of the columns that are int8 state."""
    half = max(map(len, samples.sequences), default=0) // 2
    early, overall = dict.fromkeys(names, 0.0), dict.fromkeys(names, 0.0)
    for sequence in samples.sequences:
        for step, row in enumerate(map(samples.__getitem__, sequence)):
            for column in names:
                overall[column] = max(overall[column], peak := float(row[column].abs().max()))
                early[column] = max(early[column], peak if step <= half else 0)
    return [
        f"The state {name} is still growing when the calibration sequences end, at {overall[column]:.3g}, so "
        f"the accuracy is that of a run {LONGER_RUN} times as long. Calibrate with sequences as long as the "
        "device runs, or make that state an integer. If it starts anew as often, pass min_snr_db=None."
        for column, name in names.items()
        if overall[column] > _STEADY_GROWTH * early[column]
    ]
