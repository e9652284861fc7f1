"""The quantizer's measurement, on its way to every report and gate."""

import copy
import io
import json
import math
import re

import pytest
import torch
from executorch.exir import EdgeCompileConfig, to_edge
from executorch.runtime import Runtime

import neutrond
from neutrond import _accuracy
from neutrond._edge.lowering import LiveModel
from neutrond.v1.report_pb2 import PLACEMENT_REMOVED, LayerAccuracy
from tests.e2e.models import chain
from tests.reports.models import Tower, attach_figures, quantized_tower

UNCHECKED = EdgeCompileConfig(_check_ir_validity=False)


@pytest.fixture(autouse=True)
def server(session_daemon, monkeypatch):
    monkeypatch.setenv("NEUTROND_SERVER", session_daemon.address)


@pytest.fixture
def cli(session_daemon):
    return session_daemon.cli


@pytest.fixture(scope="module")
def tower():
    program = quantized_tower()
    attach_figures(program)
    return program


@pytest.fixture(scope="module")
def saved(tower, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "tower.pte"
    neutrond.save(tower, path)
    return path


def reloaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return torch.export.load(io.BytesIO(file.getvalue()))


def through_a_file(program, folder):
    neutrond.save(program, folder / "model.pte", source_lines=False)
    return folder / "model.pte"


def check_links(report):
    """Each layer has the one node that does its work, and which the layer's sizes identify."""
    nodes = {node.name: node for node in report.nodes}
    (accuracy,) = report.accuracy
    work = [[nodes[name].multiply_accumulates for name in layer.nodes] for layer in accuracy.layers]
    assert [sum(counts) for counts in work] == [0, 8 * 36 * 27, 8 * 36 * 8, 48 * 6 * 4]
    assert work[0] == [] and all(counts[0] for counts in work[1:])
    (kept,) = (nodes[n] for n in accuracy.layers[2].nodes if nodes[n].placement != PLACEMENT_REMOVED)
    assert [(r.rule, r.seen) for r in kept.reasons] == [("quantization.float", "its range is too wide")]


ROUTES = {
    "aten": lambda program, folder: program,
    "copied": lambda program, folder: copy.deepcopy(program),
    "reloaded": lambda program, folder: reloaded(program),
    "edge": lambda program, folder: to_edge(program, compile_config=UNCHECKED),
    "reloaded and saved": lambda program, folder: through_a_file(reloaded(program), folder),
}


@pytest.mark.parametrize("route", ROUTES)
def test_it_reaches_the_report_with_its_layers_linked(tower, tmp_path, route):
    report = neutrond.analyze(ROUTES[route](tower, tmp_path))
    check_links(report)
    (accuracy,) = report.accuracy
    assert accuracy.method == "forward"
    for field in ("method", "title", "worst_layers"):
        accuracy.ClearField(field)
    accuracy.outputs[0].ClearField("text")
    for layer in accuracy.layers:
        layer.ClearField("nodes")
    assert accuracy == _accuracy.attached(tower)


def test_it_survives_the_detour_through_to_edge():
    program = quantized_tower(last=lambda x: x.as_strided((2, 2), (1, 2)))
    attach_figures(program)
    report = neutrond.analyze(reloaded(program))
    assert "through to_edge" in report.warnings[-1]
    check_links(report)


def test_a_copy_has_its_own_figures_and_so_does_a_cache_hit(tower):
    other = copy.deepcopy(tower)
    attach_figures(other, snr_db=-3)
    reports = [neutrond.compile(program).report for program in (tower, other, tower, other)]
    assert [report.accuracy[0].outputs[0].worst_part_snr_db for report in reports] == [21.27, -3] * 2
    assert [report.cache for report in reports[2:]] == ["hit", "hit"]


def test_executorch_runs_the_saved_file_and_no_compiled_program_holds_the_figures(tower, saved):
    x = torch.randn(1, 3, 8, 8)
    neutrond.run(neutrond.compile(saved), x)  # It also loads the quantized kernels.
    (result,) = Runtime.get().load_program(saved).load_method("forward").execute([x])
    torch.testing.assert_close(result, tower.module()(x), atol=0.02, rtol=0)
    assert b"too wide" in saved.read_bytes()
    for model in (tower, saved):
        assert not re.search(b"too wide|neutrond.accuracy", neutrond.compile(model).pte)


def test_python_prints_it(tower):
    report = neutrond.analyze(tower)
    for text in (str(report), report._repr_html_()):
        assert "measured by the quantizer on 4 calibration samples" in text
        assert "output 0: SNR 33.0 dB, 21.2 dB in channels 4 to 7, top-1 agreement 99.9%" in text
        assert re.search(r"70\.0%.*29\.5 dB.*head.*bias corrected.*25\.0%.*stem.*5\.0%", text, re.DOTALL)
        assert "input 0 is constant" in text
        assert "its range is too wide" in text and "observes" not in text
    assert json.loads(report.to_json())["accuracy"][0]["layers"][3]["lossShare"] == 0.7


def test_neutronc_prints_it(cli, saved, tmp_path):
    figures = "SNR 33.0 dB, 21.2 dB in channels 4 to 7, top-1 agreement 99.9%"
    analysis, summary = cli.run("analyze", saved), cli.compile(saved, tmp_path / "out.pte")
    for outcome in (analysis, summary):
        assert figures in outcome.stdout
        assert re.search(r"21.2 dB \(measured\).* on 4 calibration samples", outcome.stdout)
        assert re.search(r"70\.0%.*head.*25\.0%.*stem.*5\.0%", outcome.stdout, re.DOTALL)
        assert "from the quantizer: input 0 is constant" in outcome.stderr
    assert "quantization.float: its range is too wide" in analysis.stdout
    assert "observes" not in analysis.stdout
    difference = cli.run("diff", chain(tmp_path / "bare.pte", "mm"), saved).stdout
    assert re.search(r"lowest measured SNR +not measured +21.2 dB", difference)


def test_both_sides_of_the_gate(cli, saved, tmp_path):
    output = tmp_path / "out.pte"
    for words in (["analyze", saved], ["compile", saved, "-o", output]):
        error = cli.run(*words, "--min-snr", "21.3", status=3).stderr
        assert "21.2 dB in channels 4 to 7, and must have 21.3 dB [gate.accuracy]" in error
        assert not output.exists()
        cli.run(*words, "--min-snr", "21.27")
    for call in (neutrond.analyze, neutrond.compile):
        call(saved, min_snr_db=21.27)
        call(saved, min_snr_db=None)
        with pytest.raises(neutrond.GateError, match=r"min_snr_db: output 0 .* 21\.2 dB .* 21\.3 dB"):
            call(saved, min_snr_db=21.3)


def test_a_gate_that_is_no_number_is_refused(cli, saved):
    for word in ("nan", "inf", "good", "6%"):
        assert "--min-snr" in cli.run("analyze", saved, "--min-snr", word, status=2).stderr
    for value in (math.nan, True, "6"):
        with pytest.raises(neutrond.OptionError, match="min_snr_db"):
            neutrond.analyze(saved, min_snr_db=value)


def test_the_gate_fails_where_nothing_was_measured(cli, tower, tmp_path):
    bare = torch.export.export(torch.nn.Sigmoid(), (torch.ones(4),))
    for model, lacking in [
        (to_edge({"forward": tower}, {"rate": 8000}, UNCHECKED), None),
        ({"forward": tower, "other": bare}, "the method other has no measured accuracy"),
        (None, "the model has no measured accuracy"),
    ]:
        path = through_a_file(model, tmp_path) if model else chain(tmp_path / "bare.pte", "mm")
        outcome = cli.compile(path, tmp_path / "out.pte", "--min-snr=-200", status=3 if lacking else 0)
        if lacking:
            assert lacking in outcome.stderr
            with pytest.raises(neutrond.GateError, match=lacking):
                neutrond.analyze(path, min_snr_db=-200)
        else:
            neutrond.analyze(path, min_snr_db=-200)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda a: setattr(a.outputs[0], "worst_part_snr_db", math.nan), "an impossible figure"),
        (lambda a: setattr(a.outputs[0], "top1_agreement", 101), "an impossible figure"),
        (lambda a: setattr(a.layers[0], "loss_share", -0.1), "an impossible figure"),
        (lambda a: setattr(a.layers[0], "snr_db", math.inf), "an impossible figure"),
        (lambda a: setattr(a, "format_version", 2), "format 2"),
        (lambda a: setattr(a, "format_version", 0), "damaged"),
        (lambda a: setattr(a.layers[2], "remedy", "x" * 2000), "too large"),
        (lambda a: a.warnings.append("x" * 300_000), "too large"),
        (lambda a: a.layers.extend([LayerAccuracy()] * 2000), "too large"),
    ],
)
def test_an_unsound_measurement_is_left_out(tower, damage, cause):
    graph = LiveModel(tower).to_edge_graph()
    damage(graph.methods[0].accuracy)
    with pytest.warns(UserWarning, match=cause), pytest.raises(neutrond.GateError, match="no measured"):
        neutrond.analyze(graph, min_snr_db=0)


