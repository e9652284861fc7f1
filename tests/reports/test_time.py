"""The estimate of time, and the four figures with which a summary opens."""

import json
import math
import re
from datetime import timedelta

import pytest

import neutrond
from neutrond._compile import report_of, submit
from neutrond._quantization import cost
from neutrond.v1 import service_pb2
from tests.e2e.models import chain, write_program
from tests.harness.paths import ROOT
from tests.reports.networks import Network, cifarnet, ds_cnn, mobilenet_v1
from tests.sdk_double import SdkDouble

INT8 = {"int8_inputs": True, "int8_outputs": True, "channels_last_inputs": True}
RELEASED_REPORT = ROOT / "tests/upgrade/f779f36/report.json"


@pytest.fixture(autouse=True)
def server(session_daemon, monkeypatch):
    monkeypatch.setenv("NEUTROND_SERVER", session_daemon.address)


@pytest.fixture
def save(tmp_path):
    return lambda *methods: write_program(tmp_path / "model.pte", "".join(map(str, methods)))


@pytest.fixture
def mixed(save):
    return save(Network(8, 16, 16).conv(16, 3).apply("sin").conv(8, 1))


# From the readmes of nxp-mcuxpresso/mcuxsdk-examples. The last figure is the error that docs/time.md states.
@pytest.mark.parametrize(
    ("network", "million_macs", "microseconds", "percent"),
    [
        (ds_cnn(), 2.66, 485, 4),
        (cifarnet(), 12.3, 1027, -12),
        (mobilenet_v1(8, 128), 13.57, 2759, 1),
        (mobilenet_v1(32, 224), 568.7, 53376, 0),
    ],
    ids=["DS-CNN", "CifarNet", "MobileNetV1 0.25", "MobileNetV1 1.0"],
)
def test_the_error_on_a_published_model(save, network, million_macs, microseconds, percent):
    report = neutrond.analyze(save(network), **INT8)
    assert report.summary.npu_multiply_accumulates == pytest.approx(1e6 * million_macs, rel=0.002)
    total, published = report.estimated_time.total, microseconds / 1e6
    assert total.seconds == report.estimated_time.npu.seconds
    assert total.low_seconds < published < total.high_seconds
    assert round(100 * (total.seconds / published - 1)) == percent, total.text


def test_the_parts_add_up(mixed):
    report = neutrond.analyze(mixed, layout_conversion="cpu")
    timing, steps = report.estimated_time, report.message.methods[0].steps
    for end in ("seconds", "low_seconds", "high_seconds"):
        parts = [getattr(part, end) for part in (timing.npu, timing.cpu, timing.conversions)]
        assert min(parts) > 0 and sum(parts) == pytest.approx(getattr(timing.total, end))
    assert sum(step.estimated_seconds for step in steps) == pytest.approx(timing.total.seconds)
    assert [node.estimated_time.seconds for node in report.cpu_nodes] == [timing.cpu.seconds]
    converting = sum(step.estimated_seconds for step in steps if step.is_conversion)
    transposing = sum(p.estimated_time.seconds for p in report.partitions) - timing.npu.seconds
    assert transposing > 0 and converting + transposing == pytest.approx(timing.conversions.seconds)
    for i, partition in enumerate(report.partitions):
        nodes = [node for node in report.nodes if node.HasField("partition") and node.partition == i]
        operators = sum(operator.estimated_seconds for operator in partition.operators)
        assert sum(node.estimated_time.seconds for node in nodes) == pytest.approx(operators)


def test_each_conversion_belongs_to_a_node(mixed):
    report = neutrond.analyze(mixed)
    steps = [step for step in report.message.methods[0].steps if step.is_conversion]
    assert [(step.kernel.split("::")[1][0], report.nodes[step.owner].name) for step in steps] == [
        ("q", "convolution_0"),
        ("d", "sin_0"),
        ("q", "sin_0"),
        ("d", "relu_1"),
    ]
    (sine,) = report.cpu_nodes
    around = sum(step.estimated_seconds for step in steps[1:3])
    second_call = 2000 / report.estimated_time.clock_hz
    assert sine.estimated_gain.seconds == pytest.approx(sine.estimated_time.seconds + around + second_call)


