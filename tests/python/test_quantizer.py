"""The quantizer, judged in PyTorch alone."""

import copy
from collections import Counter

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e, prepare_qat_pt2e

import neutrond
from neutrond._quantization.editing import operator_name
from tests.python.models import Function, Streaming, convnet, seeded, signal_to_noise

IMAGE = (1, 4, 5, 7)
pytestmark = pytest.mark.filterwarnings("ignore:The tensor attributes")


def is_dequantize(node):
    return "dequantize" in str(node.target)


def float_operators(program):
    """The operators that read a tensor which was not quantized. A fused ReLU reads its layer."""
    return Counter(
        operator_name(node)
        for node in program.graph.nodes
        if operator_name(node)
        and not all(map(is_dequantize, node.all_input_nodes))
        and not (
            operator_name(node) in ("relu", "hardtanh")
            and operator_name(node.args[0]).startswith(("conv", "lin"))
        )
    )


def fidelity(model, module, samples):
    with torch.no_grad():
        pairs = [[torch.utils._pytree.tree_leaves(m(*sample)) for m in (model, module)] for sample in samples]
    columns = [
        [torch.stack(column) for column in zip(*side, strict=True)] for side in zip(*pairs, strict=True)
    ]
    return min(map(signal_to_noise, *columns))


def quantized(build, *shapes, **options):
    model, samples = seeded(build, *(shapes or [IMAGE]))
    program = neutrond.quantize(model, samples[0], samples, quantizer=neutrond.Quantizer(**options))
    return program, fidelity(model, program.module(), samples)


def rewritten(build, *shapes):
    """The model after the rewrites, still in float."""
    model, samples = seeded(build, *(shapes or [IMAGE]), count=3)
    module = neutrond.Quantizer().transform_for_annotation(torch.export.export(model, samples[0]).module())
    return {operator_name(node) for node in module.graph.nodes}, fidelity(model, module, samples)


def function(body, *layers):
    return lambda: Function(body, *(layer() for layer in layers))


def conv():
    return nn.Conv2d(4, 4, 3, padding=1)


def norm():
    return nn.BatchNorm2d(4, eps=0.1)


