"""What is known of one tensor: its channels' extremes and tails, and how much its errors matter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx import Node

from neutrond._quantization.editing import operator_name, size_of
from neutrond._quantization.execution import sum_of_samples
from neutrond._quantization.operators import FIXED_PARAMETERS, UNBOUNDED, Kind, kind_of
from neutrond._quantization.weights import LARGEST_SCALE
from neutrond._quantization.windows import Window

# The noise power of rounding, over the square of an int8 range.
ROUNDING_NOISE = 1 / (12 * 255**2)

# The samples with the largest values, for each channel. Their spread shows how far others may reach.
_TAIL_SAMPLES = 9
# Tails are taken to be exponential, and most are a little lighter.
_TAIL_LIGHTNESS = 0.75
_BINS = 256
# A gradient of 0 says nothing of large changes, so clipping any element costs this share of the average.
_LEAST_WEIGHT = 0.1
_FEWEST_FOR_A_MEAN, _MOST_FOR_A_MEAN = 4, 32


@dataclass(frozen=True)
class Tail:
    """One side of a tensor, as magnitudes, with an entry for each channel."""

    top: Tensor  # The largest that was seen.
    spread: Tensor  # The scale of the exponential tail beyond it, over `top`.
    limit: Tensor  # The window's end.


class Statistics:
    """Several nodes are measured as one, side by side on their first axis. They share the gains."""

    def __init__(self, nodes: Sequence[Node], channel_shape: torch.Size) -> None:
        node, self._count = nodes[0], len(nodes)
        self._fixed = FIXED_PARAMETERS.get(operator_name(node))
        self._feeds_layer = any(kind_of(user) is Kind.WEIGHTED for own in nodes for user in own.users)
        self._shape = channel_shape
        self._axes = [1 + axis for axis, size in enumerate(channel_shape) if size == 1]
        channels = channel_shape.numel()
        self.positions = size_of(node) // channels * self._count
        self.samples = self._averaged = 0
        self._largest = torch.empty(0, 2, channels)  # Of the values, and of their negatives.
        self._extremes: list[tuple[Tensor, Tensor]] = []  # Those that `_largest` does not have yet.
        self._total: Tensor | float = 0.0
        self.is_finite = True  # Also false for a mask of the lowest float, which no scale covers.
        self.extremes = UNBOUNDED
        self.window = Window.of(UNBOUNDED)
        self.tails: list[Tail] = []
        self._reaches: list[Tensor] = []

        # Sums over the probes, which `finish` makes means.
        self.gains = torch.zeros(channels)  # The loss from a noise power of 1 in a channel.
        self.reader_gains: dict[Node, float] = {}
        # For a layer, the same for each position. A class token may matter more than all others together.
        self._is_layer = kind_of(node) is Kind.WEIGHTED
        self.position_gains = torch.zeros(())
        self.variances = torch.zeros(channels)
        self.fixed_loss = 0.0  # From rounding to the parameters that LiteRT prescribes.
        self._signals = torch.zeros(2, dtype=torch.float64)
        self.histogram = torch.zeros(_BINS)  # Of gains, over `extremes`.

    def add_values(self, values: Tensor) -> None:
        self._extremes.append(
            (values.amax(self._axes), values.amin(self._axes)) if self._axes else (values, values)
        )
        if len(self._extremes) == _TAIL_SAMPLES or not self._axes:
            self._keep_largest()
        if self._averaged < _MOST_FOR_A_MEAN:
            self._total = self._total + sum_of_samples(values)
            self._averaged += len(values)
        self.samples += len(values)

    def _keep_largest(self) -> None:
        if self._extremes:
            highs, lows = (torch.cat(side) for side in zip(*self._extremes, strict=True))
            both = torch.cat([self._largest, torch.stack([highs, -lows], 1).reshape(len(highs), 2, -1)])
            self._largest, self._extremes = both.topk(min(len(both), _TAIL_SAMPLES), 0).values, []

    def set_window(self, window: Window) -> None:
        """After the last `add_values`."""
        self._keep_largest()
        if torch.broadcast_shapes(window.low.shape, window.high.shape, self._shape) != self._shape:
            window = Window.of(window.bounds)
        self.window, self.tails = window, []
        for side, end in enumerate((window.high, -window.low)):
            limit = end.expand(self._shape).flatten().clamp(min=0)
            largest = self._largest[:, side].clamp(min=0).minimum(limit)
            self.tails.append(Tail(largest[0], _spread(largest), limit))
        self._reaches = [self._reach(tail) for tail in self.tails]
        self.is_finite = all(bool((tail.top < 127 * LARGEST_SCALE).all()) for tail in self.tails)
        self.extremes = (-float(self.tails[1].top.max()), float(self.tails[0].top.max()))

    def add_gradients(self, values: Tensor, gradients: Tensor, *, for_ranges: bool) -> None:
        squares = gradients.square()
        self.gains += self._per_channel(squares)
        if for_ranges and self._is_layer:
            channel_axes = [1 + axis for axis, size in enumerate(self._shape) if size > 1]
            self.position_gains = self.position_gains + squares.sum([0, *channel_axes], keepdim=True)[0]
        if not for_ranges and not self._feeds_layer:
            return
        has_mean = self.samples >= _FEWEST_FOR_A_MEAN
        deviations = (
            values.sub(self._total, alpha=1 / self._averaged) if has_mean else values.clone()
        ).square_()
        self.variances += self._per_channel(deviations) / self.positions
        low, high = self.extremes
        if not for_ranges or not self.is_finite:
            return
        signals = (deviations.mul_(squares), (values * gradients).square_())
        self._signals += torch.stack([signal.nansum() for signal in signals])
        if self._fixed:
            steps = values / self._fixed[0]
            self.fixed_loss += (
                float(((steps - steps.round()).square_() * squares).sum()) * self._fixed[0] ** 2
            )
        if high > low:
            if self.window.low.dim() or self.window.high.dim():
                values = values.clamp(
                    self.window.low.expand(self._shape), self.window.high.expand(self._shape)
                )
            bins = (
                values.clamp(low, high)
                .sub_(low)
                .mul_((_BINS - 1) / (high - low))
                .add_(0.5)
                .clamp_(0, _BINS - 1)
            )
            weights = squares.add_(_LEAST_WEIGHT * squares.mean())
            # In the order of memory, which needs no copy.
            order = sorted(range(bins.dim()), key=bins.stride, reverse=True)
            bins, weights = (tensor.permute(order).flatten() for tensor in (bins.to(torch.int16), weights))
            self.histogram += torch.bincount(bins, weights, _BINS)

    def add_reader_gradients(self, reader: Node, gradients: Tensor) -> None:
        self.reader_gains[reader] = self.reader_gains.get(reader, 0.0) + float(gradients.square().nansum())

    def finish(self, probes: int) -> None:
        self._total = 0.0
        self.variances.div_(probes).nan_to_num_(0.0)
        for total in (self.gains, self._signals, self.histogram):
            total.div_(probes * self._count).nan_to_num_(0.0)
        self.fixed_loss /= probes * self._count
        self.reader_gains = {reader: gain / probes for reader, gain in self.reader_gains.items()}

    @property
    def gain(self) -> float:
        return float(self.gains.double().sum())

    def gain_through(self, reader: Node) -> float:
        return self.reader_gains.get(reader, 0.0) if self.reader_gains else self.gain

    @property
    def signal(self) -> float:
        """The loss from an error as large as the values. Neither an offset nor a mask counts as signal."""
        return float(self._signals.min())

    def reach(self, side: int) -> Tensor:
        """For each channel alone, the end of its range at which clipping and rounding cost least."""
        return self._reaches[side]

    def _reach(self, tail: Tail) -> Tensor:
        values = self.samples * self.positions / self._clipped_together
        odds = tail.spread / (4 * ROUNDING_NOISE * values)
        return (tail.top * (1 + tail.spread * odds.clamp(min=1).log())).minimum(tail.limit)

    def clipping_loss(self, side: int, ends: Tensor) -> Tensor:
        """For each of `ends`: from the values that the probes showed, and from the tails."""
        tail, ends = self.tails[side], ends.double()[:, None]
        centres = torch.linspace(*self.extremes, _BINS, dtype=torch.float64) * (-1 if side else 1)
        seen = ((centres - ends).clamp(min=0).square() * self.histogram).sum(1)
        top, spread = tail.top.double(), (tail.top * tail.spread).double()
        beyond = 2 * spread.square() * ((top - ends).clamp(max=0) / spread).exp().nan_to_num(0.0)
        excess = (top - ends).clamp(min=0).square() + beyond * (ends < tail.limit) * (top < tail.limit)
        weights = (self.gains + _LEAST_WEIGHT * self.gains.mean()).double() / self.positions
        return seen + (excess * weights).sum(1) * self._clipped_together / self.samples

    @property
    def _clipped_together(self) -> float:
        """Neighbours reach their extremes together, and their errors add up."""
        return math.sqrt(self.positions)

    def _per_channel(self, values: Tensor) -> Tensor:
        return values.sum([0, *self._axes]).flatten()


def _spread(largest: Tensor) -> Tensor:
    """From the largest values of several samples, which are falling."""
    if len(largest) == 1:
        return torch.full_like(largest[0], 0.2)
    excess = ((largest - largest[-1]) / largest[0]).nan_to_num(0.0)
    spread = _TAIL_LIGHTNESS * excess.sum(0) / (excess > 0).sum(0).clamp(min=1)
    # Values that tie at the top have met a bound. So few samples say little, so the channels are pooled.
    is_open = largest[0] > largest[1]
    return is_open * (spread + spread[is_open].mean().nan_to_num(0.0)) / 2
