"""The state of a random graph in the making, and the choices that its steps share."""

import random
from collections.abc import Callable

from tests.numerics import layers
from tests.numerics.graph import SIGNED_UNIT, UNIT, Grid, Value
from tests.numerics.quantized import (
    call,
    grid_for,
    observe,
    q,
    quantized_constant,
    sample,
    uniform,
)


class Unfit(Exception):
    """The step does not apply to the value."""


def need(condition: object) -> None:
    if not condition:
        raise Unfit


class Scene(random.Random):
    """The dice, and what the graph holds so far."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.is_wild = self.chance(0.3)
        self.values: list[Value] = []
        self.weights: dict[tuple[object, ...], layers.Weights] = {}

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def axis(self, x: Value) -> int:
        need(x.rank)
        return self.randrange(-x.rank, x.rank)

    def numbers(self, count: int, *choices: int) -> list[int]:
        return [self.choice(choices) for _ in range(count)]

    def some_weights(self, shape: list[int], axis: int | None, channels_last: bool = False) -> layers.Weights:
        key = (*shape, axis, channels_last)
        if key not in self.weights or self.chance(0.3):
            self.weights[key] = layers.weights(shape, axis, channels_last)
        return self.weights[key]

    def partner(self, fits: Callable[[Value], bool], shape: list[int], grid: Grid | None = None) -> Value:
        """An earlier value that fits, or else a new input or constant of the shape."""
        earlier = [value for value in self.values if fits(value)]
        if earlier and self.chance(0.7):
            found = self.choice(earlier)
            return q(found, grid) if grid and found.grid != grid else found
        if self.chance(0.5):
            return quantized_constant(uniform(shape, -2, 1), grid)
        return sample(*shape, low=-2, high=1, grid=grid, channels_last=len(shape) == 4 and self.chance(0.2))

    def finish(self, real: Value, grid: Grid | None = None) -> Value:
        """Quantizes as the quantizer would, but now and then not at all, or to another grid."""
        if self.chance(0.07):
            return real
        if self.is_wild and self.chance(0.3):
            return q(real, self.wild_grid(real))
        return q(real, None if self.chance(0.1) else grid)

    def wild_grid(self, real: Value) -> Grid:
        """What poor calibration gives: far too fine or too coarse, or with 0 at one end."""
        scale = grid_for(0, 255 * observe(real).scale * 2 ** self.uniform(-8, 8)).scale
        zero_point = self.choice([-128, 127, 0, self.randint(-128, 127)])
        return Grid(min(scale, 1000.0), zero_point, min(zero_point, self.choice([-128, -128, -127, -64])))

    def follow(self, real: Value, x: Value) -> Value:
        """For an operator that shares its input's grid, and so stays in float after a float."""
        return self.finish(real, x.grid) if x.grid or self.chance(0.5) else real

    def activate(self, real: Value) -> Value:
        """Ends a layer, perhaps with an activation that the quantizer fuses."""
        match self.choice(["", "", "", "", "relu", "relu", "relu6", "sigmoid", "tanh"]):
            case "relu":
                real = call("relu", real)
            case "relu6":
                real = call("hardtanh", real, 0.0, 6.0)
            case "sigmoid" | "tanh" as name:
                return q(call(name, real), UNIT if name == "sigmoid" else SIGNED_UNIT)
        return self.finish(real)