def test_operators_without_a_measurement_are_named_and_widen_the_range(save):
    layers = Network(16, 32, 32).conv(16, 3)
    plain = neutrond.analyze(save(layers), **INT8, channels_last_outputs=True).estimated_time
    assert not plain.unmeasured_operators and plain.total.high_seconds < 1.4 * plain.total.seconds

    report = neutrond.analyze(save(layers.apply("abs").apply("sin")), **INT8, channels_last_outputs=True)
    timing = report.estimated_time
    kernels = [f"quantized_decomposed::{way}_per_tensor.out" for way in ("quantize", "dequantize")]
    assert timing.unmeasured_operators[:3] == ["aten::sin.out", *kernels]
    assert "ABS" in timing.unmeasured_operators and "CONV_2D" not in timing.unmeasured_operators
    assert timing.unmeasured_seconds == pytest.approx(timing.total.seconds - plain.total.seconds, rel=0.01)
    assert timing.total.high_seconds > 2 * timing.total.seconds
    more = len(timing.unmeasured_operators) - 2
    assert f"of it (aten::sin.out, {kernels[0]} and {more} more)" in str(report)


def test_tiny_operators_and_large_matrices_are_not_free(save, tmp_path):
    def cycles(model):
        timing = neutrond.analyze(model).estimated_time
        return timing.npu.seconds * timing.clock_hz

    assert cycles(chain(tmp_path / "steps.pte", *["mm"] * 50)) > 50 * 1000
    assert cycles(save(Network(512).dense(512))) > 512 * 512 / 8


def test_cpu_nodes_rank_by_time_and_not_by_size(save):
    network = Network(4096).apply("sin").dense(6000).apply("floor").dense(8)
    nodes = sorted(neutrond.analyze(save(network)).cpu_nodes, key=lambda node: node.estimated_gain.rank)
    assert [node.name for node in nodes] == ["sin_0", "floor_0"]
    assert nodes[0].estimated_gain.work < nodes[1].estimated_gain.work


def test_fitting_and_the_quantizer_count_the_same_cycles(save):
    model = save(Network(8, 64, 64).conv(32, 3).conv(32, 3).conv(8, 1))
    whole, fitted = (neutrond.analyze(model, **INT8, max_temp_pool=most) for most in (None, 128 << 10))
    fitting, hertz = fitted.message.fitting, whole.estimated_time.clock_hz
    assert fitting.stretches
    assert fitting.unfitted.estimated_cycles == round(whole.estimated_time.npu.seconds * hertz)
    assert fitting.fitted.estimated_cycles == round(fitted.estimated_time.npu.seconds * hertz)

    first = whole.nodes[0]
    cycles = cost.CYCLES_PER_MULTIPLY_ACCUMULATE * first.multiply_accumulates
    cycles += cost.CYCLES_PER_ELEMENT_WRITTEN * math.prod(first.results[0].shape)
    assert first.estimated_time.seconds * hertz == pytest.approx(cycles)


def test_the_gate_in_the_terminal(session_daemon, mixed, tmp_path):
    cli, total = session_daemon.cli, neutrond.analyze(mixed).estimated_time.total
    for command in (["analyze"], ["compile", "-o", tmp_path / "out.pte"]):
        said = cli.run(*command, mixed, f"--max-time={999_000 * total.seconds:f}us", status=3).stderr
        assert f"takes an estimated {total.text}, and may take" in said and "[gate.time]" in said
        assert "The slowest node is sin_0" in said and "--int8-inputs" in said
    assert not (tmp_path / "out.pte").exists()
    assert (
        "only a board can tell" in cli.run("analyze", mixed, f"--max-time={1001 * total.seconds:f}ms").stderr
    )
    assert cli.run("analyze", mixed, "--max-time", f"{1.01 * total.high_seconds:f} s").stderr == ""
    cli.run("analyze", mixed, "--max-time=5µs", status=3)


@pytest.mark.parametrize("text", ["20", "-1ms", "fast", "nans", "5KiB"])
def test_a_time_needs_its_unit(session_daemon, mixed, text):
    assert "500us, 20ms" in session_daemon.cli.run("analyze", mixed, f"--max-time={text}", status=2).stderr


def test_the_gate_in_python(mixed):
    neutrond.compile(mixed, max_time=1)
    for limit in (1e-5, timedelta(microseconds=10)):
        with pytest.raises(neutrond.GateError, match=r"max_time: the model takes .* may take 10\.0 us"):
            neutrond.compile(mixed, max_time=limit)
    for wrong in ("20ms", -1, math.nan, True):
        with pytest.raises(neutrond.OptionError, match="number of seconds"):
            neutrond.analyze(mixed, max_time=wrong)
    job = service_pb2.Job(gates=service_pb2.Gates(max_time=math.nan), analyze_only=True)
    with pytest.raises(neutrond.OptionError, match="max_time"):
        report_of(submit(mixed, job, neutrond.Client(), None, False))


