"""One tensor of a compiled program against its models, over many samples."""

from dataclasses import dataclass, field
from typing import Any

import torch

from neutrond._errors import OptionError
from neutrond._runtime.verification import Check, Tally

# Two sound int8 runs each lie about one rounding noise from the unrounded result.
_NOISES_ALLOWED = 2


@dataclass
class Comparison:
    name: str
    step: float | None
    to_quantized: Tally = field(default_factory=Tally)
    noise: Tally = field(default_factory=Tally)
    to_float: Tally | None = None
    quantized_to_float: Tally | None = None
    largest_value: float = 0.0
    is_integer: bool = False

    def add(
        self, compiled: torch.Tensor, quantized: torch.Tensor, unrounded: torch.Tensor, exact: Any
    ) -> None:
        for other in (quantized, exact):
            if other is not None and other.shape != compiled.shape:
                raise OptionError(
                    f"The program's {self.name} has the shape {list(compiled.shape)}, and the model's has "
                    f"{list(other.shape)}. Pass the models that the program was made from."
                )
        self.to_quantized.add(quantized, compiled)
        self.noise.add(unrounded, quantized)
        self.is_integer = not quantized.is_floating_point()
        if not self.is_integer and quantized.numel():
            self.largest_value = max(self.largest_value, float(quantized.nan_to_num(0, 0, 0).abs().max()))
        if exact is not None:
            self.to_float, self.quantized_to_float = (
                self.to_float or Tally(),
                self.quantized_to_float or Tally(),
            )
            self.to_float.add(exact, compiled)
            self.quantized_to_float.add(exact, quantized)

    def check(self, tolerance: float) -> Check:
        error, noise = self.to_quantized.difference(), self.noise.difference()
        slack = tolerance * (self.step or self.largest_value / 128)
        drifts = (
            error.max_error > _NOISES_ALLOWED * noise.max_error + slack
            or error.rms_error > _NOISES_ALLOWED * noise.rms_error + slack
        )
        if self.is_integer:
            # An index such as argmax's jumps at a tie, however small the error behind it, so only count them.
            drifts = error.max_error > 0 and self.to_quantized.unequal_beyond(self.noise)
        to_float, baseline = (t.difference() if t else None for t in (self.to_float, self.quantized_to_float))
        return Check(self.name, self.step, error, to_float, baseline, drifts)
