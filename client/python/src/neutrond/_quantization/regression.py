"""Fits a layer's int8 weights to the float layer's results, on the inputs that it really gets.

Rounding one weight at a time and spreading its error over those not yet rounded is the method of GPTQ
(Frantar et al., 2022). The fit before it also takes up what it can of the errors of earlier layers.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from neutrond._checks import named_arguments
from neutrond._quantization.editing import shape_of
from neutrond._quantization.layers import Layer

# Time grows with the cube of a block, and weights in different blocks do not make up for one another.
_BLOCK = 1280
_COLUMNS_AT_ONCE = 64
_LEAST_DAMPING = 0.01
_FEWEST_ROWS, _ROWS_PER_WEIGHT, _MOST_ELEMENTS = 4096, 8, 1 << 24

# Damping, times the weights of a channel over the rows. Few rows for each weight would be fitted by chance.
_DAMPING_OF_FIT, _DAMPING_OF_ROUNDING = 2, 0.1


class Rows:
    """A sample of a layer's input patches, each with the float result at its place."""

    def __init__(self, layer: Layer, samples: int, shares: Tensor) -> None:
        """Places are drawn by their `shares`, which are in the shape of one of the result's channels."""
        self._layer, self._shares = layer, shares.flatten()
        _, _, inputs, taps = layer.weights().shape
        wanted = max(_FEWEST_ROWS // (2 if layer.groups > 1 else 1), _ROWS_PER_WEIGHT * inputs * taps)
        wanted = min(wanted, _MOST_ELEMENTS // (layer.groups * inputs * taps + layer.channels))
        self._per_sample = max(wanted // samples, 1)
        self._patches: list[Tensor] = []
        self._results: list[Tensor] = []
        self._weights: list[Tensor] = []

    def add(self, inputs: Tensor, results: Tensor) -> None:
        """Both have a sample axis."""
        layer = self._layer
        results = _channels_last(results, layer.axis)
        places = results.shape[:-1]
        count = min(self._per_sample * len(inputs), places.numel())
        shares = self._shares.repeat(len(inputs)) / len(inputs)
        drawn = torch.multinomial(shares, count)
        # A place that would be drawn several times counts as often.
        self._weights.append((shares[drawn] * count).clamp(min=1))
        chosen = torch.unravel_index(drawn, places)
        self._patches.append(_patches(layer, _channels_last(inputs, layer.axis))[chosen].flatten(1))
        self._results.append(results[chosen])

    def centred(self) -> tuple[Tensor, Tensor]:
        """As [groups, rows, weights of a channel] and [groups, rows, channels of a group]."""
        patches, results = (torch.cat(rows) for rows in (self._patches, self._results))
        weights = torch.cat(self._weights)
        patches, results = (
            rows.sub_(weights @ rows / weights.sum())
            .mul_(weights.sqrt()[:, None])
            .unflatten(1, (self._layer.groups, -1))
            .transpose(0, 1)
            .contiguous()
            for rows in (patches, results)
        )
        return patches, results


def _channels_last(values: Tensor, axis: int) -> Tensor:
    return values.flatten(0, axis).movedim(1, -1)


def _patches(layer: Layer, images: Tensor) -> Tensor:
    """A view as [image, place..., channel, tap...]."""
    if layer.is_linear:
        return images
    arguments, kernel = named_arguments(layer.node), shape_of(layer.weight)[2:]

    def per_axis(name: str) -> list[int]:
        given = arguments[name]
        return (
            list(given) * (len(kernel) // len(given))
            if isinstance(given, list | tuple)
            else [given] * len(kernel)
        )

    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, per_axis("dilation"), strict=True)]
    if isinstance(arguments["padding"], str):
        margins = [
            ((span - 1) // 2, span // 2) if arguments["padding"] == "same" else (0, 0) for span in spans
        ]
    else:
        margins = [(margin, margin) for margin in per_axis("padding")]
    if any(map(any, margins)):
        images = functional.pad(images, [0, 0, *(margin for pair in reversed(margins) for margin in pair)])
    for axis, (span, stride, dilation) in enumerate(
        zip(spans, per_axis("stride"), per_axis("dilation"), strict=True)
    ):
        images = images.unfold(1 + axis, span, stride)[..., ::dilation]
    return images


class Regression:
    """Over centred patches. Weights are [groups, channels of a group, weights of a channel]."""

    def __init__(self, patches: Tensor) -> None:
        # Squares of very small or large signals would leave float32.
        low, high = patches.aminmax()
        self._peak = high.maximum(-low).clamp(min=1e-30)
        self._patches = patches / self._peak
        count = patches.shape[2]
        self._weights_per_row = count / patches.shape[1]
        size = math.ceil(count / math.ceil(count / _BLOCK))
        blocks = (slice(start, start + size) for start in range(0, count, size))
        self._blocks = [(block, *_correlations(self._patches[..., block])) for block in blocks]

    def fit(self, weights: Tensor, results: Tensor) -> Tensor:
        """Ridge regression towards the float weights."""
        weights, results = weights.clone(), results / self._peak
        for block, norms, correlations in self._blocks:
            residuals = torch.baddbmm(results, self._patches, weights.mT, alpha=-1)
            root = torch.linalg.cholesky(self._damped(correlations, _DAMPING_OF_FIT))
            change = torch.cholesky_solve(self._patches[..., block].mT @ residuals / norms.mT, root)
            weights[..., block] += change.mT / norms
        return weights

    def round_together(self, steps: Tensor) -> Tensor:
        """Rounds weights that are given in steps."""
        rounded = torch.empty_like(steps)
        for block, norms, correlations in self._blocks:
            # Those that matter most go first, while many are left to make up for them.
            order = norms.mean((0, 1)).argsort(descending=True, stable=True)
            backwards = order.flip(0)
            damped = self._damped(correlations[:, backwards][..., backwards], _DAMPING_OF_ROUNDING)
            # The upper Cholesky factor of the inverse, without forming the inverse.
            root = torch.linalg.cholesky(damped).flip(1, 2)
            factor = torch.linalg.solve_triangular(root, torch.eye(len(order)).expand_as(root), upper=True)
            factor = factor / norms[..., order]
            spreads = factor / factor.diagonal(dim1=1, dim2=2)[..., None]
            columns = steps[..., block][..., order].mT.contiguous()
            rounded[..., block.start + order] = _round_in_turn(columns, spreads).mT
        return rounded

    def _damped(self, correlations: Tensor, damping: float) -> Tensor:
        ridge = max(damping * self._weights_per_row, _LEAST_DAMPING)
        return correlations + ridge * torch.eye(correlations.shape[2])


def _round_in_turn(columns: Tensor, spreads: Tensor) -> Tensor:
    """`columns` is [groups, weights, channels]."""
    errors = torch.empty_like(columns)
    for start in range(0, columns.shape[1], _COLUMNS_AT_ONCE):
        end = min(start + _COLUMNS_AT_ONCE, columns.shape[1])
        for i in range(start, end):
            column = columns[:, i : i + 1]
            rounded = column.round().clamp_(-127, 127)
            error = torch.sub(column, rounded, out=errors[:, i : i + 1])
            column.copy_(rounded)
            columns[:, i + 1 : end].addcmul_(spreads[:, i, i + 1 : end, None], error, value=-1)
        columns[:, end:] -= spreads[:, start:end, end:].mT @ errors[:, start:end]
    return columns


def _correlations(patches: Tensor) -> tuple[Tensor, Tensor]:
    """Also each input's norm, with a floor, so that no error is pushed onto one that barely varied."""
    products = patches.mT @ patches
    powers = products.diagonal(dim1=1, dim2=2)[:, None]
    norms = (powers + 0.05 * powers.mean(2, keepdim=True)).sqrt()
    norms = torch.where(norms > 1e-15, norms, 1.0)
    return norms, products / norms / norms.mT
