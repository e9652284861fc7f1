"""Resizes, pools and strides of any size, from a float model through our own quantizer."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import neutrond
from tests.harness.runner import Program
from tests.python.models import Function, signal_to_noise

LINES = {
    "nearest": lambda x: functional.interpolate(x, scale_factor=3),
    "nearest by a fraction": lambda x: functional.interpolate(x, scale_factor=1.3),
    "nearest-exact": lambda x: functional.interpolate(x, 7, mode="nearest-exact"),
    "linear": lambda x: functional.interpolate(x, 31, mode="linear", align_corners=True),
    "linear by a fraction": lambda x: functional.interpolate(x, scale_factor=0.7, mode="linear"),
    "adaptive max": lambda x: functional.adaptive_max_pool1d(x, 5),
    "adaptive average": lambda x: functional.adaptive_avg_pool1d(x, 5),
    "dilated max": lambda x: functional.max_pool1d(x, 3, 2, 1, 2),
}
IMAGES = {
    "nearest-exact": lambda x: functional.interpolate(x, (9, 20), mode="nearest-exact"),
    "bilinear": lambda x: functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True),
    "area": lambda x: functional.interpolate(x, (5, 7), mode="area"),
    "adaptive max": lambda x: functional.adaptive_max_pool2d(x, (5, 7)),
    "max and min": lambda x: x.max(1, keepdim=True)[0] - x.min(dim=2, keepdim=True).values + x.max(),
    "roll": lambda x: x.roll((2, -3), (2, 3)),
    "repeat": lambda x: x.repeat(1, 1, 2, 1).repeat_interleave(2, 3),
    "expand": lambda x: x[:, :, :, None].expand(-1, -1, -1, 3, -1).flatten(2, 3),
}


@pytest.mark.parametrize(
    ("shape", "functions"), [((1, 4, 12), LINES), ((1, 4, 12, 11), IMAGES)], ids=["lines", "images"]
)
def test_each_is_quantized_and_runs_in_the_partition(session_daemon, shape, functions):
    def forward(first, last, x):
        x = first(x)
        return [last(function(x)) for function in functions.values()]

    layer = nn.Conv1d if len(shape) == 3 else nn.Conv2d
    model = Function(forward, layer(4, 6, 1), layer(6, 3, 1)).eval()
    calibration = [(torch.randn(shape),) for _ in range(16)]
    program = neutrond.quantize(model, calibration[0], calibration)
    result = neutrond.compile(program, toolchain="reference", server=session_daemon.address)

    method = Program(bytes(result.pte)).methods["forward"]
    assert [call.op for call in method.kernels if "quantize_per" not in call.op] == []
    assert len(method.partitions) == 1
    outputs = neutrond.run(result, calibration[0])
    for name, got, wanted in zip(functions, outputs, model(*calibration[0]), strict=True):
        assert signal_to_noise(wanted, got) > 25, name


@pytest.mark.parametrize("is_saved", [False, True], ids=["program", "file"])
def test_what_the_quantizer_keeps_in_float_stays_on_the_cpu(session_daemon, tmp_path, is_saved):
    model = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8), nn.Mish(), nn.Linear(8, 3)).eval()
    calibration = [(torch.randn(2, 8),) for _ in range(16)]
    quantizer = neutrond.Quantizer(excluded_operators=["gelu", "mish"])
    program = neutrond.quantize(model, calibration[0], calibration, quantizer=quantizer)
    if is_saved:
        neutrond.save(program, tmp_path / "model.pte")
        program = tmp_path / "model.pte"
    report = neutrond.analyze(program, server=session_daemon.address)
    assert {"aten::gelu", "aten::log1p"} <= {node.op for node in report.cpu_nodes}
    assert {reason.rule for node in report.cpu_nodes for reason in node.reasons} == {"quantization.float"}
