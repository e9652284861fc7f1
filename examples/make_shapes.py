"""Makes a model like shapes.pte: a small CNN that tells discs, squares, rings and crosses apart.

It trains the network on 32x32 RGB images that it draws, quantizes it and writes it undelegated, as
`neutronc compile` takes it. shapes.pte itself is this network after ExecuTorch's own Neutron quantizer.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn

import neutrond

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output

    torch.manual_seed(0)
    model = ShapeNet()
    train(model)
    samples = [(image,) for image in draw(64)[0].split(1)]
    program = neutrond.quantize(model, samples[0], samples)
    quantized = program.module()
    images, labels = draw(200)
    guesses = torch.cat([quantized(image) for image in images.split(1)]).argmax(1)
    neutrond.save(program, output)
    print(f"{output}: {output.stat().st_size} bytes; {(guesses == labels).sum()} of 200 new images right")


if __name__ == "__main__":
    main()
