"""Small quantized models, made without PyTorch."""

import subprocess
from pathlib import Path

from tests.harness import GRAPH_TOOL

PARAMETERS = "0.05, 0, -128, 127, 1"


def write_program(path: Path, text: str) -> Path:
    source = path.with_suffix(".txt")
    source.write_text(text)
    subprocess.run([GRAPH_TOOL, "to-pte", source, path], check=True)
    source.unlink()
    return path


def chain(path: Path, *steps: str, width: int = 16, seed: int = 1) -> Path:
    """A model of `steps` in a row: "mm", which the NPU takes, or "sin" or "cos", which it does not.

    Step i is the node "STEP_N", where N counts the earlier steps of its kind.
    """
    row = f"[1,{width}]"
    square = f"[{width},{width}]"
    lines = [f"%v0 = input f32{row}"]

    def fake_quantize(value: str, result: str) -> None:
        quantize = f"quantized_decomposed::quantize_per_tensor.out({value}, {PARAMETERS})"
        dequantize = f"quantized_decomposed::dequantize_per_tensor.out({result}_q, {PARAMETERS}, none)"
        lines.extend([f"{result}_q = {quantize} : i8{row}", f"{result} = {dequantize} : f32{row}"])

    fake_quantize("%v0", "%x0")
    for i, step in enumerate(steps):
        operands = f"%x{i}"
        if step == "mm":
            lines.append(f"%k{i} = const i8{square} random({seed + i}, -127, 127)")
            weights = f"quantized_decomposed::dequantize_per_tensor.out(%k{i}, 0.002, 0, -127, 127, 1, none)"
            lines.append(f"%w{i} = {weights} : f32{square}")
            operands += f", %w{i}"
        lines.append(f"%v{i + 1} = aten::{step}.out({operands}) : f32{row}")
        fake_quantize(f"%v{i + 1}", f"%x{i + 1}")
    return write_program(path, "\n".join([*lines, f"return %x{len(steps)}", ""]))
