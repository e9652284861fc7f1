"""Seeded models, narrow enough for quick tests."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torchvision
from torch import Tensor, nn

import neutrond


class Function(nn.Module):
    """Calls `body` with the layers and then the inputs."""

    def __init__(self, body: Callable[..., Any], *layers: nn.Module) -> None:
        super().__init__()
        self.body = body
        self.layers = nn.ModuleList(layers)

    def forward(self, *inputs: Tensor) -> Any:
        return self.body(*self.layers, *inputs)


def _block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)
    )


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([_block(3, 8), _block(8, 16)])
        self.bottom = _block(16, 32)
        self.widen = nn.ModuleList(
            [nn.ConvTranspose2d(32, 16, 2, 2), nn.Upsample(scale_factor=2, mode="bilinear")]
        )
        self.up = nn.ModuleList([_block(32, 16), _block(24, 8)])
        self.head = nn.Conv2d(8, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.bottom(x)
        for widen, up in zip(self.widen, self.up, strict=True):
            x = up(torch.cat([widen(x), skips.pop()], 1))
        return torch.sigmoid(self.head(x))


class TemporalConvolutions(nn.Module):
    def __init__(self, width: int = 12) -> None:
        super().__init__()
        self.entry = nn.Conv1d(5, width, 1)
        self.layers = nn.ModuleList(
            nn.utils.parametrizations.weight_norm(nn.Conv1d(width, width, 3, padding=2 * d, dilation=d))
            for d in (1, 2, 4)
        )
        self.dropout = nn.Dropout(0.2)
        self.head = nn.Linear(width, 7)

    def forward(self, x: Tensor) -> Any:
        x = self.entry(x)
        for layer in self.layers:
            causal = layer(x)[:, :, : x.shape[2]].contiguous()
            x = torch.relu(x + self.dropout(torch.relu(causal)))
        return self.head(x[:, :, -1])


class Streaming(nn.Module):
    """Remembers its last frames."""

    history: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("history", torch.full((1, 4, 2), 0.5))
        self.conv = nn.Conv1d(4, 6, 3)

    def forward(self, x: Tensor) -> Any:
        frames = torch.cat([self.history, x], 2)
        self.history.copy_(frames[:, :, -2:])
        return self.conv(frames)


def convnet() -> nn.Module:
    return nn.Sequential(
        _block(3, 8), nn.MaxPool2d(2), _block(8, 6), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 5)
    )


def transformer(layers: int = 1, activation: str = "relu") -> nn.Module:
    layer = nn.TransformerEncoderLayer(16, 2, 32, activation=activation, batch_first=True)
    return nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)


def gru() -> nn.Module:
    return Function(
        lambda cell, head, x: head(cell(x)[0][:, -1]), nn.GRU(6, 12, batch_first=True), nn.Linear(12, 5)
    )


def timm_mobilenet() -> nn.Module:
    """The architecture of the example's first choice."""
    import timm

    model: nn.Module = timm.create_model("mobilenetv3_small_100", num_classes=40)
    return model


IMAGE = (1, 3, 64, 64)
_vision = torchvision.models
ARCHITECTURES: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "unet": (UNet, (1, 3, 16, 24)),
    "tcn": (TemporalConvolutions, (1, 5, 20)),
    "gru": (gru, (1, 3, 6)),
    "transformer": (transformer, (1, 5, 16)),
    "squeezenet": (lambda: _vision.squeezenet1_1(num_classes=40), IMAGE),
    "mobilenet_v2": (lambda: _vision.mobilenet_v2(num_classes=40), IMAGE),
    "mobilenet_v3_small": (lambda: _vision.mobilenet_v3_small(num_classes=40), IMAGE),
    "timm_mobilenet_v3": (timm_mobilenet, IMAGE),
    "shufflenet_v2": (lambda: _vision.shufflenet_v2_x0_5(num_classes=40), IMAGE),
    "efficientnet_b0": (lambda: _vision.efficientnet_b0(num_classes=40), IMAGE),
}


def seeded(
    build: Callable[[], nn.Module], *shapes: tuple[int, ...], count: int = 8
) -> tuple[nn.Module, list[tuple[Tensor, ...]]]:
    """A model for inference and samples for it. Its batch norms have seen the samples, as if in training."""
    torch.manual_seed(0)
    model = build().eval()
    samples = [tuple(torch.randn(shape) * 1.5 + 0.3 for shape in shapes) for _ in range(count)]
    norms = [m for m in model.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
    if norms:
        with torch.no_grad():
            for norm in norms:
                norm.train().momentum = 1.0
                norm.weight.uniform_(0.3, 0.7)
                norm.bias.uniform_(0.2, 1.0)
            model(*(torch.cat(column) for column in zip(*samples, strict=True)))
    return model.eval(), samples


class Case(NamedTuple):
    model: nn.Module
    samples: list[tuple[Tensor, ...]]
    program: torch.export.ExportedProgram


def quantized(build: Callable[[], nn.Module], *shapes: tuple[int, ...], count: int = 8) -> Case:
    model, samples = seeded(build, *shapes, count=count)
    return Case(model, samples, neutrond.quantize(model, samples[0], samples))


def signal_to_noise(expected: Tensor, actual: Tensor) -> float:
    """In decibels."""
    assert expected.shape == actual.shape
    return float(20 * torch.log10(expected.detach().norm() / (expected - actual).detach().norm()))
