"""Whole networks, from PyTorch to ExecuTorch's runtime."""

import pytest

import neutrond
from tests.harness.runner import Program
from tests.python.lowering import by_partitioner
from tests.python.models import ARCHITECTURES, seeded

pytestmark = pytest.mark.filterwarnings("ignore:The tensor attributes")
QUICK = ("unet", "tcn", "gru", "transformer", "squeezenet")


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_it_runs_on_the_npu_as_well_as_in_pytorch(name, server, request):
    if name not in QUICK:
        request.getfixturevalue("long_run")
    model, samples = seeded(*ARCHITECTURES[name], count=16)
    # On the samples that the weights were fitted on, PyTorch's rounding would have an advantage.
    calibration, samples = samples[:8], samples[8:]
    program = neutrond.quantize(model, samples[0], calibration)
    result = neutrond.compile(program)
    assert result.report.warnings == []
    delegated, report = by_partitioner(program)

    for pte, placement in ((result.pte, result.report), (delegated, report)):
        assert not placement.cpu_nodes, placement
        method = Program(pte).forward
        assert len(method.partitions) == 1
        assert all("quantize_per_tensor" in op for op in method.cpu_operators)

    for verification in (
        neutrond.verify(result, samples, model=model),
        neutrond.verify(delegated, samples, model=model, quantized=program),
    ):
        assert verification.ok, verification
        assert all(partition.outputs for partition in verification.partitions), verification
        (output,) = verification.outputs
        assert output.quantized_to_float.snr_db > 15
        assert output.to_float.snr_db > output.quantized_to_float.snr_db - 2
