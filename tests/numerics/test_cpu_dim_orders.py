"""CPU kernels that mishandle channels-last tensors give right numbers in ExecuTorch's runtime."""

import subprocess

import pytest
import torch
from executorch.runtime import Runtime

from tests.harness import GRAPH_TOOL, NEUTRONC

CALLS = {
    "_softmax.out(%x, 1, false) : f32[2,3,4,5]": lambda x: x.softmax(1),
    "amax.out(%x, [2], true) : f32[2,3,1,5]": lambda x: x.amax(2, keepdim=True),
    "mean.out(%x, [3], true, none) : f32[2,3,4,1]": lambda x: x.mean(3, keepdim=True),
    "slice_copy.Tensor_out(%x, 2, 1, 3, 1) : f32[2,3,2,5]": lambda x: x[:, :, 1:3],
}


@pytest.mark.parametrize("call", CALLS)
def test_a_float_kernel_on_a_channels_last_input(session_daemon, tmp_path, call):
    text, model, compiled = tmp_path / "graph.txt", tmp_path / "model.pte", tmp_path / "out.pte"
    text.write_text(f"%x = input f32[2,3,4,5]@[0,2,3,1]\n%y = aten::{call}@[0,2,3,1]\nreturn %y\n")
    subprocess.run([GRAPH_TOOL, "to-pte", text, model], check=True)
    subprocess.run(
        [NEUTRONC, "compile", "--server", session_daemon.address, model, "-o", compiled], check=True
    )

    x = torch.randn(2, 3, 4, 5, generator=torch.Generator().manual_seed(1))
    program = Runtime.get().load_program(compiled)
    (y,) = program.load_method("forward").execute([x.contiguous(memory_format=torch.channels_last)])
    torch.testing.assert_close(y, CALLS[call](x))
