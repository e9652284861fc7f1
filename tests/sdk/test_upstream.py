"""ExecuTorch's own backend as the outside reference for payloads."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.harness import pte


def test_payloads_equal_upstreams_and_its_programs_can_be_inspected(start_bench, many_ports, tmp_path):
    bench = start_bench()
    bench.sdk.behave(reorder_model=False)  # Upstream relies on the model's own order.
    report, emitted = tmp_path / "report.json", tmp_path / "emitted"
    bench.compile(many_ports, "--layout-conversion=cpu", "--report", report, "--emit", emitted)
    [partition] = emitted.glob("*.tflite")
    partition.rename(tmp_path / "partition.tflite")
    (tmp_path / "ports.json").write_text(json.dumps(json.loads(report.read_text())["partitions"][0]))

    environment = os.environ | {"PYTHONPATH": str(bench.sdk.package.parent)}
    script = Path(__file__).with_name("upstream.py")
    subprocess.run([sys.executable, "-P", script], cwd=tmp_path, env=environment, check=True)

    calls = pte.parse(bench.output.read_bytes())["forward"].calls
    [ours] = [call.payload for call in calls if isinstance(call, pte.DelegateCall)]
    assert ours == (tmp_path / "upstream.payload").read_bytes()
    assert bench.sdk.runs[0]["options"] == bench.sdk.runs[1]["options"]

    seen = json.loads(bench.daemon.cli.run("inspect", "--format=json", tmp_path / "upstream.pte").stdout)
    [call] = seen["partitions"]
    assert (call["inputs"][0]["shape"], call["outputs"][0]["shape"]) == ([1, 4, 9, 7], [1, 8, 7, 5])
    assert (call["converter"]["payloadVersion"], call["converter"]["scratchBytes"]) == (1, 4096)
    assert {"key": "output_format", "value": "tflite"} in call["compileSpecs"]