def test_each_method_has_its_own_time(save):
    model = save(Network(16, method="quick").dense(16), Network(8, 32, 32, method="slow").conv(32, 3))
    report = neutrond.analyze(model)
    quick, slow = (method.estimated_time for method in report.message.methods)
    assert report.estimated_time == slow and "for slow, the slowest of 2 methods" in report.headline
    with pytest.raises(neutrond.GateError) as caught:
        neutrond.analyze(model, max_time=quick.total.high_seconds)
    (violation,) = caught.value.report.message.run.violations
    assert violation.text.startswith("the method slow takes")


def test_a_delegate_call_of_unknown_time_is_not_counted_as_free(save):
    model = save('%x = input f32[4]\n%y = delegate "Other" "blob" (%x) : f32[4]\nreturn %y\n')
    with pytest.raises(neutrond.GateError, match="whose time cannot be estimated") as caught:
        neutrond.analyze(model, max_time=10)
    assert re.search("at least 0 us .* without 1 delegate call", caught.value.report.headline)


def test_diff_compares_times(session_daemon, mixed, tmp_path):
    cli, before = session_daemon.cli, tmp_path / "before.json"
    cli.run("analyze", mixed, "--int8-inputs", "--report", before)
    text = cli.run("diff", before, mixed).stdout
    assert re.search(r"time \(estimated\) +[\d.]+ ms +[\d.]+ ms +\+382 us", text), text
    assert re.search(r"in CPU nodes +(\S+ ms) +\1\n", text)
    text = cli.run("diff", RELEASED_REPORT, mixed).stdout
    assert re.search(r"time \(estimated\) +not estimated +[\d.]+ ms\n", text)


def opening(text):
    return [re.match(r" *(\w+) +(?:[^:]*\((.*?)\))?", line).groups() for line in text.splitlines()[1:5]]


def test_every_summary_opens_with_the_four_figures(session_daemon, mixed, start_daemon, tmp_path):
    cli, report = session_daemon.cli, neutrond.analyze(mixed)
    expected = [("accuracy", None), ("time", "estimated"), ("RAM", "estimated"), ("flash", "estimated")]
    for text in (cli.run("analyze", mixed).stdout, cli.compile(mixed, tmp_path / "out.pte").stdout):
        assert opening(text) == expected
        assert all(fact.text in text for fact in report.message.overview[:4])
    assert opening(str(report)) == opening(f"\n{report.headline}") == expected
    assert report.headline.startswith("accuracy  not measured")

    cli = start_daemon("--sdk", SdkDouble(tmp_path / "sdk").python).cli
    text = cli.run("compile", mixed, "-o", tmp_path / "out.pte", "--report", tmp_path / "out.json").stdout
    assert opening(text)[2:] == [("RAM", "from the SDK"), ("flash", "exact")]
    flash = json.loads((tmp_path / "out.json").read_text())["overview"][3]["figure"]
    assert flash == f"{(tmp_path / 'out.pte').stat().st_size / 1024:.1f} KiB"


def test_a_refusal_names_the_layer_of_a_conversion(save):
    model = save(Network(64, 32, 32).conv(1, 1))
    for gate in ({"max_time": 1e-6}, {"max_ram": 0}):
        with pytest.raises(neutrond.GateError, match=r"a conversion to or from int8\) for convolution_0"):
            neutrond.analyze(model, **gate)


def test_gains_fall_with_the_rank_and_each_rule_is_explained_once(session_daemon, save):
    network = Network(4, 4)
    for _ in range(2):
        network.call("aten::bmm.out", f"{network.last}, {network.weights(1, 4, 4)}").view(2, 8)
        network.call("aten::relu.out", network.last).round().view(4, 4).round().apply("sin")
    model, views = save(network.view(16).round().dense(16)), ["view_copy_0", "view_copy_2"]
    nodes = neutrond.analyze(model, excluded_nodes=views).cpu_nodes
    gains = sorted((node.estimated_gain for node in nodes), key=lambda gain: gain.rank)
    assert any(gain.followers for gain in gains)
    assert [gain.seconds for gain in gains] == sorted((gain.seconds for gain in gains), reverse=True)
    text = session_daemon.cli.run("analyze", model, *(f"--exclude-node={view}" for view in views)).stdout
    rules = re.findall(r"^  (\w+\.\w+): ", text, re.M)
    assert len(rules) == len(set(rules)) > 1
