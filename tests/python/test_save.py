import pytest
import torch
from executorch.exir import EdgeCompileConfig, to_edge
from torch import nn

import neutrond
from tests.python import models


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(16, 8)
        self.shrink = nn.Hardshrink()

    def forward(self, x):
        x = self.linear(x.flatten(1))
        return self.shrink(x)


def test_reports_name_the_users_line_and_not_torchs(cli, tmp_path):
    neutrond.save(models.quantized(Head, (1, 4, 4)).program, tmp_path / "head.pte")
    line = Head.forward.__code__.co_firstlineno + 2
    findings = cli.run("analyze", tmp_path / "head.pte", "--format", "lines").stdout
    assert findings.startswith(f"{__file__}:{line}: warning: ")

    cli.compile(tmp_path / "head.pte", tmp_path / "out.pte")
    assert b"test_save" not in (tmp_path / "out.pte").read_bytes()


def test_source_lines_can_be_left_out(tmp_path):
    neutrond.save(models.quantized(Head, (1, 4, 4)).program, tmp_path / "head.pte", source_lines=False)
    assert b"test_save" not in (tmp_path / "head.pte").read_bytes()


@pytest.mark.parametrize(("build", "shape"), [(Head, (1, 4, 4)), (models.Streaming, (1, 4, 3))])
def test_the_file_compiles_as_the_program_does(server, tmp_path, build, shape):
    case = models.quantized(build, shape)
    edge = to_edge(case.program, compile_config=EdgeCompileConfig(_check_ir_validity=False))
    neutrond.save(edge, tmp_path / "model.pte")
    saved, live = neutrond.compile(tmp_path / "model.pte"), neutrond.compile(edge)
    assert saved.report.summary.npu_nodes == live.report.summary.npu_nodes > 0
    torch.testing.assert_close(neutrond.run(saved, case.samples[0]), neutrond.run(live, case.samples[0]))


def test_a_module_is_refused_and_the_old_file_stays(tmp_path):
    (tmp_path / "model.pte").write_bytes(b"old")
    with pytest.raises(neutrond.ModelError, match="quantize"):
        neutrond.save(Head(), tmp_path / "model.pte")
    assert (tmp_path / "model.pte").read_bytes() == b"old"
