"""Seeded random float models, whose tensors have any size from 1e-6 to 1e6.

They are built on data, as training would build them: a layer's weights suit the units of each channel that it
reads, and what saturates is fed values near 1. So each part matters to the outputs, and none is mere noise.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tests.python.models import Function, signal_to_noise

_PROBES = 64
_ROBUST_DB = 27
_NOTHING = 1e-15
_HOMOGENEOUS: tuple[Any, ...] = (nn.ReLU, nn.ReLU, nn.LeakyReLU, nn.PReLU, lambda: Function(torch.abs))
_SATURATING: tuple[Any, ...] = (
    nn.ReLU6,
    nn.Hardswish,
    nn.SiLU,
    nn.GELU,
    nn.Tanh,
    nn.Sigmoid,
    nn.Hardsigmoid,
    nn.Hardtanh,
    nn.ELU,
    nn.Mish,
    nn.Softplus,
)


class Graph(nn.Module):
    """Tensors are numbered: first the inputs, and then the result of each step."""

    def __init__(self) -> None:
        super().__init__()
        self.steps = nn.ModuleList()
        self.operands: list[list[int]] = []
        self.results: list[int] = []
        # For each input: its shape, and each channel's mean and deviation.
        self.sources: list[tuple[list[int], Tensor, Tensor]] = []

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        tensors = list(inputs)
        for step, operands in zip(self.steps, self.operands, strict=True):
            tensors.append(step(*(tensors[i] for i in operands)))
        return tuple(tensors[i] for i in self.results)

    def sample(self, batch: int = 1) -> tuple[Tensor, ...]:
        """Like a picture, it has a part that all its pixels share, which a mean keeps."""
        return tuple(
            mean + deviation * (0.8 * torch.randn(batch, *shape) + 0.6 * torch.randn(batch, shape[0], 1, 1))
            for shape, mean, deviation in self.sources
        )


def generate(seed: int) -> Graph:
    """Also seeds PyTorch, for the samples."""
    torch.manual_seed(seed)
    chance = random.Random(seed)
    with torch.no_grad():
        while not _is_robust(graph := _Builder(chance).build().eval()):
            pass
    return graph


def _is_robust(graph: Graph) -> bool:
    """Random weights may cancel, or magnify a channel that is nearly dead. No 8 bits would hold such a model.

    So this asks, without the quantizer, whether the model bears the noise of 8 bits for each channel alone.
    """

    def rounded(x: Tensor) -> Tensor:
        peaks = x.abs().amax([0, *range(2, x.dim())], keepdim=True)
        return x + peaks / 127 * (torch.rand_like(x) - 0.5)

    inputs = graph.sample(4 * _PROBES)
    expected = graph(*inputs)
    hooks = [step.register_forward_hook(lambda _, __, result: rounded(result)) for step in graph.steps]
    actual = graph(*map(rounded, inputs))
    for hook in hooks:
        hook.remove()
    return all(signal_to_noise(*pair) > _ROBUST_DB for pair in zip(expected, actual, strict=True))


class _WithConstant(nn.Module):
    def __init__(self, body: Callable[[Tensor, Any], Tensor], constant: Tensor) -> None:
        super().__init__()
        self.body = body
        self.register_buffer("constant", constant)

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x, self.constant)


@dataclass(frozen=True)
class _Value:
    number: int
    data: Tensor  # [probes, channels, height, width]

    @property
    def channels(self) -> int:
        return self.data.shape[1]

    @property
    def sizes(self) -> Tensor:
        """Of each channel. One that is nearly always 0 counts as large, so that no layer magnifies it."""
        sizes = self.data.square().mean((0, 2, 3)).sqrt().maximum(self.data.abs().amax((0, 2, 3)) / 6)
        is_alive = (self.data.abs() > _NOTHING).float().mean((0, 2, 3)) > 0.1
        return torch.where(is_alive, sizes, sizes.max())


def _column(vector: Tensor) -> Tensor:
    return vector[:, None, None]


class _Builder:
    def __init__(self, chance: random.Random) -> None:
        self._chance, self._graph = chance, Graph()
        self._values: list[_Value] = []

    def build(self) -> Graph:
        chance, graph = self._chance, self._graph
        sides = [chance.choice([4, 6, 8]), chance.choice([4, 5, 8])]
        for _ in range(chance.choice([1, 1, 2, 3])):
            units = _column(self._units(channels := chance.choice([2, 3, 4, 8])))
            graph.sources.append(([channels, *sides], units * chance.choice([0, 0, 1]), units))
        self._values = [_Value(i, data) for i, data in enumerate(graph.sample(_PROBES))]
        x, *others = self._values
        for other in others:
            x = self._joined(x, other)
        blocks = (
            *(self._activated, self._activated, self._residual, self._gated, self._excited, self._branched),
            *(self._tied, self._normalized, self._with_constant, self._pooled, self._moved, self._halves),
            *(self._standardized, self._attended),
        )
        trunk = [x]
        for block in chance.choices(blocks, k=chance.randint(2, 5)):
            trunk.append(block(trunk[-1]))
        ends = [self._head(trunk[-1])]
        for tap in chance.sample(trunk[1:], chance.choice([0, 0, 1, 2])):
            ends.append(tap if chance.choice([False, True]) else self._head(tap))
        graph.results = [end.number for end in ends]
        return graph

    def _add(self, step: Any, *operands: _Value) -> _Value:
        module = (step if isinstance(step, nn.Module) else Function(step)).eval()
        self._graph.steps.append(module)
        self._graph.operands.append([operand.number for operand in operands])
        self._values.append(_Value(len(self._values), module(*(operand.data for operand in operands))))
        return self._values[-1]

    def _units(self, channels: int) -> Tensor:
        chance = self._chance
        spread = chance.choice([0, 0, 0.5, 1])
        return 10 ** (
            chance.uniform(-6, 6) * chance.choice([0, 1, 1]) + spread * (2 * torch.rand(channels) - 1)
        )

    def _layer(self, x: _Value, units: Tensor | None = None, *, resizes: bool = False) -> _Value:
        """Any kind of layer, whose channels have the sizes `units`."""
        chance, inputs = self._chance, x.channels
        units = self._units(chance.choice([4, 6, 8, 16])) if units is None else units
        outputs, bias = len(units), chance.random() < 0.7
        groups = chance.choice([g for g in (1, 1, 2, inputs) if inputs % g == outputs % g == 0])
        kind = chance.choice(["2d", "2d", "2d", "1d", "linear", "transposed"])
        kernel, dilation = chance.choice([1, 3, 3]), chance.choice([1, 1, 2])
        stride = chance.choice([1, 1, 2]) if resizes else 1
        layer: Any
        step: nn.Module
        if kind == "linear":
            layer, groups = nn.Linear(inputs, outputs, bias), 1
            step = Function(lambda f, x: f(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2), layer)
        elif kind == "1d":
            layer = nn.Conv1d(inputs, outputs, kernel, 1, "same", dilation, groups, bias)
            step = Function(lambda f, x: f(x.flatten(2)).unflatten(2, x.shape[2:]), layer)
        elif kind == "transposed" and inputs > 1:
            groups = groups if groups < inputs else 1
            step = layer = nn.ConvTranspose2d(inputs, outputs, kernel, stride, kernel // 2, 0, groups, bias)
        else:
            padding = dilation * (kernel // 2)
            step = layer = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias)
        if isinstance(layer, nn.ConvTranspose2d):
            weights = layer.weight.view(groups, inputs // groups, outputs // groups, -1).transpose(1, 2)
        else:
            weights = layer.weight.view(groups, outputs // groups, inputs // groups, -1)
        weights /= x.sizes.view(groups, 1, -1, 1)
        if bias:
            layer.bias.zero_()
        # Terms that cancel give a smaller channel, not larger weights.
        terms = (weights * x.sizes.view(groups, 1, -1, 1)).square().sum((2, 3)).sqrt().flatten()
        weights *= (units / _Value(0, step(x.data)).sizes.maximum(terms / 2)).view(groups, -1, 1, 1)
        if bias:
            layer.bias += 0.3 * units * torch.randn(outputs)
        return self._add(step, x)

    def _normalized(self, x: _Value, units: Tensor | None = None) -> _Value:
        units = self._units(x.channels) if units is None else units
        norm = nn.BatchNorm2d(x.channels, eps=1e-3 * float(x.sizes.min()) ** 2)
        norm.running_mean, norm.running_var = x.data.mean((0, 2, 3)), x.sizes.square()
        norm.weight.copy_(units * torch.where(torch.rand(x.channels) < 0.2, -1, 1))
        norm.bias.copy_(0.3 * units * torch.randn(x.channels))
        return self._add(norm, x)

    def _in_units(self, x: _Value, units: Tensor, *, resizes: bool = False) -> _Value:
        """A layer, alone or with a batch norm."""
        if self._chance.random() < 0.6:
            return self._layer(x, units, resizes=resizes)
        return self._normalized(self._layer(x, self._units(len(units)), resizes=resizes), units)

    def _activated(self, x: _Value, *, resizes: bool = True) -> _Value:
        chance = self._chance
        channels = chance.choice([4, 6, 8, 16])
        if chance.random() < 0.5:
            units, activation = self._units(channels), chance.choice(_HOMOGENEOUS)
        else:
            units, activation = 0.5 + 2 * torch.rand(channels), chance.choice(_SATURATING)
        decayed = chance.random() < 0.15
        x = self._decayed(x, units) if decayed else self._in_units(x, units, resizes=resizes)
        return self._add(activation(), x)

    def _decayed(self, x: _Value, units: Tensor) -> _Value:
        """A layer and a batch norm, of which weight decay has switched one channel off."""
        remainder = torch.tensor([self._chance.choice([0, 1e-20, 1e-40])])
        return self._normalized(self._layer(x, self._units(len(units))), torch.cat([remainder, units[1:]]))

    def _standardized(self, x: _Value) -> _Value:
        """A norm that takes its statistics from each sample."""
        size = float(self._units(1))
        x = self._layer(x, size * (0.5 + torch.rand(16)))
        eps = 1e-5 * size**2
        norm: Any = self._chance.choice(
            [nn.LayerNorm(16, eps), nn.RMSNorm(16, eps), nn.GroupNorm(2, 16, eps)]
        )
        norm.weight.uniform_(0.5, 2)
        if isinstance(norm, nn.GroupNorm):
            return self._add(norm, x)
        return self._add(Function(lambda f, x: f(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2), norm), x)

    def _attended(self, x: _Value) -> _Value:
        """Attention among the pixels, in two heads."""
        is_causal = self._chance.random() < 0.5

        def attend(*maps: Tensor) -> Tensor:
            q, k, v = (m.flatten(2).unflatten(1, (2, -1)).mT for m in maps)
            return F.scaled_dot_product_attention(q, k, v, is_causal=is_causal).mT.reshape(maps[2].shape)

        units = torch.ones(8), torch.ones(8), self._units(1).expand(8)
        return self._add(attend, *(self._layer(x, own) for own in units))

    def _residual(self, x: _Value) -> _Value:
        branch = self._in_units(self._activated(x, resizes=False), x.sizes / 2)
        joints = [torch.add, torch.sub, torch.maximum, lambda a, b: torch.add(a, b, alpha=0.5).relu_()]
        return self._add(self._chance.choice(joints), x, branch)

    def _gated(self, x: _Value) -> _Value:
        gate = self._add(
            self._chance.choice([torch.sigmoid, F.hardsigmoid]), self._layer(x, torch.ones(x.channels))
        )
        return self._add(torch.mul, x, gate)

    def _excited(self, x: _Value) -> _Value:
        mean = self._add(self._chance.choice([nn.AdaptiveAvgPool2d(1), lambda x: x.mean((2, 3), True)]), x)
        hidden = self._add(nn.ReLU(), self._layer(mean, self._units(8)))
        gate = self._layer(hidden, torch.ones(x.channels))
        return self._add(torch.mul, self._add(self._chance.choice([nn.Sigmoid, nn.Hardsigmoid])(), gate), x)

    def _joined(self, first: _Value, second: _Value) -> _Value:
        if self._chance.random() < 0.5:
            return self._add(torch.add, first, self._layer(second, first.sizes))
        return self._layer(self._add(lambda *both: torch.cat(both, 1), first, second))

    def _branched(self, x: _Value) -> _Value:
        return self._joined(x, self._activated(x, resizes=False))

    def _tied(self, x: _Value) -> _Value:
        x = self._layer(x, self._units(1).expand(8))
        first = self._layer(x, x.sizes)
        shared = self._graph.steps[-1]
        return self._add(shared, self._add(nn.ReLU(), first))

    def _with_constant(self, x: _Value) -> _Value:
        chance, size = self._chance, float(x.sizes.min())
        factor = float(self._units(1)) / float(x.sizes.max()) * chance.choice([1, 1, -1])
        factors = _column(self._units(x.channels) / x.sizes * torch.randn(x.channels).sign())
        offsets = _column(x.sizes * torch.randn(x.channels))
        steps = [
            lambda x: x * factor,
            lambda x: x / (1 / factor),
            lambda x: size - x,
            lambda x: -x + size,
            _WithConstant(torch.mul, factors),
            _WithConstant(torch.div, 1 / factors),
            _WithConstant(torch.sub, offsets),
            _WithConstant(torch.add, size * torch.randn(x.data.shape[1:])),
        ]
        return self._add(chance.choice(steps), x)

    def _pooled(self, x: _Value) -> _Value:
        steps: list[Callable[..., Tensor]] = [
            nn.MaxPool2d(3, 1, 1),
            nn.AvgPool2d(3, 1, 1),
            lambda x: x.mean(3, True),
        ]
        if min(x.data.shape[2:]) > 3:
            steps += [nn.MaxPool2d(2), nn.AvgPool2d(2), lambda x: x.amax(2, True)]
        if max(x.data.shape[2:]) < 8:
            steps += [nn.Upsample(scale_factor=2, mode=mode) for mode in ("nearest", "bilinear")]
        return self._add(self._chance.choice(steps), x)

    def _moved(self, x: _Value) -> _Value:
        steps: list[Callable[..., Tensor]] = [
            lambda x: x.transpose(2, 3),
            lambda x: F.pad(x, (1, 0, 0, 1)),
            lambda x: torch.cat([x[:, 1:], x[:, :1]], 1),
            lambda x: torch.cat([x, x.relu()], 3),
            lambda x: x[:, :, ::2],
        ]
        if x.channels % 2 == 0:
            steps.append(lambda x: x.unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2))
        return self._add(self._chance.choice(steps), x)

    def _halves(self, x: _Value) -> _Value:
        """One layer computes two tensors, which go different ways."""
        x = self._layer(x, torch.cat([self._units(4), torch.ones(4)]))
        steps = [
            lambda x: F.glu(x, 1),
            lambda x: x.chunk(2, 1)[0] * x.chunk(2, 1)[1].tanh(),
            lambda x: x.split([4, 4], 1)[0] * F.silu(x[:, 4:]),
        ]
        return self._add(self._chance.choice(steps), x)

    def _head(self, x: _Value) -> _Value:
        kind = self._chance.choice(["map", "map", "flat", "mean", "softmax"])
        if kind == "map":
            return self._layer(x, resizes=True)
        if kind == "flat":
            x = self._add(lambda x: x.flatten(1)[:, :, None, None], x)
        else:
            x = self._add(nn.AdaptiveAvgPool2d(1), x)
        units = torch.ones(8) if kind == "softmax" else self._units(8)
        linear = nn.Linear(x.channels, 8)
        linear.weight.normal_().mul_(torch.outer(units, 1 / x.sizes) / x.channels**0.5)
        linear.bias.normal_().mul_(0.3 * units)
        scores = self._add(nn.Sequential(nn.Flatten(), linear), x)
        return self._add(nn.Softmax(1), scores) if kind == "softmax" else scores
