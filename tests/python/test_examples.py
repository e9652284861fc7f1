"""The README's two examples, as it runs them."""

import os
import re
import subprocess
import sys

import pytest
import torch

from neutrond import _pte
from neutrond._tensors import DTYPES
from tests.harness.paths import ROOT

pytestmark = pytest.mark.usefixtures("server")


def run_example(name, output):
    """Gives what it printed, and the method that it wrote."""
    words = re.search(rf"^python examples/{name}([^#\n]*)", (ROOT / "README.md").read_text(), re.M)[1].split()
    command = [sys.executable, ROOT / "examples" / name, *words, "-o", output]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "client/python/src")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()[:4]] == ["accuracy", "time", "RAM", "flash"]
    method = _pte.outline(output.read_bytes())["forward"]
    assert len(method.delegate_calls) == 1
    return done.stdout, method


def test_the_camera_classifier(long_run, tmp_path):
    _, method = run_example("classify.py", tmp_path / "model.pte")
    assert (DTYPES[method.inputs[0].scalar_type], method.inputs[0].shape) == (torch.uint8, (1, 224, 224, 3))


def test_the_streaming_audio_model(tmp_path):
    printed, method = run_example("keypad_tones.py", tmp_path / "model.pte")
    assert [DTYPES[port.scalar_type] for port in method.inputs] == [torch.int16, torch.int8]
    in_float, in_int8 = map(float, re.search(r"hears (\S+)% right, and int8 (\S+)%", printed).groups())
    assert in_float > 85 and in_int8 > in_float - 3
