"""The figures behind the plot of memory."""

import json

from tests.e2e.models import chain


def analyze(daemon, model):
    return json.loads(daemon.cli.run("analyze", model, "--format", "json").stdout)


def test_each_step_holds_its_operands_and_results(session_daemon, tmp_path):
    report = analyze(session_daemon, chain(tmp_path / "m.pte", "mm", "sin", "mm", width=64))
    (method,) = report["methods"]
    steps = [(s.get("partition", s["node"].split("_")[0]), int(s["liveBytes"])) for s in method["steps"]]
    int8, float32 = 64, 256
    assert steps == [
        ("quantize", float32 + int8),
        (0, int8 + int8),
        ("dequantize", int8 + float32),
        ("sin", float32 + float32),
        ("quantize", float32 + int8),
        (1, int8 + int8),
        ("dequantize", int8 + float32),
    ]
    assert int(method["arenaBytes"]) >= 2 * float32


def test_a_partitions_ports_are_no_part_of_its_scratch(session_daemon, tmp_path):
    (partition,) = analyze(session_daemon, chain(tmp_path / "m.pte", "mm", "mm", "mm", width=64))[
        "partitions"
    ]
    assert [int(op["estimatedLiveBytes"]) for op in partition["operators"]] == [64, 128, 64]
    assert partition["estimatedScratchBytes"] == "128"
