"""Quantized networks as graph text, among them four whose times on the i.MX RT700 NXP has published."""

from typing import Self

GRID = "0.05, 0, -128, 127, 1"
PROBABILITIES = "0.00390625, -128, -128, 127, 1"


class Network:
    """A chain of layers on a batch of one."""

    def __init__(self, *shape: int, method: str = "forward") -> None:
        self.shape = [1, *shape]
        self.lines = [f'method "{method}"', f"%x = input f32{self.shape}"]
        self.last = "%x"
        self.round()

    def call(self, kernel: str, arguments: str, dtype: str = "f32") -> Self:
        result = f"%v{len(self.lines)}"
        self.lines.append(f"{result} = {kernel}({arguments}) : {dtype}{self.shape}")
        self.last = result
        return self

    def round(self, grid: str = GRID) -> Self:
        self.call("quantized_decomposed::quantize_per_tensor.out", f"{self.last}, {grid}", "i8")
        return self.call("quantized_decomposed::dequantize_per_tensor.out", f"{self.last}, {grid}, none")

    def weights(self, *shape: int) -> str:
        name, sizes = f"%w{len(self.lines)}", list(shape)
        dequantize = (
            f"quantized_decomposed::dequantize_per_tensor.out({name}_q, 0.002, 0, -127, 127, 1, none)"
        )
        self.lines += [f"{name}_q = const i8{sizes} splat(1)", f"{name} = {dequantize} : f32{sizes}"]
        return name

    def conv(self, channels: int, size: int | tuple[int, int], stride: int = 1, groups: int = 1) -> Self:
        height, width = (size, size) if isinstance(size, int) else size
        weights = self.weights(channels, self.shape[1] // groups, height, width)
        padding = [height // 2, (width - 1) // 2]
        self.shape = [1, channels, *(-(-extent // stride) for extent in self.shape[2:])]
        arguments = f"{self.last}, {weights}, none, {[stride] * 2}, {padding}, [1,1], false, [0,0], {groups}"
        return self.call("aten::convolution.out", arguments).call("aten::relu.out", self.last).round()

    def separable(self, channels: int, stride: int = 1) -> Self:
        return self.conv(self.shape[1], 3, stride, groups=self.shape[1]).conv(channels, 1)

    def pool(self, size: int | None = None) -> Self:
        window = [size, size] if size else self.shape[2:]
        self.shape = [*self.shape[:2], self.shape[2] // window[0], self.shape[3] // window[1]]
        arguments = f"{self.last}, {window}, {window}, [0,0], false, true, none"
        return self.call("aten::avg_pool2d.out", arguments).round()

    def view(self, *shape: int) -> Self:
        self.shape = [1, *shape]
        return self.call("aten::view_copy.out", f"{self.last}, {self.shape}")

    def dense(self, features: int) -> Self:
        weights = self.weights(self.shape[1], features)
        self.shape = [1, features]
        return self.call("aten::mm.out", f"{self.last}, {weights}").round()

    def classify(self, classes: int) -> Self:
        self.view(self.shape[1] * self.shape[2] * self.shape[3]).round().dense(classes)
        return self.call("aten::_softmax.out", f"{self.last}, 1, false").round(PROBABILITIES)

    def apply(self, function: str) -> Self:
        return self.call(f"aten::{function}.out", self.last).round()

    def __str__(self) -> str:
        return "\n".join([*self.lines, f"return {self.last}", ""])


def ds_cnn() -> Network:
    network = Network(1, 49, 10).conv(64, (10, 4), 2)
    for _ in range(4):
        network.separable(64)
    return network.pool().classify(12)


def cifarnet() -> Network:
    return Network(3, 32, 32).conv(32, 5).pool(2).conv(32, 5).pool(2).conv(64, 5).pool(2).classify(10)


def mobilenet_v1(width: int, size: int) -> Network:
    """`width` is the first layer's."""
    network = Network(3, size, size).conv(width, 3, 2).separable(2 * width)
    for factor, layers in ((4, 2), (8, 2), (16, 6), (32, 2)):
        for layer in range(layers):
            network.separable(factor * width, stride=1 if layer else 2)
    return network.pool().classify(1001)
