"""`quantize` as a whole, from the export to the program."""

import copy

import pytest
import torch
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import prepare_pt2e

import neutrond
from tests.python.models import Streaming, convnet, seeded
from tests.python.quantization.support import (
    IMAGE,
    conv,
    fidelity,
    float_operators,
    function,
    norm,
    quantized,
    uneven,
)


def test_writes_through_views_are_kept():
    def body(layer, x):
        y = layer(x)
        before = y[:, :2]
        y[:, 1:3] *= -2
        return before + y.relu_()[:, 2:]

    assert quantized(function(body, conv))[1] > 28

    model, samples = seeded(function(body, conv), IMAGE)
    with pytest.raises(neutrond.ModelError, match="run_decompositions"):
        prepare_pt2e(torch.export.export(model, samples[0]).module(), neutrond.Quantizer())


def test_calibration_changes_neither_the_model_nor_the_initial_state():
    model, samples = seeded(Streaming, (1, 4, 3))
    before = copy.deepcopy(model.state_dict())
    program = neutrond.quantize(model, samples[0], samples)
    torch.testing.assert_close(model.state_dict(), before)
    # The first output depends on the initial state.
    assert fidelity(copy.deepcopy(model), copy.deepcopy(program.module()), samples[:1]) > 30
    assert fidelity(model, program.module(), samples) > 30


def test_the_program_is_what_a_second_export_would_give(tmp_path):
    def body(layer, x, y):
        return {"sum": layer(x).transpose(1, 2).reshape(5, -1) + y, "peaks": tuple(x.max(1))}

    model, samples = seeded(function(body, conv), IMAGE, (28,))
    program = neutrond.quantize(model, samples[0], samples)
    traced = torch.export.export(program.module(), samples[0])

    def calls(graph):
        results = (
            (n.target, torch.utils._pytree.tree_leaves(n.meta["val"]))
            for n in graph.nodes
            if n.op == "call_function"
        )
        return [(target, [(t.shape, t.stride(), t.dtype) for t in tensors]) for target, tensors in results]

    assert calls(program.graph) == calls(traced.graph)
    torch.export.save(program, tmp_path / "model.pt2")
    loaded = torch.export.load(tmp_path / "model.pt2")
    torch.testing.assert_close(loaded.module()(*samples[1]), traced.module()(*samples[1]))


def test_exclusions():
    def build():
        return nn.Sequential(nn.Sequential(nn.Tanh(), conv()), nn.GELU(), conv())

    program, _ = quantized(build, excluded_modules=["0"], excluded_operators=["aten::gelu"])
    assert float_operators(program) == {"tanh": 1, "conv2d": 1, "gelu": 1}
    with pytest.warns(UserWarning, match="'nope' matches no node"):
        quantized(build, excluded_operators=["nope"])
    with pytest.raises(neutrond.OptionError, match="no module '7'"):
        quantized(build, excluded_modules=["7"])


@pytest.mark.parametrize("observer", ["histogram", "minmax"])
def test_a_model_that_computes_nan(observer):
    with pytest.raises(neutrond.ModelError, match="NaN or infinity"):
        quantized(function(torch.log), observer=observer)


def test_bad_models():
    x = torch.ones(2, 4, 5, 7)
    with pytest.raises(neutrond.ModelError, match=r"training mode. Call model.eval\(\)"):
        neutrond.quantize(conv(), x, [x])
    with pytest.raises(neutrond.ModelError, match="exported in training mode"):
        neutrond.quantize(torch.export.export(norm(), (x,)), x, [x])
    dynamic = torch.export.export(conv().eval(), (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
    with pytest.raises(neutrond.ModelError, match="without `dynamic_shapes`"):
        neutrond.quantize(dynamic, x, [x])


def test_every_run_gives_the_same_program_and_leaves_the_random_numbers_alone():
    model, samples = seeded(lambda: uneven(nn.GELU()), IMAGE, count=30)
    programs = []
    for seed in (1, 2):
        state = torch.manual_seed(seed).get_state()
        programs.append(neutrond.quantize(model, samples[0], samples))
        assert torch.equal(torch.get_rng_state(), state)
    assert programs[0].graph_module.code == programs[1].graph_module.code
    torch.testing.assert_close(programs[0].state_dict, programs[1].state_dict, rtol=0, atol=0)


def test_progress():
    model, samples = seeded(convnet, (1, 3, 8, 8))
    stages = []
    neutrond.quantize(model, samples[0], samples, progress=lambda stage, done, total: stages.append(stage))
    assert {"exporting", "observing", "rounding", "checking"} <= set(stages)


def test_blocks_without_gradients_and_a_caller_without_them():
    def body(first, second, x):
        with torch.no_grad():
            y = first(x)
        return second(y.detach().relu())

    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            program, decibels = quantized(function(body, conv, conv))
        assert float_operators(program) == {}
        assert decibels > 30


def test_a_shape_that_depends_on_the_data():
    with pytest.raises(neutrond.ModelError, match="depends on the data"):
        quantized(function(lambda c, x: c(x)[x > 0], conv))
