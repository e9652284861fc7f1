"""The quantizer's rewrites, and the root causes of CPU nodes, in a report."""

import copy

import pytest
import torch
from torch import nn

import neutrond
from neutrond import _accuracy
from neutrond._edge.lowering import LiveModel
from neutrond.v1.report_pb2 import PLACEMENT_NPU
from tests.e2e.models import write_program
from tests.python.models import Function
from tests.reports.models import attach_figures, mark_as_rewritten, quantized_tower
from tests.reports.networks import Network

pytestmark = pytest.mark.filterwarnings("ignore:The calibration data", "ignore:nothing runs on the NPU")
ops, STEPS = torch.ops.quantized_decomposed, (0.05, 3, -128, 127, torch.int8)


@pytest.fixture(autouse=True)
def server(session_daemon, monkeypatch):
    monkeypatch.setenv("NEUTROND_SERVER", session_daemon.address)


@pytest.fixture(scope="module")
def tower():
    return mark_as_rewritten(quantized_tower())


def by_rank(report):
    return sorted(report.cpu_nodes, key=lambda node: node.estimated_gain.rank)


@pytest.mark.parametrize("is_measured", [True, False])
def test_its_rewrites_are_marked_on_their_nodes(tower, is_measured, session_daemon, tmp_path):
    program, path = copy.deepcopy(tower), tmp_path / "model.pte"
    if not is_measured:
        _accuracy.store(program, _accuracy._MEASUREMENT, None)
    neutrond.save(program, path)
    for report in (neutrond.analyze(program), neutrond.compile(path).report):
        marked = [node for node in report.nodes if "activation" in node.rewrites]
        assert [(node.op, node.placement) for node in marked] == [("aten::sigmoid", PLACEMENT_NPU)]
        assert "activation in 1 node; untried on NXP's SDK" in str(report)
        assert len(report.accuracy) == is_measured
    cli = session_daemon.cli
    for outcome in (cli.run("analyze", path), cli.compile(path, tmp_path / "out.pte")):
        assert "activation in 1 node; untried on NXP's SDK" in outcome.stdout


def test_an_endless_id_is_left_out(tower):
    graph = LiveModel(tower).to_edge_graph()
    graph.methods[0].accuracy.rewrites[0].id = "x" * 65
    with pytest.warns(UserWarning, match="too large"):
        assert not any(node.rewrites for node in neutrond.analyze(graph).nodes)


def test_a_node_kept_in_float_has_the_quantizers_cause_as_its_remedy(tower):
    program = copy.deepcopy(tower)
    attach_figures(program)
    (reason,) = by_rank(neutrond.analyze(program))[0].reasons
    assert reason.rule == "quantization.float" and "its range is too wide" in reason.remedy


def test_the_root_cause_outranks_the_larger_nodes_that_it_holds_back():
    def rounded(x):
        return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *STEPS), *STEPS)

    def body(x):
        small = rounded(x).relu()
        return rounded(torch.cat([small] * 4).abs()), small[:1].sin()

    program = torch.export.export(Function(body), (torch.ones(4, 8),))
    nodes = by_rank(neutrond.analyze(program))
    followers = [node for node in nodes if node.reasons[0].rule == "quantization.neighbour"]
    assert followers and nodes[0] not in followers
    assert nodes[0].estimated_gain.work < max(node.estimated_gain.work for node in followers)
    for node in followers:
        cause = next(n for n in nodes if node.reasons[0].seen == f"{n.name} is on the CPU")
        assert cause not in followers and nodes.index(cause) < nodes.index(node)
        assert node.reasons[0].remedy == f"Start with {cause.name}. {cause.reasons[0].remedy}"


def test_our_quantizers_users_are_never_sent_to_another():
    def body(layer, x, counts):
        return layer(x * (counts + 1).float()).sin().flip(0).sin(), counts + counts

    torch.manual_seed(0)
    samples = [(torch.randn(2, 8), torch.randint(3, (2, 8))) for _ in range(4)]
    program = neutrond.quantize(Function(body, nn.Linear(8, 8)).eval(), samples[0], samples)
    report = neutrond.analyze(program, keep_cpu_calls=True)
    assert all(node.reasons[0].remedy for node in report.cpu_nodes)
    assert "observes" not in str(report) and "Fix the other" not in str(report)
    assert by_rank(report)[0].reasons[0].rule != "quantization.neighbour"


def test_a_view_that_keeps_nodes_on_the_cpu_passes_its_reason_on(tmp_path):
    network = Network(4, 4)
    network.call("aten::bmm.out", f"{network.last}, {network.weights(1, 4, 4)}").view(16)
    network.call("aten::relu.out", network.last)
    model = write_program(tmp_path / "model.pte", str(network.round()))
    report = neutrond.analyze(model, excluded_nodes=["view_copy_0"])
    cause, follower = by_rank(report)
    assert "Fix the other" not in str(report)
    assert (cause.name, cause.reasons[0].rule) == ("bmm_0", "option.excluded")
    assert "view_copy_0" in cause.reasons[0].seen
    assert report.nodes[follower.root_cause] == cause and cause.estimated_gain.followers == 1
