"""Any number of distinct models, of any size, without PyTorch."""

import random
import subprocess
from pathlib import Path

from tests.harness import GRAPH_TOOL

_FILLER = 77
_LAYER = """
%x = input f32[1,{width}]
%xq = quantized_decomposed::quantize_per_tensor.out(%x, 0.02, -11, -128, 127, 1) : i8[1,{width}]
%xf = quantized_decomposed::dequantize_per_tensor.out(%xq, 0.02, -11, -128, 127, 1, none) : f32[1,{width}]
%w = const i8[{width},{width}] splat({filler})
%wf = quantized_decomposed::dequantize_per_tensor.out(%w, 0.003, 0, -127, 127, 1, none) : f32[{width},{width}]
%y = aten::mm.out(%xf, %wf) : f32[1,{width}]
%yq = quantized_decomposed::quantize_per_tensor.out(%y, 0.1, -15, -128, 127, 1) : i8[1,{width}]
%yf = quantized_decomposed::dequantize_per_tensor.out(%yq, 0.1, -15, -128, 127, 1, none) : f32[1,{width}]
return %yf
"""


class Models:
    """One fully connected layer, and so one partition, with `width` squared bytes of seeded weights."""

    def __init__(self, folder: Path, width: int) -> None:
        self._stem = folder / f"layer{width}"
        text, template = self._stem.with_suffix(".txt"), self._stem.with_suffix(".pte")
        text.write_text(_LAYER.format(width=width, filler=_FILLER))
        subprocess.run([GRAPH_TOOL, "to-pte", text, template], check=True)
        self._before, filler, self._after = template.read_bytes().partition(bytes([_FILLER]) * width**2)
        assert filler, "the weights are not in the file"
        self._weight_count = len(filler)

    def __getitem__(self, seed: int) -> bytes:
        weights = random.Random(seed).randbytes(self._weight_count)
        return self._before + weights.replace(b"\x80", b"\0") + self._after  # Weights are never -128.

    def file(self, seed: int) -> Path:
        path = Path(f"{self._stem}-{seed}.pte")
        if not path.exists():
            path.write_bytes(self[seed])
        return path
