"""Finds the channels' factors with the least rounding loss.

A tensor's loss is its range squared, which its largest channel sets, times the sum of its channels' gains.
A factor stretches a channel's reach, and divides its gain by its square. A layer's weights lose in the same
way with the inverse factors. The sum of such terms is convex in the logarithms, so descent finds its minimum.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

_STEPS = 150
_FIRST_STEP_SIZE = 0.25
# The range is a p-norm of the channels' reaches, which comes closer to their maximum as the descent goes on.
_FIRST_NORM, _LAST_NORM = 8, 64
# A few probes may miss what a channel is for, so each matters at least this much of the average.
_LEAST_SHARE = 0.05
# Weight decay leaves channels of 1e-40, and factors to match would overflow float32.
_LARGEST_FACTOR = 1e10


@dataclass(frozen=True)
class Term:
    numbers: Tensor  # [2, channels]: the factor of a channel is the product of these two, to the `power`.
    power: int
    reaches: Tensor  # [2, channels]: above 0, and below.
    gains: Tensor


def best_factors(terms: Sequence[Term], least: Tensor, most: Tensor) -> Tensor:
    """Each factor lies between its bounds."""
    terms = [term for term in terms if term.reaches.any() and term.gains.any()]
    if not terms:
        return torch.ones_like(least)
    owners = torch.cat([torch.full_like(term.numbers[0], i) for i, term in enumerate(terms)])
    numbers = torch.cat([term.numbers for term in terms], 1)
    powers = torch.tensor([float(term.power) for term in terms], dtype=torch.float64)[owners]
    reaches, gains = (torch.cat(parts, -1).log() for parts in zip(*map(_padded, terms), strict=True))
    bounds = least.clamp(min=1 / _LARGEST_FACTOR).log(), most.clamp(max=_LARGEST_FACTOR).log()

    def pooled(logarithms: Tensor) -> tuple[Tensor, Tensor]:
        """Each term's log-sum-exp, and each entry's share in it."""
        peaks = torch.full((len(terms),), -1e300, dtype=torch.float64).scatter_reduce(
            0, owners, logarithms, "amax"
        )
        shares = (logarithms - peaks[owners]).exp()
        totals = torch.zeros_like(peaks).index_add_(0, owners, shares).clamp(min=1)
        return peaks + totals.log(), shares / totals[owners]

    logs = _start(terms, least == most).clamp(*bounds)
    momentum = torch.zeros_like(logs)
    for step in range(_STEPS):
        norm = _FIRST_NORM * (_LAST_NORM / _FIRST_NORM) ** (step / _STEPS)
        own = powers * (logs[numbers[0]] + logs[numbers[1]])
        (high, above), (low, below) = (pooled(norm * (side + own)) for side in reaches)
        span = torch.logaddexp(high / norm, low / norm)
        gain, shares = pooled(gains - 2 * own)
        upper = (high / norm - span).exp()[owners]
        weights = powers * (2 * span + gain).exp()[owners]
        # What raises a factor and what lowers it. Their balance does not depend on how large the losses are.
        up, down = (
            torch.zeros_like(logs).index_add_(0, numbers.flatten(), side.repeat(2))
            for side in _by_sign(weights * shares, weights * (upper * above + (1 - upper) * below))
        )
        momentum.lerp_(((up - down) / (up + down)).nan_to_num(0.0), 0.3)
        logs = (logs + _FIRST_STEP_SIZE * (1 - step / _STEPS) ** 2 * momentum).clamp(*bounds)
    return logs.exp()


def _by_sign(for_gain: Tensor, for_range: Tensor) -> tuple[Tensor, Tensor]:
    return for_gain.clamp(min=0) - for_range.clamp(max=0), for_range.clamp(min=0) - for_gain.clamp(max=0)


def _padded(term: Term) -> tuple[Tensor, Tensor]:
    """A dead channel, or one that calibration never woke, is taken to be a typical one."""
    reaches = term.reaches.double().clone()
    sizes = reaches.amax(0)
    is_dead = sizes < sizes.max() / _LARGEST_FACTOR
    sizes[is_dead] = sizes[~is_dead].median()
    reaches[int(not reaches[0].any()), is_dead] = sizes[is_dead]
    return reaches, term.gains + _LEAST_SHARE * (term.gains * sizes.square()).mean() / sizes.square()


def _start(terms: Sequence[Term], is_pinned: Tensor) -> Tensor:
    """Each channel as large as its tensors let it be, or as their channels that take no factor."""
    largest = torch.zeros(len(is_pinned), dtype=torch.float64)
    for term in terms:
        if term.power > 0:
            sizes = _padded(term)[0].amax(0)
            fixed = sizes[is_pinned[term.numbers[0]]]
            largest.scatter_reduce_(
                0, term.numbers[0], sizes / (fixed if len(fixed) else sizes).max(), "amax"
            )
    return -largest.log().nan_to_num(0.0, neginf=0.0)