OPERATORS = {
    "wide mul and scalars": lambda x: (
        x * x.flatten().reshape(IMAGE),
        x * 0.5,
        1 - x,
        x / 3,
        torch.add(x, x, alpha=2),
    ),
    "own ranges": lambda x: (
        x.sum((2, 3)),
        (x * 0.5).exp(),
        (x - 4).abs(),
        -(x + 6),
        (x.abs() + 1).log(),
        (x.abs() + 1).rsqrt(),
    ),
    "activations": lambda x: (
        F.hardsigmoid(x),
        F.silu(x),
        F.hardswish(x),
        F.gelu(x),
        F.leaky_relu(x),
        x.tanh(),
        F.glu(x, 1),
    ),
    "clamps": lambda x: (F.relu6(x), x.clamp(-0.5, 2), x.clamp(min=1), torch.maximum(x, -x), x.softmax(1)),
    "pieces": lambda x: (
        x.split([1, 3], 1)[1] * 2,
        x.chunk(3, -1)[2].relu(),
        torch.stack(x.unbind(2)[:2], 1).abs(),
    ),
    "pools": lambda x: (
        F.max_pool2d(x, 2),
        F.avg_pool2d(x, 2),
        x.amax(1),
        F.interpolate(x, scale_factor=2.0),
    ),
    "cat of unequal ranges": lambda x: torch.cat([x.sigmoid(), x * 3, x.tanh()], 1),
    "padding beyond a fixed range": lambda x: F.pad(x.sigmoid(), (1, 2), value=3.0),
    "clamping beyond a fixed range": lambda x: x.sigmoid().clamp(min=2),
    "products": lambda x: x.softmax(-1) @ x.transpose(2, 3),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_are_quantized_with_ranges_that_fit(name):
    program, decibels = quantized(function(OPERATORS[name]), observer="minmax")
    assert float_operators(program) == {}
    assert decibels > 27


def test_the_scheme():
    program, _ = quantized(
        lambda: nn.Sequential(conv(), nn.ReLU(), nn.Flatten(), nn.Linear(140, 3), nn.Softmax(1))
    )
    stored = {
        name: program.state_dict[target] for name, target in program.graph_signature.inputs_to_buffers.items()
    }
    calls = {operator_name(node): node for node in program.graph.nodes}

    x, weight, bias = calls["conv2d"].all_input_nodes
    assert x.args[3:] == (-128, 127, torch.int8)
    assert weight.args[3:] == (0, -127, 127, torch.int8)
    assert not stored[weight.args[2].name].any()
    assert stored[bias.args[0].name].dtype == torch.int32
    assert stored[bias.args[2].name].dtype == stored[weight.args[2].name].dtype == torch.int64
    torch.testing.assert_close(
        stored[bias.args[1].name], stored[weight.args[1].name] * x.args[1], rtol=1e-6, atol=0
    )
    assert list(calls["conv2d"].users) == [calls["relu"]]
    assert calls["linear"].args[1].args[2:] == (0, -127, 127, torch.int8)
    assert calls["linear"].args[0].args[1:] == calls["flatten"].args[0].args[1:]
    assert next(iter(calls["softmax"].users)).args[1:3] == (1 / 256, -128)


def test_both_operands_of_a_product_have_the_zero_point_0():
    program, _ = quantized(function(lambda x: x.softmax(-1) @ (x + 5).transpose(2, 3)))
    (product,) = (node for node in program.graph.nodes if operator_name(node) == "bmm")
    assert [operand.args[2] for operand in product.args] == [0, 0]


def test_no_steps_are_spent_where_the_only_user_saturates():
    program, _ = quantized(function(lambda x: F.hardsigmoid(x * 50)), observer="minmax")
    (gate,) = (node for node in program.graph.nodes if operator_name(node) == "hardsigmoid")
    assert gate.args[0].args[1] == pytest.approx(6 / 255)


@pytest.mark.parametrize("layer", [conv, lambda: nn.Linear(7, 1)])
def test_a_bias_beside_tiny_weights_survives(layer):
    def build():
        built = layer()
        with torch.no_grad():
            built.weight[0] *= 1e-9
            built.bias[0] = 3
        return built

    assert quantized(build)[1] > 35


BATCH_NORMS = {
    "after its only user": (function(lambda c, n, x: n(c(x)), conv, norm), 1),
    "beside another user": (function(lambda c, n, x: (lambda y: n(y) + y)(c(x)), conv, norm), 2),
    "after shared weights": (function(lambda c, n, m, x: n(c(x)) + m(c(-x)) + c(x * 2), conv, norm, norm), 3),
    "alone": (norm, 1),
    "after a grouped transposed convolution": (
        lambda: nn.Sequential(nn.ConvTranspose2d(4, 4, 2, 2, groups=2), norm()),
        1,
    ),
    "after a linear layer": (lambda: nn.Sequential(nn.Flatten(), nn.Linear(140, 3), nn.BatchNorm1d(3)), 1),
    "across a linear layer's rows": (
        lambda: nn.Sequential(nn.Flatten(2), nn.Linear(35, 4), nn.BatchNorm1d(4)),
        2,
    ),
}


@pytest.mark.parametrize("name", BATCH_NORMS)
def test_batch_norm_is_folded_only_where_that_is_right(name):
    build, layers = BATCH_NORMS[name]
    program, decibels = quantized(build, observer="minmax")
    assert float_operators(program) == {}
    assert sum(operator_name(node).startswith(("conv", "linear")) for node in program.graph.nodes) == layers
    assert decibels > 30


EXPANSIONS = {
    "gru": (lambda: nn.GRU(3, 4, 2, bidirectional=True), (3, 2, 3)),
    "lstm": (lambda: nn.LSTM(3, 4, 2, batch_first=True, bias=False), (2, 3, 3)),
    "rnn_relu": (lambda: nn.RNN(3, 4, nonlinearity="relu"), (3, 2, 3)),
    "gru_cell": (lambda: nn.GRUCell(3, 4), (2, 3)),
    "lstm_cell": (function(lambda cell, x: cell(x, cell(x)), lambda: nn.LSTMCell(3, 4)), (2, 3)),
    "rnn_tanh_cell": (lambda: nn.RNNCell(3, 4, bias=False), (2, 3)),
    "scaled_dot_product_attention": (
        function(lambda x: F.scaled_dot_product_attention(x, -x, x, is_causal=True)),
        IMAGE,
    ),
    "matmul": (function(lambda x: (x @ x[0, 0].T, x @ torch.arange(21.0).reshape(7, 3))), IMAGE),
    "addmm": (
        function(
            lambda x: (torch.addmm(torch.ones(2), x, torch.eye(3)[:, 1:]), torch.addmm(x[0, :2], x, x.T))
        ),
        (2, 3),
    ),
    "rsub": (function(lambda x: (torch.rsub(x, 2, alpha=3), torch.sub(x, 2, alpha=3), 0 - x, x + 0)), IMAGE),
}


@pytest.mark.parametrize("name", EXPANSIONS)
def test_expansions_keep_the_float_result(name):
    names, decibels = rewritten(*EXPANSIONS[name])
    assert name not in names
    assert decibels > 100


def test_an_unrolled_layer_holds_its_weights_once():
    program, decibels = quantized(lambda: nn.GRU(3, 4), (3, 1, 3))
    assert float_operators(program) == {}
    assert sum(t.dtype == torch.int8 and t.shape == (4, 4) for t in program.state_dict.values()) == 3
    assert decibels > 25


@pytest.mark.parametrize("fill", [-torch.inf, -1e9])
def test_masked_scores_stay_in_float(fill):
    mask = torch.full((5, 7), fill).triu(1)
    program, decibels = quantized(
        function(lambda x: ((x * 2 + mask).softmax(-1) * 3, x.masked_fill(mask < 0, fill).softmax(-1)))
    )
    assert float_operators(program)["softmax"] == 2
    assert decibels > 28


def test_movement_between_float_operators_stays_in_float():
    program, _ = quantized(function(lambda x: x.relu().sin().transpose(1, 2).cos()))
    assert float_operators(program) == {"transpose": 1, "cos": 1}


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
    torch.testing.assert_close(program.state_dict["history"], before["history"])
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
    with pytest.raises(neutrond.OptionError, match="no module '7'"):
        quantized(build, excluded_modules=["7"])


@pytest.mark.parametrize("is_qat", [False, True])
def test_it_works_with_torchaos_own_functions(is_qat):
    model, samples = seeded(convnet, (4, 3, 8, 8), count=1)
    module = torch.export.export(copy.deepcopy(model).train(is_qat), samples[0]).module()
    prepared = (prepare_qat_pt2e if is_qat else prepare_pt2e)(module, neutrond.Quantizer(is_qat=is_qat))
    for sample in samples:
        prepared(*sample)
    program = torch.export.export(convert_pt2e(prepared), samples[0])
    assert float_operators(program) == {}
    assert fidelity(model, program.module(), samples) > 28


def test_training_learns_and_conversion_keeps_what_was_learnt():
    model, samples = seeded(lambda: nn.Sequential(convnet(), nn.Tanh()), (4, 3, 8, 8), count=1)
    before = copy.deepcopy(model.state_dict())
    (images,), target = samples[0], torch.linspace(-0.5, 0.5, 5).expand(4, 5)
    prepared = neutrond.prepare(model.train(), images, quantizer=neutrond.Quantizer(is_qat=True))
    optimizer = torch.optim.SGD(prepared.parameters(), lr=0.1)
    losses = []
    for _ in range(40):
        optimizer.zero_grad()
        losses.append(F.mse_loss(prepared(images), target))
        losses[-1].backward()
        optimizer.step()

    program = neutrond.convert(prepared, images)
    assert float_operators(program) == {}
    assert F.mse_loss(program.module()(images), target) < losses[0] / 4
    torch.testing.assert_close(model.state_dict(), before)


def test_calibration_may_come_in_batches_arrays_or_one_tensor():
    model, samples = seeded(conv, IMAGE)
    images = torch.cat([image for (image,) in samples])
    forms = (
        samples,
        images,
        images.split(3),
        images.numpy(),
        list(images),
        torch.utils.data.DataLoader(images, 5),
    )
    outputs = [neutrond.quantize(model, images[:1], form).module()(images[:1]) for form in forms]
    assert all(torch.equal(output, outputs[0]) for output in outputs)


@pytest.mark.parametrize(
    ("calibration", "message"),
    [
        (None, "no calibration data"),
        ([], "no calibration data"),
        ([(torch.ones(IMAGE), torch.tensor([3]))], "labels too"),
        ([torch.ones(1, 4, 7, 5)], r"is torch.float32 \[1, 4, 7, 5\], but the model takes"),
        ([torch.ones(IMAGE).double()], "float64"),
        ([torch.full(IMAGE, torch.nan)], "holds NaN"),
    ],
)
def test_bad_calibration_data(calibration, message):
    with pytest.raises(neutrond.OptionError, match=message):
        neutrond.quantize(conv().eval(), torch.ones(IMAGE), calibration)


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
