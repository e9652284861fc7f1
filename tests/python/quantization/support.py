"""Models, and the quantizer's steps up to the one under test."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.fx import Node
from torch.utils import _pytree as pytree

import neutrond
from neutrond._quantization import pipeline
from neutrond._quantization.calibration import Samples
from neutrond._quantization.editing import operator_name
from neutrond._quantization.export import export
from neutrond._quantization.job import Job
from neutrond._quantization.observe import observe
from neutrond._quantization.operators import PICKING, kind_of
from neutrond._quantization.rewrites import rewrite
from neutrond._quantization.sensitivity import weigh_outputs
from neutrond._quantization.settings import Settings
from tests.python.models import Function, seeded, signal_to_noise

IMAGE = (1, 4, 5, 7)
Sample = tuple[Tensor, ...]


def function(body: Callable[..., Any], *layers: Callable[[], nn.Module]) -> Callable[[], nn.Module]:
    return lambda: Function(body, *(layer() for layer in layers))


def conv(inputs: int = 4, outputs: int = 4, **options: Any) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1, **options)


def norm() -> nn.Module:
    return nn.BatchNorm2d(4, eps=0.1)


def mlp(inputs: int = 8, outputs: int = 4) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, 24), nn.ReLU(), nn.Linear(24, outputs))


def uneven(activation: nn.Module, spread: float = 300) -> nn.Sequential:
    """Its hidden channels differ in size, as a trained depthwise network's do, and all matter alike."""
    first, last = conv(4, 8), conv(8, 8, groups=8)
    sizes = spread ** torch.linspace(0, 1, 8)
    with torch.no_grad():
        first.weight *= sizes[:, None, None, None]
        last.weight /= sizes[:, None, None, None]
    return nn.Sequential(first, activation, last)


def calls(program: ExportedProgram, name: str) -> list[Node]:
    return [node for node in program.graph.nodes if operator_name(node) == name]


def float_operators(program: ExportedProgram) -> Counter[str]:
    """The operators that read a tensor which was not quantized."""

    def is_quantized(node: Node, reader: Node) -> bool:
        if "dequantize" in str(node.target) or (kind_of(reader) in PICKING and node.name.startswith("b_")):
            return True
        # A layer's ReLU, and the movement that makes a convolution of it, need no rounding in between.
        is_layer = operator_name(node).startswith(("conv", "linear")) and kind_of(reader) in PICKING
        is_moved = operator_name(node) in ("reshape", "transpose")
        return (is_layer or is_moved) and all(is_quantized(source, node) for source in node.all_input_nodes)

    return Counter(
        operator_name(node)
        for node in program.graph.nodes
        if operator_name(node) and not all(is_quantized(source, node) for source in node.all_input_nodes)
    )


def fidelity(model: Callable[..., Any], module: Callable[..., Any], samples: Sequence[Sample]) -> float:
    """Of the worst output, in decibels."""
    with torch.no_grad():
        pairs = [[pytree.tree_leaves(m(*sample)) for m in (model, module)] for sample in samples]
    columns = [
        [torch.stack(column) for column in zip(*side, strict=True)] for side in zip(*pairs, strict=True)
    ]
    return min(map(signal_to_noise, *columns))


def quantized(
    build: Callable[[], nn.Module], *shapes: tuple[int, ...], **options: Any
) -> tuple[ExportedProgram, float]:
    model, samples = seeded(build, *(shapes or [IMAGE]))
    program = neutrond.quantize(model, samples[0], samples, quantizer=neutrond.Quantizer(**options))
    return program, fidelity(model, program.module(), samples)


def started(model: nn.Module, samples: Sequence[Sample], **options: Any) -> Job:
    settings = Settings(**options)
    exported = export(model, samples[0], settings)
    return pipeline.start(exported, samples[0], Samples(samples), settings, lambda *_: None)


def observed(model: nn.Module, samples: Sequence[Sample], **options: Any) -> Job:
    job = started(model, samples, **options)
    weigh_outputs(job)
    rewrite(job.edit, job.settings)
    observe(job)
    return job


def nodes(job: Job, name: str) -> list[Node]:
    return [n for n in job.edit.graph.nodes if operator_name(n) == name and not job.edit.is_constant(n)]


def expanded(model: nn.Module, samples: Sequence[Sample], **options: Any) -> Job:
    """Still in float."""
    job = started(model, samples, **options)
    with pipeline.repeatable(samples[0]):
        weigh_outputs(job)
        pipeline.expand(job, {})
    return job


def on_npu(model: nn.Module, samples: Sequence[Sample], **options: Any) -> tuple[set[str], float]:
    """The CPU's operators beside the one partition, and the decibels on the last third of the samples."""
    split = len(samples) * 2 // 3
    program = neutrond.quantize(model, samples[0], samples[:split], quantizer=neutrond.Quantizer(**options))
    result = neutrond.compile(program, **options)
    assert len(result.report.partitions) == 1, result.report
    run = neutrond.load(result)
    decibels = fidelity(model, lambda *inputs: [y.clone() for y in run(inputs)], samples[split:])
    return {node.op.partition("::")[2] for node in result.report.cpu_nodes}, decibels
