"""The scheme's specs, and torchao's observers with what the NPU needs added."""

from collections.abc import Callable
from typing import Any

import torch
from torchao.quantization import pt2e
from torchao.quantization.pt2e.quantizer import FixedQParamsQuantizationSpec, QuantizationSpec

from neutrond._quantization.operators import UNBOUNDED, Bounds
from neutrond._quantization.weights import LARGEST_BIAS, SMALLEST_SCALE

Parameters = tuple[torch.Tensor, torch.Tensor]


def _windowed(x: torch.Tensor, window: Bounds) -> torch.Tensor:
    return x if window == UNBOUNDED else x.detach().clamp(*window)


class Guarded:
    """Calls `guard` before it gives its parameters."""

    guard: Callable[[], None] | None = None

    def calculate_qparams(self) -> Parameters:
        if self.guard:
            self.guard()
        return super().calculate_qparams()  # type: ignore[misc, no-any-return]


class WindowedHistogram(Guarded, pt2e.HistogramObserver):  # type: ignore[misc]
    """Spends no steps outside `window`. It keeps its result, whose search is slow and is often asked for."""

    window = UNBOUNDED
    _found: Parameters | None = None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self._found = None
        super().forward(_windowed(x, self.window))
        return x

    def calculate_qparams(self) -> Parameters:
        self._found = self._found or super().calculate_qparams()
        return self._found


class WindowedMinMax(Guarded, pt2e.MinMaxObserver):  # type: ignore[misc]
    window = UNBOUNDED

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        super().forward(_windowed(x, self.window))
        return x


class WindowedMovingAverage(pt2e.MovingAverageMinMaxObserver):  # type: ignore[misc]
    """Moves only in training mode. Until it has seen a batch it gives the range `planned`, if any."""

    window = UNBOUNDED
    planned: Bounds | None = None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.training:
            super().forward(_windowed(x, self.window))
        return x

    def calculate_qparams(self) -> Parameters:
        is_planned = self.planned and has_seen_nothing(self)
        ends = self.min_val.new_tensor(self.planned) if is_planned else (self.min_val, self.max_val)
        return self._calculate_qparams(*ends)  # type: ignore[no-any-return]


class BiasRoom:
    """Widens a weight's scale until its biases fit in int32, as a dead channel's may not."""

    # Each use's input observer, and the magnitude of its bias.
    uses: tuple[tuple[Any, torch.Tensor], ...] = ()

    def _widen(self, parameters: Parameters) -> Parameters:
        scale, zero_point = parameters
        for source, bias in self.uses:
            if has_seen_nothing(inner(source)):
                continue
            needed = bias.to(scale.device) / (source.calculate_qparams()[0] * LARGEST_BIAS)
            scale = torch.maximum(scale, needed if needed.shape == scale.shape else needed.max())
        return scale, zero_point


class Weights(BiasRoom, pt2e.MovingAverageMinMaxObserver):  # type: ignore[misc]
    def calculate_qparams(self) -> Parameters:
        return self._widen(super().calculate_qparams())


# torchao passes the axis only to a class that has "PerChannel" in its name.
class PerChannelWeights(BiasRoom, pt2e.MovingAveragePerChannelMinMaxObserver):  # type: ignore[misc]
    def calculate_qparams(self) -> Parameters:
        return self._widen(super().calculate_qparams())


def inner(observer: Any) -> Any:
    """The observer inside a fake quantizer."""
    return getattr(observer, "activation_post_process", observer)


def has_seen_nothing(observer: Any) -> bool:
    return hasattr(observer, "min_val") and bool((observer.min_val > observer.max_val).any())


def bias_parameters(sources: list[Any]) -> Parameters:
    scale = sources[0].calculate_qparams()[0] * sources[1].calculate_qparams()[0]
    # ExecuTorch's per-channel kernel reads zero points as int64, whatever their type.
    return scale.float(), torch.zeros_like(scale, dtype=torch.int64)


class Specs:
    def __init__(self, *, is_qat: bool, histogram: bool) -> None:
        self._is_qat = is_qat
        self._activation_observer = WindowedHistogram if histogram else WindowedMinMax

    def activation(self, *, symmetric: bool) -> Any:
        observer = WindowedMovingAverage if self._is_qat else self._activation_observer
        return self._spec(observer, symmetric=symmetric)

    def constant(self, *, symmetric: bool, axis: int | None = None) -> Any:
        # With this constant the "average" is the latest value, so it follows a weight through training.
        observer = Weights if axis is None else PerChannelWeights
        return self._spec(observer, symmetric=symmetric, axis=axis, averaging_constant=1)

    def fixed(self, scale: float, zero_point: int) -> Any:
        return FixedQParamsQuantizationSpec(torch.int8, scale, zero_point, -128, 127, torch.per_tensor_affine)

    def _spec(self, observer: Any, *, symmetric: bool, axis: int | None = None, **settings: float) -> Any:
        settings["eps"] = SMALLEST_SCALE
        scheme = torch.per_tensor_symmetric if symmetric else torch.per_tensor_affine
        construct: Callable[..., Any] = observer.with_args(**settings)
        if self._is_qat:
            extra = {} if axis is None else {"ch_axis": axis}
            construct = pt2e.FakeQuantize.with_args(observer=observer, **settings, **extra)
        return QuantizationSpec(
            dtype=torch.int8,
            observer_or_fake_quant_ctr=construct,
            quant_min=-127 if symmetric else -128,
            quant_max=127,
            qscheme=scheme if axis is None else torch.per_channel_symmetric,
            ch_axis=axis,
        )
