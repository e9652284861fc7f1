"""The networks that the benchmark compiles. Their weights are seeded, since times do not depend on them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import timm
import torch
import torchvision
from torch import Tensor, nn


def _block(
    inputs: int, outputs: int, size: int | tuple[int, int], stride: int = 1, groups: int = 1
) -> nn.Module:
    padding = size // 2 if isinstance(size, int) else (size[0] // 2, (size[1] - 1) // 2)
    layer = nn.Conv2d(inputs, outputs, size, stride, padding, groups=groups)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


def _separable(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(_block(inputs, inputs, 3, stride, groups=inputs), _block(inputs, outputs, 1))


def _classifier(features: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(features, classes), nn.Softmax(1))


class _Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.shortcut = body, shortcut or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.body(x), self.shortcut(x))


def autoencoder() -> nn.Module:
    widths = [640, 128, 128, 128, 128, 8, 128, 128, 128, 128]
    hidden = [nn.Sequential(nn.Linear(a, b), nn.BatchNorm1d(b), nn.ReLU()) for a, b in pairwise(widths)]
    return nn.Sequential(*hidden, nn.Linear(128, 640))


def ds_cnn() -> nn.Module:
    return nn.Sequential(
        _block(1, 64, (10, 4), 2), *(_separable(64, 64) for _ in range(4)), _classifier(64, 12)
    )


def resnet8() -> nn.Module:
    def stage(inputs: int, outputs: int, stride: int) -> nn.Module:
        body = nn.Sequential(
            _block(inputs, outputs, 3, stride), nn.Conv2d(outputs, outputs, 3, 1, 1), nn.BatchNorm2d(outputs)
        )
        shortcut = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else None
        return nn.Sequential(_Residual(body, shortcut), nn.ReLU())

    stages = stage(16, 16, 1), stage(16, 32, 2), stage(32, 64, 2)
    return nn.Sequential(_block(3, 16, 3), *stages, _classifier(64, 10))


def mobilenet_v1_025() -> nn.Module:
    widths = [8, 16, 32, 32, 64, 64, 128, 128, 128, 128, 128, 128, 256, 256]
    body = [_separable(a, b, 2 if 8 < a < b else 1) for a, b in pairwise(widths)]
    return nn.Sequential(_block(3, 8, 3, 2), *body, _classifier(256, 2))


def stack(nodes: int) -> nn.Module:
    """Five nodes a block, as in stacks.py."""

    def body() -> nn.Module:
        return nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 8, 1), nn.ReLU())

    return nn.Sequential(*(_Residual(body()) for _ in range(nodes // 5)))


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Module]
    input_shape: tuple[int, ...]
    # From Python, neutrond starts from its own quantizer's graph, which is larger than upstream's.
    has_own_quantizer: bool = False


IMAGENET = (1, 3, 224, 224)
# The first four are MLPerf Tiny's architectures.
NETWORKS = {
    "autoencoder": Network(autoencoder, (1, 640)),
    "ds_cnn": Network(ds_cnn, (1, 1, 49, 10)),
    "resnet8": Network(resnet8, (1, 3, 32, 32)),
    "mobilenet_v1_025": Network(mobilenet_v1_025, (1, 3, 96, 96)),
    "mobilenet_v2": Network(torchvision.models.mobilenet_v2, IMAGENET),
    "mobilenet_v3_small": Network(torchvision.models.mobilenet_v3_small, IMAGENET),
    "resnet18": Network(torchvision.models.resnet18, IMAGENET),
    "deit_tiny": Network(
        lambda: timm.create_model("deit_tiny_patch16_224"), IMAGENET, has_own_quantizer=True
    ),
    "stack_500": Network(lambda: stack(500), (1, 8, 8, 8)),
}
