"""Makes shapes.pte: a small CNN that tells discs, squares, rings and crosses apart in 32x32 RGB images.

It trains the network on images that it draws, quantizes it with ExecuTorch's Neutron quantizer and
writes it undelegated, which is the form that `neutronc compile` takes. It needs the executorch wheel.
"""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

CLASSES = ("disc", "square", "ring", "cross")
SIDE = 32


def draw(count: int) -> tuple[Tensor, Tensor]:
    """Noisy images of one shape each, in any colour, size and place, and their classes."""
    labels = torch.randint(len(CLASSES), (count,))
    radius = torch.empty(count, 1, 1).uniform_(6, 10)
    centre = torch.empty(2, count, 1, 1).uniform_(11, SIDE - 11)
    x = (torch.arange(SIDE).view(1, -1) - centre[0]).abs() / radius
    y = (torch.arange(SIDE).view(-1, 1) - centre[1]).abs() / radius
    disc, square = torch.hypot(x, y) < 1, torch.maximum(x, y) < 1
    ring, cross = disc & (torch.hypot(x, y) > 0.6), square & (torch.minimum(x, y) < 0.3)
    masks = torch.stack([disc, square, ring, cross])[labels, torch.arange(count)]
    colours = torch.empty(count, 3, 1, 1).uniform_(0.4, 1)
    return masks.unsqueeze(1) * colours + 0.05 * torch.randn(count, 3, SIDE, SIDE), labels


def convolution(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


class ShapeNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(convolution(3, 16, 3, stride=2), nn.MaxPool2d(2), convolution(16, 32, 3))
        self.residual = nn.Sequential(convolution(32, 32, 3, groups=32), convolution(32, 32, 1))
        self.head = nn.Sequential(convolution(32, 32, 3, stride=2), nn.AvgPool2d(4), nn.Flatten())
        self.classifier = nn.Linear(32, len(CLASSES))

    def forward(self, image: Tensor) -> Tensor:
        features = self.stem(image)
        return torch.softmax(self.classifier(self.head(features + self.residual(features))), dim=1)


def train(model: nn.Module, steps: int = 150) -> None:
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps)
    for _ in range(steps):
        images, labels = draw(32)
        optimizer.zero_grad()
        nn.functional.nll_loss(model(images).log(), labels).backward()
        optimizer.step()
        schedule.step()
    model.eval()


def neutron_quantizer() -> Any:
    """ExecuTorch's quantizer imports NXP's SDK, but only to ask for the chip's dimensions."""
    chip = SimpleNamespace(name="imxrt700", subsystem=False, hwVersion=2, numUnits=1, numPipes=8, numMacs=8)
    sdk: Any = SimpleNamespace(
        neutron_compiler=SimpleNamespace(getNeutronTarget=lambda _: chip),
        neutron_library_utils=SimpleNamespace(isNeutronTarget=lambda name: name == chip.name),
    )
    sys.modules.setdefault("eiq_neutron_sdk", sdk)
    from executorch.backends.nxp.backend.neutron_target_spec import NeutronTargetSpec
    from executorch.backends.nxp.quantizer.neutron_quantizer import NeutronQuantizer

    return NeutronQuantizer(NeutronTargetSpec(chip.name))


def quantize(model: nn.Module, example: tuple[Tensor, ...], calibration: Iterable[tuple[Tensor, ...]]) -> Any:
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    observed = prepare_pt2e(torch.export.export(model, example).module(), neutron_quantizer())
    for inputs in calibration:
        observed(*inputs)
    return convert_pt2e(observed)


def register_quantized_kernels() -> None:
    """to_executorch needs the out variants of quantize and dequantize."""
    import executorch.extension.pybindings.portable_lib
    import executorch.kernels.quantized  # noqa: F401


def to_pte(model: nn.Module, example: tuple[Tensor, ...]) -> bytes:
    from executorch.exir import EdgeCompileConfig, to_edge

    register_quantized_kernels()
    config = EdgeCompileConfig(_check_ir_validity=False)
    return bytes(to_edge(torch.export.export(model, example), compile_config=config).to_executorch().buffer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=Path(__file__).with_name("shapes.pte"))
    output = parser.parse_args().output

    torch.manual_seed(0)
    model = ShapeNet()
    train(model)
    samples = [(image,) for image in draw(64)[0].split(1)]
    quantized = quantize(model, samples[0], samples)
    images, labels = draw(200)
    guesses = torch.cat([quantized(image) for image in images.split(1)]).argmax(1)
    output.write_bytes(to_pte(quantized, samples[0]))
    print(f"{output}: {output.stat().st_size} bytes; {(guesses == labels).sum()} of 200 new images right")


if __name__ == "__main__":
    main()
