"""How close an output is to the float model's: as a whole, and in the parts that the whole would hide."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._errors import OptionError
from neutrond._quantization.editing import is_float, operator_name, shape_of, size_of
from neutrond._units import labels_of

DEFAULT_MIN_SNR_DB = 6.0

# Channels this many times smaller than the largest are judged apart. Closer ones share their noise.
_JUDGED_APART = 16
# A channel's magnitude is chance if it is taken from fewer values.
_FEWEST_VALUES = 16
# A channel that varies about as much as the others of its piece has their units, though its mean be near 0.
# Among n channels, one is this many times n smaller than the largest only by rare chance.
_VARIES_ALIKE, _SMALL_BY_CHANCE = 4, 64
# A piece that varies by less than one of these shows nothing of its channels' units.
_STEPS = 256
# No unit is this much smaller than another. Weight decay has switched such a channel off.
_DEAD = 1e-15


def require_floor(min_snr_db: float | None) -> None:
    if min_snr_db is not None and not (isinstance(min_snr_db, int | float) and math.isfinite(min_snr_db)):
        raise OptionError(f"`min_snr_db` is {min_snr_db!r}. Give a number of decibels, or None.")


def decibels(signal: float, noise: float) -> float:
    ratio = signal / noise if noise else math.inf
    return 10 * math.log10(ratio) if ratio > 0 else -math.inf


@dataclass(frozen=True)
class Part:
    name: str
    mask: Tensor


class Fidelity:
    """Sums up one output, sample by sample. `result` is its node, in a float or a quantized graph.

    Indices and truth values are right or wrong. With a share w of wrong ones they count as -20 log10(w) dB,
    so that one floor serves all outputs: 6 dB is half of them.
    """

    def __init__(self, result: Node) -> None:
        shape, dtype = shape_of(result), result.meta["val"].dtype
        self._labels = labels_of(result) if size_of(result) else None
        self._signal = torch.zeros(shape, dtype=torch.float64)
        self._total = torch.zeros(shape, dtype=torch.float64)
        self._noise = torch.zeros(shape, dtype=torch.float64)
        self._count = self._decisions = self._agreements = 0
        is_cast = operator_name(result) in ("to", "_to_copy") or "dim_order" in str(result.target)
        is_quantity = is_cast and is_float(result.all_input_nodes[0]) and dtype != torch.bool
        self._is_labels = dtype in (torch.int64, torch.int32, torch.bool) and not is_quantity
        self._is_scores = dtype.is_floating_point and len(shape) in (1, 2) and shape[-1] > 1

    def add(self, expected: Tensor, actual: Tensor) -> None:
        expected, actual = expected.detach().double(), actual.detach().double()
        power = expected.nan_to_num(0.0, 0.0, 0.0).square()
        self._signal += power
        self._total += expected.nan_to_num(0.0, 0.0, 0.0)
        # A value that a threshold has masked on one side only is as wrong as a typical value is large.
        is_masked_once = (expected.isinf() != actual.isinf()) & ~actual.isnan()
        self._noise += torch.where(is_masked_once, power.mean(), error_between(expected, actual).square())
        self._count += 1
        if self._is_scores or self._is_labels:
            agree = expected.argmax(-1) == actual.argmax(-1) if self._is_scores else expected == actual
            self._decisions += agree.numel()
            self._agreements += int(agree.sum())

    @property
    def snr_db(self) -> float:
        if self._is_labels:
            return 2 * decibels(self._decisions, self._decisions - self._agreements)
        return decibels(float(self._signal.sum()), float(self._noise.sum()))

    @property
    def top1_agreement(self) -> float | None:
        """In percent: for indices, and for rows of numbers, which may be class scores."""
        return 100 * self._agreements / self._decisions if self._decisions else None

    def worst_part(self) -> tuple[float, str]:
        """Its signal-to-noise ratio and its name, which is empty for the whole."""
        figures = [
            (decibels(float(self._signal[part.mask].sum()), float(self._noise[part.mask].sum())), part.name)
            for part in ([] if self._is_labels else self._parts(_JUDGED_APART))
        ]
        return min([(self.snr_db, ""), *figures])

    def weights(self, ratio: float) -> Tensor:
        """For each element, what its squared error in one sample adds to the relative noise of its part."""
        whole = Part("", torch.ones_like(self._signal, dtype=torch.bool))
        weights = torch.zeros_like(self._signal)
        for part in (whole, *self._parts(ratio)):
            if power := float(self._signal[part.mask].sum()):
                weights = weights.maximum(part.mask * (self._count / power))
        return weights

    def _parts(self, ratio: float) -> list[Part]:
        """Pools pieces and channels by magnitude, in bands `ratio` wide. The top band is no part."""
        if self._labels is None:
            return []
        power = self._power_of_units(*(labels.flatten() for labels in self._labels))
        bands = ((power.max() / power).log() / (2 * math.log(ratio))).floor().reshape(self._signal.shape)
        is_alive = (power > power.max() * _DEAD**2).reshape(bands.shape)
        masks = [bands == band for band in bands[is_alive & (bands > 0)].unique()]
        return [Part(_name_of(mask), mask) for mask in masks]

    def _power_of_units(self, pieces: Tensor, channels: Tensor) -> Tensor:
        """For each element: its channel's, or its piece's largest if the channel is small only by chance."""
        is_known = torch.bincount(channels)[channels] * self._count >= _FEWEST_VALUES
        units = torch.where(is_known, channels, pieces)
        sizes = torch.bincount(units)[units].double()
        power, mean = (
            torch.bincount(units, total.flatten())[units] / (sizes * self._count)
            for total in (self._signal, self._total)
        )
        variance = power - mean.square()
        most_power, most_variance = (
            torch.zeros_like(own).scatter_reduce(0, pieces, own, "amax")[pieces] for own in (power, variance)
        )
        varies_alike = variance * _VARIES_ALIKE**2 > most_variance
        is_constant = most_variance * _STEPS**2 < most_power
        chance = _SMALL_BY_CHANCE * torch.bincount(pieces, 1 / sizes)[pieces]
        return torch.where((varies_alike | is_constant) & (power * chance**2 > most_power), most_power, power)


def error_between(expected: Tensor, actual: Tensor) -> Tensor:
    alike = (expected == actual) | (expected.isnan() & actual.isnan())
    return torch.where(alike, 0.0, expected - actual).abs().nan_to_num(math.inf, math.inf)


def _name_of(mask: Tensor) -> str:
    """Such as "[:, 4:8]"."""
    axes = []
    for axis, length in enumerate(mask.shape):
        indices = mask.movedim(axis, 0).reshape(length, -1).any(1).nonzero().flatten().tolist()
        if len(indices) == length:
            axes.append(":")
        elif indices[-1] - indices[0] + 1 == len(indices):
            axes.append(f"{indices[0]}:{indices[-1] + 1}")
        else:
            axes.append(f"[{', '.join(map(str, indices[:4]))}{', ...' * (len(indices) > 4)}]")
    return f"[{', '.join(axes)}]"
