"""The daemon's verdicts and sentences, as each client passes them on."""

import json
import math

import pytest

import neutrond
from neutrond._compile import report_of, submit
from neutrond.v1 import service_pb2
from tests.e2e.models import chain
from tests.harness.paths import ROOT

RELEASED_REPORTS = ROOT / "tests/reports/baselines"


@pytest.fixture
def model(tmp_path):
    return chain(tmp_path / "model.pte", "mm", "sin", "mm")


def test_a_gate_compiles_nothing_and_leaves_nothing_in_the_cache(daemon, model):
    with pytest.raises(neutrond.GateError) as first:
        neutrond.compile(model, server=daemon.address, max_partitions=1)
    with pytest.raises(neutrond.GateError) as second:
        neutrond.compile(model, server=daemon.address, require_full_npu=True, max_program=math.inf)
    reports = [first.value.report, second.value.report, neutrond.compile(model, server=daemon.address).report]
    assert [report.cache for report in reports] == ["miss", "hit", "hit"]
    failed = [[violation.gate for violation in report.message.run.violations] for report in reports]
    assert failed == [["max_partitions"], ["require_full_npu"], []]


def test_python_and_neutronc_say_the_same(session_daemon, model):
    outcome = session_daemon.cli.run("analyze", model, "--max-partitions=1", "--format=json", status=3)
    with pytest.raises(neutrond.GateError) as caught:
        neutrond.analyze(model, server=session_daemon.address, max_partitions=1)
    for text in (outcome.stderr, str(caught.value)):
        assert "the program has 2 partitions, and may have 1" in text
    assert [v["rule"] for v in json.loads(outcome.stdout)["run"]["violations"]] == ["gate.partitions"]
    for text in (session_daemon.cli.run("analyze", model).stdout, str(caught.value)):
        assert "  nodes        2 on the NPU (66.6%), 1 on the CPU" in text


def test_python_lists_cpu_nodes_by_the_daemons_rank(session_daemon, tmp_path):
    model = chain(tmp_path / "model.pte", "cos", "mm", "sin", "mm")
    report = neutrond.analyze(model, server=session_daemon.address)
    assert [node.estimated_gain.rank for node in report.cpu_nodes] == [2, 1]
    assert str(report).index("sin_0") < str(report).index("cos_0")


@pytest.mark.parametrize(
    "gates",
    [
        service_pb2.Gates(min_npu_share=math.nan),
        service_pb2.Gates(min_npu_mac_share=101),
        service_pb2.Gates(min_snr_db=-math.inf),
        service_pb2.Gates.FromString(b"\xf8\x07\x01"),  # Field 127.
    ],
)
def test_the_daemon_refuses_a_gate_that_it_cannot_check(session_daemon, model, gates):
    job = service_pb2.Job(gates=gates, analyze_only=True)
    with pytest.raises(neutrond.OptionError):
        report_of(submit(model, job, neutrond.Client(session_daemon.address), None, False))


def test_reports_without_sentences_are_compared_without_a_daemon(session_daemon, tmp_path):
    before = json.loads((RELEASED_REPORTS / "analysis.json").read_text())
    reason = {"rule": "conv.window", "message": "Too wide.", "seen": "9", "limit": "8"}
    before["nodes"][0] |= {"placement": "PLACEMENT_CPU", "reasons": [reason]}
    (tmp_path / "before.json").write_text(json.dumps(before))
    reports = (tmp_path / "before.json", RELEASED_REPORTS / "analysis.json")
    text = session_daemon.cli.run("diff", *reports, "--server", f"unix:{tmp_path}/nobody").stdout
    assert "conv.window: Too wide (seen 9, limit 8)" in text
    assert "B (estimated)" in text
