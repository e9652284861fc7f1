"""Small models whose nodes have source lines."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

import neutrond
from neutrond import _accuracy
from neutrond.v1.report_pb2 import Accuracy, LayerAccuracy, OutputAccuracy


class Wave(nn.Module):
    """Two partitions, with one sine on the CPU between them."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(16, 16)
        self.second = nn.Linear(16, 16)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        x = torch.sin(x)
        return torch.relu(self.second(x))


def save_wave(path: Path, trace: str | None = None) -> Path:
    """`trace` replaces the sine's stack trace."""
    torch.manual_seed(0)
    samples = [(torch.randn(1, 16),) for _ in range(4)]
    program = neutrond.quantize(Wave().eval(), samples[0], samples)
    if trace is not None:
        (sine,) = program.graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default)
        sine.meta["stack_trace"] = trace
    neutrond.save(program, path)
    return path


class Tower(nn.Module):
    """The linear layer has a batch of rows, and so becomes several edge nodes."""

    def __init__(self, last: Callable[[Tensor], Tensor] = torch.sigmoid) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3)
        self.front = nn.Conv2d(8, 8, 1)
        self.head = nn.Linear(6, 4)
        self.last = last

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.head(self.front(self.stem(x))))


def quantized_tower(last: Callable[[Tensor], Tensor] = torch.sigmoid) -> ExportedProgram:
    """`front` stays in float."""
    torch.manual_seed(0)
    samples = [(torch.randn(1, 3, 8, 8),) for _ in range(4)]
    quantizer = neutrond.Quantizer(excluded_modules=["front"])
    return neutrond.quantize(Tower(last).eval(), samples[0], samples, quantizer=quantizer)


def mark_as_rewritten(program: ExportedProgram) -> ExportedProgram:
    """As if the quantizer had made a tower's sigmoid."""
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.sigmoid.default):
        node.meta["custom"] = node.meta.get("custom", {}) | {"neutrond_rewrite": "activation"}
    return program


def attach_figures(program: ExportedProgram, snr_db: float = 21.27, text: str = "") -> Accuracy:
    """Gives a tower made-up figures in place of the quantizer's. `text` ends each phrase."""

    def layer(module: str, **fields: float | str) -> LayerAccuracy:
        *_, node = (
            node
            for node in program.graph.nodes
            if getattr(node.target, "__name__", "").startswith(("conv", "linear"))
            and list(node.meta["nn_module_stack"].values())[-1][0] == module
        )
        return LayerAccuracy(node=node.name, module=module + text, **fields)  # type: ignore[arg-type]

    output = OutputAccuracy(name=f"output 0{text}", snr_db=33, top1_agreement=99.99)
    output.worst_part_snr_db, output.worst_part = snr_db, f"channels 4 to 7{text}"
    accuracy = Accuracy(
        samples=4,
        outputs=[output],
        layers=[
            LayerAccuracy(node="x", loss_share=0.05, snr_db=44),
            layer("stem", loss_share=0.25, snr_db=38),
            layer("front", snr_db=37, kept_in_float=True, remedy=f"its range is too wide{text}"),
            layer("head", loss_share=0.7, snr_db=29.5, remedy=f"bias corrected{text}"),
        ],
        warnings=[f"input 0 is constant{text}"],
    )
    _accuracy.attach(program, accuracy)
    return accuracy


def frame(file: str | Path, line: int, text: str) -> str:
    return f'  File "{file}", line {line}, in forward\n    {text}\n'