def test_damaged_bytes_are_left_out_or_refused(cli, tower, saved, tmp_path):
    damaged = tmp_path / "damaged.pte"
    damaged.write_bytes(saved.read_bytes().replace(b"too wide", b"too\xff\xffide"))
    assert "because it is damaged" in cli.compile(damaged, tmp_path / "out.pte").stderr
    assert b"neutrond.accuracy" not in (tmp_path / "out.pte").read_bytes()

    program = copy.deepcopy(tower)
    program.graph_module.meta["custom"] = {"neutrond_accuracy": "not base64"}
    with pytest.raises(neutrond.ModelError, match="damaged"):
        neutrond.analyze(program)


def test_its_text_stays_text(cli, tower, tmp_path):
    program = copy.deepcopy(tower)
    attach_figures(program, text="\x1b[2J\nb<img>{}")
    path = through_a_file(program, tmp_path)
    report = neutrond.analyze(path)
    assert "<img>" not in report._repr_html_()
    outcomes = [cli.run("analyze", path, "--min-snr=99", "--format", f, status=3) for f in ("text", "lines")]
    outcomes.append(cli.compile(path, tmp_path / "out.pte"))
    for text in [str(report), *(outcome.stdout + outcome.stderr for outcome in outcomes)]:
        assert "[2J" in text and not re.search("\x1b|\nb", text)


def test_the_quantizers_own_figures_arrive(cli, tmp_path):
    torch.manual_seed(0)
    samples = [(torch.randn(1, 3, 8, 8),) for _ in range(32)]
    program = neutrond.quantize(Tower().eval(), samples[0], samples)
    measured, path = _accuracy.attached(program), through_a_file(program, tmp_path)
    for model in (program, path):
        (accuracy,) = neutrond.analyze(model, min_snr_db=20).accuracy
        assert [output.snr_db for output in accuracy.outputs] == [o.snr_db for o in measured.outputs]
        assert sum(layer.loss_share for layer in accuracy.layers) == pytest.approx(1, abs=0.01)
        assert {layer.module for layer in accuracy.layers if layer.nodes} >= {"stem", "front", "head"}
    cli.run("analyze", path, "--min-snr=80", status=3)
